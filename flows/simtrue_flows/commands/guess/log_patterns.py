"""Patterns that select some logs, or some of a model's elements, by their names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from simtrue import patterns

_PIECE = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)
"""A word, a number, or a sign between them. No pattern cuts through one."""


def covering(wanted: Collection[str], others: Collection[str]) -> list[str]:
    """Few patterns that match each of `wanted`, and none of `others`. The one that matches most is taken first.

    No log matches two of them, since `conditions` refuses patterns that tie.
    """
    candidates = {pattern for name in wanted for pattern in _patterns_of(name)}
    matched = {name: {name} for name in wanted}
    for pattern in sorted(candidates):
        if not any(patterns.matches(pattern, other) for other in others):
            matched[pattern] = set(patterns.select(pattern, wanted))
    ranked = sorted(matched, key=lambda pattern: (-len(matched[pattern]), pattern.count("*"), -len(pattern)))
    chosen = []
    left = set(wanted)
    for pattern in ranked:
        if matched[pattern] <= left:
            chosen.append(pattern)
            left -= matched[pattern]
    return sorted(chosen)


def covering_elements(wanted: Collection[str], others: Collection[str]) -> list[str]:
    """Logs come and go, and a model's elements stay. So a lone one goes by its name, and all of them by *."""
    if len(wanted) > 1 and not others:
        return ["*"]
    found = ((pattern, patterns.select(pattern, wanted)) for pattern in covering(wanted, others))
    return [pattern if len(names) > 1 else names[0] for pattern, names in found]


def _patterns_of(name: str) -> Iterator[str]:
    """By how it begins, how it ends, and a word in it."""
    for piece in _PIECE.finditer(name):
        yield f"{name[: piece.end()]}*"
        yield f"*{name[piece.start() :]}"
        if piece[0].isalpha():
            yield f"*{piece[0]}*"
