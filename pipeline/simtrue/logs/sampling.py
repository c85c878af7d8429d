"""How each channel was logged: its period, jitter, dropouts and quantum."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Sampling, Segment


def sampling_of(segments: tuple[Segment, ...], column: int) -> Sampling:
    sampled = [np.isfinite(segment.measured[:, column]) for segment in segments]
    steps = np.concatenate([np.diff(segment.time[rows]) for segment, rows in zip(segments, sampled, strict=True)])
    if not len(steps):
        return Sampling(0.0, 0.0, 0.0, 0.0)
    period = float(np.median(steps))
    slots = np.maximum(np.round(steps / period), 1)
    jitter = np.std(steps[slots == 1]) / np.sqrt(2)  # each interval holds the errors of two stamps
    values = np.concatenate([segment.measured[rows, column] for segment, rows in zip(segments, sampled, strict=True)])
    return Sampling(
        period, float(jitter) if jitter > 1e-3 * period else 0.0, float(1 - len(slots) / slots.sum()), quantum(values)
    )


def quantum(values: Array) -> float:
    """The step of the grid that the values lie on, or 0."""
    steps = np.diff(np.unique(values))
    steps = steps[steps > 1e-6 * np.abs(values).max()]
    if len(steps) < 8:
        return 0.0
    counts = steps / np.median(steps[steps < 1.5 * np.quantile(steps, 0.05)])
    near = counts < 8.5
    if near.mean() < 0.3 or np.mean(np.abs(counts - np.round(counts))[near] < 0.05) < 0.95:
        return 0.0
    return float(steps[near].sum() / np.round(counts[near]).sum())
