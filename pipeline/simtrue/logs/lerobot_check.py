"""Whether `signals` reads a LeRobot arm's columns in the units, and from the zero, that they have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import Contradicted, listed
from simtrue.logs.lerobot_arms import Arm, arm_of, middle_of
from simtrue.logs.lerobot_units import motor_of
from simtrue.logs.read import LogFile, numbers_in
from simtrue.logs.signals import Feed
from simtrue.logs.stops import is_past_stops
from simtrue.model.source import Source
from simtrue.settings import Signal

_CURE = "Move params.yaml aside and run `simtrue init`, which works out each joint's map; see docs/lerobot.md."
_MOST_RADIANS = 4 * np.pi
_NORMALIZED_SPANS = ((-100, 100), (0, 100))
_SAME_OFFSET = 1e-4
"""Relative: five digits, as `init` writes them."""


def refuse_misread_arm(source: Source, files: Sequence[LogFile], feeds: Mapping[str, Feed]) -> list[str]:
    """Returns the channels that read an arm's positions. A scale of the user's own is not judged here."""
    channels = {}
    for name, feed in feeds.items():
        if (motor := motor_of(feed.column)) and name.startswith("qpos."):
            channels[motor] = name
    if not channels:
        return []
    signals = {motor: feeds[name].signal for motor, name in channels.items()}
    joints = {motor: source.channels[name].owner for motor, name in channels.items()}
    readings = {motor: numbers_in(files, feeds[name].column) for motor, name in channels.items()}
    arm = arm_of(source, files, readings, joints)
    plain = [motor for motor in arm.units if _is_plain(signals[motor])]

    unitless = [motor for motor in plain if not signals[motor].unit]
    if any(np.nanmax(np.abs(readings[motor])) > _MOST_RADIANS for motor in unitless):
        raise Contradicted(
            f"params.yaml, signals: {listed(channels[motor] for motor in unitless)} would be read as radians. "
            f"LeRobot gives degrees or normalized values, and the gripper from 0 to 100. {_CURE}"
        )
    normalized = [channels[motor] for motor in plain if arm.units[motor].kind != "degrees"]
    if normalized and arm.is_known:
        raise Contradicted(
            f"params.yaml, signals: LeRobot gives {listed(normalized)} as normalized values, which are no angles, "
            f"and need 'from' and 'to'. {_CURE}"
        )
    angles = [motor for motor, own in arm.units.items() if own.kind == "degrees" and own.is_told]
    if rescaled := [channels[motor] for motor in angles if signals[motor].span in _NORMALIZED_SPANS]:
        raise Contradicted(
            f"params.yaml, signals: {listed(rescaled)} would be read as normalized values, but this arm gives "
            f"degrees. {_CURE}"
        )
    centred = [motor for motor in plain if _is_centred(source, joints[motor], signals[motor], readings[motor])]
    if centred and arm.zero == "own":
        raise _not_centred(arm, [channels[motor] for motor in centred])
    return list(channels.values())


def _is_plain(signal: Signal) -> bool:
    return signal.span is None and abs(signal.scale) == 1


def _is_centred(source: Source, joint: int, signal: Signal, degrees: Array) -> bool:
    """Whether the offset moves the zero to mid-travel, though the stops do not ask for that."""
    middle = middle_of(source, joint)
    is_moved = abs(signal.offset - middle) < _SAME_OFFSET * abs(middle)
    return is_moved and not is_past_stops(source, joint, signal.scale * np.radians(degrees))


def _not_centred(arm: Arm, channels: list[str]) -> Contradicted:
    message = (
        f"params.yaml, signals: the offset of {listed(channels)} moves the zero to the middle of the travel, but "
        "this arm reports degrees from its own zero. Remove that offset from each, and from its command."
    )
    if not arm.is_known:
        message += (
            " The logs name no robot_type that simtrue knows, and lack the whole counts that LeRobot's centring "
            "leaves. If the arm is centred all the same, see docs/lerobot.md."
        )
    return Contradicted(message)
