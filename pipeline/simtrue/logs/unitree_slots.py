"""Which slot of `LowState` and `LowCmd` each of Unitree's robots gives a joint, as in unitree_sdk2's examples."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Numbering:
    robot: str
    slots: dict[str, int]
    """By the joint's name in Unitree's models, without `_joint`."""
    is_settled: bool = True
    """Whether all versions of the SDK agree on it."""


def _run(first: int, parts: str, side: str = "") -> dict[str, int]:
    """Joints in consecutive slots."""
    return {side + part: slot for slot, part in enumerate(parts.split(), first)}


def _pair(left: int, right: int, parts: str) -> dict[str, int]:
    return _run(left, parts, "left_") | _run(right, parts, "right_")


_LEG = "hip thigh calf"
_QUADRUPED = _run(0, _LEG, "fr_") | _run(3, _LEG, "fl_") | _run(6, _LEG, "rr_") | _run(9, _LEG, "rl_")
_ARM_OF_4 = "shoulder_pitch shoulder_roll shoulder_yaw elbow"
_ARM_OF_5 = f"{_ARM_OF_4} wrist_roll"
_ARM_OF_7 = f"{_ARM_OF_5} wrist_pitch wrist_yaw"
_G1_LEGS = _pair(0, 6, "hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll")
_H1_LEGS = _pair(3, 0, "hip_roll hip_pitch knee") | _pair(7, 8, "hip_yaw") | _pair(10, 11, "ankle")
_H1_2_LEGS = _pair(0, 6, "hip_yaw hip_pitch hip_roll knee ankle_pitch ankle_roll")
_H2_LEGS = _pair(0, 6, "hip_pitch hip_roll hip_yaw knee ankle_roll ankle_pitch")
_WAIST = _run(12, "waist_yaw waist_roll waist_pitch")
_HEAD = _run(29, "head_pitch head_yaw")

NUMBERINGS = (
    Numbering("quadruped", _QUADRUPED),
    Numbering("wheeled quadruped", _QUADRUPED | _run(12, "fr_foot fl_foot rr_foot rl_foot")),
    Numbering("H1", _H1_LEGS | _run(6, "torso") | _pair(16, 12, _ARM_OF_4)),
    Numbering("H1-2", _H1_2_LEGS | _run(12, "torso") | _pair(13, 20, _ARM_OF_7)),
    Numbering("G1 with 23 joints", _G1_LEGS | _run(12, "waist_yaw") | _pair(15, 22, _ARM_OF_5)),
    Numbering("G1 with a locked waist", _G1_LEGS | _run(12, "waist_yaw") | _pair(15, 22, _ARM_OF_7)),
    Numbering("G1 with 29 joints", _G1_LEGS | _WAIST | _pair(15, 22, _ARM_OF_7)),
    Numbering("R1", _G1_LEGS | _run(12, "waist_roll waist_yaw") | _pair(15, 22, _ARM_OF_5) | _HEAD),
    Numbering("H2", _H2_LEGS | _WAIST | _pair(15, 22, _ARM_OF_7) | _HEAD, is_settled=False),
)
_KNOWN_JOINTS = set().union(*(numbering.slots for numbering in NUMBERINGS))


def numbering_of(joints: Collection[str], live: Collection[int]) -> Numbering | None:
    """With the slots by the names in `joints`, less any that are no part of the robot, such as a hand's.

    The robot is the one that has these joints and just the `live` slots, so that a model of its legs alone will do.
    Failing that, it is the one that has just these joints.
    """
    names = {_unitrees_name(joint): joint for joint in joints if _unitrees_name(joint) in _KNOWN_JOINTS}
    if not names:
        return None
    possible = [each for each in NUMBERINGS if names.keys() <= each.slots.keys()]
    by_slots = [each for each in possible if set(each.slots.values()) == set(live)]
    by_joints = [each for each in possible if each.slots.keys() == names.keys()]
    found = next(iter(by_slots + by_joints), None)
    if found is None or not found.is_settled:
        return None
    return Numbering(found.robot, {joint: found.slots[name] for name, joint in names.items()})


def _unitrees_name(joint: str) -> str:
    """A wheel is a `foot` in Unitree's URDF, and a `wheel` in its MJCF."""
    return joint.lower().removesuffix("_joint").replace("_wheel", "_foot")
