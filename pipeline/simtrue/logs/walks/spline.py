"""A signal and its derivatives on an even grid, from samples at any stamps.

A cubic B-spline x(t), with a knot at every edge of the grid, minimises

    Σ (x(tᵢ) - xᵢ)² Δt  +  Σ (ẋ(tⱼ) - vⱼ)² Δt / ω₀²  +  λ ∫ (d³x/dt³)² dt.

The rates v are optional. They tell what lies above ω₀, and so let a slow log show some of what is between its samples.
λ is such that the spline keeps half of a sine at `_CUTOFF`.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Series

_CUTOFF = 2 * np.pi * 50
"""rad/s. It is far above the band that is fitted, so nothing there is damped."""
_CROSSOVER = 100.0
"""ω₀, rad/s. Below it, an encoder's differences are less noisy than its reported speed, and have no filter's lag."""

_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
"""(power, coefficient): the four B-splines between two knots."""
_THIRD_DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])


class Spline:
    def __init__(self, edges: Array, values: Series, rates: Series | None = None) -> None:
        from scipy.linalg import solveh_banded  # slow to import

        self._edges = edges
        self._step = step = float(edges[1] - edges[0])
        cells = len(edges) - 1
        self._bands = np.zeros((4, cells + 3))
        self._right = np.zeros(cells + 3)

        self._observe(values, derivative=0, weight=1.0)
        gain_at_cutoff = 1.0
        if rates is not None:
            self._observe(rates, derivative=1, weight=_CROSSOVER**-2)
            gain_at_cutoff += (_CUTOFF / _CROSSOVER) ** 2
        roughness = gain_at_cutoff / _CUTOFF**6 / step**5
        self._add(np.arange(cells), np.tile(_THIRD_DIFFERENCE, (cells, 1)), np.zeros(cells), roughness)
        self._coefficients = solveh_banded(self._bands, self._right, lower=True)

    def means(self) -> tuple[Array, Array, Array]:
        """Over each cell: the signal, its rate, and its second derivative."""
        c = self._coefficients
        at_edges = (c[:-2] + 4 * c[1:-1] + c[2:]) / 6
        rate_at_edges = (c[2:] - c[:-2]) / (2 * self._step)
        mean = (c[:-3] + 11 * c[1:-2] + 11 * c[2:-1] + c[3:]) / 24
        return mean, np.diff(at_edges) / self._step, np.diff(rate_at_edges) / self._step

    def _observe(self, series: Series, derivative: int, weight: float) -> None:
        position = (series.time - self._edges[0]) / self._step
        cell = np.clip(position.astype(int), 0, len(self._edges) - 2)
        powers = np.vander(position - cell, 4, increasing=True)
        rows = powers[:, :3] * [1, 2, 3] @ _BASIS[1:] / self._step if derivative else powers @ _BASIS
        period = (self._edges[-1] - self._edges[0]) / len(position)
        self._add(cell, rows, series.values, weight * period)

    def _add(self, first: Array, rows: Array, targets: Array, weight: float) -> None:
        """To the normal equations. Each row multiplies four coefficients, from the `first` on."""
        size = len(self._right)
        for i in range(4):
            self._right += weight * np.bincount(first + i, rows[:, i] * targets, size)
            for j in range(i, 4):
                self._bands[j - i] += weight * np.bincount(first + i, rows[:, i] * rows[:, j], size)
