"""Numbers and times, as text files spell them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa

MISSING = {"", "na", "n/a", "nan", "-nan", "null", "none", "-", "--"}
MISSING |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}  # a spreadsheet's errors
_FLAGS = {"true": 1.0, "false": 0.0}
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def number(cell: str, decimal: str = ".") -> float | None:
    """None for a missing value. Raises ValueError for anything else that is no number."""
    text = re.sub(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3})", "", cell.strip().replace("\u2212", "-"))
    if (word := text.lower()) in MISSING or word in _FLAGS:
        return _FLAGS.get(word)
    other = "," if decimal == "." else "."
    if (other in text and not _GROUPED[decimal].fullmatch(text)) or "_" in text:
        raise ValueError(cell)
    return float(text.replace(other, "").replace(",", "."))


def nanoseconds(cell: str) -> int | None:
    """An ISO 8601 time since 1970, or a time of day since midnight. One without a zone counts as UTC."""
    if (text := cell.strip()).lower() in MISSING:
        return None
    if ":" not in text:
        raise ValueError(cell)
    fraction = re.search(r"(?<=:\d\d)[.,](\d+)", text)
    whole = text.replace(fraction[0], "", 1) if fraction else text
    whole = f"1970-01-01T{whole.zfill(8)}" if re.fullmatch(r"\d\d?:\d\d:\d\d", whole) else whole.replace("/", "-")
    moment = datetime.fromisoformat(whole)
    seconds = int((moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds())
    return seconds * 10**9 + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0)


def kind_of(cell: str, decimal: str | None = None) -> str:
    """`missing`, `number`, `time` or `text`."""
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
    readable = {mark: sum(kind_of(cell, mark) == "number" for cell in marked) for mark in ".,"}
    if readable["."] == readable[","] and any("," in cell and kind_of(cell) == "number" for cell in marked):
        return None
    return max(readable, key=readable.__getitem__)


def column(cells: Sequence[str], kind: str, decimal: str) -> pa.Array:
    """Raises ValueError with the place of the first cell that is not of the kind."""
    if kind == "text":
        return pa.array([cell.strip() or None for cell in cells], pa.string())
    if kind == "number":
        plain = pa.array([cell or None for cell in cells], pa.string())
        whole = [pa.int64()] * all(cell.lstrip("-").isdecimal() or not cell for cell in cells[:20])
        for arrow_type in whole + [pa.float64()] * (decimal == "."):  # epoch nanoseconds do not fit a float
            try:
                return plain.cast(arrow_type)
            except pa.ArrowInvalid:
                continue
    values: list[float | None] = []
    for cell in cells:
        try:
            values.append(number(cell, decimal) if kind == "number" else nanoseconds(cell))
        except ValueError:
            raise ValueError(len(values)) from None
    return pa.array(values, pa.float64() if kind == "number" else pa.timestamp("ns"))
