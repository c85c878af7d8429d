"""The fit data at one coarse rate, on which the checks compare signals with each other."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Aligned, Segment, Series
from simtrue.logs.joints import is_hinge, is_main_command
from simtrue.logs.repair import white_noise
from simtrue.model.source import Source

STEP = 0.02
"""Seconds. 50 Hz shows a robot's gross motion, and keeps the noise of a differenced position small."""
_MOST_POINTS = 30_000
"""Ten minutes. Of more data, stretches are taken evenly from all of it."""
_STRETCH_POINTS = 1000
"""Long beside any smoothing, so that little is lost at a stretch's ends."""
_LEAST_HINGE_TRAVEL = 0.02
"""Radians. A hinge that moves less shows too little of its dynamics."""
_LEAST_SLIDE_TRAVEL = 0.002
"""The same for a slide, m."""
_LEAST_TRAVEL_QUANTA = 8
"""The same in steps of the encoder."""
_VELOCITY_UNITS = ("rad/s", "m/s")


@dataclass(frozen=True)
class Joint:
    """A hinge or slide whose position is logged, with the names of its channels."""

    id: int
    name: str
    is_hinge: bool
    position: str
    velocity: str | None
    command: str | None
    is_servoed: bool


@dataclass(frozen=True, eq=False)
class Grid:
    source: Source
    aligned: Aligned
    signals: dict[str, Array]
    """By channel, with a NaN after each stretch and wherever the channel is absent.

    A command is its mean over the step around a point, and a velocity over two steps, which makes it the `rate` of its
    position. Point samples of either would alias a controller that runs at the grid's rate.
    """
    length: int

    @cached_property
    def states(self) -> dict[tuple[str, int], str]:
        """The channel that reads each entry of `qpos` and `qvel`."""
        reading = {self.source.channels[name].state: name for name in reversed(self.measured)}
        return {state: name for state, name in reading.items() if state}

    @cached_property
    def measured(self) -> list[str]:
        return [name for name in self.aligned.channels if name in self.signals]

    @cached_property
    def commands(self) -> dict[int, str]:
        """Each actuator's main command, by its id."""
        channels = reversed(self.source.channels.items())
        main = {channel.owner: name for name, channel in channels if is_main_command(channel) and name in self.signals}
        return dict(sorted(main.items()))

    @cached_property
    def joints(self) -> list[Joint]:
        source = self.source
        model = source.model
        joints = []
        for joint in range(model.njnt):
            position = self.states.get(("qpos", model.jnt_qposadr[joint]))
            if position is None or not source.is_scalar(joint):
                continue
            velocity = self.states.get(("qvel", model.jnt_dofadr[joint]))
            actuators = [actuator for actuator in self.commands if source.driven_joint(actuator) == joint]
            command = self.commands[actuators[0]] if actuators else None
            is_servoed = bool(actuators) and source.servo_joint(actuators[0]) is not None
            name = model.joint(joint).name or position
            joints.append(Joint(joint, name, is_hinge(model, joint), position, velocity, command, is_servoed))
        return joints

    @cached_property
    def moving_joints(self) -> list[Joint]:
        def moves(joint: Joint) -> bool:
            least = _LEAST_HINGE_TRAVEL if joint.is_hinge else _LEAST_SLIDE_TRAVEL
            quantum = self.aligned.sampling[joint.position].quantum
            return travel(self.signals[joint.position]) >= max(least, _LEAST_TRAVEL_QUANTA * quantum)

        return [joint for joint in self.joints if moves(joint)]

    @cached_property
    def poses(self) -> Array:
        """(point, qpos). An entry that no channel reads has the model's value."""
        model = self.source.model
        poses = np.tile(model.key_qpos[0] if model.nkey else model.qpos0, (self.length, 1))
        for (field, index), name in self.states.items():
            if field == "qpos":
                poses[:, index] = self.signals[name]
        return poses

    def state_channels(self, field: str, first: int, count: int) -> list[str]:
        """The channels of consecutive entries of `qpos` or `qvel`; none unless all are logged."""
        names = [self.states.get((field, index), "") for index in range(first, first + count)]
        return names if all(names) else []

    def table(self, names: Iterable[str]) -> Array:
        return np.column_stack([self.signals[name] for name in names])

    def noise(self, name: str) -> float:
        """A measured channel's standard deviation, from its fourth differences; at least half a step of its sensor."""
        return max(white_noise(self.signals[name]), self.aligned.sampling[name].quantum / 2)


def grid_of(source: Source, aligned: Aligned) -> Grid:
    stretches = _stretches(aligned.fit)
    length = sum(len(times) + 1 for _, times in stretches)
    velocities = {name for name in aligned.channels if source.channels[name].unit in _VELOCITY_UNITS}
    signals: dict[str, Array] = {}
    first = 0
    for segment, times in stretches:
        for name, values in _resampled(segment, aligned.channels, velocities, times).items():
            if name not in signals:
                signals[name] = np.full(length, np.nan)
            signals[name][first : first + len(times)] = values
        first += len(times) + 1
    logged = {name: values for name, values in signals.items() if np.isfinite(values).any()}
    return Grid(source, aligned, logged, length)


def _stretches(segments: tuple[Segment, ...]) -> list[tuple[Segment, Array]]:
    whole = [(segment, np.arange(segment.time[0], segment.time[-1], STEP)) for segment in segments]
    points = sum(len(times) for _, times in whole)
    if points <= _MOST_POINTS:
        return [(segment, times) for segment, times in whole if len(times)]
    stretches = [
        (segment, times[first : first + _STRETCH_POINTS])
        for segment, times in whole
        for first in range(0, len(times), _STRETCH_POINTS)
    ]
    kept = evenly(np.arange(len(stretches)), len(stretches) * _MOST_POINTS // points)
    return [stretches[index] for index in kept]


def _resampled(
    segment: Segment, channels: tuple[str, ...], velocities: Container[str], times: Array
) -> dict[str, Array]:
    signals = {name: _step_means(command, times) for name, command in segment.commands.items()}
    first, last = np.searchsorted(segment.time, times[[0, -1]])
    rows = slice(max(first - 1, 0), last + 1)
    stamps = segment.time[rows]
    for name, column in zip(channels, segment.measured[rows].T, strict=True):
        sampled = np.isfinite(column)
        if not sampled.any():
            continue
        time, values = stamps[sampled], column[sampled]
        if name in velocities:
            integral = np.append(0.0, np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(time)))
            before, after = np.interp([times - STEP, times + STEP], time, integral, left=np.nan, right=np.nan)
            signals[name] = (after - before) / (2 * STEP)
        else:
            signals[name] = np.interp(times, time, values, left=np.nan, right=np.nan)
    return signals


def _step_means(command: Series, times: Array) -> Array:
    """The mean of a held command u over the step around each time: (U(t + h/2) − U(t − h/2)) / h, with U = ∫ u."""
    edges = np.append(times, times[-1] + STEP) - STEP / 2
    first, end = np.searchsorted(command.time, edges[[0, -1]], side="right")
    knots = np.concatenate([edges[:1], command.time[first:end], edges[-1:]])
    levels = np.append(command.values[max(first - 1, 0)], command.values[first:end])
    integral = np.append(0.0, np.cumsum((levels - levels[0]) * np.diff(knots)))  # so that a constant stays exact
    return np.asarray(levels[0] + np.diff(np.interp(edges, knots, integral)) / STEP)


def known(values: Array) -> Array:
    return np.asarray(values[np.isfinite(values)])


def travel(values: Array) -> float:
    return float(np.nanmax(values) - np.nanmin(values))


def evenly(items: Array, most: int) -> Array:
    """At most so many, spread over all."""
    if len(items) <= most:
        return items
    return np.asarray(items[np.linspace(0, len(items) - 1, most).astype(int)])


def delayed(values: Array, steps: int) -> Array:
    """x[k − steps] along the first axis. The grid ends in a NaN, which so comes round to mark the other end."""
    return np.roll(values, steps, axis=0)


def rate(values: Array) -> Array:
    """(x[k + 1] − x[k − 1]) / 2h, along the first axis."""
    return np.asarray((delayed(values, -1) - delayed(values, 1)) / (2 * STEP) + 0 * values)


def smoothed(values: Array, reach: int) -> Array:
    """The mean under a Hann window over `reach` points to each side, along the first axis."""
    window = np.hanning(2 * reach + 3)[1:-1]
    padding = np.full(reach, np.nan)

    def convolved(column: Array) -> Array:
        return np.convolve(np.concatenate([padding, column, padding]), window / window.sum(), "valid")

    return np.apply_along_axis(convolved, 0, values)
