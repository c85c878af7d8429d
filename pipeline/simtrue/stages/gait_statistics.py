"""A gait in numbers that do not depend on the timing of single steps.

Each is a mean over a stretch of T seconds, under the weights sin²(π t / T). With even weights, the part of a stride
that is cut off at either end would shift it.
"""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.model.channels import Channel
from simtrue.model.source import Source
from simtrue.stages.gait_stretches import SECONDS, Stretch
from simtrue.trainers.evaluate.deployed.standing import FALLEN_TILT

Gait = dict[str, Array]
"""By field of `GaitGap`, as (item, component). An item is a joint or the IMU. NaN where nothing was sampled."""

_DOWN = np.array([0.0, 0.0, -1.0])


class GaitChannels:
    """The logged channels that tell a gait. Tables of readings have these `channels` as their columns."""

    def __init__(self, source: Source, logged: Sequence[str]) -> None:
        known = [source.channels[name] for name in logged if name in source.channels]
        angles = [channel for channel in known if channel.state and channel.unit == "rad" and not channel.quaternion]
        orientation = _nearest_the_base(source, [channel for channel in known if _is_attitude(source, channel)], 4)
        gyro = _nearest_the_base(source, [channel for channel in known if _is_gyro(source, channel)], 3)
        self.channels = [*angles, *orientation, *gyro]
        self._ends = [len(angles), len(angles) + len(orientation)]
        self._in_log = [logged.index(channel.name) for channel in self.channels]

    def logged_gait(self, stretch: Stretch) -> Gait:
        time, measured = stretch.logged()
        return self.gait(time, measured[:, self._in_log])

    def gait(self, time: Array, readings: Array) -> Gait:
        """From (row,) seconds since the stretch began, and (row, channel)."""
        weights = np.sin(np.pi * np.clip(time / SECONDS, 0, 1)) ** 2
        angles, orientation, gyro = np.split(readings, self._ends, axis=1)
        is_wheel = np.fmax.reduce(angles, initial=-np.inf) - np.fmin.reduce(angles, initial=np.inf) > np.pi
        angles = np.where(is_wheel, np.nan, angles)
        posture = _mean(angles, weights)
        gait = {"posture": posture[:, None], "swing": np.sqrt(_mean((angles - posture) ** 2, weights))[:, None]}
        if orientation.shape[1]:
            gait["tilt"] = _mean(_gravity(orientation), weights)[None]
        if gyro.shape[1]:
            gait["turning"] = _mean(gyro, weights)[None]
        return gait

    def shows_a_fall(self, stretch: Stretch, upright: Array) -> bool:
        """`upright` is one row, of the robot standing. Without an orientation, no fall can be seen."""
        columns = slice(*self._ends)
        if columns.start == columns.stop:
            return False
        readings = stretch.logged()[1][:, self._in_log]
        cosines = _gravity(readings[:, columns]) @ _gravity(upright[columns])
        return bool((cosines < np.cos(FALLEN_TILT)).any())


def rms_distance(pairs: Sequence[tuple[Gait, Gait]]) -> dict[str, float]:
    """By statistic: the RMS length of the difference, over the pairs and the items that both sides have."""
    distances = {}
    for name in pairs[0][0] if pairs else ():
        squares = np.concatenate([np.sum((first[name] - second[name]) ** 2, axis=1) for first, second in pairs])
        if np.isfinite(squares).any():
            distances[name] = float(np.sqrt(np.nanmean(squares)))
    return distances


def _mean(table: Array, weights: Array) -> Array:
    """Of each column, over the rows in which it was sampled."""
    with np.errstate(invalid="ignore"):
        return np.asarray(weights @ np.nan_to_num(table) / (weights @ np.isfinite(table)))


def _gravity(orientation: Array) -> Array:
    """Its direction in the frame of that orientation. The heading has no part in it."""
    unit = orientation / np.linalg.norm(orientation, axis=-1, keepdims=True)
    return rotations.rotate(rotations.inverse(unit), _DOWN)


def _is_attitude(source: Source, channel: Channel) -> bool:
    """An orientation in the world, and not against another body."""
    if channel.field == "sensordata":
        is_frame = source.model.sensor_type[channel.owner] == mujoco.mjtSensor.mjSENS_FRAMEQUAT
        return bool(is_frame and source.model.sensor_refid[channel.owner] < 0)
    return bool(channel.quaternion) and _is_of_free_joint(source, channel)


def _is_gyro(source: Source, channel: Channel) -> bool:
    if channel.field == "sensordata":
        return bool(source.model.sensor_type[channel.owner] == mujoco.mjtSensor.mjSENS_GYRO)
    return channel.unit == "rad/s" and _is_of_free_joint(source, channel)


def _is_of_free_joint(source: Source, channel: Channel) -> bool:
    return bool(source.model.jnt_type[channel.owner] == mujoco.mjtJoint.mjJNT_FREE)


def _nearest_the_base(source: Source, channels: list[Channel], size: int) -> list[Channel]:
    """The components, in order, of one reading that has all `size` of them. Bodies are numbered from the base on."""
    readings: dict[tuple[int, str, int], list[Channel]] = {}
    for channel in sorted(channels, key=lambda channel: channel.index):
        readings.setdefault((_body_of(source.model, channel), channel.field, channel.owner), []).append(channel)
    return next((readings[key] for key in sorted(readings) if len(readings[key]) == size), [])


def _body_of(model: mujoco.MjModel, channel: Channel) -> int:
    if channel.field != "sensordata":
        return int(model.jnt_bodyid[channel.owner])
    kind, target = mujoco.mjtObj(model.sensor_objtype[channel.owner]), int(model.sensor_objid[channel.owner])
    bodies = {
        mujoco.mjtObj.mjOBJ_SITE: model.site_bodyid,
        mujoco.mjtObj.mjOBJ_GEOM: model.geom_bodyid,
        mujoco.mjtObj.mjOBJ_CAMERA: model.cam_bodyid,
    }
    return int(bodies[kind][target]) if kind in bodies else target
