"""How well a cloud of sampled simulations encloses the real signals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.identify.forecast import Forecast


@dataclass(frozen=True)
class Band:
    """The 90% band. The first three are per channel, and NaN for a channel that was never scored."""

    inside: Array
    width: Array
    crps: Array
    edges: list[Array]
    """Per pack, (lower or upper, window, row, channel), as errors against the measurement."""

    @property
    def coverage(self) -> float:
        return float(np.nanmean(self.inside))


def band(forecast: Forecast, samples: Values, noise: Array) -> Band:
    """Simulate every sample, add each channel's sensor noise as a trainer would, and score the result."""
    random, sums, edges = np.random.default_rng(0), np.zeros((4, len(noise))), []
    for errors, scored in zip(forecast.ensemble(samples), forecast.scored, strict=True):
        size = len(errors)
        cloud = np.moveaxis(errors, 0, -1).astype(np.float32, order="C")
        cloud += random.standard_normal(cloud.shape, np.float32) * noise[:, None].astype(np.float32)
        cloud.sort(axis=-1)
        rank = (size + 1) * 0.05 - 1  # a new draw falls below the k-th of n with the chance k / (n + 1)
        k, share = int(rank), rank % 1
        low = (1 - share) * cloud[..., k] + share * cloud[..., k + 1]
        high = (1 - share) * cloud[..., -1 - k] + share * cloud[..., -2 - k]
        apart = cloud @ ((2 * np.arange(size) - size + 1) / (size * (size - 1))).astype(np.float32)
        scores = (scored, (low <= 0) & (high >= 0), high - low, np.abs(cloud).mean(axis=-1) - apart)
        sums += [np.sum(score * scored, axis=(0, 1), dtype=float) for score in scores]
        edges.append(np.array([low, high]))
    inside, width, crps = np.where(sums[0] > 0, sums[1:] / np.maximum(sums[0], 1), np.nan)
    return Band(inside, width, crps, edges)
