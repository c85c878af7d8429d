"""The Kalman filter of the linearized plant. With the deviation x, a Gauss-Markov force f and a white force w,

    x[k + 1] = F (x[k], f[k] + w[k]),    y[k] = H (x[k], f[k] + w[k]) + b[k] + v[k].

v is the sensors' white noise, and b their drift. Each of the slow states f and b follows

    z[k + 1] = a z[k] + √(1 - a²) σ n[k],    a = exp(-interval / time),    n standard normal.

With the state s = (x, f, b, w), that is s[k + 1] = A s[k] + noise and y[k] = C s[k] + v[k]. From the covariance P of
the predicted state,

    S = C P Cᵀ + R,    K = A P Cᵀ S⁻¹,    P ← A P Aᵀ - K S Kᵀ + Q.

A channel that has no sample in an interval has no row of C there.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.predictors.filter.linearization import Linearization


class Variances(NamedTuple):
    """A `FilterNoise` as arrays."""

    slow: Array
    retention: Array
    """These two are σ² and a, of each force and then each drift."""
    white_force: Array
    sensor: Array
    start: Array
    """Of x at a window's start."""
    drifting: Array
    """The channel of each drift."""

    @property
    def increment(self) -> Array:
        return np.asarray(self.slow * (1 - self.retention**2))

    @property
    def slow_states(self) -> slice:
        return slice(len(self.start), len(self.start) + len(self.slow))


class Update(NamedTuple):
    """Of one interval. Each has a leading axis of windows."""

    transition: Array
    output: Array
    covariance: Array
    gain: Array
    """These four are A, C, P and K."""
    whitening: Array
    """The inverse of the Cholesky factor of S."""


@dataclass(frozen=True)
class Gains:
    """All that the filter does to a pack, whatever the parameters."""

    linearization: Linearization
    retention: Array
    gains: Array
    """(row, window, channel, entry of x, f and b): Kᵀ."""
    whitening: Array
    """(row, window, channel, channel): it takes the innovations to independent ones of unit variance."""


def updates(linear: Linearization, noise: Variances, counts: Array) -> Iterator[Update]:
    """`counts` is (window, row, channel): the samples that each update sees."""
    windows, rows, channels = counts.shape
    nv = len(noise.white_force)
    states = np.arange(noise.slow_states.stop + nv)
    slow, white = states[noise.slow_states], states[-nv:]
    process = np.diag(np.concatenate([np.zeros(2 * nv), noise.increment, noise.white_force]))
    covariance = np.tile(np.diag(np.concatenate([noise.start, noise.slow, noise.white_force])), (windows, 1, 1))
    for row in range(rows):
        if row % linear.rows_per_point == 0:
            transition = np.zeros(covariance.shape)
            h = np.zeros((windows, channels, len(states)))
            for whole, part in zip((transition[:, : 2 * nv], h), linear.at(row), strict=True):
                whole[..., : 3 * nv] = part
                whole[..., white] = part[..., 2 * nv :]
            transition[:, slow, slow] = noise.retention
            h[:, noise.drifting, slow[nv:]] = 1.0
        covariance[:, white, white] += linear.unsure_friction[:, row] ** 2
        seen = counts[:, row]
        output = h * (seen > 0)[..., None]
        shared = output @ covariance
        innovation = shared @ output.mT
        innovation[:, range(channels), range(channels)] += np.where(seen > 0, noise.sensor / np.maximum(seen, 1), 1.0)
        whitening = np.linalg.inv(np.linalg.cholesky(innovation))
        white_gain = transition @ (whitening @ shared).mT
        yield Update(transition, output, covariance, white_gain @ whitening, whitening)
        covariance = transition @ covariance @ transition.mT - white_gain @ white_gain.mT + process
        covariance = (covariance + covariance.mT) / 2


def gains_of(linear: Linearization, noise: Variances, counts: Array) -> Gains:
    kept = noise.slow_states.stop
    pairs = [(update.gain[:, :kept].mT, update.whitening) for update in updates(linear, noise, counts)]
    gains, whitening = (np.array(each) for each in zip(*pairs, strict=True))
    return Gains(linear, noise.retention, gains, whitening)
