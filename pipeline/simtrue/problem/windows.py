"""The windows of multiple shooting: stretches of the logs, each simulated from an initial state of its own."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment

T = TypeVar("T")
_OVERLENGTH = 0.02
"""The share of a window by which a span may be too long, before it is cut into one part more."""
_FEWEST_ROWS = 3
"""Two rows would be matched by the initial position and velocity alone."""


@dataclass(frozen=True, eq=False)
class Window:
    segment: Segment
    first: int
    end: int
    """Its rows of the segment are first:end. The simulation starts at the first row's stamp."""

    @property
    def rows(self) -> int:
        return self.end - self.first

    @property
    def time(self) -> Array:
        return self.segment.time[self.first : self.end]

    @property
    def measured(self) -> Array:
        return self.segment.measured[self.first : self.end]

    @property
    def start(self) -> float:
        return float(self.segment.time[self.first])

    @property
    def duration(self) -> float:
        return float(self.segment.time[self.end - 1]) - self.start

    def head(self, seconds: float, least: int = 2) -> Window:
        """Its first seconds, with at least `least` rows."""
        rows = max(int(np.searchsorted(self.time, self.start + seconds, side="right")), least)
        return Window(self.segment, self.first, min(self.first + rows, self.end))


def whole(segments: Iterable[Segment]) -> list[Window]:
    return [Window(segment, 0, len(segment.time)) for segment in segments]


def cut(spans: Iterable[Window], length: float) -> list[Window]:
    """Each span in equal parts of at most about `length` seconds."""
    windows = []
    for span in spans:
        parts = max(1, math.ceil(span.duration / length - _OVERLENGTH))
        start_times = span.start + span.duration * np.arange(parts) / parts
        first_rows = span.first + np.searchsorted(span.time, start_times)
        for first, end in itertools.pairwise([*map(int, first_rows), span.end]):
            if end - first >= _FEWEST_ROWS:
                windows.append(Window(span.segment, first, end))
    return windows


def staggered(windows: Sequence[Window], copies: int) -> list[Window]:
    """Each window, and copies that start evenly through it, as far as its segment has room for them."""
    moved = []
    for window in windows:
        for shift in sorted({window.rows * k // copies for k in range(copies)}):
            if window.end + shift <= len(window.segment.time):
                moved.append(Window(window.segment, window.first + shift, window.end + shift))
    return moved


def evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items."""
    if count >= len(items):
        return list(items)
    return [items[int((k + 0.5) * len(items) / count)] for k in range(count)]


def spanning(windows: Sequence[Window], seconds: float, least: int) -> list[Window]:
    """Evenly spaced windows that last about `seconds` together, and at least `least` of them."""
    usual = float(np.mean([window.duration for window in windows]))
    return evenly_spaced(windows, max(least, math.ceil(seconds / usual)))
