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
from simtrue.settings.units import TIME_UNITS

_SECONDS = re.compile(rf"(?P<stem>(.*[._/])?)({'|'.join(naming.SECONDS)})")
_HEADER_STAMP = re.compile(rf"header[._/]stamp([._/]({'|'.join(naming.SECONDS)}))?$")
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
    nanoseconds: str | None = None
    """The column of those, if `column` has only whole seconds."""

    def first_in(self, source: Source, table: pa.Table) -> pa.Table:
        time = self._times(source, table)
        if self.column == "time":
            table = table.drop_columns(["time"])
        table = table.rename_columns(["source_time" if name == "time" else name for name in table.column_names])
        return table.add_column(0, "time", time)

    def _times(self, source: Source, table: pa.Table) -> pa.ChunkedArray | pa.Array:
        """A timestamp in nanoseconds; or seconds, if the name gives a unit; or else the numbers as they are."""
        column = table[self.column]
        if self.nanoseconds:
            seconds, nanoseconds = (
                table[name].cast(pa.int64(), safe=False) for name in (self.column, self.nanoseconds)
            )
            return pc.add(pc.multiply(seconds, 10**9), nanoseconds).cast(pa.timestamp("ns"))
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = self._parsed(source, [text or "" for text in column.to_pylist()])
        if pa.types.is_timestamp(column.type):
            return column.cast(pa.timestamp("ns"))
        _, unit = naming.split_unit(self.column)
        if unit is not None and unit in TIME_UNITS:
            return pc.multiply(column.cast(pa.float64(), safe=False), TIME_UNITS[unit])
        if _could_be_days(column):
            source.note(f"'{self.column}' is taken as seconds. If it is a spreadsheet's days, save it as ISO 8601.")
        return column

    def _parsed(self, source: Source, texts: list[str]) -> pa.Array:
        times, odd = cells.parsed(texts, "time")
        if odd:
            raise source.refuse(
                f"'{texts[odd[0]][: cells.SHOWN_CELL]}' under '{self.column}' is no time. Write seconds, "
                "or ISO 8601 as in 2026-01-31T14:05:09.25."
            )
        return times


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
        return _with_nanoseconds(source.time, columns)

    timestamps = (field.name for field in table.schema if pa.types.is_timestamp(field.type))
    named = naming.time_column(columns) or next(timestamps, None)
    stamps = [name for name in columns if _HEADER_STAMP.search(name)]
    if len(stamps) == 1 and _is_set(table, clock := _with_nanoseconds(stamps[0], columns)):
        if named and not _HEADER_STAMP.search(named):
            source.note(f"The time is that of '{stamps[0]}'. For '{named}', which is when it arrived, use --time.")
        return clock
    pairs = (clock for name in columns if (clock := _with_nanoseconds(name, columns)).nanoseconds)
    if named or not stamps:
        return _with_nanoseconds(named, columns) if named else next(pairs, None) or _by_values(source, table)
    return next(pairs, None)


def _with_nanoseconds(name: str, columns: list[str]) -> Clock:
    match = _SECONDS.fullmatch(name)
    partners = (match["stem"] + end for end in naming.NANOSECONDS) if match else ()
    return Clock(name, next((partner for partner in partners if partner in columns), None))


def _is_set(table: pa.Table, clock: Clock) -> bool:
    """Some programs leave the stamp at 0."""
    parts = [table[name] for name in (clock.column, clock.nanoseconds) if name]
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
