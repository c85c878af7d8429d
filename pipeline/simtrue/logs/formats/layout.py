"""The layout of a delimited text file, from its first lines.

The separator is our own choice. Given only rows of samples, `csv.Sniffer` finds a wrong one or none for 297 of the
2000 files of `benchmarks/csv_layouts.py`, and CleverCSV for 133.
"""

from __future__ import annotations

import csv
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from simtrue.logs.formats import cells
from simtrue.logs.formats.chunks import Source
from simtrue.logs.naming import is_unit, numbered_name, time_column

if TYPE_CHECKING:
    from _csv import Reader

Row = list[str]

_JUDGED_CELLS = 50
"""A row is judged by this many of its first cells, so that a wide table costs no more."""
_TITLE_ROWS = 30
"""A title block may hold numbers too. The header is looked for this far below the first full row of them."""
_SEPARATORS = "\t;|, "
"""In a tie the earlier wins, since commas and spaces also occur inside numbers and times."""
_LABEL = re.compile(r"(?<![^\t])(?=.*\t|(?<=\t))[^\t]*[^\W\d_eE][^\t]*|(?<![\d.])[^\W\d_][\w ]*")
"""A cell between tabs that has a letter, or words such as `run 12`. Their spaces separate nothing."""
_ARRAY = re.compile(r'\[[^][]*\]|\(([^()]|\([^()]*\))*\)|"\w*\(?\[[^]"]*\Z')
"""In one cell, perhaps over several lines, or cut off where the head ends."""


class Layout(NamedTuple):
    separator: str
    decimal: str
    first_line: int
    """Where the data begins, from 1."""
    header: Row
    """As it stands in the file, so that a repeat of it is recognized. Empty if there is none."""
    names: list[str]


def layout_of(source: Source, head: list[str]) -> Layout:
    separator = _separator(head)
    rows = dict(_split_rows(head, separator))
    data = {line: row for line, row in rows.items() if is_data(row)}
    if not data:
        raise source.lacks_samples("it has no row of numbers. Save one sample per line, in columns.")
    width = statistics.mode(map(len, data.values()))
    source.check_width(width)

    last_line = max(data)
    headers = [line for line, row in rows.items() if line < last_line and _is_header(row, width)]
    first_line = _first_line(data, headers, width)
    if min(data) < first_line:
        source.note(f"Its samples begin on line {first_line}. The numbers above are taken as a title, and left out.")
    samples = [row for line, row in data.items() if line >= first_line]

    above = [rows[line] for line in headers if line < first_line]
    header, names = _column_names(source, above, max(map(len, samples)))
    return Layout(separator, source.decimal or _decimal_mark(source, samples), first_line, header, names)


def row_reader(lines: Iterable[str], separator: str) -> Reader:
    """A space stands for any run of blanks."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Those that are not blank, by line number."""
    reader = row_reader(lines, separator)
    for row in reader:
        if not is_blank(row):
            yield reader.line_num, row


def is_blank(row: Row) -> bool:
    """The NULs that a crash leaves, and DOS's last byte, count as blanks."""
    return not "".join(row).strip(" \t\0\x1a")


def is_comment(row: Row) -> bool:
    """A spreadsheet's error, such as #N/A, begins no comment."""
    return row[0].lstrip().startswith(("#", "%")) and cells.kind_of(row[0]) != "missing"


def is_data(row: Row) -> bool:
    """Whether numbers, arrays and times make more than a third of its filled cells. `[1]` is a unit."""
    if is_comment(row):
        return False
    kinds = []
    for cell in row[:_JUDGED_CELLS]:
        is_array = cell != "[1]" and cells.entries(cell)
        kinds.append("number" if is_array else cells.kind_of(cell))
    return kinds.count("number") + kinds.count("time") > kinds.count("text") / 2


def _is_header(row: Row, width: int) -> bool:
    """Text in at least half of the columns, and in two if there are two. One column may lack its cell."""
    filled = sum(1 for cell in row if cell.strip())
    return len(row) >= width - 1 and filled >= min(max(2, width // 2), width) and not is_data(row)


def _first_line(data: dict[int, Row], headers: list[int], width: int) -> int:
    """That of the first numbers below the header. A title's `Rate,1000,,` has a label where samples have none."""
    is_labelled = {line: cells.kind_of(row[0]) == "text" for line, row in data.items() if len(row) >= width}
    samples_are_labelled = statistics.mode(is_labelled.values())
    first_full = min(line for line in is_labelled if samples_are_labelled or not is_labelled[line])
    above = [line for line in headers if line < first_full]
    below = [line for line in headers if first_full <= line < first_full + _TITLE_ROWS]
    if above:
        header = max(above)
    elif below:
        header = min(below)
    else:
        return first_full
    return min(line for line in data if line > header)


def _separator(head: list[str]) -> str:
    """Each line votes for the one that leaves most digits in cells that are numbers, with as many votes."""
    votes = dict.fromkeys(_SEPARATORS, 0)
    for line in _ARRAY.sub("0", "".join(head)).splitlines():
        text = _LABEL.sub("x", line[: 10 * _JUDGED_CELLS])
        digits = {}
        for separator in _SEPARATORS:
            row = next(row_reader([text], separator))
            if len(row) > 1 and not is_blank(row):
                digits[separator] = _digits(row)
        best = max(digits, key=digits.__getitem__, default=",")
        votes[best] += digits.get(best, 0)
    return max(votes, key=votes.__getitem__)


def _digits(row: Row) -> int:
    """How many there are in its cells that are numbers."""
    numbers = [cell for cell in row if cells.kind_of(cell) == "number"]
    return sum(map(str.isdigit, "".join(numbers)))


def _decimal_mark(source: Source, rows: list[Row]) -> str:
    """The one that reads more of the cells."""
    judged = [cell for row in rows for cell in row[:_JUDGED_CELLS]]
    by_point = [cell for cell in judged if cells.number(cell, ".") is not None]
    by_comma = [cell for cell in judged if cells.number(cell, ",") is not None]
    if len(by_point) == len(by_comma) and any("," in cell for cell in by_comma):
        raise source.refuse("its commas could mark decimals or thousands. Say which, with --decimal , or --decimal .")
    return "," if len(by_comma) > len(by_point) else "."


def _column_names(source: Source, above: list[Row], width: int) -> tuple[Row, list[str]]:
    """The header as it stands, and a unique name per column. A row of units joins the names above it."""
    if not above:
        source.note("It has no header, so its columns are named by number.")
        return [], [numbered_name(index) for index in range(width)]
    header = above[-1]
    labels = _labels(header, width)
    units = [cell.strip(" []()") for cell in labels]
    if len(above) > 1 and _are_units(units, upper := _labels(above[-2], width)):
        header = above[-2]
        labels = upper
        for index, unit in enumerate(units):
            if unit.strip("-"):
                labels[index] += f" ({unit})"

    names: list[str] = []
    for index, label in enumerate(labels):
        name = " ".join(label.split()) or numbered_name(index)
        if name in names:
            source.note(f"Two columns are named '{name}'; the later one is now '{name}_{index}'.")
            name = f"{name}_{index}"
        names.append(name)
    return header, names


def _labels(row: Row, width: int) -> Row:
    """Without a comment's mark, which may be a cell of its own, and without what a trailing separator adds."""
    first = row[0].lstrip("#% ")
    labels = [first, *row[1:]]
    mark_is_a_cell = not first and len(row) == width + 1 and row[-1].strip()
    if mark_is_a_cell:
        labels = row[1:]
    padding = [""] * (width - len(labels))
    beyond = [cell for cell in labels[width:] if cell.strip()]
    return labels[:width] + padding + beyond


def _are_units(row: Row, header: Row) -> bool:
    """Half of its filled cells are known units, or only the row above it names a time."""
    if len(row) != len(header):
        return False
    filled = [cell for cell in row if cell]
    if sum(map(is_unit, filled)) >= len(filled) / 2:
        return True
    return bool(time_column(header)) and not time_column(row)
