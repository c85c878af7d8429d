"""Stretches of segments that are simulated in one rollout each, and packs of them that are simulated together."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.plant import Plant
from simtrue.identify.setup import Setup
from simtrue.logs.data import Segment

T = TypeVar("T")
PACK_SAMPLES = 100_000
"""Steps times channels in one pack. It bounds the part of the Jacobian that is held at once."""


@dataclass(frozen=True, eq=False)
class Window:
    segment: Segment
    first: int
    end: int
    """Its rows of the segment are first:end. The simulation starts at the first row's stamp."""

    @property
    def time(self) -> Array:
        return self.segment.time[self.first : self.end]

    @property
    def start(self) -> float:
        return float(self.segment.time[self.first])

    @property
    def duration(self) -> float:
        return float(self.segment.time[self.end - 1]) - self.start

    def head(self, seconds: float, least: int = 2) -> Window:
        rows = max(int(np.searchsorted(self.time, self.start + seconds, side="right")), least)
        return Window(self.segment, self.first, min(self.first + rows, self.end))


def whole(segments: Iterable[Segment]) -> list[Window]:
    return [Window(segment, 0, len(segment.time)) for segment in segments]


def cut(spans: Iterable[Window], length: float) -> list[Window]:
    """Each span in equal parts of at most about `length` seconds."""
    windows = []
    for span in spans:
        parts = max(1, math.ceil(span.duration / length - 0.02))
        rows = span.first + np.searchsorted(span.time, span.start + span.duration * np.arange(parts) / parts)
        edges = itertools.pairwise([*map(int, rows), span.end])
        windows += [Window(span.segment, first, end) for first, end in edges if end - first >= 3]
    return windows


def spread_over(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    if count >= len(items):
        return list(items)
    return [items[int((k + 0.5) * len(items) / count)] for k in range(count)]


def about(windows: Sequence[Window], seconds: float, least: int) -> list[Window]:
    """Evenly spaced windows that last about `seconds` together."""
    usual = float(np.mean([window.duration for window in windows]))
    return spread_over(windows, max(least, math.ceil(seconds / usual)))


@dataclass(eq=False)
class Pack:
    """Windows of one plant and of similar length, padded to the longest."""

    plant: Plant
    windows: list[Window]
    ids: Array
    """The windows' places in the list that was packed."""
    keeps_commands: bool = True
    """False for long data, where memory matters more than the time to compute them again."""
    elapsed: Array = field(init=False)
    """Seconds from each window's start to each of its rows."""
    measured: Array = field(init=False)
    """(window, row, channel); 0 where `sampled` is false."""
    sampled: Array = field(init=False)
    commands: dict[object, tuple[bytes, Array]] = field(default_factory=dict)
    """The latest per-step tables of commands, which most candidates share, with the delays that they were made for."""

    def __post_init__(self) -> None:
        rows = max(window.end - window.first for window in self.windows)
        self.elapsed = np.zeros((len(self.windows), rows))
        table = np.full((len(self.windows), rows, self.windows[0].segment.measured.shape[1]), np.nan)
        for w, window in enumerate(self.windows):
            self.elapsed[w, : window.end - window.first] = window.time - window.start
            table[w, : window.end - window.first] = window.segment.measured[window.first : window.end]
        self.sampled = np.isfinite(table)
        self.measured = np.where(self.sampled, table, 0.0)

    @property
    def logs(self) -> list[str]:
        return [window.segment.log for window in self.windows]

    def steps(self, dt: float) -> int:
        """Enough for a sample on either side of every stamp."""
        return int(self.elapsed.max() / dt + 1e-6) + 2

    def head(self, seconds: float) -> Pack:
        return Pack(self.plant, [window.head(seconds) for window in self.windows], self.ids)


def pack(setup: Setup, windows: Sequence[Window]) -> list[Pack]:
    packs, short = [], sum(window.end - window.first for window in windows) * len(setup.channels) < 20 * PACK_SAMPLES
    for plant in setup.plants.values():
        own = [w for w, window in enumerate(windows) if setup.plant_of(window.segment.log) is plant]
        own.sort(key=lambda w: -windows[w].duration)
        while own:
            longest = windows[own[0]].duration
            room = max(2, int(PACK_SAMPLES / (len(setup.channels) * (longest / plant.dt + 2))))
            alike = [w for w in own if windows[w].duration >= 0.8 * longest]
            ids = sorted(alike[: math.ceil(len(alike) / math.ceil(len(alike) / room))])  # in packs of equal size
            packs.append(Pack(plant, [windows[w] for w in ids], np.array(ids), short))
            own = own[len(ids) :]
    return packs
