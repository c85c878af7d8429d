"""CSV and its kin, as people save them."""

from __future__ import annotations

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import charset_normalizer
import pyarrow as pa

from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import CHUNK_VALUES, Chunks, Source
from simtrue.logs.naming import time_column
from simtrue.settings.units import SIGNAL_UNITS, TIME_UNITS

_SAMPLE = 120
"""Lines from which the layout is worked out."""
_LONGEST_LINE = 1_000_000
_DATE = re.compile(r"\d+[./-]\d+[./-]\d+ [\d:.]+")
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Layout:
    separator: str
    decimal: str
    first_line: int
    header: list[str]
    names: list[str]


def encoding_of(source: Source) -> str:
    with source.path.open("rb") as file:
        head = file.read(1 << 16)
    if len(head) == 1 << 16 and b"\0" not in head:
        head = head[: head.rfind(b"\n") + 1 or None]  # not in the middle of a character
    best = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1.0)
    names = [name for match in best for name in match.could_be_from_charset]
    wanted = ("utf_16", "utf_16_le") if b"\0" in head else ("utf_8", "cp1252")
    if (name := next((name for name in wanted if name in names), None)) is None:
        raise source.refuse("it is not text. Check that its suffix fits its content.")
    return name.replace("utf_8", "utf_8_sig")


def read(source: Source) -> Chunks:
    with source.path.open(encoding=encoding_of(source), errors="replace", newline="") as file:
        last = [""]

        def lines() -> Iterator[str]:
            while line := file.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise source.refuse(
                        f"a line is longer than {_LONGEST_LINE:,} characters. Save one sample per line."
                    )
                last[0] = line
                yield line

        stream = lines()
        head = list(itertools.islice(stream, _SAMPLE))
        layout = _layout(source, head)
        rows = _data_rows(source, layout, _split(itertools.chain(head, stream), layout.separator), last)
        kinds = ["missing"] * len(layout.names)
        while chunk := list(itertools.islice(rows, max(CHUNK_VALUES // len(kinds), 1))):
            yield "", _table(source, layout, kinds, chunk)


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty, each with its line number."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(cell.strip(" \t\0\x1a") for cell in row))


def _is_comment(row: list[str]) -> bool:
    return row[0].lstrip().startswith(("#", "%")) and cells.kind_of(row[0]) != "missing"


def _is_data(row: list[str]) -> bool:
    kinds = collections.Counter(map(cells.kind_of, row[:50]))
    return not _is_comment(row) and kinds["number"] + kinds["time"] > kinds["text"] / 2


def _layout(source: Source, head: list[str]) -> _Layout:
    def merit(separator: str) -> tuple[float, int]:
        """The share of clean cells in the later lines, which are surely data; then how many there are."""
        rows = [row for _, row in _split(head, separator)]
        rows = rows[len(rows) // 2 :][:20]
        clean = [cells.kind_of(cell) != "text" for row in rows for cell in row[:50]]
        words = [cell for row in rows for cell in row[:50] if cells.kind_of(cell) == "text"]
        names_only = all(not re.search(r"[,;\t|]|\d \d|\d\.\d", _DATE.sub("", word)) for word in words)
        wide = len(clean) >= 1.5 * len(rows) and any(clean)
        return wide * (1.0 if names_only else sum(clean) / max(len(clean), 1)), "\t;|, "[::-1].index(separator)

    separator = max("\t;|, ", key=merit)
    rows = list(_split(head, separator))
    width = collections.Counter(len(row) for _, row in rows if _is_data(row)).most_common(1)
    if not width:
        raise source.refuse("it has no row of numbers. Save one sample per line, in columns.")
    source.check_width(width[0][0])
    start = next(k for k, (_, row) in enumerate(rows) if _is_data(row) and len(row) >= width[0][0])
    later = [k for k in range(start, min(start + 30, len(rows) - 1)) if _is_header(rows[k][1], width[0][0])]
    start = later[0] + 1 if later and not any(_is_header(row, width[0][0]) for _, row in rows[:start]) else start
    above = [row for _, row in rows[:start]]
    while start and _is_data(above[-1]) and any(_is_header(row, width[0][0]) for row in above[:-1]):
        start, above = start - 1, above[:-1]  # a first row that is merely short
    if start and not _is_header(above[-1], width[0][0]):
        above = [row for row in above if _is_header(row, width[0][0])]
    header, names = _names(source, above, max(len(row) for _, row in rows[start:] if _is_data(row)))
    decimal = source.decimal or cells.decimal_mark([cell for _, row in rows[start:] for cell in row[:50]])
    if decimal is None:
        raise source.refuse("its commas could mark decimals or thousands. Say which, with --decimal , or --decimal .")
    return _Layout(separator, decimal, rows[start][0], header, names)


def _is_header(row: list[str], width: int) -> bool:
    filled = [cell for cell in row if cell.strip()]
    return len(row) >= width - 1 and len(filled) >= min(max(2, width // 2), width) and not _is_data(row)


def _names(source: Source, above: list[list[str]], width: int) -> tuple[list[str], list[str]]:
    """The header as it stands, and a unique name per column. A row of units joins the names above it."""
    if not above:
        source.note("It has no header, so its columns are named by number.")
        return [], [f"column_{k}" for k in range(width)]
    header = above[-1]
    units = [cell.strip(" []()") for cell in header]
    known = sum(unit in SIGNAL_UNITS or unit in TIME_UNITS for unit in units) >= sum(map(bool, units)) / 2
    if (
        len(above) > 1
        and len(above[-2]) == len(header)
        and (known or (time_column(above[-2]) and not time_column(header)))
    ):
        header = above[-2]
        labels = [
            f"{name.strip()} ({unit})" if unit.strip("-") else name for name, unit in zip(header, units, strict=False)
        ]
    else:
        labels = list(header)
    labels[0] = labels[0].lstrip("#% ")
    labels = labels[1:] if not labels[0] and len(labels) == width + 1 else labels
    names: list[str] = []
    for k, label in enumerate(labels + [""] * (width - len(labels))):
        name = " ".join(label.split()) or f"column_{k}"
        if name in names:
            source.note(f"Two columns are named '{name}'; the later one is now '{name}_{k}'.")
            name = f"{name}_{k}"
        names.append(name)
    return header, names


def _data_rows(source: Source, layout: _Layout, rows: Iterator[Row], last: list[str]) -> Iterator[Row]:
    """Rows of the full width. Each is held back by one, since the last may be torn or a footer."""
    width = len(layout.names)
    kept = (r for r in rows if r[0] >= layout.first_line and r[1] != layout.header and not _is_comment(r[1]))
    for (line, row), following in itertools.pairwise(itertools.chain(kept, [(0, [])])):
        if not following[0]:
            torn = not last[0].endswith(("\n", "\r")) and (len(row) < width or re.search(r"\d[eE][+-]?$|\0", row[-1]))
            if torn or not _is_data(row) or row[0].strip().lower() in ("total", "sum", "mean", "average"):
                source.note(f"Line {line}, the last, is {'cut off' if torn else 'no sample'} and was left out.")
                return
        if len(row) != width:
            if any(cell.strip() for cell in row[width:]):
                raise source.refuse(f"it has {len(row)} cells, but there are {width} columns. Correct it.", line)
            if len(row) < width:
                source.note("Some rows are short; their last columns count as not sampled.")
            row = (row + [""] * width)[:width]
        yield line, row


def _table(source: Source, layout: _Layout, kinds: list[str], chunk: list[Row]) -> pa.Table:
    """A column's kind is settled by the first chunk in which it has values."""
    columns = {}
    for k, (name, own) in enumerate(zip(layout.names, zip(*(row for _, row in chunk), strict=True), strict=True)):
        if kinds[k] == "missing":
            seen = (kind for cell in own if cell and (kind := cells.kind_of(cell)) != "missing")
            kinds[k] = next(iter(collections.Counter(itertools.islice(seen, 30)).most_common(1)), ("missing",))[0]
        if kinds[k] == "missing":
            if name != f"column_{k}":
                columns[name] = pa.nulls(len(own))
            continue
        try:
            columns[name] = cells.column(own, kinds[k], layout.decimal)
        except ValueError as error:
            line, row = chunk[error.args[0]]
            raise source.refuse(
                f"'{row[k][:40]}' under '{name}' is no {kinds[k]}. Correct it, or empty it.", line
            ) from None
    return pa.table(columns)
