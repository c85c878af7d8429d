"""Logged commands, which hold until the next, as one value per physics step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.windows import Pack
from simtrue.logs.data import Series


def step_means(commands: Sequence[Series], edges: Array) -> Array:
    """The mean of each held command between neighbouring `edges`: exact on the grid, and continuous in a delay.

    The commands share their stamps, and come last in the result.
    """
    time, low = commands[0].time, edges.min()
    first, last = time.searchsorted([low, edges.max()], side="right")
    knots = np.concatenate([[0.0], time[first:last] - low])
    held = np.empty((len(knots), len(commands)))
    for k, command in enumerate(commands):
        held[not first :, k] = command.values[max(first - 1, 0) : last]
    if not first:
        held[0] = [command.values[0] for command in commands]
    area = np.zeros(held.shape)
    np.cumsum(held[:-1] * (knots[1:] - knots[:-1])[:, None], axis=0, out=area[1:])
    since = edges - low
    rows = knots.searchsorted(since, side="right") - 1
    total = held.take(rows, axis=0) * (since - knots[rows])[..., None] + area.take(rows, axis=0)
    return np.asarray((total[..., 1:, :] - total[..., :-1, :]) / (since[..., 1:] - since[..., :-1])[..., None])


def step_values(commands: Sequence[Series], edges: Array) -> Array:
    """Likewise the values in the middle of each step, for gains and flags, which must not be blended."""
    middle = (edges[..., 1:] + edges[..., :-1]) / 2
    rows = np.maximum(commands[0].time.searchsorted(middle, side="right") - 1, 0)
    return np.stack([command.values[rows] for command in commands], axis=-1)


def table(pack: Pack, names: tuple[str, ...], delays: Array, grid: Array, default: float, blend: bool) -> Array:
    """(candidate or 1, window, step, name), from `delays` as (candidate or 1, window, name). Do not write to it.

    `grid` is the steps' edges, in seconds from each window's start. A command that a log lacks is `default`.
    """
    usual, sample = _usual(pack, names, delays[-1], grid, default, blend), step_means if blend else step_values
    if not (differs := (delays != delays[-1]).any(axis=1)).any():
        return usual[None]
    found = np.repeat(usual[None], len(delays), axis=0)
    for k in np.flatnonzero(differs.any(axis=0)):
        for w, window in enumerate(pack.windows):
            if command := window.segment.commands.get(names[k]):
                edges = window.start + grid - delays[differs[:, k], w, k, None]
                found[differs[:, k], w, :, k] = sample([command], edges)[..., 0]
    return found


def _usual(pack: Pack, names: tuple[str, ...], delays: Array, grid: Array, default: float, blend: bool) -> Array:
    key, stamp = (names, grid[0], grid[1], len(grid)), delays.tobytes()
    if (kept := pack.commands.get(key)) and kept[0] == stamp:
        return kept[1]
    found = np.full((len(pack.windows), len(grid) - 1, len(names)), default)
    for w, window in enumerate(pack.windows):
        commands, clocks, together = window.segment.commands, window.segment.clocks, dict[object, list[int]]()
        for k, delay in enumerate(delays[w].tolist()):
            if names[k] in commands:
                together.setdefault((clocks[names[k]], delay), []).append(k)
        for columns in together.values():
            own, edges = [commands[names[k]] for k in columns], window.start + grid - delays[w, columns[0]]
            place = slice(None) if len(columns) == len(names) else columns
            found[w][:, place] = (step_means if blend else step_values)(own, edges)
    if pack.keeps_commands and not grid[0]:
        pack.commands[key] = stamp, found
    return found
