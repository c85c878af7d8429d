"""The even grid of a walk, and the low-pass filter that turns its cells into rows of residuals.

Differences of noisy angles, and impacts, are far off at any one instant, and right on average. The equations are
linear in the forces, so they are formed cell by cell and only then averaged, which biases nothing.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

CELL = 0.005
"""Seconds. A leg turns by only a few degrees in so long."""
CELLS_PER_ROW = 8
ROW = CELL * CELLS_PER_ROW
TAPS = 3 * CELLS_PER_ROW
"""A row is the mean over this many cells under a Hann window, which passes a gait and its first overtones."""
KERNEL = np.sin(np.pi * (np.arange(TAPS) + 0.5) / TAPS) ** 2 / (TAPS / 2)


def cells_under(rows: int) -> int:
    return (rows - 1) * CELLS_PER_ROW + TAPS


def taps_of(cells: Array, axis: int) -> Array:
    """A view with the rows in place of the cells on that axis, and each row's cells on a new last one."""
    every = (slice(None),) * axis + (slice(None, None, CELLS_PER_ROW),)
    return np.lib.stride_tricks.sliding_window_view(cells, TAPS, axis=axis)[every]


def rows_of(cells: Array) -> Array:
    """(row, …). The cells make whole rows."""
    blocks = cells.reshape(len(cells) // CELLS_PER_ROW, CELLS_PER_ROW, -1)
    parts = KERNEL.reshape(-1, CELLS_PER_ROW) @ blocks
    count = len(blocks) - parts.shape[1] + 1
    rows = sum(parts[k : k + count, k] for k in range(parts.shape[1]))
    return np.reshape(rows, (count, *cells.shape[1:]))


def smoothed(cells: Array, seconds: float) -> Array:
    """Under a Hann window that reaches so far to each side."""
    taps = _around(cells, seconds)
    window = np.hanning(taps.shape[-1] + 2)[1:-1]
    return np.asarray(taps @ (window / window.sum()))


def well_inside(mask: Array, margin: float, ramp: float) -> Array:
    """A weight that is 0 until `margin` seconds inside the mask, and rises to 1 over the next `ramp` seconds."""
    return smoothed(_around(mask, margin + ramp / 2).all(axis=-1).astype(float), ramp / 2)


def _around(cells: Array, seconds: float) -> Array:
    reach = round(seconds / CELL)
    padded = np.pad(cells, [(reach, reach)] + [(0, 0)] * (cells.ndim - 1), mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0)
