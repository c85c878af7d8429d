"""Readings that cannot be of a joint, since they lie well past its stops."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import Contradicted, listed
from simtrue.logs import joints
from simtrue.logs.repair import FULL_TURN
from simtrue.model.source import Source

PAST_STOP = 0.35
"""Radians. A soft stop and a poor calibration together may put a reading this far past its range."""
_PAST_SLIDES_STOP = 0.25
"""The same for a slide, as a share of its travel."""
_MOST_OUTLIERS = 0.05
"""The share of the readings that may be glitches."""


def is_past_stops(source: Source, joint: int, positions: Array) -> bool:
    """Whole turns of a hinge do not count: `turns` has their cure."""
    model = source.model
    positions = positions[np.isfinite(positions)]
    if not model.jnt_limited[joint] or not source.is_scalar(joint) or not len(positions):
        return False
    travel = np.ptp(model.jnt_range[joint])
    from_middle = positions - model.jnt_range[joint].mean()
    allowance = _PAST_SLIDES_STOP * travel
    if joints.is_hinge(model, joint):
        from_middle = (from_middle + np.pi) % FULL_TURN - np.pi
        allowance = PAST_STOP
    return bool(np.mean(np.abs(from_middle) > travel / 2 + allowance) > _MOST_OUTLIERS)


def refuse_past_stops(source: Source, readings: Mapping[str, Array]) -> None:
    """`readings` are by channel, in SI. Only positions are judged."""
    details = []
    for name, values in readings.items():
        channel = source.channels[name]
        if channel.field == "qpos" and is_past_stops(source, channel.owner, values):
            low, high = source.model.jnt_range[channel.owner]
            details.append(
                f"{name} runs from {np.nanmin(values):.3g} to {np.nanmax(values):.3g} {channel.unit}, "
                f"with stops at {low:.3g} and {high:.3g}"
            )
    if details:
        raise Contradicted(
            f"params.yaml, signals: as they are mapped, the logs go well past the model's stops: {listed(details)}. "
            "Correct the column, unit, scale or offset of each, and of its command; or else the model's range."
        )
