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
    """The mean of each command u over each step: (U(t[k + 1]) - U(t[k])) / (t[k + 1] - t[k]), with U its integral."""
    stamps = commands[0].time
    origin = edges[..., 0].min()
    last = edges[..., -1].max()
    first, end = stamps.searchsorted((origin, last), side="right")
    knots = np.concatenate([[origin], stamps[first:end], [last]]) - origin
    held_for = knots[1:] - knots[:-1]
    rows = np.maximum(np.arange(first - 1, end), 0)
    elapsed = edges - origin
    durations = elapsed[..., 1:] - elapsed[..., :-1]

    means = np.empty((*durations.shape, len(commands)))
    at_knots = np.zeros(len(knots))
    for column, command in enumerate(commands):
        np.add.accumulate(command.values[rows] * held_for, out=at_knots[1:])
        integral = np.interp(elapsed, knots, at_knots)
        means[..., column] = (integral[..., 1:] - integral[..., :-1]) / durations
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
