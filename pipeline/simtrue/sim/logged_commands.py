"""The commands of some windows of the logs, on the simulation's grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment, Series

Sampler = Callable[[Sequence[Series], Array], Array]
"""One of those in `zero_order_hold`."""
_MOST_KEPT = 12
"""Tables: the targets, the gains and the feedforward, at two timesteps, in the windows and before them."""


class LoggedCommands:
    def __init__(self, segments: Sequence[Segment], start_times: Sequence[float], keep_tables: bool = True) -> None:
        """One segment and one start per window. Without `keep_tables`, less memory is used and more time."""
        self._windows = list(zip(segments, start_times, strict=True))
        self._keep_tables = keep_tables
        self._kept: dict[object, tuple[bytes, Array]] = {}
        """The latest tables, which most candidates share, with the delays that they were made for."""

    def __len__(self) -> int:
        return len(self._windows)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for segment, _ in self._windows for name in segment.commands)

    def table(self, names: Sequence[str], delays: Array, grid: Array, sample: Sampler, default: float = 0.0) -> Array:
        """(candidate or 1, window, step, name), from `delays` as (candidate or 1, window, name). Do not write to it.

        `grid` is the steps' edges, in seconds from each window's start. A command that a log lacks is `default`.
        In a Jacobian most candidates have the delays of the last, so only the columns that differ are sampled again.
        """
        shared = self._shared_table(tuple(names), delays[-1], grid, sample, default)
        differs = delays != delays[-1]
        if not differs.any():
            return shared[None]
        table = np.repeat(shared[None], len(delays), axis=0)
        for w, (segment, start) in enumerate(self._windows):
            for columns in _sampled_alike(segment, names, delays[:, w]):
                candidates = np.flatnonzero(differs[:, w, columns[0]])
                if len(candidates):
                    distinct, which = np.unique(delays[candidates, w, columns[0]], return_inverse=True)
                    commands = [segment.commands[names[column]] for column in columns]
                    sampled = sample(commands, start + grid - distinct[:, None])
                    table[candidates[:, None], w, :, columns] = np.swapaxes(sampled[which], 1, 2)
        return table

    def _shared_table(
        self, names: tuple[str, ...], delays: Array, grid: Array, sample: Sampler, default: float
    ) -> Array:
        """(window, step, name), from `delays` as (window, name)."""
        key = (names, sample, grid[0], grid[1], len(grid))
        kept = self._kept.get(key)
        if kept and kept[0] == delays.tobytes():
            return kept[1]
        table = np.full((len(self), len(grid) - 1, len(names)), default)
        for w, (segment, start) in enumerate(self._windows):
            for columns in _sampled_alike(segment, names, delays[w]):
                commands = [segment.commands[names[column]] for column in columns]
                place = slice(None) if len(columns) == len(names) else columns  # a slice is much faster
                table[w][:, place] = sample(commands, start + grid - delays[w, columns[0]])
        if self._keep_tables:
            latest = [*self._kept.items(), (key, (delays.tobytes(), table))][-_MOST_KEPT:]
            self._kept = dict(latest)  # another thread may be reading the old one
        return table


def _sampled_alike(segment: Segment, names: Sequence[str], delays: Array) -> list[list[int]]:
    """The columns that the segment has, in sets that share their stamps and their delays, which are (..., name)."""
    sets: dict[tuple[str, bytes], list[int]] = {}
    for column, name in enumerate(names):
        if name in segment.commands:
            sets.setdefault((segment.clocks[name], delays[..., column].tobytes()), []).append(column)
    return list(sets.values())
