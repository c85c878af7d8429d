"""A log that is being imported. Its chunks wait on disk, since its columns are known only after the last."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from simtrue.errors import InputError, listed
from simtrue.logs.formats.chunks import Source

ROW_GROUP_CELLS = 4_000_000
"""Cells in one of the written file's row groups, which is held whole: 32 MB as floats."""


@dataclass
class Imported:
    """One log, waiting in parts."""

    name: str
    sources: list[Source]
    """Several, if files were put side by side."""
    parts: list[Path] = field(default_factory=list)
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    """Every column of any part."""
    rows: int = 0
    cells: int = 0
    """In the parts, each of which has only its own columns."""

    @property
    def has_clock(self) -> bool:
        return "time" in self.schema.names

    def note(self, text: str) -> None:
        self.sources[0].note(text)

    def refuse(self, cause_and_cure: str) -> InputError:
        return self.sources[0].refuse(cause_and_cure)

    def add(self, table: pa.Table, scratch: Path) -> None:
        """Append rows, as a part in the folder `scratch`."""
        try:
            self.schema = pa.unify_schemas([self.schema, table.schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise self.refuse(f"a column changes its type ({error}). Keep one type per column.") from None
        self.sources[0].check_width(len(self.schema))
        part = Path(tempfile.mkdtemp(dir=scratch)) / "part.parquet"
        pq.write_table(table, part, compression="lz4", use_dictionary=False, write_statistics=False)
        self.parts.append(part)
        self.rows += len(table)
        self.cells += len(table) * table.num_columns

    def tables(self, rows: int) -> Iterator[pa.Table]:
        """With every column, in pieces of exactly `rows` but for the last."""
        pending = self.schema.empty_table()
        for path in self.parts:
            with pq.ParquetFile(path) as file:
                part = file.read()
            for first in range(0, len(part), rows):
                pending = pa.concat_tables([pending, self._with_every_column(part.slice(first, rows))])
                if len(pending) >= rows:
                    yield pending.slice(0, rows)
                    pending = pending.slice(rows)
        if len(pending):
            yield pending

    def write(self, path: Path) -> None:
        """As one Parquet file. A column that never had a value becomes one of floats."""
        if empty := listed(column.name for column in self.schema if pa.types.is_null(column.type)):
            self.note(f"There are no values under {empty}.")
        self.schema = pa.schema([_float_if_untyped(column) for column in self.schema])
        with pq.ParquetWriter(path, self.schema, use_dictionary=False) as writer:
            for table in self.tables(self._rows_per_group()):
                writer.write_table(table)

    def _rows_per_group(self) -> int:
        """The columns that a part lacks take no memory, so a log of narrow parts gets fewer and longer groups."""
        width = len(self.schema)
        sparseness = max(self.rows * width // max(self.cells, 1), 1)
        return (ROW_GROUP_CELLS // width + 1) * sparseness

    def _with_every_column(self, table: pa.Table) -> pa.Table:
        present = set(table.column_names)
        nulls = {kind: pa.nulls(len(table), kind) for kind in set(self.schema.types)}
        columns = []
        for column in self.schema:
            if column.name in present:
                columns.append(table[column.name].cast(column.type, safe=False))
            else:
                columns.append(nulls[column.type])
        return pa.Table.from_arrays(columns, schema=self.schema)


def _float_if_untyped(column: pa.Field) -> pa.Field:
    return column.with_type(pa.float64()) if pa.types.is_null(column.type) else column
