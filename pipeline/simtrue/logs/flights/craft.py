"""A free body that its rotors carry, and what a segment shows of its thrust and its motion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.logs.data import Segment, Series
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.model.transmissions import carrier, is_rotor, thrust_in

CELL = 0.1
"""Seconds over which signals are averaged. That is longer than a rotor's lag, and than a vibration."""
LEAST_THRUST = 0.5
"""Of the weight. A first guess of thrust is taken to be right within a factor of two."""
_LEAST_UPRIGHT = 0.5
"""The cosine of 60°. Rotors that lean further drive a vehicle, and do not carry it."""

_SENSOR = mujoco.mjtSensor


@dataclass(frozen=True)
class Craft:
    source: Source
    body: int
    lifts: dict[int, float]
    """By rotor: its force along `axis` per unit of command, over the weight."""
    axis: Array
    """(3,): where the rotors push together, in the body's frame."""
    gravity: float


@dataclass(frozen=True)
class Track:
    """One segment. Each list has the components that were logged, and may be empty."""

    time: Array
    """(cell,): the middle of each."""
    thrust: Array
    """(cell,): what the model makes of the commands, over the weight."""
    positions: list[Series]
    velocities: list[Series]
    height: Series | None
    climb_rate: Series | None
    specific_force: list[Series]
    """In g."""
    rates: list[Series]
    direction: Array | None
    """(cell, 3): of the thrust, in the world."""
    gravity: float

    def by_cell(self, signals: Sequence[Series]) -> Array:
        """(cell, signal)"""
        return np.column_stack([cell_means(signal, self.time) for signal in signals])


def craft_of(source: Source) -> Craft | None:
    """None unless gravity pulls a free body down along z, and its rotors can hold it up."""
    model = source.model
    rotors = [i for i in range(model.nactuator) if is_rotor(source, i) and carrier(source, i) is not None]
    gravity = -float(model.opt.gravity[2])
    is_weightless = model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY or model.body_gravcomp.any()
    if not rotors or gravity <= 0 or is_weightless:
        return None
    body = carrier(source, rotors[0])
    assert body is not None
    rotors = [i for i in rotors if carrier(source, i) == body]
    forces = np.array([model.actuator_gainprm[i, 0] * thrust_in(source, i, body)[1] for i in rotors])

    upright = np.empty(9)
    mujoco.mju_quat2Mat(upright, model.body_quat[body])
    total = forces.sum(axis=0)
    if total @ upright[6:] <= _LEAST_UPRIGHT * np.linalg.norm(forces, axis=1).sum():
        return None
    axis = total / np.linalg.norm(total)
    lifts = forces @ axis / (model.body_subtreemass[body] * gravity)
    most = sum(lift * _limits(model, i)[1] for i, lift in zip(rotors, lifts, strict=True) if lift > 0)
    return Craft(source, body, dict(zip(rotors, lifts, strict=True)), axis, gravity) if most > LEAST_THRUST else None


def command_of(craft: Craft, rotor: int) -> str:
    return f"ctrl.{actuator_name(craft.source.model, rotor)}"


def track_of(craft: Craft, channels: Sequence[str], segment: Segment) -> Track:
    model = craft.source.model
    time = segment.time[0] + CELL * (0.5 + np.arange(max(int(segment.duration / CELL), 1)))
    thrust = np.zeros(len(time))
    for rotor, lift in craft.lifts.items():
        command = segment.commands[command_of(craft, rotor)]
        thrust += lift * _held_means(Series(command.time, np.clip(command.values, *_limits(model, rotor))), time)

    logged: dict[tuple[str, int], Series] = {}
    for name, values in zip(channels, segment.measured.T, strict=True):
        if name in craft.source.channels and np.isfinite(values).any():
            channel = craft.source.channels[name]
            logged[channel.field, channel.index] = Series(segment.time, values).select(np.isfinite(values))

    def components(field: str, first: int, count: int = 3) -> dict[int, Series]:
        return {k: logged[field, first + k] for k in range(count) if (field, first + k) in logged}

    def sensed(kind: mujoco.mjtSensor) -> dict[int, Series]:
        found = (components("sensordata", model.sensor_adr[sensor]) for sensor in _sensors(craft, kind))
        return max(found, key=len, default={})

    joint = model.body_jntadr[craft.body]
    pose, speed = model.jnt_qposadr[joint], model.jnt_dofadr[joint]
    positions = components("qpos", pose) or sensed(_SENSOR.mjSENS_FRAMEPOS)
    velocities = components("qvel", speed) or sensed(_SENSOR.mjSENS_FRAMELINVEL)
    felt = [Series(each.time, each.values / craft.gravity) for each in sensed(_SENSOR.mjSENS_ACCELEROMETER).values()]
    quaternion = list(components("qpos", pose + 3, 4).values())
    return Track(
        time=time,
        thrust=thrust,
        positions=list(positions.values()),
        velocities=list(velocities.values()),
        height=positions.get(2),
        climb_rate=velocities.get(2),
        specific_force=felt if len(felt) == 3 else [],
        rates=list((components("qvel", speed + 3) or sensed(_SENSOR.mjSENS_GYRO)).values()),
        direction=_direction(craft.axis, quaternion, time) if len(quaternion) == 4 else None,
        gravity=craft.gravity,
    )


def cell_means(signal: Series, time: Array) -> Array:
    """A cell without a sample takes its value from its neighbours."""
    cells = np.rint((signal.time - time[0]) / CELL).astype(int).clip(0, len(time) - 1)
    counts = np.bincount(cells, minlength=len(time))
    sums = np.bincount(cells, signal.values, len(time))
    return np.asarray(np.interp(time, time[counts > 0], sums[counts > 0] / counts[counts > 0]))


def _held_means(command: Series, time: Array) -> Array:
    """Over each cell, under a zero-order hold."""
    edges = np.append(time - CELL / 2, time[-1] + CELL / 2)
    stamps = np.append(command.time, max(command.time[-1], edges[-1]) + CELL)
    integral = np.append(0, np.cumsum(command.values * np.diff(stamps)))
    return np.asarray(np.diff(np.interp(edges, stamps, integral)) / CELL)


def _limits(model: mujoco.MjModel, rotor: int) -> tuple[float, float]:
    control = model.actuator_ctrladr[rotor]
    low, high = model.actuator_ctrlrange[control] if model.actuator_ctrllimited[control] else (-np.inf, np.inf)
    return low, high


def _sensors(craft: Craft, kind: mujoco.mjtSensor) -> list[int]:
    """Those on the body, that are not relative to another frame."""
    model = craft.source.model
    found = []
    for sensor in np.flatnonzero((model.sensor_type == kind) & (model.sensor_refid < 0)):
        target = model.sensor_objid[sensor]
        if model.sensor_objtype[sensor] == mujoco.mjtObj.mjOBJ_SITE:
            target = model.site_bodyid[target]
        elif model.sensor_objtype[sensor] == mujoco.mjtObj.mjOBJ_GEOM:
            target = model.geom_bodyid[target]
        elif model.sensor_objtype[sensor] == mujoco.mjtObj.mjOBJ_CAMERA:
            target = model.cam_bodyid[target]
        if model.body_weldid[target] == craft.body:
            found.append(int(sensor))
    return found


def _direction(axis: Array, quaternion: Sequence[Series], time: Array) -> Array:
    """The axis, turned by the quaternion that was logged next after each time."""
    parts = [part.values[np.searchsorted(part.time, time).clip(max=len(part.time) - 1)] for part in quaternion]
    return rotations.rotate(np.column_stack(parts), axis)
