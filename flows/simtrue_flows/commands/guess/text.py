"""Names and entries as YAML. The guessed file is written as text, since it is mostly comments."""

from __future__ import annotations

import json
import re

from simtrue.settings.units import SIGNAL_UNITS

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z_][\w.*/-]*")
_KEYWORDS = ("true", "false", "null")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_INDENT = " " * 6
"""Of an entry of `signals`."""


def quoted(text: str) -> str:
    """In quotes only if YAML would otherwise misread it."""
    if _NEEDS_NO_QUOTES.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    return json.dumps(text, ensure_ascii=False)


def entry(
    channel: str, column: str, index: int | None = None, unit: str | None = None, scale: float = 1, is_on: bool = True
) -> str:
    """A line of `signals`, without the keys that would change nothing. Unless it `is_on`, it is a comment."""
    keys = ""
    if index is not None:
        keys += f", index: {index}"
    if SIGNAL_UNITS.get(unit or "", 1) != 1:
        keys += f", unit: {unit}"
    if scale != 1:
        keys += f", scale: {scale:.6g}"
    signal = f"{{column: {quoted(column)}{keys}}}" if keys else quoted(column)
    line = f"{quoted(channel)}: {signal}"
    return _INDENT + line if is_on else comment(line)


def comment(text: str) -> str:
    """A line among those of `signals`."""
    return f"{_INDENT}# {text}"


def words_of(name: str) -> list[str]:
    """In their order and in lower case. `imu.angularVelocity0` has four."""
    return [word.lower() for word in _WORD.findall(name)]
