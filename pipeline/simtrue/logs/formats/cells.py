"""Numbers and times, as text files spell them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Literal

import pyarrow as pa

Kind = Literal["missing", "number", "time", "text"]

SHOWN_CELL = 40
"""Characters of a bad cell that a message quotes."""
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
_MISSING = {"", "na", "n/a", "nan", "-nan", "+nan", "null", "none", "-", "--"} | _SPREADSHEET_ERRORS
_SPACER = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3})")
"""Between groups of digits, as in 1 234 or 1'234."""
_THOUSANDS = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"[+-]?(((\d+|[1-9]\d?\d?([{other}]\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf(inity)?)")
    for mark, other in _THOUSANDS.items()
}
"""By decimal mark. The other mark must group threes: pandas and Arrow would read 1,5 as 15, or 1,500 not at all."""
_ARRAY_START = re.compile(r"\s*(\[|\(.*,|(np\.\w+|tensor|[aA]rray)\()")
_WRAPPER = re.compile(r"[\w.]*\(|[][)]|\b(dtype|device|grad_fn)=[^,)]*|'[a-zA-Z]',")
"""What Python prints around an array's numbers: `[1, 2]`, `tensor([1.], device='cpu')`, `array('d', [1.0])`."""
_TIME = re.compile(r"(\d{4}-?\d\d-?\d\d.)?\d\d?:\d\d:\d\d|\d{4}-\d\d-\d\d.\d\d:\d\d")


def number(cell: str, decimal: str) -> float | None:
    text = _SPACER.sub("", cell.strip().lower().replace("\N{MINUS SIGN}", "-"))
    if _NUMBER[decimal].fullmatch(text):
        return float(text.replace(_THOUSANDS[decimal], "").replace(",", "."))
    return {"true": 1.0, "false": 0.0}.get(text)


def entries(cell: str) -> list[float] | None:
    """Of an array that was saved as text. None for any other cell."""
    if not _ARRAY_START.match(cell):
        return None
    try:
        return [float(entry) for entry in _WRAPPER.sub(" ", cell).replace(",", " ").split()]
    except ValueError:
        return None


def nanoseconds(cell: str) -> int | None:
    """An ISO 8601 time since 1970, or a time of day since midnight. One without a zone counts as UTC."""
    text = cell.strip().replace("/", "-").replace(",", ".")
    if _TIME.match(text):
        import pandas as pd  # slow to import

        with contextlib.suppress(ValueError):
            return int(pd.Timestamp(text if "-" in text[:5] or "T" in text else f"1970-01-01T{text}").value)
    return None


def kind_of(cell: str) -> Kind:
    if cell.strip().lower() in _MISSING:
        return "missing"
    if any(number(cell, mark) is not None for mark in _THOUSANDS):
        return "number"
    return "text" if nanoseconds(cell) is None else "time"


def resembles_number(cell: str) -> bool:
    """Text that may be a number in a spelling that is not read, such as (1.5), 1.5- or 12 V."""
    return bool(re.match(r"\W*\d", cell)) and kind_of(cell) == "text"


def parsed(cells: Sequence[str], kind: Kind, decimal: str = ".") -> tuple[pa.Array, list[int]]:
    """The column, and the rows whose cells are neither of its kind nor missing."""
    texts = pa.array([cell.strip() or None for cell in cells], pa.string())
    if kind == "text":
        return texts, []
    if kind == "number":
        with contextlib.suppress(pa.ArrowInvalid):  # Arrow's own parser reads most columns, many times as fast
            if all(cell.strip("- ").isdecimal() for cell in cells if cell):
                return texts.cast(pa.int64()), []  # epoch nanoseconds do not fit a float
            if decimal == ".":
                return texts.cast(pa.float64()), []
    values = [number(cell, decimal) if kind == "number" else nanoseconds(cell) for cell in cells]
    odd = [row for row, value in enumerate(values) if value is None and cells[row].strip().lower() not in _MISSING]
    return pa.array(values, pa.float64() if kind == "number" else pa.timestamp("ns")), odd
