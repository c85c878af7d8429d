"""The noise model: how much each residual counts. That goes by its channel's noise, never by its magnitude.

With z = r / σ, a residual costs ρ(z) / κ, where κ allows for correlated neighbours, and ρ is Huber's loss:

    ρ(z) = z²  up to |z| = c,  and  2 c |z| - c²  beyond.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue import threads
from simtrue.arrays import Array

HUBER = 3.0
"""c. Beyond this many sigmas a residual's pull stops growing, so that outliers cannot drag the fit."""
CORRELATED = 1.5
"""An inflation above this is more than chance gives white noise."""
NEARLY_WHITE = 3.0
"""An inflation below this changes an interval by less than a factor of two."""
_FAR = 1e6
"""In sigmas. No residual is that large."""
_ALIKE = 0.3
"""Weights whose logarithms differ by less than this give much the same estimate."""
_FLOOR = 1e-4
"""The least noise, as a share of a signal's spread. Below it, finite differences would pass for information."""
_QUANTILE = 0.9
_QUANTILE_IN_SIGMAS = 1.645
"""σ comes from this quantile of |r|. It ignores outliers, and unlike the median also sees a joint that often rests."""
_ENOUGH_SAMPLES = 20_000
"""They give that quantile to 1%."""
_FEWEST_BATCHES = 16
_CHANCE_INFLATION = 0.5
"""It is taken off, or white noise would be weighted by chance."""


@dataclass(frozen=True)
class NoiseModel:
    sigma: Array
    """σ: the size of each channel's residuals."""
    inflation: Array
    """κ: how many neighbouring residuals are worth one independent one."""

    def costs(self, residuals: Array, weights: Array) -> Array:
        """Σ weight ρ(z) / κ over rows and channels. For small residuals it is χ².

        With m = min(|z|, c), ρ(z) = (2 |z| - m) m. The arrays are large, so this is computed in place.
        """
        loss = np.abs(residuals)
        loss *= _along_rows(1 / self.sigma, residuals)
        capped = np.minimum(loss, HUBER)
        loss += loss
        loss -= capped
        loss *= capped
        loss *= weights
        return np.asarray(np.sum(loss @ (1 / self.inflation), axis=-1))

    def whitening(self, residuals: Array, weights: Array) -> Array:
        """√(weight c / (σ κ max(|r|, c σ))). Least squares on residuals times this has the gradient of `costs`."""
        factors = np.abs(residuals)
        np.maximum(factors, _along_rows(HUBER * self.sigma, residuals), out=factors)
        np.divide(_along_rows(HUBER / self.sigma / self.inflation, residuals), factors, out=factors)
        factors *= weights
        return np.asarray(np.sqrt(factors, out=factors))

    def without_outliers(self) -> NoiseModel:
        """With the same weights, but under which no residual is an outlier, so that the cost is a quadratic."""
        return NoiseModel(self.sigma * _FAR, self.inflation / _FAR**2)

    def evened(self) -> NoiseModel:
        """For comparing values that lie far apart. A white channel counts no more than one with an error.

        Its many independent samples would else make most of the cost, and hide the removal of all the other's error.
        """
        is_white = self.inflation < NEARLY_WHITE
        if is_white.all():
            return self
        return NoiseModel(self.sigma, np.where(is_white, np.median(self.inflation[~is_white]), self.inflation))

    @property
    def mostly_correlated(self) -> bool:
        return bool(np.median(self.inflation) > CORRELATED)

    @property
    def is_white(self) -> bool:
        return bool(self.inflation.max() < NEARLY_WHITE and not self.mostly_correlated)

    def is_final(self, before: NoiseModel) -> bool:
        """Whether the residuals are all white, or have stopped changing.

        Where most channels are white and a few are not, an initial state is usually still off.
        """
        return bool(self.inflation.max() < NEARLY_WHITE or (self.is_like(before) and self.mostly_correlated))

    def is_like(self, other: NoiseModel) -> bool:
        ratio = self.sigma * np.sqrt(self.inflation) / (other.sigma * np.sqrt(other.inflation))
        return bool(np.abs(np.log(ratio)).max() < _ALIKE)


def estimate_noise(
    residuals: Sequence[Array], scored: Sequence[Array], spread: Array, quantum: Array, batch_lengths: Array
) -> NoiseModel:
    """From each pack's (window, row, channel). Correlation is measured over `batch_lengths` samples of each channel."""
    sigma = np.ones(len(spread))
    inflation = np.ones(len(spread))

    def measure(c: int) -> None:
        own = np.concatenate([pack[..., c][counts[..., c]] for pack, counts in zip(residuals, scored, strict=True)])
        if not len(own):
            return
        rounding_sigma = quantum[c] / np.sqrt(12)
        floor = max(_FLOOR * (spread[c] or spread.max() or 1.0), rounding_sigma)
        sigma[c] = max(_robust_sigma(own), floor)
        length = int(min(batch_lengths[c], len(own) // _FEWEST_BATCHES))
        if length > 1:
            inflation[c] = _inflation(own, length, sigma[c], floor)

    threads.each(measure, range(len(spread)), sum(pack[..., 0].size for pack in residuals))
    return NoiseModel(sigma, inflation)


def _robust_sigma(residuals: Array) -> float:
    sizes = np.abs(residuals[:: 1 + len(residuals) // _ENOUGH_SAMPLES])
    rank = round(_QUANTILE * (len(sizes) - 1))
    sizes.partition(rank)
    return float(sizes[rank] / _QUANTILE_IN_SIGMAS)


def _inflation(residuals: Array, length: int, sigma: float, floor: float) -> float:
    """By batch means: Σ (a batch's sum)² / Σ r², which is 1 for white noise."""
    whole_batches = residuals[: len(residuals) // length * length]
    clipped = whole_batches.clip(-HUBER * sigma, HUBER * sigma)
    sums = clipped.reshape(-1, length).sum(axis=1)
    ratio = sums @ sums / max(clipped @ clipped, len(clipped) * floor**2)
    return float(max(1.0, ratio - _CHANCE_INFLATION))


def _along_rows(per_channel: Array, residuals: Array) -> Array:
    """NumPy is several times slower where it must repeat a short last axis itself."""
    return np.tile(per_channel, (residuals.shape[-2], 1))
