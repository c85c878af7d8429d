"""Bringing any reader's chunks to one form: a column per signal, and `time`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from simtrue.logs import naming
from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import Source, tables_of
from simtrue.logs.formats.layout import numbered_name
from simtrue.logs.signals import PREFIXES
from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS

_FIELD_COLUMNS = {"field", "name", "signal", "variable", "key", "channel", "topic", "tag", "metric", "sensor"}
"""Names of the column that says, in a long table, which signal a row belongs to."""
_VALUE_COLUMNS = {"value", "val", "reading", "data"}
"""Names of the column that holds its value."""
_MIN_RISING_ROWS = 3
"""Fewer values than this rise by chance."""
_SHOWN_COLUMNS = 20
"""Columns that a message lists."""
_SHOWN_CELL = 40
"""Characters of a bad cell that a message quotes."""


def find_clock(source: Source, table: pa.Table, named: str | None) -> str | None:
    """The column that holds the time, if any: the one that the user named, or else by name, type or values."""
    columns = table.column_names
    if named:
        if named not in columns:
            shown = ", ".join(columns[:_SHOWN_COLUMNS])
            raise source.refuse(f"it has no column '{named}'. Give one of these to --time: {shown}.")
        return named
    timestamps = (field.name for field in table.schema if pa.types.is_timestamp(field.type))
    clock = naming.time_column(columns) or next(timestamps, None)
    if clock:
        return clock
    if _only_rises(table.column(0)) and columns[0] == numbered_name(0) and not source.rate:
        source.note("Its first column only ever rises, so it is taken as the time in seconds.")
        return columns[0]
    return None


def _only_rises(column: pa.ChunkedArray) -> bool:
    """Integers do not count, since they may be row numbers."""
    if len(column) < _MIN_RISING_ROWS or not pa.types.is_floating(column.type):
        return False
    return bool(pc.all(pc.greater(column[1:], column[:-1])).as_py())


def tidy(source: Source, table: pa.Table, clock: str | None) -> list[pa.Table]:
    """`clock` is the column that holds the time, if any. It stays, beside `time` in seconds or as a timestamp."""
    if clock and clock in table.column_names:
        table = _with_time_first(source, table, clock)
    parts = _widened_if_long(source, table) if clock else [table]
    return [_with_signal_types(source, part, clock) for part in parts]


def _with_time_first(source: Source, table: pa.Table, clock: str) -> pa.Table:
    time = _as_time(source, table[clock], clock)
    if clock == "time":
        table = table.drop_columns(["time"])
    table = table.rename_columns(["source_time" if name == "time" else name for name in table.column_names])
    return table.add_column(0, "time", time)


def _as_time(source: Source, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray | pa.Array:
    """A timestamp in nanoseconds; or seconds, if the name gives a unit; or else the numbers as they are."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = _parse_times(source, column, name)
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("ns"))
    _, unit = naming.split_unit(name)
    if unit is not None and unit in TIME_UNITS:
        return pc.multiply(column.cast(pa.float64(), safe=False), TIME_UNITS[unit])
    return column


def _parse_times(source: Source, column: pa.ChunkedArray, name: str) -> pa.Array:
    texts = [text or "" for text in column.to_pylist()]
    kind: cells.Kind = "number" if cells.kind_of(texts[0]) == "number" else "time"
    try:
        return cells.column(texts, kind, ".")
    except cells.BadCell as error:
        raise source.refuse(
            f"'{texts[error.row][:_SHOWN_CELL]}' under '{name}' is no time. Write seconds, "
            "or ISO 8601 as in 2026-01-31T14:05:09.25."
        ) from None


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
