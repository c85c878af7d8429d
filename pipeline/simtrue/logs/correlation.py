"""The time shift between two signals, from the peak of their normalized cross-correlation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from simtrue.arrays import Array
from simtrue.logs.data import Series
from simtrue.logs.repair import period

MAX_POINTS = 200_000
"""A signal is resampled to at most this many points, which bounds the cost of the FFTs on a long log."""
_MIN_OVERLAP = 0.5
"""The share of the shorter signal that must overlap the other. A short overlap correlates well by chance."""
_PEAK_TOLERANCE = 0.01
"""Peaks this close to the highest count as equally high, since a periodic motion matches once per period."""
_MIN_ENERGY = 1e-9
"""The share of a signal's energy that an overlap must hold. Below it, r is a ratio of the FFT's rounding errors."""
_TINY = 1e-300
"""Keeps a constant signal, or a flat peak, from dividing by zero."""


@dataclass(frozen=True)
class Shift:
    seconds: float
    correlation: float
    """Of the two signals at that shift, from −1 to 1."""
    plausible_correlation: float
    """The highest among the plausible shifts; −1 if the signals do not overlap at any."""


def best_shift(reference: Series, other: Series, plausible: tuple[float, float] = (0.0, 0.0)) -> Shift:
    """How much later `other` shows what `reference` does. `plausible` spans the shifts that would be no surprise.

    Both are resampled at one rate and centred, as a and b. Over the samples i that overlap at a shift of k,

        r(k) = Σ a[i] b[i+k] / √(Σ a[i]² · Σ b[i+k]²).

    Of the highest peaks of r, the one nearest to no shift is taken, and refined by a parabola through three points.
    """
    longest_span = max(np.ptp(reference.time), np.ptp(other.time))
    fastest_period = min(period(reference.time), period(other.time))
    step = max(fastest_period, longest_span / MAX_POINTS)
    a = _centred_on_grid(reference, step)
    b = _centred_on_grid(other, step)

    correlation = _normalized_cross_correlation(a, b)
    shifts = (np.arange(len(correlation)) - len(a)) * step + other.time[0] - reference.time[0]
    peaks = _highest_peaks(correlation)
    best = peaks[np.argmin(np.abs(shifts[peaks]))]

    left = correlation[best - 1]
    top = correlation[best]
    right = correlation[(best + 1) % len(correlation)]
    second_difference = left - 2 * top + right
    to_vertex = step * (left - right) / min(2 * second_difference, -_TINY)
    is_plausible = (shifts >= plausible[0]) & (shifts <= plausible[1])
    return Shift(float(shifts[best] + to_vertex), float(top), float(correlation[is_plausible].max(initial=-1.0)))


def _centred_on_grid(series: Series, step: float) -> Array:
    grid = np.arange(series.time[0], series.time[-1], step)
    return np.asarray(np.interp(grid, series.time, series.values - series.values.mean()))


def _normalized_cross_correlation(a: Array, b: Array) -> Array:
    """r(k) for k from −len(a) to len(b) − 1. It is −1 where the signals overlap too little, or one is still."""
    ones_a = np.ones(len(a))
    ones_b = np.ones(len(b))
    overlap = _cross_correlation(ones_a, ones_b)
    energy_a = _cross_correlation(a**2, ones_b)
    energy_b = _cross_correlation(ones_a, b**2)
    norm = np.sqrt(np.maximum(energy_a * energy_b, _TINY))
    overlaps_enough = overlap > _MIN_OVERLAP * min(len(a), len(b))
    both_move = (energy_a > _MIN_ENERGY * (a @ a)) & (energy_b > _MIN_ENERGY * (b @ b))
    return np.where(overlaps_enough & both_move, _cross_correlation(a, b) / norm, -1.0)


def _cross_correlation(a: Array, b: Array) -> Array:
    """Σ a[i] b[i+k] for k from −len(a) to len(b) − 1, by a zero-padded FFT. `scipy.signal` is slow to import."""
    shifts = len(a) + len(b)
    size = scipy.fft.next_fast_len(shifts, real=True)
    cross_spectrum = np.conj(np.fft.rfft(a, size)) * np.fft.rfft(b, size)
    circular = np.fft.irfft(cross_spectrum, size)
    return np.roll(circular, len(a))[:shifts]


def _highest_peaks(correlation: Array) -> Array:
    is_high = correlation >= correlation.max() - _PEAK_TOLERANCE
    is_local_maximum = (correlation >= np.roll(correlation, 1)) & (correlation >= np.roll(correlation, -1))
    return np.flatnonzero(is_high & is_local_maximum)
