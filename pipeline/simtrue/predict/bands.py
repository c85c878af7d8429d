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
    scored: list[Array]
    diverged: Array
    """(sample, window): whether that simulation diverged."""

    @property
    def coverage(self) -> float:
        return float(np.nanmean(self.inside))

    @property
    def log_crps(self) -> float:
        """The mean over the channels, in which their units cancel."""
        return float(np.nanmean(np.log(np.maximum(self.crps, np.finfo(float).tiny))))

    def ends(self, column: int) -> Array:
        """(lower or upper, sample): the edges, wherever that channel is scored."""
        packs = zip(self.edges, self.scored, strict=True)
        return np.hstack([edges[..., column][:, scored[..., column]] for edges, scored in packs]).astype(float)

    def stretch(self, share: float) -> Array:
        """(channel,): the factor on its width, about its middle, at which it would hold that share of the samples."""
        factors = np.full(len(self.inside), np.nan)
        for column in np.flatnonzero(np.isfinite(self.inside)):
            low, high = self.ends(int(column))
            factors[column] = np.quantile(np.abs(high + low) / np.maximum(high - low, np.finfo(np.float32).tiny), share)
        return factors


def for_each_window(draws: Values, forecast: Forecast) -> dict[str, Array]:
    """Draws as (sample, window). The band of 39 is off by a seventh by chance, but not so in every window."""
    return {name: values.reshape(-1, len(forecast.windows)) for name, values in draws.items()}


def band(forecast: Forecast, samples: Values, noise: Array) -> Band:
    """Simulate every sample, add each channel's sensor noise as a trainer would, and score the result.

    A window in which some sample diverges has no band, so it counts as missed.
    """
    random = np.random.default_rng(0)
    count = np.zeros(len(noise))
    sums = np.zeros((3, len(noise)))
    edges = []
    diverged = np.zeros((len(next(iter(samples.values()))), len(forecast.windows)), bool)
    packs = zip(forecast.setup.packs, forecast.ensemble(samples), forecast.scored, strict=True)
    for pack, (residuals, failed), scored in packs:
        diverged[:, pack.ids] = failed
        residuals[failed] = np.nan_to_num(residuals[failed])
        cloud = np.moveaxis(residuals, 0, -1).astype(np.float32, order="C")
        cloud += random.standard_normal(cloud.shape, np.float32) * noise[:, None].astype(np.float32)
        cloud.sort(axis=-1)
        low, high = _edges(cloud)
        encloses = (low <= 0) & (high >= 0)
        encloses[failed.any(axis=0)] = False
        count += scored.sum(axis=(0, 1))
        sums += [np.sum(score * scored, axis=(0, 1), dtype=float) for score in (encloses, high - low, _crps(cloud))]
        edges.append(np.array([low, high]))
    inside, width, crps = np.where(count > 0, sums / np.maximum(count, 1), np.nan)
    return Band(inside, width, crps, edges, forecast.scored, diverged)


def errors_of(forecast: Forecast, samples: Values) -> Array:
    """(sample, channel): the RMS error of each. It is infinite if its simulation diverges."""
    count = sum(scored.sum(axis=(0, 1)) for scored in forecast.scored)
    squares = []
    for (residuals, failed), scored in zip(forecast.ensemble(samples), forecast.scored, strict=True):
        residuals[failed] = 0.0
        own = np.einsum("swrc,swrc->sc", residuals * scored, residuals)
        squares.append(np.where(failed.any(axis=1, keepdims=True), np.inf, own))
    return np.asarray(np.sqrt(np.sum(squares, axis=0) / np.maximum(count, 1)))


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
