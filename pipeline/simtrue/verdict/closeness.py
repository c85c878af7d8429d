"""Findings on how closely the robot is followed, and on whether the ranges hold every channel.

No real robot is followed down to its sensors' noise. An error that is small beside the motion, on every channel, is
therefore only a note: the intervals allow for it, and the ranges cover it. A larger one is a warning.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import LARGE_ERROR, LEAST_COVERAGE, Finding
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.problem.experiment import Experiment
from simtrue.verdict.evidence import HeldOut
from simtrue.wording import number

_CLOSE = 0.03
"""Of the signals' spread: the error up to which a channel is followed closely. That is about the least width of a
range, so a policy that is trained on any ranges meets differences of this size anyway."""
_WELL_ABOVE_NOISE = 3
"""A held-out error that is large, and this many times the noise, is more than a noisy start explains."""
_WORST_SHOWN = 3


def unexplained_error(experiment: Experiment, uncertainty: Uncertainty, held_out: HeldOut | None) -> list[Finding]:
    """The fit data tells it finely, through `posterior.model_error`. The held-out data adds what only it shows."""
    outputs = experiment.outputs
    error = uncertainty.misfit.error
    noise = uncertainty.misfit.noise
    concerned = uncertainty.unexplained
    is_tested = held_out is not None and not held_out.identified.diverged
    if held_out and is_tested:
        held_out_error = _error_of(held_out)
        is_large = _is_large(experiment, held_out)
        concerned = concerned | (is_large & (held_out_error > _WELL_ABOVE_NOISE * np.maximum(noise, held_out.noise)))
        error = np.maximum(error, held_out_error)
    if not concerned.any():
        return []

    shares = _shares(error, noise, outputs.usual_spread(outputs.spread)) * concerned
    columns = np.argsort(-shares, kind="stable")[: concerned.sum()]
    worst = columns[0]
    channel = outputs.channels[worst]
    size = f"{number(error[worst], 2)} {channel.unit}".strip()
    data = "fit" if error[worst] == uncertainty.misfit.error[worst] else "held-out"
    measures = f"{size} on the {data} data"
    if is_tested and shares[worst] <= _CLOSE:
        message = f"The robot is followed closely, but not down to its noise: {channel.name} is missed by {measures}."
        if names := uncertainty.effective:
            message += f" {listed(names, _WORST_SHOWN)} may make up for that, and their intervals allow for it."
        return [Finding("effective_values", names, message)]
    others = f" The error is above the noise on {len(columns) - 1} more." if len(columns) > 1 else ""
    message = (
        f"The robot does something that the model cannot: {channel.name} is missed by {measures}.{others} The values "
        "are effective ones, which make up for that. Any ranges hold for motion like that which was recorded."
    )
    return [Finding("unexplained_error", tuple(outputs.channels[column].name for column in columns), message)]


def low_coverage(held_out: HeldOut | None, is_explained: bool) -> list[Finding]:
    """Where the model `is_explained`, a miss is the simulator's and is worth telling only if the error is large."""
    if held_out is None or held_out.band is None or not held_out.moves:
        return []
    if is_explained and held_out.beyond_noise < LARGE_ERROR:
        return []
    inside = held_out.band.inside
    short = [column for column in np.argsort(inside) if held_out.lively[column] and inside[column] < LEAST_COVERAGE]
    if not short:
        return []
    names = [held_out.identified.experiment.outputs.channels[column].name for column in short]
    shares = [f"{inside[column]:.0%} of {name}" for column, name in zip(short, names, strict=True)]
    message = (
        f"On the held-out data, the 90% band of the ranges holds only {listed(shares, _WORST_SHOWN)}. The robot does "
        "things there that the fit data does not show, or that these parameters cannot express. Record more motion of "
        "that kind, or fit or randomize more parameters."
    )
    return [Finding("low_coverage", tuple(names), message)]


def has_no_large_error(experiment: Experiment, held_out: HeldOut | None) -> bool:
    return bool(held_out and not held_out.identified.diverged and not _is_large(experiment, held_out).any())


def _error_of(held_out: HeldOut) -> Array:
    return np.asarray(np.sqrt(np.nan_to_num(held_out.identified.mean_squares())))


def _is_large(experiment: Experiment, held_out: HeldOut) -> Array:
    """(channel,): whether its held-out error is."""
    outputs = experiment.outputs
    is_large = _error_of(held_out) > LARGE_ERROR * outputs.usual_spread(np.maximum(held_out.spread, outputs.spread))
    return np.asarray(is_large & (outputs.spread > 0) if experiment.aligned.is_balance else is_large)


def _shares(error: Array, noise: Array, spread: Array) -> Array:
    """(channel,): the error beyond the noise, over the spread. It is above 0, and at most 1."""
    beyond_noise = np.sqrt(np.maximum(error**2 - noise**2, np.finfo(float).tiny))
    return np.asarray(beyond_noise / np.maximum(spread, beyond_noise))
