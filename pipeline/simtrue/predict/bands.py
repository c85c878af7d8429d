"""How well a cloud of sampled simulations encloses the logged signals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.predict.forecast import Forecast

_TAIL = 0.05
"""The share that the band leaves out on each side."""


@dataclass(frozen=True)
class Band:
    """The 90% band. The first three are per channel, and NaN for a channel that was never scored."""

    inside: Array
    width: Array
    crps: Array
    edges: list[Array]
    """Per pack, (lower or upper, window, row, channel), as residuals against the measurement."""

    @property
    def coverage(self) -> float:
        return float(np.nanmean(self.inside))


def band(forecast: Forecast, samples: Values, noise: Array) -> Band:
    """Simulate every sample, add each channel's sensor noise as a trainer would, and score the result."""
    random = np.random.default_rng(0)
    count = np.zeros(len(noise))
    sums = np.zeros((3, len(noise)))
    edges = []
    for residuals, scored in zip(forecast.ensemble(samples), forecast.scored, strict=True):
        cloud = np.moveaxis(residuals, 0, -1).astype(np.float32, order="C")
        cloud += random.standard_normal(cloud.shape, np.float32) * noise[:, None].astype(np.float32)
        cloud.sort(axis=-1)
        low, high = _edges(cloud)
        encloses = (low <= 0) & (high >= 0)
        count += scored.sum(axis=(0, 1))
        sums += [np.sum(score * scored, axis=(0, 1), dtype=float) for score in (encloses, high - low, _crps(cloud))]
        edges.append(np.array([low, high]))
    inside, width, crps = np.where(count > 0, sums / np.maximum(count, 1), np.nan)
    return Band(inside, width, crps, edges)


def _edges(cloud: Array) -> tuple[Array, Array]:
    """The cloud is sorted along its last axis. A new draw falls below the k-th of n with the chance k / (n + 1)."""
    rank = (cloud.shape[-1] + 1) * _TAIL - 1
    k = int(rank)
    share = rank % 1
    low = (1 - share) * cloud[..., k] + share * cloud[..., k + 1]
    high = (1 - share) * cloud[..., -1 - k] + share * cloud[..., -2 - k]
    return low, high


def _crps(cloud: Array) -> Array:
    """The continuous ranked probability score against 0: E|X| - E|X - X'| / 2.

    For n sorted draws x, the second term is Σ (2 k - n + 1) x[k] / (n (n - 1)).
    """
    n = cloud.shape[-1]
    half_distance = cloud @ ((2 * np.arange(n) - n + 1) / (n * (n - 1))).astype(np.float32)
    return np.asarray(np.abs(cloud).mean(axis=-1) - half_distance)
