"""The `signals` section for Unitree's `LowState` and `LowCmd`, whose motors go by number."""

from __future__ import annotations

import re
from collections.abc import Callable

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.source import Source
from simtrue_flows.commands.guess.text import quoted

_MOTOR = re.compile(r".*\.motor_?(?P<kind>state|cmd)\.(?P<number>\d+)\.(?P<field>\w+)", re.IGNORECASE)
_IMU = re.compile(r".*\.imu(_state)?\.(?P<field>quaternion|gyroscope)\.(?P<number>\d)")
_LEGS = [f"{leg}_{part}" for leg in ("fr", "fl", "rr", "rl") for part in ("hip", "thigh", "calf")]
"""The order of a quadruped's motors, which is not that of its models."""
_OF_STATE = {"qpos": "q", "qvel": "dq"}
_OF_COMMAND = {"": "q", ".vel": "dq", ".ff": "tau", ".kp": "kp", ".kd": "kd"}
_OF_IMU = {"quaternion": ("qpos", ("qw", "qx", "qy", "qz")), "gyroscope": ("qvel", ("wx", "wy", "wz"))}
_STILL = 0.1
"""Rad/s, RMS. A trunk on a stand turns less than this, and one that walks several times as fast."""


def is_among(columns: list[str]) -> bool:
    return {("state", 0, "q"), ("cmd", 0, "q")} <= _motors(columns).keys()


def channels(source: Source, columns: list[str], read: Callable[[str], Array]) -> dict[str, str]:
    """The column of each. The base gets none if it stands still."""
    motors = _motors(columns)
    found: dict[str, str] = {}
    for number, joint in enumerate(_joints(source)):
        commands = (c for c in source.channels.values() if c.field == "ctrl" and source.driven_joint(c.owner) == joint)
        name = source.model.joint(joint).name
        wanted = {f"{kind}.{name}": ("state", number, field) for kind, field in _OF_STATE.items()}
        wanted |= {c.name + end: ("cmd", number, field) for c in commands for end, field in _OF_COMMAND.items()}
        found |= {name: motors[key] for name, key in wanted.items() if key in motors and name in source.channels}

    imu = {(match["field"], int(match["number"])): match.string for match in filter(None, map(_IMU.fullmatch, columns))}
    turning = [np.nanmean(read(column) ** 2) for (field, _), column in imu.items() if field == "gyroscope"]
    if source.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE and sum(turning) > _STILL**2:
        of_base = [name for name, c in source.channels.items() if c.field in _OF_STATE and c.owner == 0]
        for (field, number), column in imu.items():
            kind, parts = _OF_IMU[field]
            found |= {name: column for name in of_base if name.startswith(kind) and name.endswith(f".{parts[number]}")}
    return found


def signals_section(source: Source, mapped: dict[str, str]) -> list[str]:
    order = "Unitree's order of the legs" if _legs(source) else "the model's order: confirm it"
    lines = (f"      {quoted(channel)}: {quoted(column)}" for channel, column in mapped.items())
    return [f"    signals:  # the motors are taken in {order}", *lines]


def _motors(columns: list[str]) -> dict[tuple[str, int, str], str]:
    matches = filter(None, map(_MOTOR.fullmatch, columns))
    return {(match["kind"].lower(), int(match["number"]), match["field"].lower()): match.string for match in matches}


def _joints(source: Source) -> list[int]:
    return _legs(source) or sorted(source.sole_actuators, key=source.sole_actuators.__getitem__)


def _legs(source: Source) -> list[int]:
    """Empty unless the model is one of their quadrupeds."""
    by_name = {source.model.joint(j).name.lower().removesuffix("_joint"): j for j in source.sole_actuators}
    return [by_name[name] for name in _LEGS] if by_name.keys() == set(_LEGS) else []
