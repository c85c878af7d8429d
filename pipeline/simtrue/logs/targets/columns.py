"""Unmapped columns that follow a torque-driven joint's position or velocity, beside that joint's fit data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment, Series
from simtrue.logs.read import ColumnKey
from simtrue.logs.signals import Feed
from simtrue.logs.tables import Table
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.settings import Signal, Time

_LEAST_ROWS = 100
_MOST_ROWS = 20_000
"""Of one segment."""
_SEGMENTS = 3
"""For each joint, those in which it moves most are compared. Only the first is searched, as that reads every column."""
_SEARCHED_ROWS = 200
_MOST_OF_THE_TIME = 0.9
"""The quantile that measures a distance. A target may jump, or be garbage while its controller is off."""
_RESTART = 1.0
"""Seconds by which a clock steps back when it starts again."""


@dataclass(frozen=True)
class Drive:
    """A motor that is alone on its joint, by its channels."""

    actuator: int
    name: str
    position: str
    velocity: str

    @property
    def command(self) -> str:
        return f"ctrl.{self.name}"


@dataclass(frozen=True)
class Stretch:
    """A joint in one segment, at the stamps of its command."""

    log: str
    time: Array
    """On the clock of the command's column."""
    torque: Array
    """The command times the gear; NaN where the motor is at its limit."""
    position: Array
    velocity: Array


@dataclass(frozen=True)
class Follower:
    feed: Feed
    by_log: dict[str, Series]
    """In SI."""


def drives_of(source: Source, feeds: Mapping[str, Feed], measured: Sequence[str]) -> list[Drive]:
    """Those whose torque and position are logged. There are none unless the robot's base is fixed."""
    model = source.model
    if model.njnt != model.nv:
        return []
    by_state = {source.channels[name].state: name for name in reversed(measured)}
    drives = []
    for joint, i in source.sole_actuators.items():
        position = by_state.get(("qpos", model.jnt_qposadr[joint]), "")
        drive = Drive(i, actuator_name(model, i), position, by_state.get(("qvel", model.jnt_dofadr[joint]), ""))
        if source.is_motor(i) and i not in source.pd and position and drive.command in feeds:
            drives.append(drive)
    return drives


def held(series: Series, times: Array) -> Array:
    """Under a zero-order hold."""
    latest = np.searchsorted(series.time, times + 1e-9, side="right") - 1  # a stamp may have been rounded
    return np.asarray(series.values[latest.clip(min=0)])


def distance(values: Array, state: Array) -> float:
    return float(np.quantile(np.abs(values - state), _MOST_OF_THE_TIME))


@dataclass(frozen=True)
class Columns:
    source: Source
    feeds: Mapping[str, Feed]
    tables: Mapping[str, Table]
    """By log. Their values are not used."""
    measured: Sequence[str]
    clock: Time

    def unmapped(self, log: str) -> set[str]:
        """A column of lists counts, since only some of its entries may be mapped."""
        mapped = {feed.column for feed in self.feeds.values() if feed.signal.index is None}
        return set(self.tables[log].file.columns) - mapped - {self.clock.column, self.clock.split_by}

    def liveliest(self, drive: Drive, fit: Sequence[Segment]) -> list[list[Stretch]]:
        """For each set of columns that logs have, the stretches in which the joint moves most, in that order."""
        position = self.measured.index(drive.position)
        usable = [each for each in fit if np.isfinite(each.measured[:_MOST_ROWS, position]).sum() >= _LEAST_ROWS]
        usable.sort(key=lambda segment: -np.nanstd(segment.measured[:_MOST_ROWS, position]))
        by_columns: dict[frozenset[str], list[Stretch]] = {}
        for segment in usable:
            stretches = by_columns.setdefault(frozenset(self.tables[segment.log].file.columns), [])
            if len(stretches) < _SEGMENTS and (stretch := self._stretch(drive, segment)):
                stretches.append(stretch)
        return [stretches for stretches in by_columns.values() if stretches]

    def search(self, log: str, stretches: Mapping[Drive, Stretch]) -> list[tuple[Drive, str, Feed]]:
        """Each column that stays nearer to a `position` or a `velocity` than that varies, in SI or in its units."""
        wanted = []
        for drive, stretch in stretches.items():
            rows = slice(None, None, 1 + len(stretch.time) // _SEARCHED_ROWS)
            for state, channel in (("position", drive.position), ("velocity", drive.velocity)):
                values = getattr(stretch, state)[rows]
                for signal in self._signals(drive, channel):
                    wanted.append((drive, state, channel, signal, stretch.time[rows], values, values.std()))

        found = []
        mapped = {feed.key for feed in self.feeds.values()}
        rows_in_order, stamps = self._in_order(log)
        for (column, index), numbers in self.tables[log].file.all_numbers(self.unmapped(log)):
            series = _sampled(stamps, numbers[rows_in_order])
            if (column, index) in mapped or not len(series.time):
                continue
            for drive, state, channel, signal, time, values, spread in wanted:
                errors = Feed(column, signal).to_si(held(series, time), self.source, channel) - values
                if np.count_nonzero(np.abs(errors) < spread) > _MOST_OF_THE_TIME * len(time):
                    found.append((drive, state, Feed(column, signal.model_copy(update={"index": index}))))
        return found

    def follower(self, feed: Feed, channel: str, logs: Sequence[str]) -> Follower:
        """In those of the logs that have it."""
        by_log = {}
        for log in dict.fromkeys(logs):
            series = self._series(log, feed.key)
            if len(series.time):
                by_log[log] = Series(series.time, feed.to_si(series.values, self.source, channel))
        return Follower(feed, by_log)

    def _signals(self, drive: Drive, channel: str) -> list[Signal]:
        """The ways to read a target: in SI, and as the channel is read. It is on the clock of the command."""
        on_clock = Signal(time_offset=self.feeds[drive.command].signal.time_offset)
        if not channel:
            return [on_clock]
        units = {key: getattr(self.feeds[channel].signal, key) for key in ("unit", "scale", "offset", "span", "to")}
        alike = on_clock.model_copy(update=units)
        return [on_clock] if alike == on_clock else [on_clock, alike]

    def _stretch(self, drive: Drive, segment: Segment) -> Stretch | None:
        offset = self.feeds[drive.command].signal.time_offset
        shift = offset if isinstance(offset, float) else 0.0
        command = segment.commands.get(drive.command)
        if command is None:
            return None
        end = min(segment.time[:_MOST_ROWS][-1], self._in_order(segment.log)[1][-1] + shift)
        command = command.select((command.time >= segment.time[0]) & (command.time <= end))
        if len(command.time) < _LEAST_ROWS:
            return None

        def reading(channel: str) -> Array | None:
            if not channel:
                return None
            series = _sampled(segment.time, segment.measured[:, self.measured.index(channel)])
            return np.interp(command.time, series.time, series.values) if len(series.time) else None

        position, velocity = reading(drive.position), reading(drive.velocity)
        assert position is not None
        if velocity is None:
            velocity = np.gradient(position, command.time)
        i = drive.actuator
        is_limited = np.abs(self.source.model.actuator_gainprm[i, 0] * command.values) >= self.source.force_limit(i)
        torque = np.where(is_limited, np.nan, self.source.gear(i) * command.values)
        return Stretch(segment.log, command.time - shift, torque, position, velocity)

    def _in_order(self, log: str) -> tuple[Array, Array]:
        """The file's rows of the log, up to a restart of the clock and without late ones; and their stamps."""
        table = self.tables[log]
        lateness = np.fmax.accumulate(table.time) - table.time
        rows = np.flatnonzero((lateness == 0) & ~np.logical_or.accumulate(lateness > _RESTART))
        return rows if table.rows is None else table.rows[rows], table.time[rows]

    def _series(self, log: str, key: ColumnKey) -> Series:
        rows, stamps = self._in_order(log)
        numbers = dict(self.tables[log].file.all_numbers([key[0]])).get(key)
        return Series(stamps[:0], stamps[:0]) if numbers is None else _sampled(stamps, numbers[rows])


def _sampled(time: Array, values: Array) -> Series:
    is_finite = np.isfinite(values)
    return Series(time, values) if is_finite.all() else Series(time[is_finite], values[is_finite])
