"""The joints' and the base's motion on the grid, from the encoders and an IMU anywhere on the robot."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.logs.data import Segment, Series
from simtrue.logs.walks.cells import CELL, CELLS_PER_ROW, ROW, smoothed
from simtrue.logs.walks.sensors import Sensor, Sensors
from simtrue.logs.walks.spline import Spline
from simtrue.logs.walks.tree import Motion, Tree, turned
from simtrue.logs.walks.walk import Kinematics

_LEVELLING = 4.0
"""Seconds over which a walker's acceleration averages out, and leaves gravity."""


def kinematics_of(model: mujoco.MjModel, sensors: Sensors, segment: Segment) -> tuple[Kinematics, Tree]:
    """Without an accelerometer, the base's linear acceleration is only gravity's share."""
    start = float(segment.time[0])
    edges = start + CELL * np.arange(int(segment.duration / ROW) * CELLS_PER_ROW + 1)
    positions, speeds, accelerations = _joints(sensors, segment, edges)
    tree = Tree(model, positions)
    base = np.zeros((2, len(positions), 6))

    def motion_of(sensor: Sensor) -> Motion:
        """With as much of the base's motion as is known so far. The sensor's reading then tells the rest."""
        return tree.motions(Motion(*base), speeds, accelerations, tree.path(sensor.body))[sensor.body]

    if gyro := sensors.gyro:
        rate, change, _ = _means(edges, _rates(segment, gyro, sensors.orientation))
    else:
        assert sensors.orientation
        gyro = sensors.orientation
        _, rate, change = _means(edges, _angles_turned(segment, gyro))
    _, axes = _frame(tree, gyro)
    base[0, :, :3] = turned(axes, rate) - motion_of(gyro).velocity[:, :3]
    base[1, :, :3] = turned(axes, change) - motion_of(gyro).acceleration[:, :3]

    if accelerometer := sensors.accelerometer:
        reading, _, _ = _means(edges, [series_of(segment, column) for column in accelerometer.columns])
        place, axes = _frame(tree, accelerometer)
        base[1, :, 3:] = turned(axes, reading) - motion_of(accelerometer).acceleration_at(place)

    if sensors.orientation:
        time, quaternions = _quaternions(segment, sensors.orientation)
        read = np.column_stack([np.interp(edges[:-1] + CELL / 2, time, part) for part in quaternions.T])
        in_world = _matrices(read) @ _frame(tree, sensors.orientation)[1].mT
    else:
        in_world = _integrated(base[0, :, :3], base[1, :, 3:])
    if not accelerometer:
        base[1, :, 3:] = -model.opt.gravity @ in_world

    return Kinematics(start, positions, speeds, accelerations, base[0, :, :3], base[1], in_world), tree


def series_of(segment: Segment, column: int) -> Series:
    return Series(segment.time, segment.measured[:, column]).select(np.isfinite(segment.measured[:, column]))


def _joints(sensors: Sensors, segment: Segment, edges: Array) -> Array:
    """(position, speed or acceleration; cell; joint). The logged speeds are first put on the positions' time."""
    positions = [series_of(segment, column) for column in sensors.positions if column is not None]
    speeds = [None if column is None else series_of(segment, column) for column in sensors.speeds]
    lag = _lag([(position, speed) for position, speed in zip(positions, speeds, strict=True) if speed])
    splines = [
        Spline(edges, position, speed and Series(speed.time - lag, speed.values))
        for position, speed in zip(positions, speeds, strict=True)
    ]
    return np.stack([spline.means() for spline in splines], axis=-1)


def _rates(segment: Segment, gyro: Sensor, orientation: Sensor | None) -> list[Series]:
    """A gyro that lags is put on the orientation's time. An orientation that lags has a filter of its own."""
    rates = [series_of(segment, column) for column in gyro.columns]
    if orientation is None or (orientation.body, orientation.site) != (gyro.body, gyro.site):
        return rates
    lag = max(_lag(list(zip(_angles_turned(segment, orientation), rates, strict=True))), 0.0)
    return [Series(rate.time - lag, rate.values) for rate in rates]


def _lag(pairs: list[tuple[Series, Series]]) -> float:
    """Of the speeds behind the positions, as a filter or a simulator's step makes it: Δq/Δt - v̄ = lag Δv/Δt."""
    products = np.zeros(2)
    for position, speed in pairs:
        intervals = np.diff(position.time)
        logged = np.interp(position.time, speed.time, speed.values)
        shortfall = np.diff(position.values) / intervals - (logged[1:] + logged[:-1]) / 2
        change = np.diff(logged) / intervals
        window = np.hanning(round(ROW / np.median(intervals)) + 2)  # so that the noise in Δv does not count
        shortfall, change = (np.convolve(x, window) for x in (shortfall, change))
        products += shortfall @ change, change @ change
    return float(products[0] / products[1]) if products[1] else 0.0


def _means(edges: Array, components: list[Series]) -> Array:
    return np.stack([Spline(edges, series).means() for series in components], axis=-1)


def _frame(tree: Tree, sensor: Sensor) -> tuple[Array, Array]:
    return (tree.origins[sensor.body], tree.axes[sensor.body]) if sensor.site is None else tree.site(sensor.site)


def _quaternions(segment: Segment, sensor: Sensor) -> tuple[Array, Array]:
    table = segment.measured[:, sensor.columns]
    is_whole = np.isfinite(table).all(axis=1)
    return segment.time[is_whole], table[is_whole]


def _angles_turned(segment: Segment, sensor: Sensor) -> list[Series]:
    """About each of the sensor's own axes: what a gyro's readings would add up to."""
    time, quaternions = _quaternions(segment, sensor)
    steps = rotations.difference(quaternions, np.vstack([quaternions[:1], quaternions[:-1]]))
    return [Series(time, angle) for angle in np.cumsum(steps, axis=0).T]


def _matrices(quaternions: Array) -> Array:
    units = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    return rotations.rotate(units[:, None], np.eye(3)).mT


def _integrated(spin: Array, acceleration: Array) -> Array:
    """The base's axes from the gyro, turned so that the mean acceleration points up."""
    quaternions = np.empty((len(spin), 4))
    quaternion = np.array([1.0, 0.0, 0.0, 0.0])
    for k, rate in enumerate(spin):
        mujoco.mju_quatIntegrate(quaternion, rate, CELL)
        quaternions[k] = quaternion
    drifting = _matrices(quaternions)
    return levelling(smoothed(turned(drifting, acceleration), _LEVELLING)) @ drifting


def levelling(up: Array) -> Array:
    """(instant, 3, 3): the shortest rotations that turn these vectors to +z."""
    x, y, z = up.T
    return _matrices(np.column_stack([np.linalg.norm(up, axis=1) + z, y, -x, 0 * z]))
