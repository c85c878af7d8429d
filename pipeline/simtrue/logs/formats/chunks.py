"""What readers have in common: the source that they are given, and the chunks that they yield."""

from __future__ import annotations

import gzip
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

import chardet
import pyarrow as pa

from simtrue import patterns
from simtrue.errors import InputError, listed
from simtrue.logs.naming import is_clock
from simtrue.logs.read import MAX_COLUMNS

CHUNK_VALUES = 500_000
"""Cells that a reader holds at once."""
LONGEST_ARRAY = 256
"""A longer array in a message, or a larger block in a sample, is a picture, a scan or a map."""
MOST_COLUMNS_OF_ONE = 1000
"""Of one topic or array. A humanoid's whole state has about half as many."""
_SHOWN_UNITS = 20
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")


class NoSamples(InputError):
    """The file is sound, and holds something other than a recording."""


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
    time: str | None = None
    messages: Path | None = None
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    """These four are as in `Options`."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def note_units(self, units: Mapping[str, str]) -> None:
        """Those that it gives apart from the names."""
        if stated := listed((f"{name} in {unit}" for name, unit in units.items()), _SHOWN_UNITS):
            self.note(f"It has {stated}. Nothing was converted: give any that is not SI under time or signals.")

    def refuse(self, cause_and_cure: str, line: int | None = None) -> InputError:
        place = f"{self.path}, line {line}" if line else self.path
        return InputError(f"{place}: {cause_and_cure}")

    def lacks_samples(self, cause_and_cure: str) -> NoSamples:
        return NoSamples(*self.refuse(cause_and_cure).args)

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise self.refuse(
                f"it has more than {MAX_COLUMNS:,} columns. Pick some with --only, or leave some out with --skip."
            )

    def wants(self, name: str, or_a_part: bool = False, or_a_clock: bool = True) -> bool:
        """A topic, an array or a column. A pattern also stands for all that lies below what it names."""
        if name == self.time or not (self.only or self.skip):
            return True
        parts = _dotted(name).split(".")
        enclosing = [".".join(parts[: k + 1]) for k in range(len(parts))]

        def is_among(given: tuple[str, ...]) -> bool:
            return any(patterns.select(_dotted(pattern), enclosing) for pattern in given)

        beginnings = (_dotted(pattern).partition("*")[0] for pattern in self.only)
        may_hold = or_a_part and any(
            each.startswith(enclosing[-1]) or enclosing[-1].startswith(each) for each in beginnings
        )
        may_be_time = or_a_clock and is_clock(name)
        return not is_among(self.skip) and (not self.only or is_among(self.only) or may_hold or may_be_time)

    def selected(self, table: pa.Table) -> pa.Table:
        return table.select([name for name in table.column_names if self.wants(name)])

    def open_text(self) -> TextIO:
        opened: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        with opened(self.path, "rb") as file:
            head = file.read(chardet.DEFAULT_MAX_BYTES + 1).rstrip(b"\0\x1a\r\n")  # as a crash or DOS ends a text
        encoding = chardet.detect(head, include_encodings=_ENCODINGS, prefer_superset=False)["encoding"]
        if not encoding:
            raise self.refuse("it is not text, or has NUL bytes in it. Check that its suffix fits its content.")
        text: TextIO = opened(self.path, "rt", encoding="utf-8" if encoding == "ascii" else encoding, errors="replace")
        return text

    def library(self, module: str) -> ModuleType:
        """Import an optional dependency that this source needs."""
        try:
            return importlib.import_module(module)
        except ImportError:
            raise self.refuse(f"reading it needs {module}. Install simtrue with its 'formats' extra.") from None


def _dotted(name: str) -> str:
    return name.strip("/").replace("/", ".")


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
    names = list(filter(source.wants, names))
    source.check_width(len(names))
    return pa.table({name: _column([record.get(name) for record in records]) for name in names})


def _column(values: list[Any]) -> pa.Array:
    """Values of mixed types become text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])
