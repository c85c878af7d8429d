"""Parquet files whose columns may hold lists or structs."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from simtrue.logs.formats.chunks import MOST_COLUMNS_OF_ONE, Chunks, Source, one_recording
from simtrue.logs.read import holds_lists, list_entry, longest_list

_BATCH_ROWS = 8192
"""Rows that are held at once. The width is not known before the lists are read, so cells cannot be counted."""


def read(source: Source) -> Chunks:
    return one_recording(flat_tables(source, source.path, entry_names={}, skipped=()))


def flat_tables(
    source: Source, path: Path, entry_names: Mapping[str, list[str]], skipped: Container[str]
) -> Iterator[pa.Table]:
    """With a column per entry of each list. The entries go by `entry_names` where those fit, and else by number."""
    with pq.ParquetFile(path) as file:
        wanted = [
            name for name in file.schema_arrow.names if name not in skipped and source.wants(name, or_a_part=True)
        ]
        source.check_width(len(wanted))
        for batch in file.iter_batches(batch_size=_BATCH_ROWS, columns=wanted):
            table = pa.Table.from_batches([batch])
            while any(pa.types.is_struct(column.type) or holds_lists(column) for column in table.columns):
                table = _without_lists(source, table.flatten(), entry_names)
            yield source.selected(table)


def _most_values(column: pa.ChunkedArray) -> int:
    """In one cell, at any depth."""
    if pa.types.is_struct(column.type):
        return sum(map(_most_values, column.flatten()))
    return longest_list(column) * _most_values(pc.list_flatten(column)) if holds_lists(column) else 1


def _without_lists(source: Source, table: pa.Table, entry_names: Mapping[str, list[str]]) -> pa.Table:
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not holds_lists(column):
            columns[name] = column
            continue
        width = longest_list(column)
        if (size := _most_values(column)) > MOST_COLUMNS_OF_ONE:
            source.note(f"'{name}' was left out: its lists of {size:,} entries are too long to be signals.")
            continue
        source.check_width(len(columns) + width)
        names = entry_names.get(name, [])
        for index, entry in enumerate(names if len(names) == width else range(width)):
            columns[f"{name}.{entry}"] = list_entry(column, index)
    return pa.table(columns)
