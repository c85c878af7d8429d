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


def step_means(commands: Sequence[Series], edges: Array) -> Array:
    """The mean of each command u over each step: (U(t[k + 1]) - U(t[k])) / (t[k + 1] - t[k]), with U its integral."""
    stamps = commands[0].time
    origin = edges.min()
    first, end = stamps.searchsorted([origin, edges.max()], side="right")
    knots = np.concatenate([[0.0], stamps[first:end] - origin])
    levels = np.empty((len(knots), len(commands)))
    for column, command in enumerate(commands):
        levels[0, column] = command.values[max(first - 1, 0)]
        levels[1:, column] = command.values[first:end]

    integral_at_knots = np.zeros(levels.shape)
    np.cumsum(levels[:-1] * np.diff(knots)[:, None], axis=0, out=integral_at_knots[1:])
    elapsed = edges - origin
    rows = knots.searchsorted(elapsed, side="right") - 1
    since_knot = elapsed - knots[rows]
    integral = levels.take(rows, axis=0) * since_knot[..., None] + integral_at_knots.take(rows, axis=0)
    durations = elapsed[..., 1:] - elapsed[..., :-1]
    return np.asarray((integral[..., 1:, :] - integral[..., :-1, :]) / durations[..., None])


def step_values(commands: Sequence[Series], edges: Array) -> Array:
    """Each command's value in the middle of each step: for gains and flags, which must not be blended."""
    middles = (edges[..., 1:] + edges[..., :-1]) / 2
    rows = np.maximum(commands[0].time.searchsorted(middles, side="right") - 1, 0)
    return np.stack([command.values[rows] for command in commands], axis=-1)
