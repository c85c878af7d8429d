"""The sizes and time constants of a filter's noise, by maximum likelihood.

One run of the filter gives innovations e₀ under the gains K₀. Those under any other gains follow from the linearization,
through the difference d between the two filters' states:

    e = e₀ - C d,    d ← A d + K e - K₀ e₀.

The smoother's recursions (Koopman and Shephard, 1992) then give the likelihood's slope along every variance at once:

    u = S⁻¹e - Kᵀr,    D = S⁻¹ + KᵀN K,    r ← Cᵀu + Aᵀr,    N ← CᵀS⁻¹C + LᵀN L,    L = A - K C.

Along a process variance it is Σ (r² - N) / 2, and along a sensor's Σ (u² - D) / 2. So each variance is multiplied by the
ratio of those two sums, until all are 1. The slope along a force's retention is Σ (r f - N L P), with its smoothed value f.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.model.structure import FilterNoise
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.filter import Filter, kalman
from simtrue.problem.predictors.filter.grid import GridPack
from simtrue.problem.predictors.rollout.states import StateSpace
from simtrue.problem.windows import Window
from simtrue.sensor_noise import noise_in_readings

_SHORTEST_INTERVAL = 0.004
"""Seconds. Faster samples are averaged: a rigid body's model says nothing at such frequencies."""
_LONGEST_TIME = 3.0
"""Seconds. A force that lasts longer is a constant within any window."""
_FIRST_TIME = 0.3
_FIRST_ACCELERATION = 1.0
"""The first guess of a force changes the velocity by so many of its prior's widths in a second."""
_LEAST_NOISE = 1e-5
"""Of a signal's spread. No model predicts better, and a covariance of more digits cannot be factorized."""
_LEAST_FORCE = 1e-4
"""Of the first guess. Some is needed for the filter to keep following an unstable robot."""
_ITERATIONS = 25
_CONVERGED = 0.002
"""A rise of the log-likelihood, per update. It stands for a few percent in any size."""
_LONGEST_STEP = 3.0
_TIME_STEP = 0.4
"""In the logarithm of a variance, and at first in that of a time constant."""
_FASTER = 1.4
"""A step grows so while its direction stays, and is halved when that turns."""


def first_guess(experiment: Experiment, values: Mapping[str, float], slower: int = 1) -> FilterNoise:
    """With an update for each sample of the fastest channel, or for every `slower` of those."""
    aligned = experiment.aligned
    period = min(aligned.sampling[name].period for name, w in zip(aligned.channels, aligned.weights, strict=True) if w)
    sensor = {}
    for column, (name, least) in enumerate(zip(aligned.channels, _least_noise(experiment), strict=True)):
        readings = [own[np.isfinite(own)] for own in (segment.measured[:, column] for segment in aligned.fit)]
        sensor[name] = max(noise_in_readings(readings, aligned.sampling[name].quantum).size, float(least))
    force = tuple(_usual_force(experiment).tolist())
    interval = slower * period * math.ceil(0.99 * _SHORTEST_INTERVAL / period)
    return FilterNoise(interval, force, (_FIRST_TIME,) * len(force), force, sensor, _by_text(values))


def likeliest(experiment: Experiment, windows: Sequence[Window], values: Mapping[str, float]) -> FilterNoise | None:
    """For these values, starting from the experiment's own noise. None if the filter diverges."""
    assert experiment.structure.filter
    noise = replace(experiment.structure.filter, values=_by_text(values))
    predictor = Filter(experiment.predicted_by(noise))
    runs = [_Run.of(predictor, pack, values) for pack in predictor.packed(windows)]
    if not all(runs):
        return None

    nv = len(noise.force)
    first = predictor.variances
    least_force = 2 * np.log(_LEAST_FORCE * _usual_force(experiment))
    lower = [np.full(nv, np.log(noise.interval)), least_force, least_force, 2 * np.log(_least_noise(experiment))]
    upper = np.concatenate([np.full(nv, np.log(_LONGEST_TIME)), np.full(2 * nv + len(first.sensor), np.inf)])

    def variances(logarithms: Array) -> kalman.Variances:
        time, increment, white_force, sensor = np.split(np.exp(logarithms), [nv, 2 * nv, 3 * nv])
        retention = np.exp(-noise.interval / time)
        return kalman.Variances(increment / (1 - retention**2), retention, white_force, sensor, first.start)

    point = np.log(np.concatenate([noise.time, first.increment, first.white_force, first.sensor]))
    best, highest = point, -np.inf
    speeds = np.ones(len(point))
    before = np.zeros(len(point))
    for _ in range(_ITERATIONS):
        score = sum(run.score(variances(point)) for run in runs if run)
        likelihood, (time_slope, *_), (observed, expected) = score[0, 0], np.split(score[1], [nv]), score[2:]
        ratios = np.log((observed[nv:] + np.finfo(float).tiny) / (expected[nv:] + np.finfo(float).tiny))
        direction = np.concatenate([_TIME_STEP * np.sign(time_slope), ratios])
        has_converged = abs(likelihood - highest) < _CONVERGED * score[0, 1]
        if likelihood > highest:
            best, highest = point, likelihood
        if has_converged:
            break
        speeds *= np.select([direction * before > 0, direction * before < 0], [_FASTER, 0.5], 1.0)
        before = direction
        point = np.clip(
            point + np.clip(speeds * direction, -_LONGEST_STEP, _LONGEST_STEP), np.concatenate(lower), upper
        )

    found = variances(best)
    return replace(
        noise,
        force=tuple(np.sqrt(found.force).tolist()),
        time=tuple(np.exp(best[:nv]).tolist()),
        white_force=tuple(np.sqrt(found.white_force).tolist()),
        sensor=dict(zip(experiment.aligned.channels, np.sqrt(found.sensor).tolist(), strict=True)),
    )


@dataclass(frozen=True)
class _Run:
    """Of one pack. Arrays are (window, row, …)."""

    gains: kalman.Gains
    counts: Array
    innovations: Array
    forces: Array

    @classmethod
    def of(cls, predictor: Filter, pack: object, values: Mapping[str, float]) -> _Run | None:
        assert isinstance(pack, GridPack)
        run = predictor.run(pack, {name: np.array([value]) for name, value in values.items()}, 1)
        counts = predictor.counts(pack)
        innovations = run.innovations[0] * (counts > 0)
        return None if run.failed.any() else cls(predictor.gains(pack), counts, innovations, run.forces[0])

    def score(self, noise: kalman.Variances) -> Array:
        """(4, parameter): the log-likelihood and the number of updates; the slope along each retention; and for each
        variance, the two sums."""
        windows, _, channels = self.counts.shape
        nv = len(noise.force)
        forces = slice(2 * nv, 3 * nv)
        score = np.zeros((4, 3 * nv + channels))
        score[0, 1] = self.counts.any(axis=2).sum()

        difference = np.zeros((windows, 4 * nv, 1))
        steps = []
        for row, update in enumerate(kalman.updates(self.gains.linearization, noise, self.counts)):
            first = self.innovations[:, row, :, None]
            innovation = first - update.output @ difference
            white = update.whitening @ innovation
            score[0, 0] += np.log(np.diagonal(update.whitening, axis1=1, axis2=2)).sum() - np.sum(white**2) / 2
            steps.append((update, update.whitening.mT @ white, self.forces[:, row] + difference[:, forces, 0]))
            difference = update.transition @ difference + update.gain @ innovation
            difference[:, : 3 * nv] -= self.gains.gains[row].mT @ first
            difference[:, forces, 0] += (noise.retention - self.gains.retention) * self.forces[:, row]

        r = np.zeros((windows, 4 * nv, 1))
        n = np.zeros((windows, 4 * nv, 4 * nv))
        for row, ((a, c, p, k, whitening), weighted, force) in reversed(list(enumerate(steps))):
            u = weighted - k.mT @ r
            d = np.sum(whitening**2, axis=1) + np.sum(k * (n @ k), axis=1)
            per_sample = (self.counts[:, row] > 0) / np.maximum(self.counts[:, row], 1)
            score[2, nv:] += np.concatenate([r[:, 2 * nv :, 0] ** 2, per_sample * u[..., 0] ** 2], axis=1).sum(axis=0)
            score[3, nv:] += np.concatenate([np.einsum("wii->wi", n)[:, 2 * nv :], per_sample * d], axis=1).sum(axis=0)

            closed = a - k @ c
            pulled = n @ closed
            earlier = c.mT @ u + a.mT @ r
            smoothed = force + (p[:, forces] @ earlier)[..., 0]
            score[1, :nv] += np.sum(r[:, forces, 0] * smoothed - np.sum(pulled[:, forces] * p[:, forces], -1), axis=0)
            seen = whitening @ c
            r, n = earlier, seen.mT @ seen + closed.mT @ pulled
        return score


def _usual_force(experiment: Experiment) -> Array:
    model = experiment.plant.model
    return np.asarray(_FIRST_ACCELERATION * model.dof_M0 * StateSpace(experiment.plant).motion_widths[model.nv :])


def _least_noise(experiment: Experiment) -> Array:
    outputs = experiment.outputs
    spread = outputs.usual_spread(outputs.spread)
    return np.asarray(_LEAST_NOISE * np.where(spread > 0, spread, 1.0))


def _by_text(values: Mapping[str, float]) -> dict[str, float]:
    return {str(name): value for name, value in values.items()}
