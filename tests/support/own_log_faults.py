"""Faults of the log alone, for `own_plant`: the robot is as the model says, but its log misleads."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from planar_arm import simulate

if TYPE_CHECKING:
    from own_plant import Case

_WORD = 2**16


def _rewrite(case: Case, change: Callable[[pd.DataFrame], dict]) -> None:
    """`change` takes the sound log, and gives the columns to replace."""
    sound = case.log

    def log() -> pd.DataFrame:
        frame = sound()
        return frame.assign(**change(frame))

    case.log = log


def _redraw(case: Case, suits: Callable[[Case], bool]) -> None:
    """Draws other robots until one can have the fault."""
    while not suits(case):
        case.__init__("redrawn", int(case.random.integers(2**31)), len(case.time) * case.period)


def _raw_actions(case: Case) -> set[str]:
    """Target = default pose + scale × action."""
    _redraw(case, lambda case: case.servo)
    scale = case.size("action scale", 0.1, 0.6)
    pose = {f"ctrl.{name}": case.size(f"default of {name}, rad", 0.05, 0.8, signed=True) for name in case.names}
    _rewrite(case, lambda log: {name: (log[name] - default) / scale for name, default in pose.items()})
    return {"command_scale", "doubtful_commands"}


def _motor_space_commands(case: Case) -> set[str]:
    """The motors of a parallel ankle go to pitch ± ratio × roll."""
    _redraw(case, lambda case: case.servo and len(case.names) == 2)
    ratio = case.size("ratio", 0.5, 1.5)
    pitch, roll = (f"ctrl.{name}" for name in case.names)
    _rewrite(case, lambda log: {pitch: log[pitch] + ratio * log[roll], roll: log[pitch] - ratio * log[roll]})
    return {"mixed_commands", "doubtful_commands"}


def _speed_commands(case: Case) -> set[str]:
    """The model has torque motors. The real ones run a speed loop, which is stiff enough to carry the arm."""
    _redraw(case, lambda case: not case.servo)
    bandwidth = case.size("bandwidth, rad/s", 20, 100)
    for j, joint in enumerate(case.arm.joints):
        kd = case.sizes[f"kd of {case.names[j]}"] = bandwidth * (joint.armature + joint.inertia_at_hinge)
        joint.law = lambda goal, q, v, kd=kd: kd * (goal - v)
    case.commands = case.commands / case.commands.std(axis=0) * case.size("speed, rad/s", 0.5, 2)
    return {"speed_commands"}


def _overflow(case: Case, kind: str, is_unsigned: bool) -> set[str]:
    """A reading in counts of 16 bits, times its scale. It is repaired, so there is no cause to name."""
    case.logs_speed |= kind == "qvel"
    case.quantum = 1e-9 if kind == "qpos" else case.quantum  # the integer's counts are the encoder's
    name = f"{kind}.{case.name}"
    reach = case.size("peak over the integer's limit", *((0.05, 0.9) if is_unsigned else (1.1, 2.5)))

    def wrapped(log: pd.DataFrame) -> dict:
        count = log[name].abs().max() / reach / (_WORD / 2)
        counts = np.round(log[name] / count).astype(np.int64)
        return {name: counts.astype(np.uint16 if is_unsigned else np.int16) * count}

    _rewrite(case, wrapped)
    return set()


def _turned_imu(case: Case) -> set[str]:
    """By a quarter, a half or three quarters of a turn about the link's own axis."""
    turn = case.sizes["rad"] = case.random.integers(1, 4) * np.pi / 2
    spin = simulate(case.arm, case.commands, case.period).qvel.sum(axis=1)
    readings = np.outer(spin, [np.sin(turn), np.cos(turn), 0]) + 0.005 * case.random.normal(size=(len(spin), 3))
    case.has_gyro = True
    case.other_columns |= {f"sensor.gyro.{axis}": readings[:, axis] for axis in range(3)}
    return {"imu_turned"}


def _copied_logs(case: Case) -> set[str]:
    """Three copies, one of them rounded. They count once, so there is no cause to name."""
    case.copies = [15, 15, 6]
    return set()


def _long_rest(case: Case) -> set[str]:
    """Before the motion, and five to fifteen times as long."""
    rest = np.zeros((round(len(case.time) * case.size("times the motion", 5, 15)), len(case.names)))
    case.commands = np.vstack([rest, case.commands])
    case.time = np.arange(len(case.commands)) * case.period
    return set()


def _idle_joint(case: Case) -> set[str]:
    """The wrist is told to stay, and its friction holds it against the shoulder's swings."""
    _redraw(case, lambda case: case.servo and len(case.names) == 2)
    case.commands[:, 1] = 0.0
    held = case.arm.joints[1].frictionloss = case.truth["joint.wrist.frictionloss"] = 20 * case.weight(1)
    case.guess.joints[1].frictionloss = held * case.between(0.5, 2)
    return {"not_excited", "constant_command"}


LOG_FAULTS: dict[str, Callable[[Case], set[str]]] = {
    "raw_actions": _raw_actions,
    "motor_space_commands": _motor_space_commands,
    "speed_commands": _speed_commands,
    "overflowing_position": lambda case: _overflow(case, "qpos", is_unsigned=False),
    "overflowing_speed": lambda case: _overflow(case, "qvel", is_unsigned=False),
    "unsigned_speed": lambda case: _overflow(case, "qvel", is_unsigned=True),
    "turned_imu": _turned_imu,
    "copied_logs": _copied_logs,
    "long_rest": _long_rest,
    "idle_joint": _idle_joint,
}
"""As `own_plant.FAULTS`."""
