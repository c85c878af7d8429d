"""The likelihood of any noise, and its slopes, from one run of the filter.

That run gives innovations e₀ under the gains K₀. Those under other gains follow from the linearization, through the
difference d between the two filters' states:

    e = e₀ - C d,    d ← A d + K e - K₀ e₀.

The smoother's recursions (Koopman and Shephard, 1992) then run backwards:

    u = S⁻¹e - Kᵀr,    D = S⁻¹ + KᵀN K,    r ← Cᵀu + Aᵀr,    N ← CᵀS⁻¹C + LᵀN L,    L = A - K C.

The log-likelihood's slope is Σ (r² - N) / 2 along a process variance, and Σ (u² - D) / 2 along a sensor's. Along a
slow state's retention it is Σ (r z - N L P), where z is its smoothed value.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.packs import Pack
from simtrue.problem.predictors.filter import SETTLING, Filter, kalman
from simtrue.problem.predictors.filter.grid import GridPack


class Score(NamedTuple):
    likelihood: float
    """Its logarithm."""
    updates: int
    by_retention: Array
    observed: Array
    expected: Array
    """Σ r² and Σ N for each slow state's increment and each white force, and then Σ u² and Σ D for each sensor."""

    @classmethod
    def total(cls, scores: Sequence[Score]) -> Score:
        return cls._make(sum(parts) for parts in zip(*scores, strict=True))


class _Step(NamedTuple):
    update: kalman.Update
    white: Array
    """The innovations, times the update's whitening."""
    slow: Array
    """As predicted."""


@dataclass(frozen=True)
class Record:
    """Of one pack. Arrays are (window, row, …)."""

    gains: kalman.Gains
    counts: Array
    innovations: Array
    slow: Array

    @classmethod
    def of(cls, predictor: Filter, pack: Pack, values: Mapping[str, float]) -> Record | None:
        """None if the filter diverges."""
        assert isinstance(pack, GridPack)
        run = predictor.run(pack, {name: np.array([value]) for name, value in values.items()}, 1)
        counts = predictor.counts(pack)
        innovations = run.innovations[0] * (counts > 0)
        return None if run.failed.any() else cls(predictor.gains(pack), counts, innovations, run.slow[0])

    def persistence(self) -> Array:
        """(2, channel): Σ e[k] e[k - 1] and Σ e², over each channel's own samples."""
        sums = np.zeros((2, self.counts.shape[2]))
        for w, channel in np.ndindex(self.counts.shape[::2]):
            own = self.innovations[w, SETTLING:, channel][self.counts[w, SETTLING:, channel] > 0]
            sums[:, channel] += own[1:] @ own[:-1], own @ own
        return sums

    def score(self, noise: kalman.Variances) -> Score:
        windows, _, channels = self.counts.shape
        slow = noise.slow_states
        size = slow.stop + len(noise.white_force)
        likelihood = 0.0
        by_retention = np.zeros(len(noise.slow))
        observed, expected = np.zeros((2, size - slow.start + channels))
        per_sample = (self.counts > 0) / np.maximum(self.counts, 1)

        r = np.zeros((windows, size, 1))
        n = np.zeros((windows, size, size))
        for row, ((a, c, p, k, whitening), white, predicted) in reversed(list(enumerate(self._filtered(noise)))):
            likelihood += np.log(np.einsum("wii->wi", whitening)).sum() - np.sum(white**2) / 2
            u = whitening.mT @ white - k.mT @ r
            d = np.sum(whitening**2, axis=1) + np.sum(k * (n @ k), axis=1)
            observed += np.hstack([r[:, slow.start :, 0] ** 2, per_sample[:, row] * u[..., 0] ** 2]).sum(axis=0)
            expected += np.hstack([np.einsum("wii->wi", n)[:, slow.start :], per_sample[:, row] * d]).sum(axis=0)

            closed = a - k @ c
            pulled = n @ closed
            earlier = c.mT @ u + a.mT @ r
            smoothed = predicted + (p[:, slow] @ earlier)[..., 0]
            by_retention += np.sum(r[:, slow, 0] * smoothed - np.sum(pulled[:, slow] * p[:, slow], -1), axis=0)
            seen = whitening @ c
            r, n = earlier, seen.mT @ seen + closed.mT @ pulled
        return Score(likelihood, int(self.counts.any(axis=2).sum()), by_retention, observed, expected)

    def _filtered(self, noise: kalman.Variances) -> list[_Step]:
        slow = noise.slow_states
        size = slow.stop + len(noise.white_force)
        difference = np.zeros((len(self.counts), size, 1))
        steps = []
        for row, update in enumerate(kalman.updates(self.gains.linearization, noise, self.counts)):
            first = self.innovations[:, row, :, None]
            innovation = first - update.output @ difference
            steps.append(_Step(update, update.whitening @ innovation, self.slow[:, row] + difference[:, slow, 0]))
            difference = update.transition @ difference + update.gain @ innovation
            difference[:, : slow.stop] -= self.gains.gains[row].mT @ first
            difference[:, slow, 0] += (noise.retention - self.gains.retention) * self.slow[:, row]
        return steps
