"""The layout of a delimited text file, worked out from its first lines: separator, header and decimal mark."""

from __future__ import annotations

import collections
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import Source
from simtrue.logs.naming import is_unit, time_column

Row = list[str]
NumberedRow = tuple[int, Row]
"""A row with the number of its line, from 1."""

HEAD_LINES = 120
"""Lines from which the layout is worked out."""
_JUDGED_CELLS = 50
"""A row is judged by this many of its first cells, so that a wide table costs no more."""
_JUDGED_ROWS = 20
"""Rows by which a separator is judged."""
_HEADER_SEARCH_ROWS = 30
"""A title block may hold numbers too. The header is looked for this far below the first row of them."""

_SEPARATORS = "\t;|, "
"""In a tie the earlier wins, since commas and spaces also occur inside numbers and times."""
_MIN_CELLS_PER_ROW = 1.5
"""On average. A separator that leaves most rows whole is not the file's."""
_BADLY_SPLIT = re.compile(r"[,;\t|]|\d \d|\d\.\d")
"""Another separator or a number inside a cell of text."""
_DATE_AND_TIME = re.compile(r"\d+[./-]\d+[./-]\d+ [\d:.]+")
"""It looks badly split, but is one cell."""
_BLANKS = " \t\0\x1a"
"""With the NULs that a crash leaves, and the end-of-file mark of DOS."""


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int
    """Where the data begins."""
    header: Row
    """As it stands in the file, so that a repeat of it is recognized. Empty if there is none."""
    names: list[str]
    """A unique name per column."""


def layout_of(source: Source, head: list[str]) -> Layout:
    separator = max(_SEPARATORS, key=lambda candidate: _separator_score(head, candidate))
    numbered = list(split_rows(head, separator))
    rows = [row for _, row in numbered]
    width = _usual_width(source, rows)
    start = _first_data_row(rows, width)

    above = rows[:start]
    if above and not _is_header(above[-1], width):
        above = [row for row in above if _is_header(row, width)]
    widest = max(len(row) for row in rows[start:] if is_data(row))
    header, names = _column_names(source, above, widest)

    decimal = source.decimal or cells.decimal_mark(_judged_cells(rows[start:]))
    if decimal is None:
        raise source.refuse("its commas could mark decimals or thousands. Say which, with --decimal , or --decimal .")
    first_line, _ = numbered[start]
    return Layout(separator, decimal, first_line, header, names)


def split_rows(lines: Iterable[str], separator: str) -> Iterator[NumberedRow]:
    """The rows that are not empty. A space as the separator stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(cell.strip(_BLANKS) for cell in row))


def is_comment(row: Row) -> bool:
    """A spreadsheet's error, such as #N/A, begins no comment."""
    return row[0].lstrip().startswith(("#", "%")) and cells.kind_of(row[0]) != "missing"


def is_data(row: Row) -> bool:
    """Whether numbers and times make more than a third of its filled cells."""
    kinds = collections.Counter(map(cells.kind_of, row[:_JUDGED_CELLS]))
    return not is_comment(row) and kinds["number"] + kinds["time"] > kinds["text"] / 2


def _is_header(row: Row, width: int) -> bool:
    """Text in at least half of the columns, and in two if there are two. One column may lack its cell."""
    filled = sum(1 for cell in row if cell.strip())
    least_filled = min(max(2, width // 2), width)
    return len(row) >= width - 1 and filled >= least_filled and not is_data(row)


def _judged_cells(rows: list[Row]) -> list[str]:
    return [cell for row in rows for cell in row[:_JUDGED_CELLS]]


def _separator_score(head: list[str], separator: str) -> float:
    """From 0 to 1: the share of cells that it splits cleanly, in the later lines, which are surely data."""
    rows = [row for _, row in split_rows(head, separator)]
    later_rows = rows[len(rows) // 2 :][:_JUDGED_ROWS]
    judged = _judged_cells(later_rows)
    texts = [cell for cell in judged if cells.kind_of(cell) == "text"]
    clean = len(judged) - len(texts)
    if not clean or len(judged) < _MIN_CELLS_PER_ROW * len(later_rows):
        return 0.0
    if any(_BADLY_SPLIT.search(_DATE_AND_TIME.sub("", text)) for text in texts):
        return clean / len(judged)
    return 1.0  # any text is a plain label


def _usual_width(source: Source, rows: list[Row]) -> int:
    widths = collections.Counter(len(row) for row in rows if is_data(row))
    if not widths:
        raise source.refuse("it has no row of numbers. Save one sample per line, in columns.")
    [(width, _)] = widths.most_common(1)
    source.check_width(width)
    return width


def _first_data_row(rows: list[Row], width: int) -> int:
    def has_header_above(index: int) -> bool:
        return any(_is_header(row, width) for row in rows[:index])

    start = next(index for index, row in enumerate(rows) if is_data(row) and len(row) >= width)
    if not has_header_above(start):  # then those numbers may belong to a title block
        for index in range(start, min(start + _HEADER_SEARCH_ROWS, len(rows) - 1)):
            if _is_header(rows[index], width):
                start = index + 1
                break
    while start and is_data(rows[start - 1]) and has_header_above(start - 1):  # first rows that are merely short
        start -= 1
    return start


def _column_names(source: Source, above: list[Row], width: int) -> tuple[Row, list[str]]:
    """The header as it stands, and a unique name per column. A row of units joins the names above it."""
    if not above:
        source.note("It has no header, so its columns are named by number.")
        return [], [numbered_name(index) for index in range(width)]
    if len(above) > 1 and _is_row_of_units(above[-1], header=above[-2]):
        header = above[-2]
        labels = [_with_unit(name, unit) for name, unit in zip(header, _units(above[-1]), strict=True)]
    else:
        header = above[-1]
        labels = list(header)

    labels[0] = labels[0].lstrip("#% ")
    comment_mark_was_a_cell = not labels[0] and len(labels) == width + 1
    if comment_mark_was_a_cell:
        del labels[0]
    labels += [""] * (width - len(labels))
    return header, _unique_names(source, labels)


def numbered_name(index: int) -> str:
    """The name of a column that the header gives none."""
    return f"column_{index}"


def _units(row: Row) -> list[str]:
    return [cell.strip(" []()") for cell in row]


def _is_row_of_units(row: Row, header: Row) -> bool:
    """Half of its filled cells are known units, or only the row above it names a time."""
    if len(row) != len(header):
        return False
    units = [unit for unit in _units(row) if unit]
    if sum(map(is_unit, units)) >= len(units) / 2:
        return True
    return bool(time_column(header)) and not time_column(row)


def _with_unit(name: str, unit: str) -> str:
    """A dash stands for no unit."""
    return f"{name.strip()} ({unit})" if unit.strip("-") else name


def _unique_names(source: Source, labels: list[str]) -> list[str]:
    names: list[str] = []
    for index, label in enumerate(labels):
        name = " ".join(label.split()) or numbered_name(index)
        if name in names:
            source.note(f"Two columns are named '{name}'; the later one is now '{name}_{index}'.")
            name = f"{name}_{index}"
        names.append(name)
    return names
