"""Name patterns. `*` is the only wildcard, and crosses dots and slashes."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Container, Iterable, Sequence

from simtrue.errors import InputError


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """A regular expression with a group for each run of wildcards."""
    literals = [re.escape(literal) for literal in re.split(r"\*+", pattern)]
    return re.compile("(.*)".join(literals), re.DOTALL)


def matches(pattern: str, name: str) -> bool:
    return _compiled(pattern).fullmatch(name) is not None


def select(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that match, in their order."""
    return list(filter(_compiled(pattern).fullmatch, names))


def log_names(log: str, files: Container[str]) -> list[str]:
    """The names that a pattern may match a log by. An episode also goes by the name of its file."""
    if log in files:
        return [log]
    parents = [log[:k] for k, letter in enumerate(log) if letter == "/"]
    return [log, *(parent for parent in parents if parent in files)]


def carry(pattern: str, name: str, template: str) -> str:
    """`template` with each `*` replaced by what the same `*` of `pattern` matched in `name`."""
    match = _compiled(pattern).fullmatch(name)
    captured = iter(match.groups() if match else ())
    return re.sub(r"\*+", lambda _: next(captured, "*"), template)


def common_start(names: Sequence[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071  # these are no paths


def most_specific(candidates: Iterable[str], name: str, where: str) -> str | None:
    """Of the patterns that match `name`, the one with the most literal characters. Their order never matters."""
    ranked = sorted(set(candidates), key=lambda pattern: (_specificity(pattern), pattern), reverse=True)
    if not ranked:
        return None
    if name in ranked:
        return name
    if len(ranked) > 1 and _specificity(ranked[0]) == _specificity(ranked[1]):
        raise InputError(
            f"{where}: '{ranked[1]}' and '{ranked[0]}' both match '{name}' and are equally specific. "
            f"Make one more specific, or add an entry for '{name}'."
        )
    return ranked[0]


def _specificity(pattern: str) -> int:
    return len(pattern.replace("*", ""))


def winner(patterns: Iterable[str], name: str, where: str) -> str | None:
    """The pattern that governs `name`, or None. `where` names the setting, for the message about a tie."""
    matching = [pattern for pattern in patterns if matches(pattern, name)]
    return most_specific(matching, name, where)
