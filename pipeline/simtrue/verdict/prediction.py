"""Checks on how well the held-out data is predicted: in the pool, and channel by channel."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.manifest.schema import Check
from simtrue.settings.schema import Verdict
from simtrue.verdict.evidence import HeldOut
from simtrue.wording import number, percent

_TIE_RATIO = 1.05
_TIE_MARGIN = 0.002
"""A predictor that was right already ties with the fit. Chance may put the fit's NRMSE this far above its own."""
_CHANNEL_TIE_RATIO = 1.25
"""One channel has less data than the pool, and there are many, so chance goes further."""
_POOR = 0.2
_HARDLY_BETTER = 0.8
"""A fit that leaves this share of the error of a nominal model with that NRMSE has not found what is wrong with it."""
_WORST_SHOWN = 3


def checks(settings: Verdict, held_out: HeldOut) -> list[Check]:
    if held_out.identified.experiment.aligned.is_balance:
        return [_balances(settings, held_out), _beats_nominal(held_out)]
    if held_out.identified.experiment.aligned.walk:
        # Its commands answer to the motion, so a wrong model may replay them better than the right one.
        return [_predicts_holdout(settings, held_out), _beats_trivial(held_out)]
    return [_predicts_holdout(settings, held_out), _beats_nominal(held_out), _beats_trivial(held_out)]


def _balances(settings: Verdict, held_out: HeldOut) -> Check:
    """The feet's forces are fitted too, and take up about half of any error. So half as much is allowed."""
    limit = settings.max_nrmse / 2
    detail = (
        f"Of the held-out torques and accelerations, no force on the feet explains {percent(held_out.nrmse)} of their "
        f"spread, and {percent(held_out.beyond_noise)} without the sensors' noise. The limit is {percent(limit)}."
    )
    return Check(name="balances_holdout", passed=held_out.beyond_noise <= limit, detail=detail)


def _predicts_holdout(settings: Verdict, held_out: HeldOut) -> Check:
    if held_out.identified.diverged:
        detail = "The identified model diverges on the held-out data. Try a shorter timestep or an implicit integrator."
        return Check(name="predicts_holdout", passed=False, detail=detail)
    detail = (
        f"Over forecasts of {held_out.horizon:.2g} s, the held-out error is {percent(held_out.nrmse)} of the signals' "
        f"spread, and {percent(held_out.beyond_noise)} without the sensors' noise. "
        f"The limit is {percent(settings.max_nrmse)}."
    )
    return Check(name="predicts_holdout", passed=held_out.beyond_noise <= settings.max_nrmse, detail=detail)


def _beats_nominal(held_out: HeldOut) -> Check:
    nominal = held_out.nrmse_nominal
    if nominal is None:
        return Check(name="beats_nominal", passed=True, detail="The nominal model diverges on the held-out data.")
    detail = f"The held-out error is {percent(held_out.nrmse)}, against {percent(nominal)} for the nominal model."
    if held_out.nrmse > _TIE_RATIO * nominal + _TIE_MARGIN:
        return Check(name="beats_nominal", passed=False, detail=detail)
    nominal_beyond_noise = _nrmse_beyond_noise(held_out, held_out.nominal.mean_squares())
    if nominal_beyond_noise > _POOR and held_out.beyond_noise > _HARDLY_BETTER * nominal_beyond_noise:
        detail += " That hardly improves on a poor model, so what is wrong with it is not among these parameters."
        return Check(name="beats_nominal", passed=False, detail=detail)
    return Check(name="beats_nominal", passed=True, detail=detail)


def _beats_trivial(held_out: HeldOut) -> Check:
    if held_out.moves and not held_out.identified.diverged:
        for description, mean_squares in held_out.identified.baselines().items():
            if defeat := _defeat_by(mean_squares, held_out):
                detail = f"{description.capitalize()} predicts better than the identified model: {defeat}."
                return Check(name="beats_trivial", passed=False, detail=detail)
    detail = "No prediction that knows no physics, such as holding a reading, does better."
    return Check(name="beats_trivial", passed=True, detail=detail)


def _defeat_by(baseline: Array, held_out: HeldOut) -> str:
    """Where these mean squares win, on a channel or in the pool of those that they apply to; empty if nowhere."""
    outputs = held_out.identified.experiment.outputs
    applies = np.isfinite(baseline)
    ours = np.where(applies, held_out.identified.mean_squares(), np.nan)
    usual_spread = outputs.usual_spread(held_out.spread)
    allowed = _CHANNEL_TIE_RATIO * np.sqrt(baseline) + _TIE_MARGIN * usual_spread
    # On a walk, an ankle goes where its foot's first touch sends it.
    moves = held_out.lively & (not held_out.identified.experiment.aligned.walk)
    defeats = []
    for column in np.flatnonzero(applies & moves & (np.sqrt(ours) > allowed)):
        channel = outputs.channels[column]
        errors = f"{number(baseline[column] ** 0.5, 2)} against {number(ours[column] ** 0.5, 2)} {channel.unit}"
        defeats.append(f"{channel.name} by {errors.strip()}")
    if defeats:
        return f"it misses {listed(defeats, _WORST_SHOWN)}"
    our_nrmse = outputs.nrmse(ours, applies, held_out.spread)
    its_nrmse = outputs.nrmse(baseline, applies, held_out.spread)
    if applies.any() and our_nrmse > _TIE_RATIO * its_nrmse + _TIE_MARGIN:
        return f"its error is {percent(its_nrmse)} against {percent(our_nrmse)}"
    return ""


def _nrmse_beyond_noise(held_out: HeldOut, mean_squares: Array) -> float:
    outputs = held_out.identified.experiment.outputs
    return outputs.nrmse(np.maximum(mean_squares - held_out.noise**2, 0), np.isfinite(mean_squares), held_out.spread)
