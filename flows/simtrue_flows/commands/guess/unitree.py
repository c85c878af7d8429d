"""The `signals` section for Unitree's `LowState` and `LowCmd`, whose motors go by slot."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from simtrue.logs.read import LogFile, numbers_in
from simtrue.logs.unitree_messages import Entry, live_slots, motor_columns
from simtrue.logs.unitree_slots import numbering_of
from simtrue.model.source import Source
from simtrue_flows.commands.guess.section import Section
from simtrue_flows.commands.guess.text import quoted

_IMU = re.compile(r".*\.imu(_state)?\.(?P<field>quaternion|gyroscope)\.(?P<number>\d)")
_OF_STATE = {"qpos": "q", "qvel": "dq"}
_OF_COMMAND = {"": "q", ".vel": "dq", ".ff": "tau", ".kp": "kp", ".kd": "kd"}
_OF_IMU = {"quaternion": ("qpos", ("qw", "qx", "qy", "qz")), "gyroscope": ("qvel", ("wx", "wy", "wz"))}
_STILL = 0.1
"""Rad/s, RMS. A trunk on a stand turns less than this, and one that walks several times as fast."""


def is_among(columns: list[str]) -> bool:
    return {("state", "q"), ("cmd", "q")} <= {(entry.kind, entry.field) for entry in motor_columns(columns)}


def signals_section(source: Source, files: Sequence[LogFile]) -> tuple[Section, list[str]]:
    """And the channels that it maps."""
    motors = motor_columns(files[0].columns)
    live = live_slots(files, motors)
    joints = [source.model.joint(joint).name for joint in sorted(source.sole_actuators)]
    question = ""
    slots: Mapping[str, int | str]
    if numbering := numbering_of(joints, live):
        slots = numbering.slots
        comment = f"the motors are numbered as on Unitree's {numbering.robot}"
    elif len(joints) == len(live) == 1:
        slots = {joints[0]: live[0]}
        comment = "the logs have one motor"
    else:
        slots = {joint: f"<slot of {joint}>" for joint in joints}
        comment = "replace each <slot of …> by that motor's number"
        question = (
            "The model's joints are not those of a Unitree robot whose motor numbers simtrue knows, and a model's "
            "order seldom is the SDK's. Replace each <slot of …> under signals by that motor's number. "
            f"The slots with a motor are: {', '.join(map(str, live)) or 'none'}."
        )
    mapped = _motor_channels(source, motors, slots) | _base_channels(source, files)
    lines = [f"      {quoted(channel)}: {quoted(column)}" for channel, column in mapped.items()]
    return Section([f"    signals:  # {comment}", *lines], question), list(mapped)


def _motor_channels(source: Source, motors: Mapping[Entry, str], slots: Mapping[str, int | str]) -> dict[str, str]:
    """The column of each, for the fields that the logs have."""
    examples = {(entry.kind, entry.field): column for entry, column in motors.items()}
    found = {}
    for name, slot in slots.items():
        joint = source.model.joint(name).id
        commands = (c for c in source.channels.values() if c.field == "ctrl" and source.driven_joint(c.owner) == joint)
        wanted = {f"{kind}.{name}": ("state", field) for kind, field in _OF_STATE.items()}
        wanted |= {c.name + end: ("cmd", field) for c in commands for end, field in _OF_COMMAND.items()}
        for channel, key in wanted.items():
            if key in examples and channel in source.channels:
                array, _, field = examples[key].rsplit(".", 2)
                found[channel] = f"{array}.{slot}.{field}"
    return found


def _base_channels(source: Source, files: Sequence[LogFile]) -> dict[str, str]:
    """The column of each. There are none if the base stands still."""
    matches = filter(None, map(_IMU.fullmatch, files[0].columns))
    imu = {(match["field"], int(match["number"])): match.string for match in matches}
    turning = [np.nanmean(numbers_in(files, column) ** 2) for (field, _), column in imu.items() if field == "gyroscope"]
    found: dict[str, str] = {}
    if source.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE and sum(turning) > _STILL**2:
        of_base = [name for name, c in source.channels.items() if c.field in _OF_STATE and c.owner == 0]
        for (field, number), column in imu.items():
            kind, parts = _OF_IMU[field]
            found |= {name: column for name in of_base if name.startswith(kind) and name.endswith(f".{parts[number]}")}
    return found
