"""The `signals` of a LeRobot arm, whose values are degrees or normalized. `simtrue.logs.lerobot_units` has the laws."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from simtrue.errors import InputError
from simtrue.logs import naming
from simtrue.logs.lerobot_arms import Zero, arm_of, has_so_motors, middle_of
from simtrue.logs.lerobot_units import TICK, WHOLE_TURN, Units, motor_of
from simtrue.logs.read import LogFile, numbers_in
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue_flows.commands.guess.section import Section
from simtrue_flows.commands.guess.text import quoted

_WHICH_ORDER = (
    "The model's joints are not named as the data set's motors, so the lines under signals pair them by order, as "
    "comments. Correct the pairs, and remove the # before each."
)
_WHICH_ZERO = (
    "The logs do not tell where the arm has its zero. In each <0 or …> under signals, keep the second number if "
    "LeRobot's calibration centres the arm's joints, as it does an SO arm's, and 0 if the arm has a zero of its own."
)
_LARGEST_CALIBRATION = 20_000
"""Bytes. Other JSON files are not opened."""


def read_calibration(path: Path) -> dict[str, int]:
    """Each motor's ticks from end to end."""
    try:
        motors = json.loads(path.read_bytes())
        return {motor: int(entry["range_max"]) - int(entry["range_min"]) for motor, entry in motors.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path} is no calibration of LeRobot's, which gives each motor a range_min and a range_max. "
            "Name the follower's, from ~/.cache/huggingface/lerobot/calibration/robots."
        ) from None


def is_calibration(path: Path) -> bool:
    return path.stat().st_size < _LARGEST_CALIBRATION and b'"range_min"' in path.read_bytes()


def _motors_in(columns: list[str]) -> dict[str, str]:
    """The column of readings, for each motor that has a column of actions too."""
    motors = ((motor_of(column), column) for column in columns)
    return {motor: column for motor, column in motors if motor and f"action.{motor}.pos" in columns}


def signals_section(source: Source, files: Sequence[LogFile], calibration: Mapping[str, int]) -> Section | None:
    """None if the logs are of no LeRobot arm or in radians, or the model has other joints."""
    model = source.model
    columns = _motors_in(files[0].columns)
    joints = _joints_by_name(source, list(columns))
    is_by_order = not joints and len(columns) == len(source.sole_actuators)
    if is_by_order:
        joints = dict(zip(columns, sorted(source.sole_actuators), strict=True))
    if not joints:
        return None
    arm = arm_of(source, files, {motor: numbers_in(files, columns[motor]) for motor in joints}, joints)
    if not arm.units:
        return None

    entries = []
    for motor, units in arm.units.items():
        joint = joints[motor]
        entry, reason = _mapping(source, joint, units, arm.zero, calibration.get(motor))
        if is_by_order:
            reason += "; matched by its place from the base"
        command = quoted(f"ctrl.{actuator_name(model, source.sole_actuators[joint])}")
        position = quoted(f"qpos.{model.joint(joint).name}")
        entries.append(f"{command}: {{column: {quoted(f'action.{motor}.pos')}, {entry}}}  # {reason}")
        entries.append(f"{position}: {{column: {quoted(columns[motor])}, {entry}}}")

    questions = []
    if is_by_order and not _is_order_known(source, joints):
        entries = [f"# {entry}" for entry in entries]
        questions.append(_WHICH_ORDER)
    angles = [joints[motor] for motor, units in arm.units.items() if units.kind == "degrees"]
    if arm.zero is None and any(middle_of(source, joint) for joint in angles):
        questions.append(_WHICH_ZERO)
    header = ["    signals:  # LeRobot's values, mapped to radians; docs/lerobot.md says how", *_choice(arm.units)]
    return Section([*header, *(f"      {entry}" for entry in entries)], " ".join(questions))


def _joints_by_name(source: Source, motors: list[str]) -> dict[str, int]:
    """By motor; empty unless each driven joint is named as one, but for case and underscores."""
    by_name = {motor.lower().replace("_", ""): motor for motor in motors}
    joints = {}
    for joint in sorted(source.sole_actuators):
        motor = by_name.get(source.model.joint(joint).name.lower().replace("_", ""))
        if motor is None or motor in joints:
            return {}
        joints[motor] = joint
    return joints


def _is_order_known(source: Source, joints: Mapping[str, int]) -> bool:
    """An SO arm's motors are listed from the base, as a model's joints are. Of two arms, the sides must agree."""
    for motor, joint in joints.items():
        if not naming.words(motor) & {"left", "right"} <= naming.words(source.model.joint(joint).name):
            return False
    return has_so_motors(joints)


def _choice(units: Mapping[str, Units]) -> list[str]:
    if all(own.is_told for own in units.values()):
        return []
    return [
        "      # CHOOSE: the logs do not show whether the joints are in degrees, as by LeRobot's default and as below.",
        "      # If they were recorded with use_degrees=False, replace `unit: deg` by `from: [-100, 100], to: range`.",
    ]


def _mapping(source: Source, joint: int, units: Units, zero: Zero | None, calibrated: int | None) -> tuple[str, str]:
    """The keys of an entry, and why. A calibrated gripper's zero is its closed end."""
    middle = 0.0 if zero == "own" else middle_of(source, joint)
    if units.kind == "degrees":
        if not middle:
            return "unit: deg", "degrees"
        if zero is None:
            return f"unit: deg, offset: <0 or {middle:.5g}>", "degrees"
        return f"unit: deg, offset: {middle:.5g}", "degrees from the middle of the travel"

    stops = source.model.jnt_range[joint] if source.model.jnt_limited[joint] else np.array([-np.pi, np.pi])
    ticks = units.ticks or calibrated
    travel = ticks * TICK if ticks else float(np.ptp(stops))
    if units.ticks:
        is_another_arms = calibrated and calibrated != units.ticks
        reason = "its travel is from the readings' steps" + (
            ", which the calibration contradicts" if is_another_arms else ""
        )
    else:
        reason = "its travel is from the calibration" if calibrated else "the model's travel is assumed"
    starts_closed = units.kind == "percent" and ticks != WHOLE_TURN
    low = float(stops[0]) if starts_closed else middle - travel / 2
    span = "[0, 100]" if units.kind == "percent" else "[-100, 100]"
    return f"from: {span}, to: [{low:.5f}, {low + travel:.5f}]", f"normalized; {reason}"
