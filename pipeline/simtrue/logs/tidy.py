"""Bringing any reader's chunks to one form: a column per signal, and `time`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from simtrue.logs import naming
from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import Source, tables_of
from simtrue.logs.signals import PREFIXES
from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS

_FIELDS = {"field", "name", "signal", "variable", "key", "channel", "topic", "tag", "metric", "sensor"}
_VALUES = {"value", "val", "reading", "data"}


def tidy(source: Source, table: pa.Table, clock: str | None) -> list[pa.Table]:
    """`clock` is the column that holds the time, if any. It stays, beside `time` in seconds or as a timestamp."""
    if clock and clock in table.column_names:
        time = _time(source, table[clock], clock)
        table = table.drop_columns([name for name in table.column_names if name == clock == "time"])
        table = table.rename_columns(["source_time" if name == "time" else name for name in table.column_names])
        table = table.add_column(0, "time", time)
    return [_typed(source, part, clock) for part in _widened(source, table, clock)]


def find_clock(source: Source, table: pa.Table, named: str | None) -> str | None:
    if named:
        if named not in table.column_names:
            raise source.refuse(
                f"it has no column '{named}'. Give one of these to --time: {', '.join(table.column_names[:20])}."
            )
        return named
    stamps = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
    if clock := naming.time_column(table.column_names) or next(iter(stamps), None):
        return clock
    first = table.column(0)
    rises = len(first) > 2 and pa.types.is_floating(first.type) and pc.all(pc.greater(first[1:], first[:-1])).as_py()
    if table.column_names[0] == "column_0" and rises and not source.rate:
        source.note("Its first column only ever rises, so it is taken as the time in seconds.")
        return "column_0"
    return None


def _time(source: Source, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        texts = [text or "" for text in column.to_pylist()]
        try:
            column = cells.column(texts, "number" if cells.kind_of(texts[0]) == "number" else "time", ".")
        except ValueError as error:
            raise source.refuse(
                f"'{texts[error.args[0]][:40]}' under '{name}' is no time. Write seconds, "
                "or ISO 8601 as in 2026-01-31T14:05:09.25."
            ) from None
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("ns"))
    if (unit := naming.split_unit(name)[1]) in TIME_UNITS:
        return pc.multiply(column.cast(pa.float64(), safe=False), TIME_UNITS[unit or "s"])
    return column


def _widened(source: Source, table: pa.Table, clock: str | None) -> list[pa.Table]:
    """A long table of time, field and value, with a column per field. A field that repeats starts a new row."""
    names = {name.lower().strip("_"): name for name in table.column_names}
    field = next((names[n] for n in names if n in _FIELDS and "string" in str(table[names[n]].type)), None)
    value = next((names[n] for n in names if n in _VALUES), None)
    if not (clock and field and value):
        return [table]
    source.note(f"It is a long table, so each '{field}' became a column.")
    if "string" in str(table[value].type):
        raise source.refuse(f"'{value}' holds text. Save numbers only.")
    stamped = pa.types.is_timestamp(table["time"].type)
    rows: list[dict[str, object]] = []
    times = (table["time"].cast(pa.int64()) if stamped else table["time"]).to_pylist()
    for time, name, number in zip(times, table[field].to_pylist(), table[value].to_pylist(), strict=True):
        name = f"{field}.{name}" if name in (None, "time") else name
        if not rows or rows[-1]["time"] != time or name in rows[-1]:
            rows.append({"time": time})
        rows[-1][name] = number
    return [part.set_column(0, "time", part["time"].cast(table["time"].type)) for part in tables_of(source, rows)]


def _typed(source: Source, table: pa.Table, clock: str | None) -> pa.Table:
    """Signals as floats. One that is named as a channel, with a unit, is brought to SI and needs no mapping."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_binary(column.type) or pa.types.is_nested(column.type):
            source.note(f"'{name}' was left out: it holds {column.type}.")
            continue
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
        if any(is_kind(column.type) for is_kind in kinds):
            exact = pa.types.is_integer(column.type) and name in ("time", clock)
            column = column.cast(pa.int64() if exact else pa.float64(), safe=False)
            stem, unit = naming.split_unit(name)
            if (
                unit in SIGNAL_UNITS
                and name.startswith(PREFIXES)
                and name.endswith((")", "]"))
                and stem not in table.column_names
            ):
                source.note(f"'{name}' became '{stem}', in SI.")
                name, column = stem, pc.multiply(column, SIGNAL_UNITS[unit or ""])
        columns[name] = column
    return pa.table(columns)
