"""Bringing any reader's chunks to one form: a column per signal, and `time`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from simtrue.logs import naming
from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import Source, tables_of
from simtrue.logs.importing.clock import find_clock
from simtrue.logs.signals import PREFIXES
from simtrue.settings.units import SIGNAL_UNITS

_FIELD_COLUMNS = {"field", "name", "signal", "variable", "key", "channel", "topic", "tag", "metric", "sensor"}
"""Names of the column that says, in a long table, which signal a row belongs to."""
_VALUE_COLUMNS = {"value", "val", "reading", "data"}
"""Names of the column that holds its value."""


class Tidier:
    """For one log. Its first chunk settles the clock, and a column's first values whether it holds numbers."""

    def __init__(self, source: Source, first: pa.Table) -> None:
        self._source = source
        self._holds_numbers: dict[str, bool] = {}
        self._clock = find_clock(source, self._with_numbers(first))

    def tidy(self, table: pa.Table) -> list[pa.Table]:
        """The clock's column stays, beside `time` in seconds or as a timestamp."""
        source = self._source
        clock = self._clock
        table = self._with_numbers(table)
        if clock and clock.column in table.column_names:
            table = clock.first_in(source, table)
        parts = _widened_if_long(source, table) if clock else [table]
        return [_with_signal_types(source, part, clock.column if clock else None) for part in parts]

    def _with_numbers(self, table: pa.Table) -> pa.Table:
        """Text that is mostly numbers becomes numbers. Its other cells count as not sampled."""
        for index, name in enumerate(table.column_names):
            if not _holds_text(table[name]) or self._holds_numbers.get(name) is False:
                continue
            texts = [text or "" for text in table[name].to_pylist()]
            numbers, odd = cells.parsed(texts, "number", self._source.decimal or ".")
            count = len(numbers) - numbers.null_count
            if not count and not odd:
                table = table.set_column(index, name, pa.nulls(len(table)))
            elif self._holds_numbers.setdefault(name, count > len(odd)):
                table = table.set_column(index, name, numbers)
                if odd:
                    self._note_odd_cell(name, texts[odd[0]])
        return table

    def _note_odd_cell(self, name: str, cell: str) -> None:
        opening = f"'{name}' has cells that are no numbers"
        if not any(note.startswith(opening) for note in self._source.notes):
            self._source.note(f"{opening}, as '{cell[: cells.SHOWN_CELL]}'. They count as not sampled.")


def _widened_if_long(source: Source, table: pa.Table) -> list[pa.Table]:
    """A long table of time, field and value gets a column per field. Any other stays as it is."""
    by_plain_name = {name.lower().strip("_"): name for name in table.column_names}
    fields = [name for plain, name in by_plain_name.items() if plain in _FIELD_COLUMNS and _holds_text(table[name])]
    values = [name for plain, name in by_plain_name.items() if plain in _VALUE_COLUMNS]
    if not fields or not values:
        return [table]
    return _widened(source, table, fields[0], values[0])


def _holds_text(column: pa.ChunkedArray) -> bool:
    """True for any of Arrow's string types, also as a dictionary."""
    return "string" in str(column.type)


def _widened(source: Source, table: pa.Table, field_column: str, value_column: str) -> list[pa.Table]:
    """Consecutive rows at one time become one row, until a field repeats."""
    source.note(f"It is a long table, so each '{field_column}' became a column.")
    if _holds_text(table[value_column]):
        raise source.refuse(f"'{value_column}' holds text. Save numbers only.")
    times = table["time"]
    time_type = times.type
    if pa.types.is_timestamp(time_type):
        times = times.cast(pa.int64())  # Python's own times would lose the nanoseconds

    rows: list[dict[str, object]] = []
    samples = zip(times.to_pylist(), table[field_column].to_pylist(), table[value_column].to_pylist(), strict=True)
    for time, field, value in samples:
        column = f"{field_column}.{field}" if field in (None, "time") else field
        if not rows or rows[-1]["time"] != time or column in rows[-1]:
            rows.append({"time": time})
        rows[-1][column] = value
    return [part.set_column(0, "time", part["time"].cast(time_type)) for part in tables_of(source, rows)]


def _with_signal_types(source: Source, table: pa.Table, clock: str | None) -> pa.Table:
    """Signals as floats. One that is named as a channel, with a unit, is brought to SI and needs no mapping."""
    names = table.column_names
    columns = {}
    for name, column in zip(names, table.columns, strict=True):
        if pa.types.is_binary(column.type) or pa.types.is_nested(column.type):
            source.note(f"'{name}' was left out: it holds {column.type}.")
            continue
        if not _is_numeric(column.type):
            columns[name] = column
            continue
        is_integer_time = pa.types.is_integer(column.type) and name in ("time", clock)
        numbers = column.cast(pa.int64() if is_integer_time else pa.float64(), safe=False)
        channel, unit = _channel_and_unit(name)
        if unit is None or channel in names:
            columns[name] = numbers
        else:
            source.note(f"'{name}' became '{channel}', in SI.")
            columns[channel] = pc.multiply(numbers, SIGNAL_UNITS[unit])
    return pa.table(columns)


def _is_numeric(arrow_type: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(arrow_type) for test in tests)


def _channel_and_unit(name: str) -> tuple[str, str | None]:
    """'qpos.knee (deg)' gives ('qpos.knee', 'deg'). The unit must be in brackets, since a joint may be named `x_mm`."""
    if name.startswith(PREFIXES) and name.endswith((")", "]")):
        channel, unit = naming.split_unit(name)
        if unit in SIGNAL_UNITS:
            return channel, unit
    return name, None
