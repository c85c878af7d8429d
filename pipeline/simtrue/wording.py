"""Numbers as a person writes them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

ABSENT = "–"
_ROUNDING = 1e-6
"""Beside a number that is a million times as large, a smaller one is a solver's way to say 0."""
_SMALLEST = 1e-10
_PLAIN = (1e-7, 1e7)
"""Between these, a number is written without an exponent."""
_MOST_DIGITS = 8
_LOPSIDED = 1.25
"""An interval with one side this many times the other is not written with ±."""
_IN_DEGREES = {"rad": "°", "rad/s": "°/s"}


def number(value: float | None, digits: int = 4, beside: float = 0.0) -> str:
    """`beside` is the size of what it is compared with."""
    if value is None:
        return ABSENT
    if abs(value) < max(_SMALLEST, _ROUNDING * abs(beside)):
        return "0"
    if not _PLAIN[0] <= abs(value) < _PLAIN[1]:
        return f"{value:.{digits}g}"
    return np.format_float_positional(value, digits, unique=False, fractional=False, trim="-")


def span(edges: Sequence[float] | None, beside: float = 0.0) -> str:
    """With as many digits as tell its ends apart."""
    if not edges:
        return ABSENT
    beside = max(abs(beside), *map(abs, edges))
    for digits in range(3, _MOST_DIGITS + 1):
        low, high = (float(number(edge, digits, beside)) for edge in edges)
        if abs(high - low - (edges[1] - edges[0])) < (edges[1] - edges[0]) / 5 and low != high:
            return " to ".join(number(edge, digits, beside) for edge in edges)
    return number(edges[0], beside=beside)


def estimate(value: float, interval: Sequence[float] | None) -> str:
    if not interval:
        return f"about {number(value, 2)}, undetermined"
    shorter, longer = sorted(abs(edge - value) for edge in interval)
    if longer > _LOPSIDED * shorter:
        return f"{number(value, beside=longer)} ({span(interval)})"
    return f"{number(value, beside=longer)} ± {number(longer, 2)}"


def percent(share: float | None) -> str:
    """With two digits, so that a small share is never 0%."""
    if share is None:
        return ABSENT
    return f"{100 * share:.0f}%" if abs(share) >= 0.1 else f"{number(100 * share, 2)}%"


def sizes(values: Sequence[float], unit: str) -> str:
    """One after the other, with degrees beside radians: `0.019 → 0.009 rad (1.1° → 0.52°)`."""
    text = f"{' → '.join(number(value, 2) for value in values)} {unit}".strip()
    if unit not in _IN_DEGREES:
        return text
    return f"{text} ({' → '.join(number(math.degrees(value), 2) + _IN_DEGREES[unit] for value in values)})"


def counted(count: int, noun: str) -> str:
    """'1 row', or '2 rows'."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
