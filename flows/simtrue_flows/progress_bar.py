"""A fit's progress on a terminal, or in a file."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from simtrue import progress

_PARTS = {
    "align": (0.0, 0.03, 4),
    "auto": (0.03, 0.48, 5),
    "identify": (0.05, 0.35, 18),
    "search": (0.05, 0.6, 14),
    "intervals": (0.35, 0.45, 2),
    "ranges": (0.45, 0.85, 14),
    "verdict": (0.8, 0.98, 3),
}
"""By the word that names it in its messages: the shares of a listed fit's time at which a part begins and ends, and how
many messages take it two thirds of its way. `search` is that of a robot with impacts."""
_FIRST_FIT = 0.2
"""What a step of `auto`'s first fit counts for, in messages of the choice."""
_TELLING = 0.15
"""Of the way. Before that, the time left would be a guess."""
_PART = re.compile(rf"\b({'|'.join(_PARTS)})(:|$)")
_SEARCH = re.compile(r"\bstep \d+, search,")
_LONG = 10.0
"""Seconds, after which the time left is told."""
_PERIOD = 2.0
"""Seconds between lines in a file or a pipe, where one line cannot replace another."""


class Estimate:
    """How far a fit has come, from its messages. Under `auto`, all later parts share what the choice leaves."""

    def __init__(self) -> None:
        self.share = 0.0
        self._counts: dict[str, float] = {}
        self._heard_of_auto = 0

    def hear(self, message: str) -> None:
        found = _PART.search(message)
        if not found:
            return
        part = "search" if _SEARCH.search(message) else found[1]
        is_first_fit = part in ("identify", "search") and self._heard_of_auto == 1
        self._heard_of_auto += part == "auto"
        part = "auto" if is_first_fit else part
        self._counts[part] = self._counts.get(part, 0) + (_FIRST_FIT if is_first_fit else 1)
        begin, end, usual = _PARTS[part]
        share = end - (end - begin) * math.exp(-max(self._counts[part] - 1, 0) / usual)
        if "auto" in self._counts and part != "auto":
            chosen = _PARTS["auto"][1]
            share = chosen + (1 - chosen) * share
        self.share = max(self.share, share)

    def time_left(self, elapsed: float) -> str:
        """Empty while that would be a guess."""
        if elapsed < _LONG or self.share < _TELLING:
            return ""
        seconds = elapsed * (1 - self.share) / self.share
        return f"about {round(seconds / 60)} min left" if seconds > 90 else f"about {5 * math.ceil(seconds / 5)} s left"


def showing(console: Console, subject: str) -> AbstractContextManager[None]:
    return _bar(console, subject) if console.is_terminal else _occasional_lines(console, subject)


@contextmanager
def _bar(console: Console, subject: str) -> Iterator[None]:
    estimate = Estimate()
    began = time.monotonic()
    words = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    left = TextColumn("{task.fields[left]}", markup=False)
    with Progress(BarColumn(20), left, words, console=console, transient=True, expand=True) as bar:
        task = bar.add_task(subject, total=1, left="")

        def show(message: str) -> None:
            estimate.hear(message)
            remaining = estimate.time_left(time.monotonic() - began)
            bar.update(task, description=f"{subject}: {message}", completed=estimate.share, left=remaining)

        with progress.listen(show):
            yield


@contextmanager
def _occasional_lines(console: Console, subject: str) -> Iterator[None]:
    estimate = Estimate()
    began = last_shown = time.monotonic()

    def show(message: str) -> None:
        nonlocal last_shown
        estimate.hear(message)
        if time.monotonic() - last_shown > _PERIOD:
            last_shown = time.monotonic()
            remaining = estimate.time_left(last_shown - began)
            console.print(f"{subject}: {message}" + f" ({remaining})" * bool(remaining))

    with progress.listen(show):
        yield
