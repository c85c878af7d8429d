"""How much each residual counts: by its channel's noise, never by its magnitude."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue import threads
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
        size = np.abs(errors)
        size *= _along_rows(1 / self.sigma, errors)
        inner = np.minimum(size, HUBER)
        size += size
        size -= inner
        size *= inner
        size *= weights
        return np.asarray(np.sum(size @ (1 / self.inflation), axis=-1))

    def factors(self, errors: Array, weights: Array) -> Array:
        """What to multiply errors and their slopes by, for least squares to follow `costs`."""
        size = np.abs(errors)
        np.maximum(size, _along_rows(HUBER * self.sigma, errors), out=size)
        np.divide(_along_rows(HUBER / self.sigma / self.inflation, errors), size, out=size)
        size *= weights
        return np.asarray(np.sqrt(size, out=size))

    def is_final(self, before: Noise) -> bool:
        """Whether the residuals are all white, or have stopped changing.

        Where most channels are white and a few are not, an initial state is usually still off.
        """
        return bool(self.inflation.max() < 3 or (self.is_like(before) and np.median(self.inflation) > 1.5))

    def is_like(self, other: Noise) -> bool:
        ratio = self.sigma * np.sqrt(self.inflation) / (other.sigma * np.sqrt(other.inflation))
        return bool(np.abs(np.log(ratio)).max() < 0.3)


def _along_rows(per_channel: Array, errors: Array) -> Array:
    """NumPy is several times slower where it must repeat a short last axis itself."""
    return np.tile(per_channel, (errors.shape[-2], 1))


def estimate(errors: Sequence[Array], scored: Sequence[Array], spread: Array, quantum: Array, block: Array) -> Noise:
    """From each pack's (window, row, channel). `block` is the number of samples over which correlation is measured."""
    sigma, inflation = np.ones(len(spread)), np.ones(len(spread))

    def measure(c: int) -> None:
        own = np.concatenate([error[..., c][counts[..., c]] for error, counts in zip(errors, scored, strict=True)])
        if not len(own):
            return
        floor = max(_FLOOR * (spread[c] or spread.max() or 1.0), quantum[c] / np.sqrt(12))
        sizes = np.abs(own[:: 1 + len(own) // 20_000])
        sizes.partition(rank := round(0.9 * (len(sizes) - 1)))
        sigma[c] = max(sizes[rank] / 1.645, floor)
        length = int(min(block[c], len(own) // 16))
        if length > 1:
            tame = own[: len(own) // length * length].clip(-HUBER * sigma[c], HUBER * sigma[c])
            sums = tame.reshape(-1, length).sum(axis=1)
            ratio = sums @ sums / max(tame @ tame, len(tame) * floor**2)
            inflation[c] = max(1.0, ratio - 0.5)  # white noise would otherwise be weighted by chance

    threads.each(measure, range(len(spread)), sum(error[..., 0].size for error in errors))
    return Noise(sigma, inflation)
