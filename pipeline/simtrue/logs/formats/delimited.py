"""CSV and its kin, as people save them."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

import pyarrow as pa

from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import CHUNK_VALUES, Chunks, Source
from simtrue.logs.formats.encoding import encoding_of
from simtrue.logs.formats.layout import (
    HEAD_LINES,
    Layout,
    NumberedRow,
    Row,
    is_comment,
    is_data,
    layout_of,
    numbered_name,
    split_rows,
)

_LONGEST_LINE = 1_000_000
"""Characters. It keeps a file without line ends from being read whole."""
_KIND_PROBE = 30
"""Values that decide a column's kind, by majority."""
_SHOWN_CELL = 40
"""Characters of a bad cell that a message quotes."""
_TORN_CELL = re.compile(r"\d[eE][+-]?$|\0")
"""A number that ends within its exponent, or the NULs that a crash leaves."""
_FOOTERS = ("total", "sum", "mean", "average")


def read(source: Source) -> Chunks:
    with source.path.open(encoding=encoding_of(source), errors="replace", newline="") as file:
        lines = _Lines(source, file)
        unread = iter(lines)
        head = list(itertools.islice(unread, HEAD_LINES))
        layout = layout_of(source, head)
        all_rows = split_rows(itertools.chain(head, unread), layout.separator)
        rows = _data_rows(source, layout, all_rows, lines)

        parser = _ChunkParser(source, layout)
        rows_per_chunk = max(CHUNK_VALUES // len(layout.names), 1)
        while chunk := list(itertools.islice(rows, rows_per_chunk)):
            yield "", source.selected(parser.table(chunk))


class _Lines:
    """A file's lines. The latest is kept, because a last line without a line end may be cut off."""

    def __init__(self, source: Source, file: TextIO) -> None:
        self._source = source
        self._file = file
        self._latest = ""

    def __iter__(self) -> Iterator[str]:
        while line := self._file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise self._source.refuse(
                    f"a line is longer than {_LONGEST_LINE:,} characters. Save one sample per line."
                )
            self._latest = line
            yield line

    @property
    def latest_is_ended(self) -> bool:
        return self._latest.endswith(("\n", "\r"))


def _data_rows(source: Source, layout: Layout, rows: Iterable[NumberedRow], lines: _Lines) -> Iterator[NumberedRow]:
    """Rows of the full width. Each waits for the next to be read, since the last may be cut off or a footer."""
    width = len(layout.names)
    waiting: NumberedRow | None = None
    for line, row in rows:
        if line < layout.first_line or row == layout.header or is_comment(row):
            continue
        if waiting:
            yield _with_width(source, waiting, width)
        waiting = (line, row)

    if waiting:
        line, row = waiting
        defect = _defect_of_last_row(row, width, lines.latest_is_ended)
        if defect:
            source.note(f"Line {line}, the last, is {defect} and was left out.")
        else:
            yield _with_width(source, waiting, width)


def _defect_of_last_row(row: Row, width: int, has_line_end: bool) -> str | None:
    if not has_line_end and (len(row) < width or _TORN_CELL.search(row[-1])):
        return "cut off"
    if not is_data(row) or row[0].strip().lower() in _FOOTERS:
        return "no sample"
    return None


def _with_width(source: Source, numbered_row: NumberedRow, width: int) -> NumberedRow:
    """A short row is padded, and a long one loses its empty cells."""
    line, row = numbered_row
    if len(row) == width:
        return numbered_row
    if len(row) < width:
        source.note("Some rows are short; their last columns count as not sampled.")
        return line, row + [""] * (width - len(row))
    if any(cell.strip() for cell in row[width:]):
        raise source.refuse(f"it has {len(row)} cells, but there are {width} columns. Correct it.", line)
    return line, row[:width]


class _ChunkParser:
    """Turns rows of text into tables. A column's kind is settled by the first chunk in which it has values."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._source = source
        self._layout = layout
        self._kinds: list[cells.Kind] = ["missing"] * len(layout.names)

    def table(self, chunk: list[NumberedRow]) -> pa.Table:
        columns = {}
        texts_by_column = zip(*(row for _, row in chunk), strict=True)
        for index, (name, texts) in enumerate(zip(self._layout.names, texts_by_column, strict=True)):
            if self._kinds[index] == "missing":
                self._kinds[index] = _most_common_kind(texts)
            if self._kinds[index] != "missing":
                columns[name] = self._column(name, texts, self._kinds[index], chunk)
            elif name != numbered_name(index):  # with neither a name nor values, it is only a trailing separator
                columns[name] = pa.nulls(len(texts))
        return pa.table(columns)

    def _column(self, name: str, texts: Sequence[str], kind: cells.Kind, chunk: list[NumberedRow]) -> pa.Array:
        try:
            return cells.column(texts, kind, self._layout.decimal)
        except cells.BadCell as error:
            line, _ = chunk[error.row]
            cell = texts[error.row][:_SHOWN_CELL]
            raise self._source.refuse(f"'{cell}' under '{name}' is no {kind}. Correct it, or empty it.", line) from None


def _most_common_kind(texts: Sequence[str]) -> cells.Kind:
    kinds = (cells.kind_of(text) for text in texts if text)
    kinds_of_values = (kind for kind in kinds if kind != "missing")
    counts = collections.Counter(itertools.islice(kinds_of_values, _KIND_PROBE))
    if not counts:
        return "missing"
    [(kind, _)] = counts.most_common(1)
    return kind
