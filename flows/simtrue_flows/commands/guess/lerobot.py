"""The `signals` of a LeRobot arm, whose values are degrees or normalized. `simtrue.logs.lerobot_units` has the laws."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs.joints import travel_of
from simtrue.logs.lerobot_units import TICK, Units, motor_of, units_of
from simtrue.model.source import Source
from simtrue_flows.commands.guess.text import quoted

_OFF_CENTRE = 0.1
"""Radians. A model whose range has its middle nearer to 0 than this has LeRobot's zero."""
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


def motors_in(columns: list[str]) -> dict[str, str]:
    """The column of readings, for each motor that has a column of actions too."""
    motors = ((motor_of(column), column) for column in columns)
    return {motor: column for motor, column in motors if motor and f"action.{motor}.pos" in columns}


def signals_section(
    source: Source, columns: list[str], readings: Mapping[str, Array], calibration: Mapping[str, int]
) -> list[str]:
    """`readings` are by motor. There are no lines if the arm is in radians, or the model has other joints."""
    model = source.model
    actuators = _actuators_of(source, list(readings))
    joints = {motor: model.joint(source.driven_joint(i)) for motor, i in actuators.items()}
    travels = {motor: travel_of(source, f"qpos.{joint.name}") for motor, joint in joints.items()}
    units = units_of({motor: readings[motor] for motor in joints}, travels) if joints else {}
    if not units:
        return []

    lines = ["    signals:  # LeRobot's values, mapped to radians; docs/lerobot.md says how", *_choice(units)]
    for motor, own in units.items():
        joint = joints[motor]
        stops = joint.range if np.isfinite(travels[motor]) else np.array([-np.pi, np.pi])
        entry, reason = _mapping(own, stops, calibration.get(motor))
        if joint.name != motor:
            reason += "; matched by its place alone: confirm the order and the sign"
        command = quoted(f"ctrl.{model.actuator(actuators[motor]).name}")
        lines.append(f"      {command}: {{column: {quoted(f'action.{motor}.pos')}, {entry}}}  # {reason}")
        lines.append(f"      {quoted(f'qpos.{joint.name}')}: {{column: {quoted(motors_in(columns)[motor])}, {entry}}}")
    return lines


def _actuators_of(source: Source, motors: list[str]) -> dict[str, int]:
    """By the joints' names, or else by their order."""
    by_joint = {source.model.joint(joint).name: i for joint, i in sorted(source.sole_actuators.items())}
    if by_joint.keys() <= set(motors):
        return by_joint
    return dict(zip(motors, by_joint.values(), strict=True)) if len(motors) == len(by_joint) else {}


def _choice(units: Mapping[str, Units]) -> list[str]:
    if all(own.is_told for own in units.values()):
        return []
    return [
        "      # CHOOSE: the logs do not show whether the joints are in degrees, as by LeRobot's default and as below.",
        "      # If they were recorded with use_degrees=False, replace `unit: deg` by `from: [-100, 100], to: range`.",
    ]


def _mapping(units: Units, stops: Array, calibrated: int | None) -> tuple[str, str]:
    """The keys of an entry, and why. LeRobot's zero is the middle of the travel, and the gripper's its closed end."""
    middle = float(stops.mean()) if abs(stops.mean()) > _OFF_CENTRE else 0.0
    if units.kind == "degrees":
        return "unit: deg" + (f", offset: {middle:.5g}" if middle else ""), "degrees"

    ticks = units.ticks or calibrated
    travel = ticks * TICK if ticks else float(np.ptp(stops))
    if units.ticks:
        is_another_arms = calibrated and calibrated != units.ticks
        reason = "its travel is from the readings' steps" + (
            ", which the calibration contradicts" if is_another_arms else ""
        )
    else:
        reason = "its travel is from the calibration" if calibrated else "the model's travel is assumed"
    low = float(stops[0]) if units.kind == "percent" else middle - travel / 2
    span = "[0, 100]" if units.kind == "percent" else "[-100, 100]"
    return f"from: {span}, to: [{low:.5f}, {low + travel:.5f}]", f"normalized; {reason}"
