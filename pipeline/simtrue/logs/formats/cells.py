"""Numbers and times, as text files spell them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

import pyarrow as pa

Kind = Literal["missing", "number", "time", "text"]

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
MISSING = {"", "na", "n/a", "nan", "-nan", "null", "none", "-", "--"} | _SPREADSHEET_ERRORS
_BOOLEANS = {"true": 1.0, "false": 0.0}

_MINUS_SIGN = "\u2212"
_THOUSANDS_SPACER = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3})")
"""A space or an apostrophe between groups of digits, as in 1 234 or 1'234."""
_GROUPED_NUMBER = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
"""By decimal mark: a number in which the other mark separates thousands."""
_INTEGER_PROBE = 20
"""Cells that decide whether a column is worth trying as integers."""

_HOLDS_A_TIME = re.compile(r"(\d{4}-?\d\d-?\d\d.)?\d\d?:\d\d:\d\d|\d{4}-\d\d-\d\d.\d\d:\d\d")


class BadCell(ValueError):
    """A cell that is not of its column's kind."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def number(cell: str, decimal: str = ".") -> float | None:
    """None for a missing value. Raises ValueError for anything else that is no number."""
    text = _THOUSANDS_SPACER.sub("", cell.strip().replace(_MINUS_SIGN, "-"))
    word = text.lower()
    if word in MISSING:
        return None
    if word in _BOOLEANS:
        return _BOOLEANS[word]
    thousands = "," if decimal == "." else "."
    if thousands in text and not _GROUPED_NUMBER[decimal].fullmatch(text):
        raise ValueError(cell)
    if "_" in text:  # Python would read 1_2 as 12
        raise ValueError(cell)
    return float(text.replace(thousands, "").replace(",", "."))


def nanoseconds(cell: str) -> int | None:
    """An ISO 8601 time since 1970, or a time of day since midnight. One without a zone counts as UTC."""
    text = cell.strip().replace("/", "-").replace(",", ".")
    if text.lower() in MISSING:
        return None
    if not _HOLDS_A_TIME.match(text):
        raise ValueError(cell)
    import pandas as pd  # slow to import

    return int(pd.Timestamp(text if "-" in text[:5] or "T" in text else f"1970-01-01T{text}").value)


def kind_of(cell: str, decimal: str | None = None) -> Kind:
    """Without a decimal mark, either makes a number."""
    if cell.strip().lower() in MISSING:
        return "missing"
    for mark in decimal or ".,":
        try:
            number(cell, mark)
        except ValueError:
            continue
        return "number"
    try:
        nanoseconds(cell)
    except ValueError:
        return "text"
    return "time"


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that reads more of the cells; None if commas could as well be separating thousands."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    read_by_point = sum(kind_of(cell, ".") == "number" for cell in marked)
    read_by_comma = sum(kind_of(cell, ",") == "number" for cell in marked)
    if read_by_point == read_by_comma and any("," in cell and kind_of(cell) == "number" for cell in marked):
        return None
    return "," if read_by_comma > read_by_point else "."


def column(cells: Sequence[str], kind: Kind, decimal: str) -> pa.Array:
    """Raises BadCell for the first cell that is not of the kind."""
    if kind == "text":
        return pa.array([cell.strip() or None for cell in cells], pa.string())
    if kind == "number":
        numbers = _plain_numbers(cells, decimal)
        if numbers is not None:
            return numbers
    values: list[float | None] = []
    for cell in cells:
        try:
            values.append(number(cell, decimal) if kind == "number" else nanoseconds(cell))
        except ValueError:
            raise BadCell(row=len(values)) from None
    return pa.array(values, pa.float64() if kind == "number" else pa.timestamp("ns"))


def _plain_numbers(cells: Sequence[str], decimal: str) -> pa.Array | None:
    """The fast way, by Arrow's own parser; None if some cell needs more than that."""
    arrow_types = []
    if all(not cell or cell.lstrip("-").isdecimal() for cell in cells[:_INTEGER_PROBE]):
        arrow_types.append(pa.int64())  # first, since epoch nanoseconds do not fit a float
    if decimal == ".":
        arrow_types.append(pa.float64())
    texts = pa.array([cell or None for cell in cells], pa.string())
    for arrow_type in arrow_types:
        try:
            return texts.cast(arrow_type)
        except pa.ArrowInvalid:
            continue
    return None
