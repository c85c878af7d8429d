"""CSV and its kin, as people save them.

The layout comes from the first lines. The samples below are put into one regular form, which Arrow splits into columns.
"""

from __future__ import annotations

import itertools
import re
import statistics
from collections.abc import Iterator
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import CHUNK_VALUES, Chunks, Source
from simtrue.logs.formats.layout import Row, is_blank, is_comment, is_data, layout_of, row_reader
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
        samples = reading.samples()
        rows_per_chunk = max(CHUNK_VALUES // reading.width, 1)
        while chunk := dict(itertools.islice(samples, rows_per_chunk)):
            yield "", source.selected(reading.table(chunk))


class _Reading:
    def __init__(self, source: Source, file: TextIO) -> None:
        self._source = source
        lines = self._lines_of(file)
        head = list(itertools.islice(lines, _HEAD_LINES))
        self._layout = layout_of(source, head)
        self._lines = itertools.chain(head, lines)
        self._kinds: dict[str, cells.Kind] = {}
        self.width = len(self._layout.names)

    def _lines_of(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise self._source.refuse(f"a line is longer than {len(line):,} characters. Save one sample per line.")
            self._is_ended = line.endswith("\n")
            yield line

    def samples(self) -> Iterator[tuple[int, str]]:
        """By line number, as regular CSV of the full width. The last row may be cut off, or a footer."""
        rows = itertools.chain(self._rows(), [(0, "")])
        for (line, row), (next_line, _) in itertools.pairwise(rows):
            if not next_line and not self._is_last_a_sample(line, row):
                return
            if isinstance(row, str):
                yield line, row
            else:
                yield line, self._made_regular(line, row)

    def _rows(self) -> Iterator[tuple[int, str | Row]]:
        """Those below the header, by line number. A regular line stays text, since splitting it here is slow."""
        layout = self._layout
        line = 0
        for text in self._lines:
            if self._is_regular(text):
                line += 1
                if line >= layout.first_line:
                    yield line, text
                continue
            reader = row_reader(itertools.chain([text], self._lines), layout.separator)
            row = next(reader)
            line += reader.line_num  # a quoted cell may span lines
            if line >= layout.first_line and not (is_blank(row) or is_comment(row) or row == layout.header):
                yield line, row

    def _is_regular(self, text: str) -> bool:
        """Whether the line is surely one row of the full width, and neither blank, a comment nor the header again."""
        separator = self._layout.separator
        if separator == " " or '"' in text or text.count(separator) != self.width - 1:
            return False
        first = [text.partition(separator)[0].lstrip(" ").removesuffix("\n")]
        return not (is_blank(first) or is_comment(first) or first == self._layout.header[:1])

    def _is_last_a_sample(self, line: int, row: str | Row) -> bool:
        if isinstance(row, str):
            row = next(row_reader([row], self._layout.separator))
        if not self._is_ended and (len(row) < self.width or _TORN_CELL.search(row[-1])):
            self._source.note(f"Line {line}, the last, is cut off and was left out.")
            return False
        if not is_data(row) or row[0].strip().lower() in _FOOTERS:
            self._source.note(f"Line {line}, the last, is no sample and was left out.")
            return False
        return True

    def _made_regular(self, line: int, row: Row) -> str:
        """At the full width, with every cell in quotes."""
        if len(row) < self.width:
            self._source.note("Some rows are short; their last columns count as not sampled.")
            row = row + [""] * (self.width - len(row))
        if "".join(row[self.width :]).strip():
            raise self._source.refuse(f"it has {len(row)} cells for {self.width} columns. Correct it.", line)
        escaped = [cell.replace('"', '""') for cell in row[: self.width]]
        return '"' + f'"{self._layout.separator}"'.join(escaped) + '"\n'

    def table(self, chunk: dict[int, str]) -> pa.Table:
        """A column's kind is settled by the first chunk in which it has values."""
        columns = {}
        split = self._split("".join(chunk.values()))
        for index, name in enumerate(self._layout.names):
            texts = split.column(index)
            if name not in self._kinds and (kind := _usual_kind(texts)):
                self._kinds[name] = kind
            if name in self._kinds:
                columns[name], odd = cells.parsed(texts, self._kinds[name], self._layout.decimal)
                if odd:
                    shown = texts[odd[0]].as_py().lstrip(" ")[: cells.SHOWN_CELL]
                    cause = f"{shown!r} under '{name}' is no {self._kinds[name]}"
                    raise self._source.refuse(f"{cause}. Correct it, or empty it.", list(chunk)[odd[0]])
            elif name != numbered_name(index):  # with neither a name nor values, it is only a trailing separator
                columns[name] = pa.nulls(len(texts))
        return pa.table(columns)

    def _split(self, rows: str) -> pa.Table:
        """Into columns of text, since Arrow would guess each chunk's types anew, and take 0x1F for a number."""
        content = rows.encode()
        names = self._layout.names
        types = dict.fromkeys(names, pa.string())
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(content), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=self._layout.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
        )


def _usual_kind(texts: pa.ChunkedArray) -> cells.Kind | None:
    """That of most of its first values; None if it has no values."""
    kinds: list[cells.Kind] = []
    for text in texts.drop_null().combine_chunks():
        kind = cells.kind_of(text.as_py())
        if kind != "missing":
            kinds.append(kind)
        if len(kinds) == _KIND_PROBE:
            break
    return statistics.mode(kinds) if kinds else None
