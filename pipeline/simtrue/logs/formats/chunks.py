"""What readers have in common."""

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


@dataclass
class Source:
    """One file or folder being imported."""

    path: Path
    scratch: Path
    rate: float | None = None
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def refuse(self, cause_and_cure: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {cause_and_cure}")

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise self.refuse(f"it has more than {MAX_COLUMNS:,} columns. Save only the signals that you need.")

    def library(self, module: str) -> ModuleType:
        try:
            return importlib.import_module(module)
        except ImportError:
            raise self.refuse(f"reading it needs {module}. Install simtrue with its 'formats' extra.") from None


Chunks = Iterator[tuple[str, pa.Table]]
"""The episode's name, or "" in a source with one recording; and some of its rows. Columns may come and go."""
Reader = Callable[[Source], Chunks]


def tables_of(source: Source, rows: Iterable[Mapping[str, Any]]) -> Iterator[pa.Table]:
    """Flat records as tables."""
    held: list[Mapping[str, Any]] = []
    names: dict[str, Any] = {}
    for row in rows:
        held.append(row)
        names.update(row)
        if len(held) * len(names) >= CHUNK_VALUES or len(names) > MAX_COLUMNS:
            yield _table(source, held, names)
            held, names = [], {}
    if held:
        yield _table(source, held, names)


def _table(source: Source, rows: list[Mapping[str, Any]], names: Mapping[str, Any]) -> pa.Table:
    source.check_width(len(names))
    columns = {}
    for name in names:
        own = [row.get(name) for row in rows]
        try:
            columns[name] = pa.array(own)
        except (pa.ArrowException, OverflowError):
            columns[name] = pa.array([None if cell is None else str(cell) for cell in own])
        if pa.types.is_string(columns[name].type):  # numbers may be written as text
            texts = [text or "" for text in columns[name].to_pylist()]
            if {cells.kind_of(text) for text in texts[:30]} <= {"number", "missing"}:
                with contextlib.suppress(ValueError):
                    columns[name] = cells.column(texts, "number", ".")
    return pa.table(columns)
