"""What readers have in common: the source that they are given, and the chunks that they yield."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa

from simtrue.errors import InputError
from simtrue.logs.formats import cells
from simtrue.logs.read import MAX_COLUMNS

CHUNK_VALUES = 500_000
"""Cells that a reader holds at once."""
_NUMBER_PROBE = 30
"""Cells that decide whether a column of text is worth trying as numbers."""


@dataclass(frozen=True)
class Source:
    """One file or folder being imported."""

    path: Path
    scratch: Path
    """An empty folder that the reader may use."""
    rate: float | None = None
    """Samples per second, if the user gave them."""
    decimal: str | None = None
    """The decimal mark, if the user gave it."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def refuse(self, cause_and_cure: str, line: int | None = None) -> InputError:
        place = f"{self.path}, line {line}" if line else self.path
        return InputError(f"{place}: {cause_and_cure}")

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise self.refuse(f"it has more than {MAX_COLUMNS:,} columns. Save only the signals that you need.")

    def library(self, module: str) -> ModuleType:
        """Import an optional dependency that this source needs."""
        try:
            return importlib.import_module(module)
        except ImportError:
            raise self.refuse(f"reading it needs {module}. Install simtrue with its 'formats' extra.") from None


Chunks = Iterator[tuple[str, pa.Table]]
"""The episode's name, or "" in a source with one recording; and some of its rows. Columns may come and go."""
Reader = Callable[[Source], Chunks]


def one_recording(tables: Iterable[pa.Table]) -> Chunks:
    """The chunks of a source without episodes."""
    return (("", table) for table in tables)


def tables_of(source: Source, records: Iterable[Mapping[str, Any]]) -> Iterator[pa.Table]:
    """Flat records as tables. A key that a record lacks is null in its row."""
    pending: list[Mapping[str, Any]] = []
    names: dict[str, Any] = {}  # only its keys count: a set that keeps their order
    for record in records:
        pending.append(record)
        names.update(record)
        if len(pending) * len(names) >= CHUNK_VALUES or len(names) > MAX_COLUMNS:
            yield _table(source, pending, list(names))
            pending = []
            names = {}
    if pending:
        yield _table(source, pending, list(names))


def _table(source: Source, records: list[Mapping[str, Any]], names: list[str]) -> pa.Table:
    source.check_width(len(names))
    return pa.table({name: _column([record.get(name) for record in records]) for name in names})


def _column(values: list[Any]) -> pa.Array:
    """Values of mixed types become text, and numbers that are written as text become numbers."""
    try:
        column = pa.array(values)
    except (pa.ArrowException, OverflowError):
        column = pa.array([None if value is None else str(value) for value in values])
    if pa.types.is_string(column.type):
        texts = [text or "" for text in column.to_pylist()]
        if all(cells.kind_of(text) in ("number", "missing") for text in texts[:_NUMBER_PROBE]):
            with contextlib.suppress(cells.BadCell):
                column = cells.column(texts, "number", ".")
    return column
