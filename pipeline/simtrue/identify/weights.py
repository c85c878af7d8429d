"""How much each residual counts: by its channel's noise, never by its magnitude."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array

HUBER = 3.0
"""Beyond this many sigmas a residual's pull stops growing, so that outliers cannot drag the fit."""
_FLOOR = 1e-4
"""The least noise, as a share of a signal's spread. Below it, finite differences would pass for information."""


@dataclass(frozen=True)
class Noise:
    sigma: Array
    """The size of each channel's residuals."""
    inflation: Array
    """How many neighbouring residuals are worth one independent one."""

    def costs(self, errors: Array, weights: Array) -> Array:
        """Huber's loss, summed over rows and channels. For small errors it is χ²."""
        size = np.abs(errors) / self.sigma
        inner = np.minimum(size, HUBER)
        return np.asarray(np.sum(inner * (2 * size - inner) * (weights / self.inflation), axis=(-2, -1)))

    def factors(self, errors: Array, weights: Array) -> Array:
        """What to multiply errors and their slopes by, for least squares to follow `costs`."""
        tempered = HUBER / np.maximum(np.abs(errors) / self.sigma, HUBER)
        return np.asarray(np.sqrt(tempered * weights / self.inflation) / self.sigma)

    def is_like(self, other: Noise) -> bool:
        ratio = self.sigma * np.sqrt(self.inflation) / (other.sigma * np.sqrt(other.inflation))
        return bool(np.abs(np.log(ratio)).max() < 0.3)


def estimate(errors: Sequence[Array], weights: Sequence[Array], spread: Array, quantum: Array, block: Array) -> Noise:
    """From each pack's (window, row, channel). `block` is the number of samples over which correlation is measured."""
    sigma, inflation = np.ones(len(spread)), np.ones(len(spread))
    for c in range(len(spread)):
        own = np.concatenate([error[..., c][weight[..., c] > 0] for error, weight in zip(errors, weights, strict=True)])
        if not len(own):
            continue
        floor = max(_FLOOR * (spread[c] or spread.max() or 1.0), quantum[c] / np.sqrt(12))
        sigma[c] = max(np.quantile(np.abs(own[:: 1 + len(own) // 20_000]), 0.9) / 1.645, floor)
        length = int(min(block[c], len(own) // 16))
        if length > 1:
            tame = np.clip(own[: len(own) // length * length], -HUBER * sigma[c], HUBER * sigma[c])
            ratio = length * np.mean(tame.reshape(-1, length).mean(axis=1) ** 2) / max(np.mean(tame**2), floor**2)
            inflation[c] = max(1.0, ratio - 0.5)  # white noise would otherwise be weighted by chance
    return Noise(sigma, inflation)
