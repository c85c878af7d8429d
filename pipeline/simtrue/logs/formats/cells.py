"""Numbers and times, as text files spell them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

Kind = Literal["missing", "number", "time", "text"]

SHOWN_CELL = 40
"""Characters of a bad cell that a message quotes."""
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
_NAN = {"nan", "-nan", "+nan"}
_MISSING = {"", "na", "n/a", "null", "none", "-", "--"} | _NAN | _SPREADSHEET_ERRORS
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

        has_date = "-" in text[:5] or "T" in text
        if not has_date:
            text = f"1970-01-01T{text}"
        with contextlib.suppress(ValueError):
            return int(pd.Timestamp(text).value)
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


def parsed(cells: Sequence[str] | pa.ChunkedArray, kind: Kind, decimal: str = ".") -> tuple[pa.Array, list[int]]:
    """The column, and the rows whose cells are neither of its kind nor missing."""
    if not isinstance(cells, pa.ChunkedArray):
        cells = pa.chunked_array([cells], pa.string())
    texts = pc.utf8_trim_whitespace(cells).combine_chunks()
    texts = _null_where(pc.equal(texts, pa.scalar("", pa.string())), texts)
    if kind == "text":
        return texts, []
    if kind == "time":
        return _cell_by_cell(texts, nanoseconds, pa.timestamp("ns"))
    try:
        return _plain_numbers(texts, decimal), []
    except pa.ArrowInvalid:  # Arrow reads no grouped digits and no `true`, and does not say which row it failed at
        return _cell_by_cell(texts, lambda cell: number(cell, decimal), pa.float64())


def _plain_numbers(texts: pa.Array, decimal: str) -> pa.Array:
    are_integers = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    if not are_integers.false_count:
        return texts.cast(pa.int64())  # epoch nanoseconds do not fit a float
    texts = _null_where(pc.is_in(pc.ascii_lower(texts), _missing_markers()), texts)
    if decimal == ",":
        texts = pc.replace_substring(texts, ".", "'")  # so that the cast refuses 1.234, which is over a thousand
        texts = pc.replace_substring(texts, ",", ".")
    return texts.cast(pa.float64())


@functools.cache
def _missing_markers() -> pa.Array:
    """Those that Arrow does not read as NaN. They are made late, since Arrow's first array imports pandas."""
    return pa.array(_MISSING - _NAN, pa.string())


def _null_where(mask: pa.Array, texts: pa.Array) -> pa.Array:
    if not mask.true_count:
        return texts
    return pc.if_else(mask, pa.scalar(None, pa.string()), texts)


def _cell_by_cell(
    texts: pa.Array, parse: Callable[[str], float | None], value_type: pa.DataType
) -> tuple[pa.Array, list[int]]:
    values = []
    odd = []
    for row, text in enumerate(texts.fill_null("").to_pylist()):
        value = parse(text)
        values.append(value)
        if value is None and text.lower() not in _MISSING:
            odd.append(row)
    return pa.array(values, value_type), odd
