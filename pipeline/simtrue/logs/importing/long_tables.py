"""Tables with a row per signal or per joint, brought to a column for each."""

from __future__ import annotations

from collections.abc import Container, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.logs import naming
from simtrue.logs.formats.chunks import CHUNK_VALUES, MOST_COLUMNS_OF_ONE, Source, tables_of
from simtrue.logs.read import holds_numbers, holds_text

_FIELD_COLUMNS = {"field", "name", "signal", "variable", "key", "channel", "topic", "tag", "metric", "sensor"}
"""Names of the column that says which signal a row belongs to."""
_VALUE_COLUMNS = {"value", "val", "reading", "data"}
"""Names of the column that holds its value."""
_PART_WORDS = {"joint", "motor", "servo", "actuator", "axis", "dof", "link", "leg", "body", "node", "can", "device"}
_KEY_WORDS = _PART_WORDS | _FIELD_COLUMNS | {"id", "index", "idx", "number"}
"""A column with a name of these words, as `motor_id`, may say whose row it is."""
_LEAST_TURNS = 1 / 3
"""The share of rows at which a key changes. Two parts reach it at rates up to 5 to 1; a gait's phase stays below."""


def widener(source: Source, first: pa.Table, clock: Container[str | None]) -> _RowPerField | _RowPerPart | None:
    """For a log's first chunk, and the columns of its clock. None if it has a column per signal already."""
    plain = {name: name.lower().strip("_") for name in first.column_names if name not in clock}
    field = next((name for name in plain if plain[name] in _FIELD_COLUMNS and holds_text(first[name])), None)
    value = next((name for name in plain if plain[name] in _VALUE_COLUMNS), None)
    if field and value:
        return _RowPerField(source, first, field, value, [name for name in plain if name not in (field, value)])
    keys = [name for name in plain if _is_named_as_key(first, name) and _takes_turns(first, name)]
    signals = [name for name in plain if name not in keys and holds_numbers(first[name])]
    if keys and 0 < len(set(_labels(first, keys))) * len(signals) <= MOST_COLUMNS_OF_ONE:
        return _RowPerPart(source, keys, clock)
    return None


class _RowPerField:
    """`time, joint, field, value` gives a column `<joint>.<field>`, and any other signal `<joint>.<field>.<signal>`."""

    def __init__(self, source: Source, first: pa.Table, field: str, value: str, others: list[str]) -> None:
        self._source = source
        self._value = value
        possible_keys = (name for name in others if holds_text(first[name]) or _is_named_as_key(first, name))
        self._keys = [*(name for name in possible_keys if _takes_turns(first, name, within=field)), field]
        self._signals = [name for name in others if name not in self._keys and self._is_signal(first, name)]
        self.needed = {"time", value, *self._keys}

        source.note(f"It is a long table, so each '{'.'.join(self._keys)}' became a column.")
        if left_out := [name for name in others if name not in (*self._keys, *self._signals)]:
            source.note(f"Left out, as they are neither signals nor parts of their names: {listed(left_out)}.")
        for name in (name for name in left_out if name.lower() in ("unit", "units")):
            units = dict(zip(_labels(first, self._keys), first[name].to_pylist(), strict=True))
            source.note_units({label: unit for label, unit in units.items() if unit})

    def _is_signal(self, first: pa.Table, name: str) -> bool:
        """Not a row's number, nor what is constant for each field."""
        if not holds_numbers(first[name]):
            return False
        values = first[name].to_numpy()
        is_counter = pa.types.is_integer(first[name].type) and bool((np.diff(values) > 0).all())
        counts = first.group_by(self._keys).aggregate([(name, "count_distinct")])[f"{name}_count_distinct"]
        return not is_counter and pc.max(counts).as_py() > 1

    def widened(self, table: pa.Table) -> Iterator[pa.Table]:
        """Consecutive rows at one time become one row, until a field repeats."""
        if holds_text(table[self._value]):
            raise self._source.refuse(f"'{self._value}' holds text. Save numbers only.")
        times = table["time"]
        time_type = times.type
        if pa.types.is_temporal(time_type):
            times = times.cast(pa.int64())  # Python's own times would lose the nanoseconds
        suffixes = {self._value: ""} | {name: f".{name}" for name in self._signals if name in table.column_names}
        values = {suffix: table[name].to_pylist() for name, suffix in suffixes.items()}

        rows: list[dict[str, object]] = []
        for row, (time, label) in enumerate(zip(times.to_pylist(), _labels(table, self._keys), strict=True)):
            column = f"{self._keys[-1]}.{label}" if label in ("None", "time") else label
            if not rows or rows[-1]["time"] != time or column in rows[-1]:
                rows.append({"time": time})
            for suffix, own in values.items():
                rows[-1][column + suffix] = own[row]
        return (part.set_column(0, "time", part["time"].cast(time_type)) for part in tables_of(self._source, rows))


class _RowPerPart:
    """`time, joint, position` gains a column `position.<joint>`, which is null in the other joints' rows."""

    def __init__(self, source: Source, keys: list[str], clock: Container[str | None]) -> None:
        self._keys = keys
        self._clock = clock
        self.needed = {"time", *keys}
        source.note(f"It has a row per '{'.'.join(keys)}', so each signal also got a column for each.")

    def widened(self, table: pa.Table) -> Iterator[pa.Table]:
        others = (name for name in table.column_names if name not in self._keys and name not in self._clock)
        signals = [name for name in others if holds_numbers(table[name])]
        labels = np.array(_labels(table, self._keys))
        parts = dict.fromkeys(labels.tolist())
        rows_at_once = CHUNK_VALUES // (len(parts) * len(signals) + 1) + 1
        for first in range(0, len(table), rows_at_once):
            piece = table.slice(first, rows_at_once)
            columns = dict(zip(piece.column_names, piece.columns, strict=True))
            for part in parts:
                is_own = labels[first : first + rows_at_once] == part
                for name in signals:
                    stem, unit = naming.split_unit(name)
                    own_name = f"{stem}.{part} ({unit})" if unit else f"{name}.{part}"
                    columns.setdefault(own_name, pc.if_else(is_own, piece[name], None))
            yield pa.table(columns)


def _is_named_as_key(table: pa.Table, name: str) -> bool:
    return set() < naming.words(name) <= _KEY_WORDS and not table[name].null_count and _holds_labels(table[name])


def _holds_labels(column: pa.ChunkedArray) -> bool:
    """Text, or whole numbers."""
    return holds_text(column) or (holds_numbers(column) and bool(np.all(column.to_numpy() % 1 == 0)))


def _takes_turns(table: pa.Table, name: str, within: str | None = None) -> bool:
    """Whether its values recur in turn, as time goes on. An episode's number or a mode would last."""
    labels = _numbered(table, name)
    fields = _numbered(table, within) if within else np.zeros_like(labels)
    order = np.lexsort((labels, pc.rank(table["time"], tiebreaker="min").to_numpy(), fields))
    turns = np.sum((np.diff(labels[order]) != 0) & (np.diff(fields[order]) == 0))
    do_recur = 2 * len(np.unique(labels)) <= len(table) and labels.max() < MOST_COLUMNS_OF_ONE
    return bool(do_recur and turns > _LEAST_TURNS * len(table))


def _numbered(table: pa.Table, name: str) -> Array:
    return np.unique(_labels(table, [name]), return_inverse=True)[1]


def _labels(table: pa.Table, keys: list[str]) -> list[str]:
    """Of each row: its keys' values, joined by dots."""
    texts = (table[key].cast(pa.string()).fill_null("None") for key in keys)
    return list(pc.binary_join_element_wise(*texts, ".").to_pylist())
