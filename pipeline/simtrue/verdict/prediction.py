"""Checks and findings on how well the held-out data is predicted: in the pool, and channel by channel."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Check
from simtrue.problem.experiment import Experiment
from simtrue.settings.schema import Verdict
from simtrue.verdict.evidence import HeldOut
from simtrue.wording import number, percent

_TIE_RATIO = 1.05
_TIE_MARGIN = 0.002
"""A predictor that was right already ties with the fit. Chance may put the fit's NRMSE this far above its own."""
_CHANNEL_TIE_RATIO = 1.25
"""One channel has less data than the pool, and there are many, so chance goes further."""
_REAL_MOTION = 0.25
"""A channel is judged alone if its spread is this share of its unit's. Holding predicts one that rests perfectly."""
_POOR = 0.2
_HARDLY_BETTER = 0.8
"""A fit that leaves this share of the error of a nominal model with that NRMSE has not found what is wrong with it."""
_LARGE_ERROR = 0.1
_WELL_ABOVE_NOISE = 3
"""A held-out error of that share of the spread, and this many times the noise, is more than a noisy start explains."""
_LOW_COVERAGE = 0.7
_LOW_CHANNEL_COVERAGE = 0.3
"""Of held-out samples in the 90% band. They leave room for chance, which is large since neighbouring samples agree."""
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
    moves = held_out.spread > _REAL_MOTION * usual_spread
    # On a walk, an ankle goes where its foot's first touch sends it.
    moves &= not held_out.identified.experiment.aligned.walk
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


def unexplained_error(experiment: Experiment, uncertainty: Uncertainty, held_out: HeldOut | None) -> list[Finding]:
    """The fit data tells it finely, through `posterior.model_error`. The held-out data adds what only it shows."""
    outputs = experiment.outputs
    error = uncertainty.misfit.error
    noise = uncertainty.misfit.noise
    concerned = uncertainty.unexplained
    if held_out and not held_out.identified.diverged:
        held_out_error = np.sqrt(np.nan_to_num(held_out.identified.mean_squares()))
        is_large = held_out_error > _LARGE_ERROR * outputs.usual_spread(np.maximum(held_out.spread, outputs.spread))
        is_large &= outputs.spread > 0 if experiment.aligned.is_balance else True
        concerned = concerned | (is_large & (held_out_error > _WELL_ABOVE_NOISE * np.maximum(noise, held_out.noise)))
        error = np.maximum(error, held_out_error)
    if not concerned.any():
        return []

    share = error / np.maximum(outputs.usual_spread(outputs.spread), error + np.finfo(float).tiny)
    columns = sorted(np.flatnonzero(concerned).tolist(), key=lambda column: -share[column])
    worst = outputs.channels[columns[0]]
    size = f"{number(error[columns[0]], 2)} {worst.unit}".strip()
    others = f", and on {len(columns) - 1} more" if len(columns) > 1 else ""
    message = (
        f"The robot does something that the model cannot: the error is well above the noise on {worst.name} ({size}, "
        f"against {number(noise[columns[0]], 2)}){others}. The values are effective ones, which make up for that, and "
        "the intervals cover noise alone. Any ranges hold for motion like that which was recorded."
    )
    return [Finding("unexplained_error", tuple(outputs.channels[column].name for column in columns), message)]


def low_coverage(held_out: HeldOut | None, is_explained: bool) -> list[Finding]:
    """Where the model `is_explained`, a miss is the simulator's and is worth telling only if the error is large."""
    if held_out is None or held_out.band is None or not held_out.moves:
        return []
    outputs = held_out.identified.experiment.outputs
    inside = held_out.band.inside
    moves = held_out.spread > _REAL_MOTION * outputs.usual_spread(held_out.spread)
    if held_out.band.coverage >= _LOW_COVERAGE and not (inside[moves] < _LOW_CHANNEL_COVERAGE).any():
        return []
    if is_explained and held_out.beyond_noise < _LARGE_ERROR:
        return []
    worst = np.argsort(inside)[: min(_WORST_SHOWN, np.isfinite(inside).sum())]
    shares = [f"{inside[column]:.0%} for {outputs.channels[column].name}" for column in worst]
    message = (
        f"The 90% band of the ranges holds {held_out.band.coverage:.0%} of the held-out samples, and only "
        f"{listed(shares)}. The robot does things that these parameters cannot express; fit or randomize more of them."
    )
    return [Finding("low_coverage", tuple(outputs.channels[column].name for column in worst), message)]
