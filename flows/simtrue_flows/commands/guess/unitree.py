"""The `signals` section for Unitree's `LowState` and `LowCmd`, whose motors go by slot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from simtrue.logs.read import LogFile
from simtrue.logs.unitree_messages import Entry, live_slots, motor_columns
from simtrue.logs.unitree_slots import numbering_of
from simtrue.model.source import Source
from simtrue_flows.commands.guess.section import Section
from simtrue_flows.commands.guess.text import quoted

_OF_STATE = {"qpos": "q", "qvel": "dq"}
_OF_COMMAND = {"": "q", ".vel": "dq", ".ff": "tau", ".kp": "kp", ".kd": "kd"}
_TORQUE = ("tau_est", "tauest")
"""The measured torque, in the second SDK and in the first."""


def is_among(columns: list[str]) -> bool:
    return {("state", "q"), ("cmd", "q")} <= {(entry.kind, entry.field) for entry in motor_columns(columns)}


def signals_section(source: Source, files: Sequence[LogFile]) -> tuple[Section, list[str], dict[int, str]]:
    """With the channels that it maps, and the column of each actuator's measured torque."""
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
    mapped = _motor_channels(source, motors, slots)
    lines = [f"      {quoted(channel)}: {quoted(column)}" for channel, column in mapped.items()]
    return (
        Section([f"    signals:  # {comment}", *lines], question),
        list(mapped),
        _torque_columns(source, motors, slots),
    )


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


def _torque_columns(source: Source, motors: Mapping[Entry, str], slots: Mapping[str, int | str]) -> dict[int, str]:
    examples = [column for entry, column in motors.items() if entry.kind == "state" and entry.field in _TORQUE]
    if not examples:
        return {}
    array, _, field = examples[0].rsplit(".", 2)
    actuators = {source.model.joint(joint).name: actuator for joint, actuator in source.sole_actuators.items()}
    return {actuators[name]: f"{array}.{slot}.{field}" for name, slot in slots.items()}


def position_columns(columns: list[str]) -> list[str]:
    return [column for entry, column in motor_columns(columns).items() if (entry.kind, entry.field) == ("state", "q")]
