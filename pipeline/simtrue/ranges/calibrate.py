"""The `ranges` stage: widen the distribution until its simulations enclose the fit data. Held-out data is not read."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from simtrue import progress, residuals
from simtrue.arrays import Array
from simtrue.identify import forecast, nearby
from simtrue.identify.estimate import Estimate
from simtrue.identify.setup import Setup
from simtrue.identify.windows import Window, about, cut
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned, seconds
from simtrue.manifest.distribution import Distribution
from simtrue.ranges.bands import band
from simtrue.ranges.law import Law

MAX_WIDENING = 4.0
BAND_STEPS = 30_000
"""Physics steps times degrees of freedom that each sample of a band simulates, roughly."""


@dataclass(frozen=True)
class Ranges:
    distribution: Distribution
    variances: Array
    """(source, parameter): estimation, between logs, between units, model error."""
    floored: Array
    widening: float
    coverage: float | None
    """On the fit data, cross-validated."""
    noise: Array
    """Per channel."""
    noise_time: Array


def ranges(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty) -> Ranges:
    setup = Setup(job, aligned)
    law, settings = Law(setup, estimate, uncertainty), job.settings.ranges
    noise, noise_time = _sensor_noise(setup, estimate)
    segments = [segment for segment in aligned.fit if setup.weight_of(segment.log) > 0]
    windows = cut(forecast.windows_for(setup, estimate, segments), max(seconds(aligned.fit) / 3, estimate.window))
    windows = for_bands(setup, windows)
    ahead = forecast.Forecast(setup, estimate, windows, setup.space.at(estimate.point))
    shifts = np.array([_without(window, estimate, uncertainty) for window in windows]).T

    @functools.cache
    def coverage(widening: float) -> float:
        """Each window is predicted from around the estimate that the other windows give."""
        progress.say(f"ranges: trying a widening of {widening:.2g}")
        drawn = law.distribution(widening, with_assumed=False).sample(settings.samples, np.random.default_rng(0))
        moved = {
            name: np.clip(drawn[name][:, None] + shifts[i], law.lower[i], law.upper[i])
            for i, name in enumerate(uncertainty.names)
        }
        return band(ahead, moved, noise).coverage

    usable = estimate.converged and not ahead.diverged and any(counts.any() for counts in ahead.scored)
    widening, reached = _least_widening(coverage, settings.coverage) if usable else (0.0, None)
    return assemble(law, widening, reached, noise, noise_time)


def assemble(law: Law, widening: float, coverage: float | None, noise: Array, noise_time: Array) -> Ranges:
    variances = np.array([np.sum(part**2, axis=1) for part in law.parts(widening)])
    return Ranges(law.distribution(widening), variances, law.floored(widening), widening, coverage, noise, noise_time)


def for_bands(setup: Setup, windows: list[Window]) -> list[Window]:
    """As many of the windows as a band can afford."""
    return about(windows, max(BAND_STEPS * setup.plant.dt / setup.plant.model.nv, 8.0), 3)


def _least_widening(coverage: Callable[[float], float], target: float) -> tuple[float, float]:
    """Bracket the target, then interpolate. Widening that buys next to nothing is not taken."""
    low, high = 0.0, 1.0
    if coverage(low) >= target - 0.02:
        return low, coverage(low)
    while coverage(high) < target - 0.01:
        if high >= MAX_WIDENING or coverage(2 * high) < coverage(high) + 0.01:
            return high, coverage(high)
        low, high = high, 2 * high
    between = float(np.interp(target, [coverage(low), coverage(high)], [low, high]))
    return between, min(target, coverage(high))


def _without(window: Window, estimate: Estimate, uncertainty: Uncertainty) -> Array:
    """How the estimate moves when the jackknife's groups that overlap the window are left out."""
    blocks = estimate.blocks
    overlap = np.minimum(blocks.end, window.start + window.duration) - np.maximum(blocks.start, window.start)
    own = (np.array(blocks.logs) == window.segment.log) & (overlap > 0)
    return np.asarray(uncertainty.left_out[:, np.unique(uncertainty.groups[own])].sum(axis=1))


def _sensor_noise(setup: Setup, estimate: Estimate) -> tuple[Array, Array]:
    problem = nearby.sample_of_fit(setup, estimate, seconds=30.0)
    errors, found = problem.trial(estimate.point).errors, np.zeros((2, len(setup.channels)))
    for column, name in enumerate(setup.aligned.channels):
        if tracks := forecast.tracks(problem, errors, problem.scored, column):
            wild = 10 * estimate.noise.sigma[column]
            anatomy = residuals.dissect(
                [t.error[np.abs(t.error) < wild] for t in tracks], setup.aligned.sampling[name].period
            )
            found[:, column] = anatomy.noise, anatomy.noise_time
    return found[0], found[1]
