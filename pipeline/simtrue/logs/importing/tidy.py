"""Bringing any reader's chunks to one form: a column per signal, and `time`."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from simtrue.logs import naming
from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import LONGEST_ARRAY, Source
from simtrue.logs.importing.clock import find_clock
from simtrue.logs.importing.long_tables import widener
from simtrue.logs.read import holds_text, list_entry, longest_list
from simtrue.logs.signals import PREFIXES
from simtrue.settings.units import SIGNAL_UNITS


class Tidier:
    """For one log. Its first chunk settles the clock, and a column's first values whether it holds numbers."""

    def __init__(self, source: Source, first: pa.Table) -> None:
        self._source = source
        self._holds_numbers: dict[str, bool] = {}
        self._holds_arrays: dict[str, bool] = {}
        first = self._with_numbers(first)
        self._clock = find_clock(source, first)
        self._widener = None
        if self._clock and len(first):
            self._widener = widener(source, self._with_time(first), ("time", self._clock.column, self._clock.fraction))

    def tidy(self, table: pa.Table) -> Iterator[pa.Table]:
        """The clock's column stays, beside `time` in seconds or as a timestamp."""
        table = self._with_time(self._with_numbers(table))
        can_widen = self._widener and self._widener.needed.issubset(table.column_names)
        for part in self._widener.widened(table) if self._widener and can_widen else [table]:
            yield _with_signal_types(self._source, part, self._clock.column if self._clock else None)

    def _with_time(self, table: pa.Table) -> pa.Table:
        clock = self._clock
        return clock.first_in(self._source, table) if clock and clock.column in table.column_names else table

    def _with_numbers(self, table: pa.Table) -> pa.Table:
        """Text that is mostly numbers becomes numbers. Its other cells count as not sampled."""
        for index, name in enumerate(table.column_names):
            if not holds_text(table[name]) or self._holds_numbers.get(name) is False:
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
        return self._with_entries(table)

    def _with_entries(self, table: pa.Table) -> pa.Table:
        """Text that spells arrays, as pandas saves them, gains a column per entry."""
        for name in table.column_names:
            if not holds_text(table[name]) or self._holds_arrays.get(name) is False:
                continue
            texts = table[name].to_pylist()
            rows = [cells.entries(text or "") for text in texts]
            odd = [text for text, row in zip(texts, rows, strict=True) if text and row is None]
            if not self._holds_arrays.setdefault(name, sum(map(bool, rows)) > len(odd)):
                if odd and cells.resembles_number(odd[0]):
                    self._source.note(f"'{name}' stays text, since '{odd[0][: cells.SHOWN_CELL]}' is no plain number.")
                continue
            if odd:
                self._note_odd_cell(name, odd[0])
            lists = pa.chunked_array([pa.array(rows, pa.list_(pa.float64()))])
            width = longest_list(lists)
            if width > LONGEST_ARRAY:
                self._source.note(f"'{name}' stays text: its arrays are too long to be signals.")
                continue
            for index in range(width):
                if f"{name}.{index}" not in table.column_names:
                    table = table.append_column(f"{name}.{index}", list_entry(lists, index))
        return table

    def _note_odd_cell(self, name: str, cell: str) -> None:
        opening = f"'{name}' has cells that are no numbers"
        if not any(note.startswith(opening) for note in self._source.notes):
            self._source.note(f"{opening}, as '{cell[: cells.SHOWN_CELL]}'. They count as not sampled.")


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
        if unit is None or channel in names or channel in columns:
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
