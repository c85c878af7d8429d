"""Logged commands, each of which holds until the next, as one value per physics step.

The commands of one call share their stamps, and are the last axis of the result. `edges` is (..., step + 1): the times
between which the steps lie. A delay moves the edges back, which is `effects.Delay` for commands known in advance.
Before its first stamp, a command has its first value.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Series
from simtrue.sim.effects.base import ON_THE_EDGE


def step_means(commands: Sequence[Series], edges: Array) -> Array:
    """The mean of each command u over each step: (U(t[k + 1]) - U(t[k])) / (t[k + 1] - t[k]), with U its integral.

    That is u itself in the steps in which no command arrives, which are mostly the many.
    """
    stamps = commands[0].time
    origin = edges[..., 0].min()
    first, end = stamps.searchsorted((origin, edges[..., -1].max()), side="right")
    knots = np.append(origin, stamps[first:end])
    rows = np.maximum(np.arange(first - 1, end), 0)
    levels = np.column_stack([command.values[rows] for command in commands])
    held = knots.searchsorted(edges, side="right") - 1
    means = levels.take(held[..., :-1], axis=0)

    is_mixed = held[..., 1:] != held[..., :-1]
    at_knots = np.cumsum(np.vstack([0 * levels[:1], levels[:-1] * np.diff(knots)[:, None]]), axis=0)

    def integral(side: slice) -> tuple[Array, Array]:
        times, last = edges[..., side][is_mixed], held[..., side][is_mixed]
        return times[:, None], at_knots.take(last, axis=0) + levels.take(last, axis=0) * (times - knots[last])[:, None]

    (start, before), (stop, after) = integral(slice(-1)), integral(slice(1, None))
    means[is_mixed] = (after - before) / (stop - start)
    return means


def step_values(commands: Sequence[Series], edges: Array) -> Array:
    """Each command's value in the middle of each step: for gains and flags, which must not be blended."""
    middles = (edges[..., 1:] + edges[..., :-1]) / 2
    rows = np.maximum(commands[0].time.searchsorted(middles, side="right") - 1, 0)
    return np.stack([command.values[rows] for command in commands], axis=-1)


def times_to_next(commands: Sequence[Series], edges: Array) -> Array:
    """Seconds from each step's start to the next stamp. After the last stamp, that is the step's whole length."""
    stamps = commands[0].time
    starts = edges[..., :-1]
    following = stamps.searchsorted(starts - ON_THE_EDGE * np.diff(edges))
    times = np.where(following < len(stamps), stamps[following.clip(max=len(stamps) - 1)], edges[..., 1:]) - starts
    return np.repeat(times.clip(min=0)[..., None], len(commands), axis=-1)
