"""Whether the logged commands answer to the motion, as a controller's do.

Each new command is predicted from the commands before it and from older readings, and then with the latest readings
too (Granger, 1969). Commands that were fixed beforehand gain nothing from those: all that is new in them is noise and
unknown forces. The test fits no model, so no bias of a fit can sway it.

Time is counted in changes of the command. A controller may run more slowly than its log, and the readings would else
tell how long a planned step has lasted.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.special import fdtri

from simtrue.arrays import Array
from simtrue.logs.data import Aligned, Segment
from simtrue.model.channels import Channel
from simtrue.model.source import Source

EVIDENT = 0.15
"""A smaller share may be what a linear prediction misses of a planned command."""
_BY_CHANCE = 1e-4
_LAGS = 10
_LATEST = 3
"""Steps of the past, and how many of them are the latest."""
_STRIDES = (1, 4, 16, 64)
_LONGEST_STEP = 0.025
"""A step has so many changes, and at most these seconds. Only long ones show a late loop, or a noisy current's."""
_PLAIN = 0.5
"""One log of several counts by itself if it has such a share. Some log or other has a small one."""
_MOST_ROWS = 4000
_FEW_ROWS = 1500
_MOST_LOGS = 8
_ROWS_PER_REGRESSOR = 5
_STRETCH = 25
"""Rows that share a weight. A few violent moments would else be all that counts."""
_ROUNDING = 1e-5
"""Of a command's spread. A smaller surprise is the rounding of a smooth signal."""
_OF_FORCES = ("N", "N m", "m/s^2", "rad/s^2")
"""A reading in these units shows a command at once, with or without a loop."""
_ECHO = 0.1
"""A reading that is logged after its command has acted has a loop gain of minus the share that it explains. The model's
inertia may be ten times off."""


def answering_commands(source: Source, aligned: Aligned, logs: Container[str]) -> dict[str, float]:
    """By name: of the surprise in each, the share that the latest readings explain beyond chance.

    One of these logs under a controller is enough to bias a replay, and the others would hide it. Readings that
    are stamped too late count by half: they show a loop, but not one that a filter can follow.
    """
    by_log: dict[str, list[Segment]] = {}
    for segment in aligned.fit:
        if segment.log in logs:
            by_log.setdefault(segment.log, []).append(segment)
    each_log = list(by_log.values())
    segments = [segment for own in each_log for segment in own]

    shares: dict[str, float] = {}
    for loop in _loops(source, aligned):
        best = np.max([loop.shares(segments, stride) for stride in _STRIDES], axis=0)
        for own in each_log[:: 1 + len(each_log) // _MOST_LOGS] if len(each_log) > 1 and best.min() < _PLAIN else ():
            alone = loop.shares(own, 1)
            best = np.maximum(best, alone * (alone > _PLAIN))
        if best.max() <= EVIDENT:
            best = np.maximum(best, _PLAIN * loop.shares_of_later_stamps(segments))
        shares |= {each.name: float(share) for each, share in zip(loop.commands, best, strict=True) if share > 0}
    return shares


def loop_gain(source: Source, aligned: Aligned, model: mujoco.MjModel) -> float:
    """The largest share of a reading's surprise that its command would undo within one sample, in this model."""
    tables = ((loop, loop.table(aligned.fit, 1)) for loop in _loops(source, aligned))
    return max((loop.gains(table, model).max() for loop, table in tables if table), default=0.0)


@dataclass(frozen=True)
class _Table:
    commands: Array
    readings: Array
    """Both are (row, lag, column). The first command is the mean of the next step, and the others are of the past."""
    step: float
    """In seconds."""

    def regressors(self, first_lag: int) -> Array:
        parts = (self.readings[:, first_lag:], self.commands[:, 1:], np.ones((len(self.commands), 1)))
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def shares(self, first_lag: int) -> Array:
        """(command,): the partial R² of the latest readings from that lag on, or 0 where chance could give it."""
        now = self.commands[:, 0]
        older, every = self.regressors(_LATEST), self.regressors(first_lag)
        stretches = np.arange(len(now)) // _STRETCH
        sizes = np.sqrt(np.bincount(stretches, np.sum(_fit(older, now)[1] ** 2, axis=1)) / np.bincount(stretches))
        floor = max(np.median(sizes), _ROUNDING * np.linalg.norm(now.std(axis=0)), np.finfo(np.float32).tiny)
        weights = floor / np.maximum(sizes, floor)[stretches, None]
        before, after = (np.sum(_fit(each * weights, now * weights)[1] ** 2, axis=0) for each in (older, every))

        added = every.shape[1] - older.shape[1]
        freedom = len(now) - every.shape[1]
        is_significant = (before - after) / added > fdtri(added, freedom, 1 - _BY_CHANCE) * after / freedom
        is_significant &= before > len(now) * (_ROUNDING * np.abs(now).max(axis=0)) ** 2
        left = after / np.where(is_significant, before, 1.0) * (freedom + added) / freedom
        return np.asarray(is_significant * (1 - left))


@dataclass(frozen=True)
class _Loop:
    """Some commands, and the readings that they may answer to."""

    source: Source
    aligned: Aligned
    commands: list[Channel]
    columns: tuple[int, ...]

    def shares(self, segments: Sequence[Segment], stride: int) -> Array:
        table = self.table(segments, stride)
        if table is None:
            return np.zeros(len(self.commands))
        shares = table.shares(0)
        is_echo = shares.any() and self.gains(table, self.source.model).sum() < -_ECHO * shares.sum()
        return table.shares(1) if is_echo else shares

    def shares_of_later_stamps(self, segments: Sequence[Segment]) -> Array:
        """A reading may be stamped well after the controller has used it. Then the command seems to foresee it.

        A planned command does too, by its effect. But a controller pushes against the reading, and the effect with it.
        """
        ahead = 0.0
        while ahead <= _LONGEST_STEP and (table := self.table(segments, 1, ahead, _FEW_ROWS)):
            if (shares := table.shares(0)).max() > _PLAIN:
                return np.asarray(shares * (self.gains(table, self.source.model).sum() > 0))
            ahead += max(table.step, _LONGEST_STEP / _LAGS)
        return np.zeros(len(self.commands))

    def gains(self, table: _Table, model: mujoco.MjModel) -> Array:
        """(command,): -Σ K b. K is its slope along each reading of its own stamp, and b that reading's answer to it."""
        slopes = _fit(table.regressors(0), table.commands[:, 0])[0][: len(self.columns)]
        accelerations = _accelerations(model, self.commands)
        answers = np.zeros(slopes.shape)
        for answer, column in zip(answers, self.columns, strict=True):
            channel = self.source.channels[self.aligned.channels[column]]
            if channel.state and channel.state[0] == "qvel":
                answer[:] = table.step * accelerations[:, channel.state[1]]
            elif channel.state and channel.joint is not None and self.source.is_scalar(channel.joint):
                answer[:] = table.step**2 / 2 * accelerations[:, model.jnt_dofadr[channel.joint]]
        return np.asarray(-np.sum(slopes * answers, axis=0))

    def table(
        self, segments: Sequence[Segment], stride: int, ahead: float = 0.0, most: int = _MOST_ROWS
    ) -> _Table | None:
        """None if the commands change too seldom. Their latest past is kept whole, or the readings would tell of it."""
        segments = [segment for segment in segments if all(each.name in segment.commands for each in self.commands)]
        changes = [self._changes(segment) for segment in segments]
        gaps = np.concatenate([np.zeros(0), *map(np.diff, changes)])
        step = stride * float(np.median(gaps)) if len(gaps) else np.inf
        lags = stride * np.arange(_LAGS + 1)
        edges = np.unique([-stride, *lags, *2 ** np.arange(int(np.log2(2 * stride)))])
        every = max(stride, 1 + len(gaps) // most)
        rows = [np.arange(lags[-1], len(own) - stride, every)[:, None] for own in changes]
        regressors = len(edges) * len(self.commands) + len(lags) * len(self.columns)
        if sum(map(len, rows)) < _ROWS_PER_REGRESSOR * regressors or (stride > 1 and step > _LONGEST_STEP):
            return None

        commands, readings = [], []
        for segment, stamps, row in zip(segments, changes, rows, strict=True):
            sent = [segment.commands[each.name] for each in self.commands]
            values = np.column_stack([_held(each.time, each.values, stamps) for each in sent])
            sums = np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0)[row - edges]
            commands.append(-np.diff(sums, axis=1) / np.diff(edges)[:, None])
            readings.append(self._readings(segment, stamps[row - lags] + ahead))
        return _Table(np.concatenate(commands), np.concatenate(readings), step)

    def _changes(self, segment: Segment) -> Array:
        """The stamps of the command that changes most often."""
        sent = (segment.commands[each.name] for each in self.commands)
        stamps = max((each.time[1:][np.diff(each.values) != 0] for each in sent), key=len)
        return np.asarray(stamps[(stamps >= segment.time[0]) & (stamps <= segment.time[-1])])

    def _readings(self, segment: Segment, times: Array) -> Array:
        """Stamps that are nearly the same count as one: a logger writes them in any order."""
        late = times + 0.4 * min(self.aligned.sampling[self.aligned.channels[k]].period for k in self.columns)
        measured = segment.measured.T[list(self.columns)]
        return np.stack([_held(segment.time[np.isfinite(own)], own[np.isfinite(own)], late) for own in measured], -1)


def _loops(source: Source, aligned: Aligned) -> Iterator[_Loop]:
    """Each of several joints' motors goes with its own joint's readings. A servo's loop is in the simulation."""
    channels = [source.channels[name] for name in aligned.channels]
    columns = [k for k, each in enumerate(channels) if aligned.weights[k] > 0 and each.unit not in _OF_FORCES]
    commands = [each for each in source.channels.values() if each.field == "ctrl" and each.name in aligned.columns]
    groups: dict[tuple[int, ...], list[Channel]] = {}
    for command in (each for each in commands if columns and source.servo_joint(each.owner) is None):
        joint = source.driven_joint(command.owner)
        own = [k for k in columns if joint is not None and channels[k].joint == joint]
        groups.setdefault(tuple(own if len(commands) > 1 and own else columns), []).append(command)
    return (_Loop(source, aligned, group, seen) for seen, group in groups.items())


def _accelerations(model: mujoco.MjModel, commands: list[Channel]) -> Array:
    """(command, nv): per unit of each, in the model's own pose."""
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    at_rest = data.qacc_smooth.copy()
    accelerations = []
    for command in commands:
        data.ctrl[:] = _ROUNDING * (np.arange(len(data.ctrl)) == command.index)
        mujoco.mj_forward(model, data)
        accelerations.append((data.qacc_smooth - at_rest) / _ROUNDING)
    return np.array(accelerations)


def _held(stamps: Array, values: Array, times: Array) -> Array:
    if not len(values):
        return np.zeros(times.shape)
    return np.asarray(values[np.maximum(np.searchsorted(stamps, times, side="right") - 1, 0)])


def _fit(regressors: Array, targets: Array) -> tuple[Array, Array]:
    """The coefficients of least squares, and what it leaves."""
    sizes = np.maximum(np.linalg.norm(regressors, axis=0), np.finfo(float).tiny)
    scaled = np.linalg.lstsq(regressors / sizes, targets, rcond=1e-9)[0]
    return scaled / sizes[:, None], targets - regressors / sizes @ scaled
