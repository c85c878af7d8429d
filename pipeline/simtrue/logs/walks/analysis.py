"""From the segments of a robot on its feet to their `Walk`s."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Aligned, Segment
from simtrue.logs.walks import balance, stance
from simtrue.logs.walks.cells import CELL, ROW, TAPS, rows_of, smoothed, well_inside
from simtrue.logs.walks.feet import Foot
from simtrue.logs.walks.kinematics import kinematics_of, series_of
from simtrue.logs.walks.pilot import Pilot, Torques
from simtrue.logs.walks.projection import Projection
from simtrue.logs.walks.sensors import Sensor, Sensors
from simtrue.logs.walks.spline import Spline
from simtrue.logs.walks.tree import BASE, turned
from simtrue.logs.walks.walk import Kinematics, Stance, Walk
from simtrue.model.source import Source

# The sizes of the errors in a row. They only weigh one equation against another, so a factor of two does no harm.
_TORQUE_ERROR = 0.03
"""Of the RMS torque of the joint, and of the usual joint."""
_ACCELERATION_ERROR = 0.03
"""Of the acceleration's spread, beside the sensor's noise."""
_ODOMETRY_ERROR = 0.1
"""Of gravity, where the acceleration comes from the legs."""
_LEAST_ERRORS = np.repeat([0.1, 0.01], 3)
"""rad/s² and m/s²."""

_UNHEEDED = 0.5
"""Of gravity."""
_DISTURBED = 4.0
"""Times the usual squared error. Beyond it something else pushes, and the feet's forces are made to stand for that."""
_STRIDE = 0.4
"""Seconds, roughly."""

_NEAR_A_STOP = 0.02
"""rad or m. There a stop may bear any torque."""
_TOUCHES = 0.1
"""Of a foot sensor's span of readings."""


class Analysis:
    """Of one segment."""

    def __init__(self, source: Source, aligned: Aligned, sensors: Sensors, segment: Segment) -> None:
        self._source = source
        self._aligned = aligned
        self._sensors = sensors
        self.segment = segment
        kinematics, self.tree = kinematics_of(source.model, sensors, segment)
        self._move_as(kinematics)
        self.torques = Torques(source, aligned, segment, self.kinematics)
        self.up = self.kinematics.axes[:, 2]
        self._gravity = float(np.linalg.norm(source.model.opt.gravity))
        self._weight = self._gravity * float(source.model.body_subtreemass[self.tree.base])

    def support(self, feet: tuple[Foot, ...]) -> Array:
        """(cell,): 1 + (Σ f - m a) / m g along the vertical. It is 1 where the feet alone carry the robot.

        The forces f come from the joints' torques. The IMU settles only what those leave open, as at a straight knee.
        With no foot below the base, it is 0.
        """
        sigmas = self._steady_sigmas.copy()
        sigmas[:, 3:BASE] = _UNHEEDED * self._gravity
        given = np.pad(self.torques.of_motors(0.0), [(0, 0), (BASE, 0)])[..., None]
        forces, _, _ = self._forces(feet, self._on_all(feet, sigmas), given)
        surplus = np.sum((forces.sum(axis=1) - self._needed[:, 3:BASE, 0]) * self.up, axis=1)
        is_up = np.sum(self._lowest(feet, self.up) * self.up[:, None], axis=2).min(axis=1) < 0
        counts = np.pad(np.ones(len(surplus) - 2), 1)  # smoothing repeats the two ends, whose derivatives are the worst
        return smoothed(counts * is_up * (1 + surplus / self._weight), _STRIDE) / smoothed(counts, _STRIDE)

    def for_pilot(self, feet: tuple[Foot, ...]) -> tuple[Torques, Projection, Array, Array]:
        return self.torques, self._on_all(feet, self._steady_sigmas), self._needed, self._steady_sigmas

    def walk(self, feet: tuple[Foot, ...], pilot: Pilot) -> Walk:
        """The forces are found twice: on all the feet, and then on those that the first ones show to be down."""
        given = np.pad(self.torques.terms(pilot.delay) @ pilot.factors, [(0, 0), (BASE, 0)])[..., None]
        forces, _, _ = self._forces(feet, self._on_all(feet, self._steady_sigmas), given)
        loads = np.sum(forces * self.up[:, None], axis=2) / self._weight

        up = stance.floor_normal(self.kinematics, self._lowest(feet, self.up), loads)
        points = self._lowest(feet, up)
        heights = np.sum(points * up[:, None], axis=2)
        swing = stance.swing_of(heights, self._is_unloaded(feet, loads), self._period)
        velocity, slips = self._odometry(feet, points, loads * (swing == 0))

        sigmas = self._sigmas()
        forces, moments, errors = self._forces(feet, Projection(self.tree, feet, up, sigmas, swing), given)
        misfit = smoothed(np.sum(smoothed(errors / sigmas, ROW) ** 2, axis=1), _STRIDE)
        is_calm = misfit < _DISTURBED * np.median(misfit)
        loads = np.sum(forces * up[:, None], axis=2) / self._weight
        along_floor = np.linalg.norm(slips - np.sum(slips * up[:, None], axis=2, keepdims=True) * up[:, None], axis=2)
        sliding = stance.sliding_of(
            along_floor, loads, abs(np.median(heights.min(axis=1))), self._gravity, self._period
        )

        height = -np.average(heights, axis=1, weights=np.clip(loads - stance.UNLOADED, 1e-6, None))
        sliding *= is_calm[:, None] * bool(self._sensors.accelerometer)
        found = Stance(feet, up, swing, sliding, forces, moments, height, velocity, is_calm)
        names = self._name(self._sensors.accelerometer), self._name(self._sensors.gyro), self._imu
        return Walk(self.kinematics, found, sigmas, *names, self._targets(found, pilot))

    def _move_as(self, kinematics: Kinematics) -> None:
        tree = self.tree
        self.kinematics = kinematics
        self._motions = kinematics.motions(tree)
        wrenches = {body: tree.wrench(body, motion)[..., None] for body, motion in self._motions.items()}
        self._needed = tree.generalized(wrenches)
        """M a + c, as (cell, degree of freedom, 1)."""

    def _on_all(self, feet: tuple[Foot, ...], sigmas: Array) -> Projection:
        return Projection(self.tree, feet, self.up, sigmas, np.zeros((len(self.up), len(feet))))

    def _forces(self, feet: tuple[Foot, ...], projection: Projection, given: Array) -> tuple[Array, Array, Array]:
        """The feet's forces and moments, each (cell, foot, 3), and the errors that are left with these torques."""
        components, errors = projection.split(self._needed - given)
        by_foot = np.split(smoothed(components[..., 0], stance.FORCE_SMOOTHING), projection.firsts[1:], axis=1)
        moments = [
            turned(self.tree.axes[foot.body], own[:, 3:] @ foot.moments)
            for foot, own in zip(feet, by_foot, strict=True)
        ]
        return np.stack([own[:, :3] for own in by_foot], axis=1), np.stack(moments, axis=1), errors[..., 0]

    def _lowest(self, feet: tuple[Foot, ...], up: Array) -> Array:
        return np.stack([foot.lowest(self.tree, up) for foot in feet], axis=1)

    def _is_unloaded(self, feet: tuple[Foot, ...], loads: Array) -> Array:
        """A foot's own sensor says it best. Few are calibrated, so only its least readings count as no load."""
        is_unloaded = loads < stance.UNLOADED
        for sensor in self._sensors.touches:
            for k, foot in enumerate(feet):
                if self._source.model.body_weldid[sensor.body] == foot.body:
                    reading = np.linalg.norm([self._on_cells(column) for column in sensor.columns], axis=0)
                    least, most = np.quantile(reading, [0.05, 0.95])
                    is_unloaded[:, k] = reading < least + _TOUCHES * (most - least)
        return np.asarray(is_unloaded)

    def _odometry(self, feet: tuple[Foot, ...], points: Array, loads: Array) -> tuple[Array, Array]:
        """The base's velocity in the world, and the feet's in the base's axes.

        Without an accelerometer, the change of that velocity takes its place from here on.
        """
        kinematics = self.kinematics
        gravity = self._source.model.opt.gravity
        relative = np.stack([self._motions[foot.body].velocity_at(points[:, k]) for k, foot in enumerate(feet)], axis=1)
        measured = stance.world_acceleration(kinematics, gravity) if self._sensors.accelerometer else None
        velocity = stance.odometry(relative @ kinematics.axes.mT, loads, measured)
        if measured is None:
            linear = turned(kinematics.axes.mT, np.gradient(velocity, CELL, axis=0) - gravity)
            acceleration = np.hstack([kinematics.base_acceleration[:, :3], linear])
            self._move_as(replace(kinematics, base_acceleration=acceleration))
        return velocity, relative + turned(kinematics.axes.mT, velocity)[:, None]

    @cached_property
    def _steady_sigmas(self) -> Array:
        """(cell, degree of freedom), with the same in every cell."""
        spreads = rows_of(self.kinematics.base_acceleration).std(axis=0)
        of_base = np.maximum(_ACCELERATION_ERROR * spreads, _LEAST_ERRORS)
        if gyro := self._sensors.gyro:
            of_base[:3] = np.hypot(of_base[:3], self._noise_in_a_row(gyro) / (ROW / 2))
        if accelerometer := self._sensors.accelerometer:
            of_base[3:] = np.hypot(of_base[3:], self._noise_in_a_row(accelerometer))
        else:
            of_base[3:] = _ODOMETRY_ERROR * self._gravity

        sizes = np.sqrt(np.mean(rows_of(self.torques.of_motors(0.0)) ** 2, axis=0))
        of_joints = _TORQUE_ERROR * np.hypot(sizes, sizes.mean() / 3) + np.finfo(float).eps
        return np.broadcast_to(np.concatenate([of_base, of_joints]), (len(self.up), self._source.model.nv))

    def _sigmas(self) -> Array:
        """A joint at rest may have any torque within its dry friction, and one at a stop any at all."""
        model = self._source.model
        kinematics = self.kinematics
        sigmas = self._steady_sigmas.copy()
        steady = sigmas[0, BASE:]

        at_rest = smoothed(1 - kinematics.directions() ** 2, ROW / 2)
        friction = np.maximum(model.dof_frictionloss[BASE:], 2 * steady)
        low, high = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], [-np.inf, np.inf]).T
        is_free = (kinematics.positions > low + _NEAR_A_STOP) & (kinematics.positions < high - _NEAR_A_STOP)
        freedom = well_inside(is_free, self._period, ROW) + np.finfo(float).eps ** 0.5
        sigmas[:, BASE:] = np.sqrt((steady**2 + (at_rest * friction) ** 2) / freedom)
        return sigmas

    def _noise_in_a_row(self, sensor: Sensor) -> float:
        """From the readings' second differences, which hold the impacts that a slow log aliases too."""
        series = [series_of(self.segment, column) for column in sensor.columns]
        variance = np.mean([np.mean(np.diff(each.values, 2) ** 2) / 6 for each in series])
        return float(np.sqrt(variance * self.segment.duration / len(series[0].time) / (TAPS * CELL / 1.5)))

    def _targets(self, found: Stance, pilot: Pilot) -> dict[str, Array]:
        table = rows_of(np.hstack([self.kinematics.base_acceleration, self.torques.of_motors(pilot.delay)]))
        channels = balance.by_degree_of_freedom(self._source, bool(self._sensors.accelerometer))
        targets = {channel.name: column for channel, column in zip(channels, table.T, strict=True)}

        for column, name in enumerate(self._aligned.channels):
            is_force = self._source.channels[name].field == "actuator_force"
            if is_force and np.isfinite(self.segment.measured[:, column]).any():
                targets[name] = rows_of(self._on_cells(column))

        friction = rows_of(np.sum(found.sliding * found.split_forces[1], axis=1))
        return targets | {balance.SLIDING: np.where(rows_of(found.sliding.sum(axis=1)) > 0.1, friction, np.nan)}

    def _on_cells(self, column: int) -> Array:
        edges = self.kinematics.start + CELL * np.arange(len(self.up) + 1)
        return Spline(edges, series_of(self.segment, column)).means()[0]

    @property
    def _period(self) -> float:
        assert self._sensors.positions[0] is not None
        return self._aligned.sampling[self._aligned.channels[self._sensors.positions[0]]].period

    @property
    def _imu(self) -> str:
        sensor = self._sensors.accelerometer or self._sensors.orientation
        return str(self._source.model.site(sensor.site).name) if sensor and sensor.site is not None else ""

    def _name(self, sensor: Sensor | None) -> str:
        """Empty unless it is at the IMU's site."""
        if not sensor or sensor.site is None or self._source.model.site(sensor.site).name != self._imu:
            return ""
        return self._aligned.channels[sensor.columns[0]].rpartition(".")[0].removeprefix("sensor.")
