"""The channels by which a floating robot's motion is known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.model.channels import IMU_SENSORS
from simtrue.model.source import Source

_SENSOR = mujoco.mjtSensor
_FRAMES = (mujoco.mjtObj.mjOBJ_SITE, mujoco.mjtObj.mjOBJ_XBODY)


@dataclass(frozen=True)
class Sensor:
    columns: list[int]
    """Among the measured channels."""
    body: int
    site: int | None = None
    """None if it is in the body's own frame."""


@dataclass(frozen=True)
class Sensors:
    positions: list[int | None]
    speeds: list[int | None]
    """These two have each joint's column, without the free joint."""
    gyro: Sensor | None
    accelerometer: Sensor | None
    orientation: Sensor | None
    touches: list[Sensor]
    sees_position: bool


def is_fixed_imu(source: Source, name: str) -> bool:
    """Whether the channel is a gyro's, an accelerometer's or an orientation's, on a site that cannot move."""
    model = source.model
    channel = source.channels[name]
    if channel.field != "sensordata" or int(model.sensor_type[channel.owner]) not in IMU_SENSORS:
        return False
    on_site = model.sensor_objtype[channel.owner] == mujoco.mjtObj.mjOBJ_SITE
    return bool(on_site and not model.body_weldid[model.site_bodyid[model.sensor_objid[channel.owner]]])


def sensors_of(source: Source, names: Sequence[str]) -> Sensors:
    """For a model whose first joint is free. `names` are the measured channels; an empty one is not there."""
    model = source.model
    channels = {column: source.channels[name] for column, name in enumerate(names) if name}
    by_state = {channel.state: column for column, channel in reversed(channels.items())}

    def of_kind(kind: mujoco.mjtSensor) -> list[Sensor]:
        found = []
        for sensor in np.flatnonzero((model.sensor_type == kind) & (model.sensor_refid < 0)):
            columns = [k for k, each in channels.items() if each.field == "sensordata" and each.owner == sensor]
            target = int(model.sensor_objid[sensor])
            if len(columns) == model.sensor_dim[sensor] and int(model.sensor_objtype[sensor]) in _FRAMES:
                is_site = model.sensor_objtype[sensor] == mujoco.mjtObj.mjOBJ_SITE
                body = int(model.site_bodyid[target]) if is_site else target
                found.append(Sensor(columns, body, target if is_site else None))
        return [sensor for sensor in found if model.body_weldid[sensor.body]]

    def of_base(field: str, entries: range) -> list[Sensor]:
        columns = [by_state[field, entry] for entry in entries if (field, entry) in by_state]
        return [Sensor(columns, int(model.jnt_bodyid[0]))] * (len(columns) == len(entries))

    return Sensors(
        positions=[by_state.get(("qpos", address)) for address in model.jnt_qposadr[1:]],
        speeds=[by_state.get(("qvel", address)) for address in model.jnt_dofadr[1:]],
        gyro=next(iter(of_kind(_SENSOR.mjSENS_GYRO) + of_base("qvel", range(3, 6))), None),
        accelerometer=next(iter(of_kind(_SENSOR.mjSENS_ACCELEROMETER)), None),
        orientation=next(iter(of_base("qpos", range(3, 7)) + of_kind(_SENSOR.mjSENS_FRAMEQUAT)), None),
        touches=of_kind(_SENSOR.mjSENS_TOUCH) + of_kind(_SENSOR.mjSENS_FORCE),
        sees_position=bool(of_base("qpos", range(3)) + of_kind(_SENSOR.mjSENS_FRAMEPOS)),
    )
