"""CSV and its kin, as people save them."""

from __future__ import annotations

import itertools
import re
import statistics
from collections.abc import Iterator
from typing import TextIO

import pyarrow as pa

from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import CHUNK_VALUES, Chunks, Source
from simtrue.logs.formats.layout import Row, is_comment, is_data, layout_of, split_rows
from simtrue.logs.naming import numbered_name

_HEAD_LINES = 120
"""From which the layout is worked out."""
_LONGEST_LINE = 1_000_000
"""Characters. It keeps a file without line ends from being read whole."""
_KIND_PROBE = 30
"""Values that decide a column's kind, by majority."""
_TORN_CELL = re.compile(r"\d[eE][+-]?$|\0")
"""A number that ends within its exponent, or the NULs that a crash leaves."""
_FOOTERS = ("total", "sum", "mean", "average")


def read(source: Source) -> Chunks:
    with source.open_text() as file:
        reading = _Reading(source, file)
        rows = reading.samples()
        while chunk := dict(itertools.islice(rows, max(CHUNK_VALUES // reading.width, 1))):
            yield "", source.selected(reading.table(chunk))


class _Reading:
    def __init__(self, source: Source, file: TextIO) -> None:
        self._source = source
        lines = self._lines(file)
        head = list(itertools.islice(lines, _HEAD_LINES))
        self._layout = layout_of(source, head)
        self._rows = split_rows(itertools.chain(head, lines), self._layout.separator)
        self._kinds: dict[str, cells.Kind] = {}
        self.width = len(self._layout.names)

    def _lines(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise self._source.refuse(f"a line is longer than {len(line):,} characters. Save one sample per line.")
            self._is_ended = line.endswith("\n")
            yield line

    def samples(self) -> Iterator[tuple[int, Row]]:
        """Rows of the full width, by line. The last may be cut off, or a footer."""
        layout = self._layout
        below = ((line, row) for line, row in self._rows if line >= layout.first_line)
        kept = ((line, row) for line, row in below if row != layout.header and not is_comment(row))
        for (line, row), (next_line, _) in itertools.pairwise(itertools.chain(kept, [(0, [])])):
            if not next_line and not self._is_ended and (len(row) < self.width or _TORN_CELL.search(row[-1])):
                self._source.note(f"Line {line}, the last, is cut off and was left out.")
            elif not next_line and (not is_data(row) or row[0].strip().lower() in _FOOTERS):
                self._source.note(f"Line {line}, the last, is no sample and was left out.")
            elif len(row) < self.width:
                self._source.note("Some rows are short; their last columns count as not sampled.")
                yield line, row + [""] * (self.width - len(row))
            elif "".join(row[self.width :]).strip():
                raise self._source.refuse(f"it has {len(row)} cells for {self.width} columns. Correct it.", line)
            else:
                yield line, row[: self.width]

    def table(self, chunk: dict[int, Row]) -> pa.Table:
        """A column's kind is settled by the first chunk in which it has values."""
        columns = {}
        for index, texts in enumerate(zip(*chunk.values(), strict=True)):
            name = self._layout.names[index]
            kinds = (kind for kind in map(cells.kind_of, texts) if kind != "missing")
            if name not in self._kinds and (first_kinds := list(itertools.islice(kinds, _KIND_PROBE))):
                self._kinds[name] = statistics.mode(first_kinds)
            if name in self._kinds:
                columns[name], odd = cells.parsed(texts, self._kinds[name], self._layout.decimal)
                if odd:
                    cause = f"{texts[odd[0]][: cells.SHOWN_CELL]!r} under '{name}' is no {self._kinds[name]}"
                    raise self._source.refuse(f"{cause}. Correct it, or empty it.", list(chunk)[odd[0]])
            elif name != numbered_name(index):  # with neither a name nor values, it is only a trailing separator
                columns[name] = pa.nulls(len(texts))
        return pa.table(columns)
