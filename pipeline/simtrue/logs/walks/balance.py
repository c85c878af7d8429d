"""The channels in which a walk is fitted: what the feet's forces cannot explain, as errors of what was measured.

| channel | predicted minus measured |
|---|---|
| `acceleration.<base>.x` … `.rz` | The base's acceleration, along and about its own axes |
| `odometry.<base>.x` … `.z` | The same, where it comes from the legs for lack of an accelerometer |
| `torque.<joint>` | The torque that the motion needs, less what the motor gave, on the scale of the model's motor |
| `force.<actuator>` | Where that was logged: what its law gives, less the reading |
| `sliding` | Of the feet that slide: the friction that their load allows, less their force along the floor |
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue.logs.data import Aligned, Sampling, Segment
from simtrue.logs.walks.cells import ROW
from simtrue.model.channels import Channel, is_linear
from simtrue.model.source import Source

SLIDING = "sliding"
_ODOMETRY = "odometry"
UNJUDGED = (SLIDING, _ODOMETRY)
"""The fields of channels that are fitted, but are too rough to hold a fit against."""

_OF_BASE = {"rx": "rad/s^2", "ry": "rad/s^2", "rz": "rad/s^2", "x": "m/s^2", "y": "m/s^2", "z": "m/s^2"}
_FEWEST_ROWS = 5

WORTH = 1000
"""However long walks are, their residuals count as this many. They repeat with every stride, since what they hold is
mostly the method's and the model's own error: impacts between samples, and a torque that is rebuilt from them. No
resampling shows what that does to the values, and more strides do not lessen it.
docs/measurements.md has the coverage."""


def by_degree_of_freedom(source: Source, has_accelerometer: bool) -> list[Channel]:
    """The base's, angular first, and then the joints'."""
    model = source.model
    base = model.body(model.jnt_bodyid[0]).name or "base"
    channels = []
    for k, (axis, unit) in enumerate(_OF_BASE.items()):
        field = "acceleration" if has_accelerometer or axis.startswith("r") else _ODOMETRY
        channels.append(Channel(f"{field}.{base}.{axis}", field, k, unit, owner=0))
    for joint in range(1, model.njnt):
        actuator = source.sole_actuators.get(joint)
        unit = "N" if actuator is not None and is_linear(model, actuator) else "N m"
        name = f"torque.{model.joint(joint).name or joint}"
        channels.append(Channel(name, "torque", int(model.jnt_dofadr[joint]), unit, owner=joint))
    return channels


def channels_of(source: Source) -> dict[str, Channel]:
    """Those that are not the model's own."""
    channels = [
        *by_degree_of_freedom(source, True),
        *by_degree_of_freedom(source, False),
        Channel(SLIDING, SLIDING, 0, "N", owner=0),
    ]
    return {channel.name: channel for channel in channels}


def balance_of(walks: Aligned) -> Aligned:
    """The same stretches, in these channels. Logs that are no walks stay as they are."""
    if not walks.walk or walks.is_balance:
        return walks
    segments = (*walks.fit, *walks.holdout)
    names = tuple(dict.fromkeys(name for segment in segments if segment.walk for name in segment.walk.targets))

    def converted(segments: tuple[Segment, ...]) -> tuple[Segment, ...]:
        rows = (rows_in(segment, names) for segment in segments)
        return tuple(segment for segment in rows if len(segment.time) >= _FEWEST_ROWS)

    fit = converted(walks.fit)
    residuals = sum(np.isfinite(segment.measured).sum() for segment in fit)
    weights = dict(zip(walks.channels, walks.weights, strict=True))
    return replace(
        walks,
        channels=names,
        weights=np.array([weights.get(name, 1.0) for name in names]) * min(WORTH / max(residuals, 1), 1.0),
        fit=fit,
        holdout=converted(walks.holdout),
        sampling=dict.fromkeys(names, Sampling(ROW, 0.0, 0.0, 0.0)),
        is_balance=True,
    )


def rows_in(segment: Segment, names: tuple[str, ...]) -> Segment:
    """The segment may be only a part of its walk."""
    walk = segment.walk
    assert walk
    is_inside = (walk.time >= segment.time[0]) & (walk.time <= segment.time[-1])
    table = np.column_stack([walk.targets.get(name, np.nan * walk.time) for name in names])
    return replace(segment, time=walk.time[is_inside], measured=table[is_inside])
