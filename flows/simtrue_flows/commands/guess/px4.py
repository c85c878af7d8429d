"""The `signals` section for PX4's topics, on a free body that has x forward and z up.

PX4's body axes point forward, right and down, and its world's north, east and down. Half a turn about x brings both
to z up. That negates each y and z, also of the attitude's quaternion, and the model's world is north, west and up.
"""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.model.channels import Channel
from simtrue.model.source import Source
from simtrue_flows.commands.guess.base import free_channels, site_sensors
from simtrue_flows.commands.guess.recordings import Recording
from simtrue_flows.commands.guess.section import Section
from simtrue_flows.commands.guess.text import comment, entry, quoted

_MOTOR = "actuator_motors.control."
_BATTERY = "battery_status.voltage_v"
_POSITION = [f"vehicle_local_position.{axis}" for axis in "xyz"]
_VELOCITY = [f"vehicle_local_position.v{axis}" for axis in "xyz"]
_ATTITUDE = [f"vehicle_attitude.q.{k}" for k in range(4)]
_GYROS = ("vehicle_angular_velocity.xyz", "sensor_combined.gyro_rad")
_ACCELEROMETERS = ("vehicle_acceleration.xyz", "sensor_combined.accelerometer_m_s2")

_TO_Z_UP = np.diag([1.0, -1.0, -1.0])
_QUATERNION_TO_Z_UP = np.diag([1.0, 1.0, -1.0, -1.0])
_QUADROTOR_X = {(1, -1): 0, (-1, 1): 1, (1, 1): 2, (-1, -1): 3}
"""The motor's number on PX4's usual airframe, by the signs of its place forward and to the left."""
_QUADROTOR_X_YAW = (-1, -1, 1, 1)
"""By number: the sign of its torque about z up. The first two spin anticlockwise."""
_ROUNDING = 3
"""Decimals of a direction, or of a place in metres. Models give a quarter turn to about that."""


def is_among(columns: Sequence[str]) -> bool:
    return any(column.startswith((_MOTOR, "vehicle_attitude.q.", "vehicle_local_position.")) for column in columns)


def vehicle_of(source: Source) -> int | None:
    """The free body that site actuators push, if there is just one."""
    model = source.model
    sites = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_SITE, 0]
    free_bodies = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    pushed = np.intersect1d(model.body_rootid[model.site_bodyid[sites]], free_bodies)
    return int(pushed[0]) if len(pushed) == 1 else None


def signals_section(source: Source, body: int, log: Recording) -> Section:
    state = free_channels(source, body)
    if not state:
        raise InputError(
            "The model's free joint has no name, so PX4's position and attitude have no channels to go to. "
            'Name it, as in <freejoint name="base"/>, and run `simtrue init` again.'
        )
    motors = _motor_section(source, body, log.file.columns)
    lines = [
        "    signals:  # PX4's topics, for a model with x forward and z up. Its world is north, west and up",
        *motors.lines,
        *_vector_lines(log, state[0:3], _POSITION, _TO_Z_UP),
        *_vector_lines(log, state[3:7], _ATTITUDE, _QUATERNION_TO_Z_UP),
        *_vector_lines(log, state[7:10], _VELOCITY, _TO_Z_UP),
        *_vector_lines(log, state[10:13], _fastest(log, _GYROS), _TO_Z_UP),
        *_accelerometer_lines(source, body, log),
    ]
    volts = log.samples([(_BATTERY, None)])
    if volts and volts.values.any():  # PX4 logs 0 where it has no reading
        lines.append(entry("input.battery", _BATTERY))
    return Section(lines, motors.question)


def _vector_lines(log: Recording, channels: Sequence[str], columns: Sequence[str], turn: Array) -> list[str]:
    """For channels = turn @ columns, where each row of `turn` has one entry, 1 or -1."""
    if not set(columns) <= set(log.file.columns):
        return [comment(f"The logs lack {columns[0]}, so {channels[0]} and its other components are left out")]
    lines = []
    for channel, row in zip(channels, turn, strict=True):
        [k] = np.flatnonzero(row).tolist()
        lines.append(entry(channel, columns[k], scale=row[k]))
    return lines


def _fastest(log: Recording, arrays: Sequence[str]) -> list[str]:
    """The three columns of the array with the most samples. PX4's logging profile decides which that is."""

    def count(array: str) -> int:
        samples = log.samples([(f"{array}.0", None)])
        return len(samples.values) if samples else 0

    return [f"{max(arrays, key=count)}.{k}" for k in range(3)]


def _accelerometer_lines(source: Source, body: int, log: Recording) -> list[str]:
    model = source.model
    for site, channels in site_sensors(source, "accelerometer").items():
        if model.body_weldid[model.site_bodyid[site]] != body:
            continue
        _, axes = _site_in_body(model, site, body)
        turn = np.round(axes.T @ _TO_Z_UP, _ROUNDING)
        if np.count_nonzero(turn) > len(turn):
            name = quoted(model.site(site).name)
            return [comment(f"The accelerometer is left out. PX4 logs it along the body's axes: turn {name} to those")]
        return _vector_lines(log, channels, _fastest(log, _ACCELEROMETERS), turn)
    return [comment('To use the accelerometer, give the model <accelerometer site="…"/> at the flight controller')]


def _site_in_body(model: mujoco.MjModel, site: int, body: int) -> tuple[Array, Array]:
    """Its place from the centre of mass, and its axes as columns. Both are along the body's axes."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    to_body = data.xmat[body].reshape(3, 3).T
    return to_body @ (data.site_xpos[site] - data.subtree_com[body]), to_body @ data.site_xmat[site].reshape(3, 3)


def _motor_section(source: Source, body: int, columns: Sequence[str]) -> Section:
    """The columns do not say where each motor is, so only the usual airframe's order is guessed."""
    model = source.model
    commands = [channel for channel in source.channels.values() if channel.is_command and not channel.optional]
    logged = [column for column in columns if column.startswith(_MOTOR)]
    numbers = [_number_on_quadrotor_x(model, body, command.owner) for command in commands]
    if len(numbers) == len(logged) == len(_QUADROTOR_X) and set(numbers) == set(_QUADROTOR_X.values()):
        lines = [comment("In the order of PX4's Quadrotor X. Confirm it by the parameters CA_ROTOR<n>_PX and _PY")]
        for command, number in zip(commands, numbers, strict=True):
            assert number is not None
            lines.append(_motor_line(model, command, f"{_MOTOR}{number}"))
            _, axes = _site_in_body(model, model.actuator_trnid[command.owner, 0], body)
            yaw = axes[2] @ model.actuator_gear[command.owner, 3:]
            if np.sign(yaw) != _QUADROTOR_X_YAW[number]:
                lines.append(comment(f"Its torque about z should have the opposite sign to CA_ROTOR{number}_KM"))
        return Section(lines)

    lines = [_motor_line(model, command, f"{_MOTOR}<n>") for command in commands]
    question = (
        "The model and the logs are not both of PX4's Quadrotor X, so the motors' order is unknown. Replace each <n> "
        "under signals by the n of that rotor's parameters CA_ROTOR<n>_PX (forward) and CA_ROTOR<n>_PY (right). "
        f"The logs' commands are: {listed(logged) or 'none; import actuator_motors too'}. "
        "Check also that the model has x forward and z up."
    )
    return Section(lines, question)


def _number_on_quadrotor_x(model: mujoco.MjModel, body: int, actuator: int) -> int | None:
    """None unless it pushes up, at a corner."""
    if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_SITE:
        return None
    place, axes = _site_in_body(model, model.actuator_trnid[actuator, 0], body)
    lift = axes[2] @ model.actuator_gear[actuator, :3]
    forward, left, _ = np.sign(np.round(place, _ROUNDING))
    return _QUADROTOR_X.get((forward, left)) if np.round(lift, _ROUNDING) > 0 else None


def _motor_line(model: mujoco.MjModel, command: Channel, column: str) -> str:
    """PX4's command is a share of full thrust, which in the model is the top of `ctrlrange`."""
    if not model.actuator_ctrllimited[command.index]:
        return f"{entry(command.name, column)}  # 1 is full thrust; give a scale if the model's command has a unit"
    return entry(command.name, column, scale=model.actuator_ctrlrange[command.index, 1])
