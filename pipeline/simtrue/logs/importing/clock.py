"""Which of a table's columns hold the time, and that time as one column."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simtrue.errors import listed
from simtrue.logs import naming
from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import Source
from simtrue.logs.read import holds_numbers, holds_text, runs_forward
from simtrue.settings.units import TIME_UNITS

_SECONDS = re.compile(rf"(?P<stem>(.*[._/])?)({'|'.join(naming.SECONDS)})")
_HEADER_STAMP = re.compile(rf"header[._/]stamp([._/]({'|'.join(naming.SECONDS)}))?$")
_FRACTIONS = (*naming.NANOSECONDS, *naming.MICROSECONDS, *naming.MILLISECONDS)
_HINT_OF_TIME = re.compile(r"(?i)time|stamp|clock|millis|micros|epoch|^(tout|ts)$")
"""Too loose to go by the name alone: `elapsedTime`, Arduino's `millis`, Simulink's `tout`."""
_MIN_RISING_ROWS = 3
"""Fewer values than this rise by chance."""
_LEAST_NANOSECONDS = 10**6
"""A column that stays below this holds no nanoseconds."""
_SHOWN_COLUMNS = 20
_SPREADSHEET_DAYS = (36_526, 73_051)
"""Those of the years 2000 to 2099."""
_SHORTEST_USUAL_PERIOD = 1e-4
"""Seconds. Few robots log faster, and a step of this many days is 8.6 s."""


@dataclass(frozen=True)
class Clock:
    column: str
    fraction: str | None = None
    """The column of nanoseconds or the like, if `column` has only whole seconds."""

    def first_in(self, source: Source, table: pa.Table) -> pa.Table:
        time = self._times(source, table)
        if self.column == "time":
            table = table.drop_columns(["time"])
        table = table.rename_columns(["source_time" if name == "time" else name for name in table.column_names])
        return table.add_column(0, "time", time)

    def _times(self, source: Source, table: pa.Table) -> pa.ChunkedArray | pa.Array:
        """A timestamp in nanoseconds; or seconds, if the name gives a unit; or else the numbers as they are."""
        column = table[self.column]
        if self.fraction:
            fraction = _in_nanoseconds(table[self.fraction], naming.nanoseconds_per_tick(self.fraction) or 1)
            seconds = column.cast(pa.int64(), safe=False)
            return pc.add(_in_nanoseconds(seconds, 10**9), fraction).cast(pa.timestamp("ns"))
        if holds_text(column):
            column = self._parsed(source, [text or "" for text in column.to_pylist()])
        if pa.types.is_timestamp(column.type):
            return column.cast(pa.timestamp("ns"))
        _, unit = naming.split_unit(self.column)
        if unit is not None and unit in TIME_UNITS:
            return pc.multiply(column.cast(pa.float64(), safe=False), TIME_UNITS[unit])
        if (tick := naming.nanoseconds_per_tick(self.column)) and not pa.types.is_duration(column.type):
            return _in_nanoseconds(column, tick).cast(pa.timestamp("ns"))  # so a unit in params.yaml is not applied too
        if _could_be_days(column):
            source.note(f"'{self.column}' is taken as seconds. If it is a spreadsheet's days, name it 'time (days)'.")
        return column

    def _parsed(self, source: Source, texts: list[str]) -> pa.Array:
        times, odd = cells.parsed(texts, "time")
        if odd:
            raise source.refuse(
                f"'{texts[odd[0]][: cells.SHOWN_CELL]}' under '{self.column}' is no time. Write seconds, "
                "or ISO 8601 as in 2026-01-31T14:05:09.25."
            )
        return times


def _in_nanoseconds(ticks: pa.ChunkedArray, tick: int) -> pa.ChunkedArray:
    if pa.types.is_integer(ticks.type):
        return pc.multiply(ticks.cast(pa.int64()), tick)
    nanoseconds = pc.round(pc.multiply(ticks.cast(pa.float64()), float(tick)))
    return pc.if_else(pc.is_finite(nanoseconds), nanoseconds, None).cast(pa.int64(), safe=False)


def _could_be_days(column: pa.ChunkedArray) -> bool:
    times = column.drop_null().to_numpy()
    if times.dtype.kind != "f" or len(times) < _MIN_RISING_ROWS:
        return False
    return bool(
        _SPREADSHEET_DAYS[0] <= times[0] < _SPREADSHEET_DAYS[1] and np.diff(times).mean() < _SHORTEST_USUAL_PERIOD
    )


def find_clock(source: Source, table: pa.Table) -> Clock | None:
    """The column that the user named; a ROS header's stamp; or else by name, type or values."""
    columns = table.column_names
    if source.time:
        if source.time not in columns:
            shown = listed(columns, _SHOWN_COLUMNS)
            raise source.refuse(f"it has no column '{source.time}'. Give one of these to --time: {shown}.")
        return _with_fraction(source.time, table)

    timestamps = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
    named = [*naming.time_columns(columns), *timestamps]
    stamps = [name for name in columns if _HEADER_STAMP.search(name)]
    if len(stamps) == 1 and _is_set(table, clock := _with_fraction(stamps[0], table)):
        if named and not _HEADER_STAMP.search(named[0]):
            source.note(f"The time is that of '{stamps[0]}'. For '{named[0]}', which is when it arrived, use --time.")
        return clock
    return _by_name(source, table, named) or _by_values(source, table)


def _by_name(source: Source, table: pa.Table, named: list[str]) -> Clock | None:
    """The likeliest that runs forward. A plain `time` need not: its rows may come in any order."""
    pairs = [name for name in table.column_names if _with_fraction(name, table).fraction]
    hinted = [] if source.rate else [name for name in table.column_names if _is_hinted(name, table)]
    clocks = [_with_fraction(name, table) for name in dict.fromkeys([*named, *pairs, *hinted])]
    fractions = {clock.fraction for clock in clocks}
    running = [c for c in clocks if c.column not in fractions and (c.column == "time" or _may_run(c, table))]
    if not running:
        if not named and not pairs:
            return None
        outcome = "--rate gives the time" if source.rate else "it may be no time. If so, use --time or --rate"
        source.note(f"'{clocks[0].column}' does not rise, so {outcome}.")
        return None if source.rate else clocks[0]
    chosen, *others = (clock.column for clock in running)
    rivals = [name for name in others if not table[name].null_count and table[name] != table[chosen]]
    if chosen == "time":  # only a finer clock rivals that name
        rivals = [name for name in rivals if len(table[name].unique()) > len(table[chosen].unique())]
    if rivals or chosen not in named[:1]:
        source.note(f"The time is that of '{chosen}'. For {listed(rivals) or 'another column'}, use --time.")
    return running[0]


def _is_hinted(name: str, table: pa.Table) -> bool:
    is_whole = len(table) >= _MIN_RISING_ROWS and not table[name].null_count
    return bool(_HINT_OF_TIME.search(name)) and is_whole and holds_numbers(table[name])


def _may_run(clock: Clock, table: pa.Table) -> bool:
    """Only a plain number could as well be a duration."""
    column = table[clock.column]
    if clock.fraction:
        return _is_set(table, clock)
    return not holds_numbers(column) or len(table) < _MIN_RISING_ROWS or runs_forward(column.to_numpy())


def _with_fraction(name: str, table: pa.Table) -> Clock:
    """A partner that reaches a second is the same time in another unit."""
    match = _SECONDS.fullmatch(name)
    for partner in (match["stem"] + end for end in _FRACTIONS) if match else ():
        if partner in table.column_names and holds_numbers(table[partner]):
            largest = (pc.max(table[partner]).as_py() or 0) * (naming.nanoseconds_per_tick(partner) or 1)
            if largest <= 10**9:
                return Clock(name, partner)
    return Clock(name)


def _is_set(table: pa.Table, clock: Clock) -> bool:
    """Some programs leave the stamp at 0."""
    parts = [table[name] for name in (clock.column, clock.fraction) if name]
    return not any(part.null_count for part in parts) and any(len(part.unique()) > 1 for part in parts)


def _by_values(source: Source, table: pa.Table) -> Clock | None:
    """Of a table without a header. Integers alone do not count, since they may be row numbers."""
    names = table.column_names[:2]
    if names[:1] != [naming.numbered_name(0)] or source.rate or len(table) < _MIN_RISING_ROWS:
        return None
    first, *second = (table[name].to_numpy() for name in names)
    if first.dtype.kind == "f" and (np.diff(first) > 0).all():
        source.note("Its first column only ever rises, so it is taken as the time in seconds.")
        return Clock(names[0])
    are_integers = second and first.dtype.kind == second[0].dtype.kind == "i"
    if (
        are_integers
        and _LEAST_NANOSECONDS <= second[0].max() < 10**9
        and (np.diff(first * 10**9 + second[0]) >= 0).all()
    ):
        source.note("Its first two columns are taken as the seconds and nanoseconds of a ROS stamp.")
        return Clock(*names)
    return None
