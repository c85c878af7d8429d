"""Name patterns. `*` is the only wildcard, and crosses dots and slashes."""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Iterable

from simtrue.errors import InputError


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile("(.*)".join(map(re.escape, re.split(r"\*+", pattern))), re.DOTALL)


def matches(pattern: str, name: str) -> bool:
    return _compiled(pattern).fullmatch(name) is not None


def select(pattern: str, names: Iterable[str]) -> list[str]:
    return list(filter(_compiled(pattern).fullmatch, names))


def log_names(log: str, files: Container[str]) -> list[str]:
    """An episode also goes by the name of its file."""
    parents = (log[:k] for k, letter in enumerate(log) if letter == "/")
    return [log] if log in files else [log, *(parent for parent in parents if parent in files)]


def carry(pattern: str, name: str, template: str) -> str:
    """`template` with each `*` replaced by what the same `*` of `pattern` matched in `name`."""
    found = _compiled(pattern).fullmatch(name)
    parts = iter(found.groups() if found else ())
    return re.sub(r"\*+", lambda _: next(parts, "*"), template)


def most_specific(candidates: Iterable[str], name: str, where: str) -> str | None:
    """Of the patterns that match `name`, the one with the most literal characters. Their order never matters."""
    ranked = sorted(((len(pattern.replace("*", "")), pattern) for pattern in set(candidates)), reverse=True)
    if name in (pattern for _, pattern in ranked):
        return name
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        raise InputError(
            f"{where}: '{ranked[1][1]}' and '{ranked[0][1]}' both match '{name}' and are equally specific. "
            f"Make one more specific, or add an entry for '{name}'."
        )
    return ranked[0][1] if ranked else None


def winner(patterns: Iterable[str], name: str, where: str) -> str | None:
    """The pattern that governs `name`, or None."""
    return most_specific((pattern for pattern in patterns if matches(pattern, name)), name, where)
