"""Which windows tell the most between them: of each channel's motion, and of its extremes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.windows import Window

_SPAN = 0.04
"""Seconds over which a reading is differenced, so that its noise does not count as motion."""
_NEAR_THE_END = 0.03
"""Of a channel's travel. Only there could a stop show."""
_ENDS_WEIGHT = 0.25
"""Of each end against the motion. The ends are also where a robot meets its surroundings."""


def most_informative(experiment: Experiment, windows: Sequence[Window], count: int) -> list[Window]:
    """One from each of `count` equal runs of the windows, so that together they are typical of the data.

    They are picked greedily by Σ √(the share of each feature that they hold), which rewards what they have least of.
    """
    if count >= len(windows):
        return list(windows)
    features = np.hstack([_features(windows, int(column)) for column in np.flatnonzero(experiment.aligned.weights)])
    runs = np.arange(len(windows)) * count // len(windows)
    chosen: list[int] = []
    held = np.zeros(features.shape[1])
    for _ in range(count):
        worth = np.where(np.isin(runs, runs[chosen]), -np.inf, np.sqrt(held + features).sum(axis=1))
        chosen.append(int(worth.argmax()))
        held += features[chosen[-1]]
    return [windows[k] for k in sorted(chosen)]


def _features(windows: Sequence[Window], column: int) -> Array:
    """(window, 4): its shares of the speeds, of the squared accelerations, and of the time at either end."""
    series = [_resampled(window, column) for window in windows]
    readings = np.concatenate(series)
    lowest, highest = (readings.min(), readings.max()) if len(readings) else (0.0, 0.0)
    margin = _NEAR_THE_END * (highest - lowest)
    table = np.array(
        [
            [
                np.abs(np.diff(x)).sum(),
                np.sum(np.diff(x, 2) ** 2),
                np.sum(x < lowest + margin),
                np.sum(x > highest - margin),
            ]
            for x in series
        ]
    )
    weights = np.array([1, 1, _ENDS_WEIGHT, _ENDS_WEIGHT]) ** 2
    return np.asarray(weights * table / np.maximum(table.sum(axis=0), np.finfo(float).tiny))


def _resampled(window: Window, column: int) -> Array:
    sampled = np.isfinite(window.measured[:, column])
    if not sampled.any():
        return np.zeros(0)
    grid = window.start + np.arange(0, window.duration, _SPAN)
    return np.asarray(np.interp(grid, window.time[sampled], window.measured[sampled, column]))
