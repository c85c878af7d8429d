"""Where a LeRobot arm has its zero.

LeRobot's own calibration puts it in the middle of each joint's travel. Other arms keep the zero of their maker, which
is also that of their model. A data set's `robot_type` tells which, and `simtrue import` keeps it as a column.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.joints import travel_of
from simtrue.logs.lerobot_units import WHOLE_TURN, Kind, Units, units_of
from simtrue.logs.read import LogFile
from simtrue.logs.stops import is_past_stops
from simtrue.model.source import Source

ROBOT_TYPE = "robot_type"
Zero = Literal["middle", "own"]


@dataclass(frozen=True)
class Family:
    zero: Zero
    in_degrees: tuple[Kind, ...] = ()
    """The readings that LeRobot never normalizes on it, by the kind that they might be taken for."""


_JOINTS: tuple[Kind, ...] = ("degrees", "normalized")
_JOINTS_AND_GRIPPER: tuple[Kind, ...] = (*_JOINTS, "percent")
_FAMILIES = {
    "so": Family("middle"),
    "so100": Family("middle"),
    "so101": Family("middle"),
    "koch": Family("middle"),
    "lekiwi": Family("middle"),
    "hope_jr_arm": Family("middle"),
    "omx": Family("own"),
    "yam": Family("own", in_degrees=_JOINTS),
    "openarm": Family("own", in_degrees=_JOINTS_AND_GRIPPER),
    "rebot_b601": Family("own", in_degrees=_JOINTS_AND_GRIPPER),
}
"""By `robot_type`, without `bi_`, `_follower` and `_client`."""
_SO_MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")
"""Most centred arms name their motors so, but so does the reBot."""
_OFF_CENTRE = 0.1
"""Radians. In a model whose range has its middle nearer to 0 than this, the two zeros are the same."""


@dataclass(frozen=True)
class Arm:
    units: dict[str, Units]
    """By motor; empty if the arm is in radians."""
    zero: Zero | None
    """None if nothing tells."""
    is_known: bool
    """Whether its type or its whole counts show what it is. Otherwise its units and its zero are only likely."""


def arm_of(source: Source, files: Sequence[LogFile], readings: Mapping[str, Array], joints: Mapping[str, int]) -> Arm:
    """`readings`, as they are logged, and the model's `joints` are by motor."""
    family = _family_of(files)
    travels = {}
    if family and family.zero == "middle":
        travels = {motor: travel_of(source, joint) for motor, joint in joints.items()}
    units = units_of(readings, travels)
    if family:
        degrees = Units("degrees", None, is_told=True, is_counted=False)
        units |= {motor: degrees for motor, own in units.items() if own.kind in family.in_degrees}
        return Arm(units, family.zero, is_known=True)
    if any(own.is_counted for own in units.values()):
        is_uncalibrated = any(own.kind == "percent" and own.ticks == WHOLE_TURN for own in units.values())
        return Arm(units, "own" if is_uncalibrated else "middle", is_known=True)
    return Arm(units, _likely_zero(source, units, readings, joints), is_known=False)


def middle_of(source: Source, joint: int) -> float:
    """Of its range; 0 if it has none, or is centred."""
    middle = float(source.model.jnt_range[joint].mean())
    return middle if source.model.jnt_limited[joint] and abs(middle) > _OFF_CENTRE else 0.0


def has_so_motors(motors: Iterable[str]) -> bool:
    return any(motor.endswith(_SO_MOTORS) for motor in motors)


def _family_of(files: Sequence[LogFile]) -> Family | None:
    """None unless the logs that name a type agree on a known one."""
    types = {name for file in files if ROBOT_TYPE in file.columns for name in file.labels(ROBOT_TYPE)}
    families = {_FAMILIES.get(re.sub(r"^bi_|_follower$|_client$", "", name)) for name in types}
    return families.pop() if len(families) == 1 else None


def _likely_zero(
    source: Source, units: Mapping[str, Units], readings: Mapping[str, Array], joints: Mapping[str, int]
) -> Zero | None:
    """The one that keeps the joints within their stops.

    If both do, it is the arm's own, since LeRobot's calibration would have left whole counts. But the readings of an
    arm that looks like an SO arm may have been filtered.
    """
    if any(own.kind == "normalized" for own in units.values()):
        return "middle"
    own_fits = middle_fits = True
    for motor in (motor for motor, own in units.items() if own.kind == "degrees"):
        angles = np.radians(readings[motor])
        own_fits &= not is_past_stops(source, joints[motor], angles)
        middle_fits &= not is_past_stops(source, joints[motor], angles + middle_of(source, joints[motor]))
    if middle_fits and not own_fits:
        return "middle"
    return None if middle_fits and has_so_motors(units) else "own"
