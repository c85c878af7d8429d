"""The manifest's entry for each parameter."""

from __future__ import annotations

from typing import Literal

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned
from simtrue.manifest.schema import Entry, Shares
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.signal import MEASURED
from simtrue.names import ParameterName
from simtrue.problem.space import Space
from simtrue.ranges.stage import Ranges
from simtrue.settings import Parameter
from simtrue.verdict import advice

_REJECTED = dict.fromkeys(("interval", "range", "shares", "recommendation")) | {
    "reason": "No interval and no range: the fit was rejected."
}
_SIGNAL_REASONS = {
    "noise": "The standard deviation of the part of the fit's residuals that is jagged and steady.",
    "noise_time": "The correlation time of that noise; 0 is white.",
    "quantum": "The step between the logged values; 0 if there is none.",
    "jitter": "The standard deviation of the stamps.",
    "dropout": "The share of samples missing from the logs.",
}
_TORQUE_REASONS = {
    "disturbance": "The standard deviation of a random force or torque that stands for what the model lacks.",
    "disturbance_speed": "How that torque grows with the joint's speed.",
    "disturbance_load": "How that torque grows with the motor's.",
    "disturbance_torque": "The standard deviation of a random torque about the body's x and y axes.",
    "disturbance_torque_z": "The standard deviation of a random torque about the body's z axis.",
    "disturbance_time": "The time constant of that torque, from how long the model's errors last.",
}


def entries(
    space: Space, aligned: Aligned, catalogue: Catalogue, uncertainty: Uncertainty, ranges: Ranges, accepted: bool
) -> dict[str, Entry]:
    """The parameters of the settings, and then each signal's measured quality where the settings do not state it."""
    by_name = {name: _entry(space, i, uncertainty, ranges) for i, name in enumerate(uncertainty.names)}
    by_name |= {name: _random_torque(catalogue, name, value) for name, value in ranges.torques.items()}
    for name, entry in _signal_quality(aligned, catalogue, ranges).items():
        by_name.setdefault(name, entry)
    if accepted:
        return by_name
    return {name: entry.model_copy(update=_REJECTED) for name, entry in by_name.items()}


def _entry(space: Space, i: int, uncertainty: Uncertainty, ranges: Ranges) -> Entry:
    """That of parameter `i`. A tied parameter is estimated, measured or assumed as its leader is."""
    name = uncertainty.names[i]
    parameter = space.parameters[name]
    is_tied = name in space.ties
    governing = space.parameters[space.ties[name][0]].entry if is_tied else parameter.entry

    determined = bool(uncertainty.determined[i]) or governing.measured is not None
    lowest, highest = parameter.bounds if governing.fitted and not is_tied else parameter.about.limits
    bounds = max(lowest, parameter.least), highest
    prior_narrowing = None
    if parameter.entry.prior and not parameter.entry.pooled:
        prior_narrowing = float(np.linalg.norm(uncertainty.estimation[i])) / parameter.entry.prior.sigma
    numbers = Entry(
        unit=parameter.about.unit,
        source=_source(governing),
        treatment=_treatment(parameter.entry, governing),
        nominal=parameter.about.nominal,
        value=float(uncertainty.values[i]),
        determined=determined,
        interval=_interval(uncertainty, i, bounds) if determined else None,
        range=(float(ranges.distribution.low[i]), float(ranges.distribution.high[i])),
        reason="",
        shares=_shares(ranges.variances[:, i]) if governing.fitted else None,
        prior_narrowing=prior_narrowing,
        per_log=uncertainty.per_log.get(name),
    )
    words = {
        "reason": advice.reason(parameter, numbers, bool(ranges.floored[i]), name in uncertainty.effective),
        "recommendation": advice.recommendation(numbers, drifts=name in uncertainty.drifting),
    }
    return numbers.model_copy(update=words)


def _source(governing: Parameter) -> Literal["estimated", "measured", "assumed"]:
    if governing.fitted:
        return "estimated"
    return "assumed" if governing.measured is None else "measured"


def _treatment(stated: Parameter, governing: Parameter) -> Literal["randomize", "fixed", "adapt"]:
    if stated.adapt or governing.adapt:
        return "adapt"
    if governing.fixed is not None and not stated.span:
        return "fixed"
    return "randomize"


def _interval(uncertainty: Uncertainty, i: int, bounds: tuple[float, float]) -> tuple[float, float]:
    """Cut off at the bounds, but never short of the value."""
    value = float(uncertainty.values[i])
    low, high = uncertainty.interval(i)
    return max(low, min(bounds[0], value)), min(high, max(bounds[1], value))


def _shares(variances: Array) -> Shares | None:
    if not variances.any():
        return None
    estimation, between_logs, between_units, model_error = variances / variances.sum()
    return Shares(
        estimation=estimation, between_logs=between_logs, between_units=between_units, model_error=model_error
    )


def _random_torque(catalogue: Catalogue, name: str, value: float) -> Entry:
    about = catalogue.entries[name].about
    return Entry(
        unit=about.unit,
        source="measured",
        treatment="fixed",
        nominal=about.nominal,
        value=value,
        determined=True,
        interval=None,
        range=(value, value),
        reason=_TORQUE_REASONS[ParameterName(name).prop],
    )


def _signal_quality(aligned: Aligned, catalogue: Catalogue, ranges: Ranges) -> dict[str, Entry]:
    """What a trainer needs to make its observations as imperfect as the robot's."""
    by_name = {}
    samplings = {channel: own for kind in reversed(aligned.kinds) for channel, own in kind.sampling.items()}
    for channel, sampling in samplings.items():
        measured = {
            "noise": ranges.noise[channel].size,
            "noise_time": ranges.noise[channel].time,
            "quantum": sampling.quantum,
            "jitter": sampling.jitter,
            "dropout": sampling.dropout,
        }
        for prop in MEASURED:
            name = ParameterName.of("signal", channel, prop)
            value = float(measured[prop])
            by_name[str(name)] = Entry(
                unit=catalogue.entries[name].about.unit,
                source="measured",
                treatment="fixed",
                nominal=0.0,
                value=value,
                determined=True,
                interval=None,
                range=(value, value),
                reason=_SIGNAL_REASONS[prop],
            )
    return by_name
