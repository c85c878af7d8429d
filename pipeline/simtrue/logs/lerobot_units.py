"""What the numbers of a LeRobot arm mean.

The motors that LeRobot calibrates count 4096 ticks a turn. It notes each joint's lowest and highest count, N ticks
apart. From a count c, with m as their middle, it then gives one of these, and does not record which:

    degrees     (c - m) 360 / 4095         an arm's joints, by default
    normalized  (c - m) 200 / N            an arm's joints, with use_degrees=False
    percent     (c - lowest) 100 / N       the gripper, always

Readings are whole counts, so the step between their values tells both the kind and N. Other motors give degrees.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from simtrue.arrays import Array

TICK = 2 * np.pi / 4096
"""Radians."""
WHOLE_TURN = 4095
"""N of a motor whose travel was not calibrated."""
GRIPPER = "gripper"
_STATE = re.compile(r"observation\.state\.(?P<motor>.+)\.pos")
_DEGREE_STEP = 360 / 4095
_SAME_STEP = 5e-4
"""Relative. A normalized joint whose step is this near to that of degrees has their scale too."""
_FEWEST_VALUES = 12
_OFF_THE_LATTICE = 0.02
"""In steps. Single precision leaves a thousandth."""
_MOST_RADIANS = 6.6
_PAST_THE_STOPS = 1.15
"""A reading this many times a joint's travel in degrees is none."""

Kind = Literal["degrees", "normalized", "percent"]


@dataclass(frozen=True)
class Units:
    kind: Kind
    ticks: int | None
    """N, where the readings show it."""
    is_told: bool
    """Whether the readings show the kind. If not, it is LeRobot's default."""
    is_counted: bool
    """Whether the readings are whole counts, on one of the scales above."""


def motor_of(column: str) -> str | None:
    """Of a column of readings."""
    match = _STATE.fullmatch(column)
    return match["motor"] if match else None


def units_of(readings: Mapping[str, Array], travels: Mapping[str, float]) -> dict[str, Units]:
    """By motor; nothing if the arm seems to be in radians. `travels` are the model's, where they are centred."""
    values = {motor: np.unique(own[np.isfinite(own)]) for motor, own in readings.items()}
    values = {motor: own for motor, own in values.items() if len(own)}
    grippers = {motor for motor, own in values.items() if motor.endswith(GRIPPER) and -1 <= own[0] <= own[-1] <= 101}
    joints = {motor: own for motor, own in values.items() if motor not in grippers}
    kinds = {_kind_of(own, travels.get(motor, np.inf)) for motor, own in joints.items()} - {None}
    if not kinds and all(np.abs(own).max() < _MOST_RADIANS for own in (joints or values).values()):
        return {}

    kind: Kind = "normalized" if kinds == {"normalized"} else "degrees"
    units = {}
    for motor, own in values.items():
        if motor in grippers:
            ticks = _ticks(own, 100)
            units[motor] = Units("percent", ticks, is_told=True, is_counted=bool(ticks))
        elif kind == "normalized":
            ticks = _ticks(own, 200)
            units[motor] = Units(kind, ticks, is_told=True, is_counted=bool(ticks))
        else:
            units[motor] = Units(kind, None, is_told=bool(kinds), is_counted=_has_degree_steps(own))
    return units


def _kind_of(values: Array, travel: float) -> Kind | None:
    largest = np.abs(values).max()
    if largest > 100.01 or _has_degree_steps(values):
        return "degrees"
    if _ticks(values, 200) or largest == 100 or largest > _PAST_THE_STOPS * np.degrees(travel) / 2:
        return "normalized"
    return None


def _has_degree_steps(values: Array) -> bool:
    step = _step(values)
    return step is not None and abs(step / _DEGREE_STEP - 1) < _SAME_STEP


def _ticks(values: Array, width: float) -> int | None:
    """How many steps make up `width`, if they are a whole number, and at most a turn."""
    step = _step(values)
    if step is None:
        return None
    ticks = round(width / step)
    return ticks if ticks * TICK <= 2 * np.pi and abs(ticks * step / width - 1) < _SAME_STEP / 10 else None


def _step(values: Array) -> float | None:
    """Of sorted values that are all a whole number of steps apart."""
    if len(values) < _FEWEST_VALUES:
        return None
    gaps = np.diff(values)
    counts = np.cumsum(np.round(gaps / gaps.min()))
    step = (values[-1] - values[0]) / counts[-1]
    return float(step) if np.abs((values[1:] - values[0]) / step - counts).max() < _OFF_THE_LATTICE else None
