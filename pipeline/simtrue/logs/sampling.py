"""How each channel was logged: its period, jitter, dropouts and quantum."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Sampling, Segment

_NEGLIGIBLE_JITTER = 1e-3
"""As a share of the period. Less is the rounding of the stamps, and is given as 0."""

_NEGLIGIBLE_SPACING = 1e-6
"""As a share of the largest value. Levels closer than this differ only by single-precision rounding."""
_MIN_SPACINGS = 8
"""A few levels always fit some grid."""
_MIN_FLICKERS = 10
_COARSEST_TICK = 0.01
"""But an encoder at rest has only a few. They are its ticks if they are that close, and flicker that often."""
_SMALL_SPACING_QUANTILE = 0.05
"""The smallest spacings are taken to be one quantum."""
_SINGLE_QUANTUM = 1.5
"""Spacings below this many times the smallest are one quantum too: halfway between one and two."""
_MAX_QUANTA = 8.5
"""Only spacings of up to 8 quanta are tested, since the error of the first guess grows with their number."""
_MIN_TESTED_SHARE = 0.3
"""On a grid, many levels are near neighbours."""
_GRID_TOLERANCE = 0.05
"""In quanta. A spacing this near to a whole number is on the grid, as a tenth would be by chance."""
_MIN_SHARE_ON_GRID = 0.95
"""Nearly all of the tested spacings must be on the grid."""


def sampling_of(segments: tuple[Segment, ...], column: int) -> Sampling:
    """The sampling of one column of the segments' tables.

    With Δ the intervals between samples, the period is T = median Δ. An interval spans n = max(round(Δ / T), 1)
    periods, and the dropout is 1 − (number of intervals) / Σ n. The jitter is std(Δ where n = 1) / √2, since each
    interval holds the errors of two stamps.
    """
    samples = [segment.series(column) for segment in segments]
    intervals = np.concatenate([np.diff(series.time) for series in samples])
    if not len(intervals):
        return Sampling(period=0.0, jitter=0.0, dropout=0.0, quantum=0.0)
    period = float(np.median(intervals))
    periods_spanned = np.maximum(np.round(intervals / period), 1)
    jitter = float(np.std(intervals[periods_spanned == 1]) / np.sqrt(2))
    return Sampling(
        period=period,
        jitter=jitter if jitter > _NEGLIGIBLE_JITTER * period else 0.0,
        dropout=float(1 - len(intervals) / periods_spanned.sum()),
        quantum=quantum(np.concatenate([series.values for series in samples])),
    )


def quantum(values: Array) -> float:
    """The step of the grid that the values lie on, or 0.

    The smallest spacings d between distinct values give a first guess q₀. If the spacings are whole multiples of it,
    the step is Σ d / Σ round(d / q₀).
    """
    spacings = np.diff(np.unique(values))
    spacings = spacings[spacings > _NEGLIGIBLE_SPACING * np.abs(values).max()]
    if len(spacings) < _MIN_SPACINGS:
        flickers = len(spacings) and np.count_nonzero(np.diff(values)) >= _MIN_FLICKERS * len(spacings)
        return float(spacings.min()) if flickers and spacings.min() < _COARSEST_TICK else 0.0
    smallest = np.quantile(spacings, _SMALL_SPACING_QUANTILE)
    first_guess = np.median(spacings[spacings < _SINGLE_QUANTUM * smallest])

    multiples = spacings / first_guess
    is_tested = multiples < _MAX_QUANTA
    if is_tested.mean() < _MIN_TESTED_SHARE:
        return 0.0
    whole_multiples = np.round(multiples[is_tested])
    is_on_grid = np.abs(multiples[is_tested] - whole_multiples) < _GRID_TOLERANCE
    if is_on_grid.mean() < _MIN_SHARE_ON_GRID:
        return 0.0
    return float(spacings[is_tested].sum() / whole_multiples.sum())
