"""The `ranges` stage: widen the distribution until its simulations enclose the fit data. Held-out data is not read."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.identify import neighbourhood
from simtrue.identify.estimate import Blocks, Estimate
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned, seconds
from simtrue.manifest.distribution import Distribution
from simtrue.predict.bands import band
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.ranges.law import Law
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.tracks import noise_of, tracks_of
from simtrue.shooting.windows import Window, cut, spanning

MAX_WIDENING = 4.0
"""The samples then spread up to four times as far as the residuals. What is still outside, no parameter expresses."""
_SHORTFALL_WITHOUT_WIDENING = 0.02
"""A coverage this near to the target needs no widening at all. It is itself measured from a few dozen samples."""
_COVERAGE_RESOLUTION = 0.01
"""A smaller shortfall from the target, or a smaller gain from doubling the widening, is not worth wider ranges."""

BAND_STEPS = 30_000
"""Physics steps times degrees of freedom that each sample of a band simulates, roughly. It bounds the run time."""
_LEAST_BAND_SECONDS = 8.0
_LEAST_BAND_WINDOWS = 3
"""However large the model, a band is scored on this much data, and in this many places."""
_LEAST_FOLDS = 3
"""A window spans at most a third of the fit data, so that the estimate without it still rests on most of it."""

_NOISE_SECONDS = 30.0
"""Of the fit data that is simulated again to measure the sensors' noise. It bounds the run time on long logs."""


@dataclass(frozen=True)
class Ranges:
    distribution: Distribution
    variances: Array
    """(source, parameter): estimation, between logs, between units, model error."""
    floored: Array
    """(parameter,): whether its model error is only the floor that the settings ask for."""
    widening: float
    coverage: float | None
    """On the fit data, cross-validated."""
    noise: Array
    """(channel,): the standard deviation of the sensor's noise."""
    noise_time: Array
    """(channel,): its correlation time, s."""
    plain: Ranges | None = None
    """Those of `Estimate.plain`."""

    @classmethod
    def of(cls, law: Law, widening: float, coverage: float | None, noise: Array, noise_time: Array) -> Ranges:
        variances = np.array([np.sum(factors**2, axis=1) for factors in law.sources(widening)])
        return cls(law.distribution(widening), variances, law.floored(widening), widening, coverage, noise, noise_time)


def ranges(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty) -> Ranges:
    """Those of the fit, and of the plain fit if that is another."""
    own = _calibrated(job, aligned, estimate, uncertainty)
    if estimate.plain and uncertainty.plain:
        return replace(own, plain=_calibrated(job, aligned, estimate.plain, uncertainty.plain))
    return own


def _calibrated(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty) -> Ranges:
    """The distribution at the least widening for which the 90% band of its simulations has the target coverage.

    The coverage is cross-validated: each window is predicted from around the estimate that the other data gives.
    """
    settings = job.settings.ranges
    experiment = experiment_of(job, aligned, structure=estimate.structure)
    law = Law(experiment.space, aligned, estimate, uncertainty, settings.floor)
    noise, noise_time = _sensor_noise(experiment, estimate.by_shooting())
    windows = _calibration_windows(experiment, estimate)
    prediction = Forecast(experiment, estimate, windows, experiment.space.at(estimate.point))
    anything_scored = any(scored.any() for scored in prediction.scored)
    if not estimate.converged or prediction.diverged or not anything_scored:
        return Ranges.of(law, 0.0, None, noise, noise_time)

    shifts = np.array([_shift_without(window, estimate.blocks, uncertainty) for window in windows]).T

    @functools.cache
    def coverage_at(widening: float) -> float:
        progress.say(f"ranges: trying a widening of {widening:.2g}")
        random = np.random.default_rng(0)  # the same draws each time, so that only the widening changes the coverage
        samples = law.distribution(widening, with_assumed=False).sample(settings.samples, random)
        per_window = {
            name: np.clip(samples[name][:, None] + shifts[i], law.lower[i], law.upper[i])
            for i, name in enumerate(uncertainty.names)
        }
        return band(prediction, per_window, noise).coverage

    widening, coverage = _least_widening(coverage_at, settings.coverage)
    return Ranges.of(law, widening, coverage, noise, noise_time)


def affordable_windows(windows: list[Window], model: mujoco.MjModel) -> list[Window]:
    """As many of the windows as a band can afford, evenly spaced."""
    budget_seconds = BAND_STEPS * float(model.opt.timestep) / model.nv
    return spanning(windows, max(budget_seconds, _LEAST_BAND_SECONDS), _LEAST_BAND_WINDOWS)


def _calibration_windows(experiment: Experiment, estimate: Estimate) -> list[Window]:
    fit_data = experiment.aligned.fit
    segments = [segment for segment in fit_data if experiment.conditions.weights[segment.log] > 0]
    longest = max(seconds(fit_data) / _LEAST_FOLDS, estimate.window)
    windows = cut(windows_for(experiment, estimate, segments), longest)
    return affordable_windows(windows, experiment.plant.model)


def _least_widening(coverage_at: Callable[[float], float], target: float) -> tuple[float, float]:
    """The widening, and the coverage that was measured at it.

    Bracket the target by doubling, then interpolate. Widening that buys next to nothing is not taken.
    """
    if coverage_at(0.0) >= target - _SHORTFALL_WITHOUT_WIDENING:
        return 0.0, coverage_at(0.0)
    low = 0.0
    high = 1.0
    while coverage_at(high) < target - _COVERAGE_RESOLUTION:
        if high >= MAX_WIDENING or coverage_at(2 * high) < coverage_at(high) + _COVERAGE_RESOLUTION:
            return high, coverage_at(high)
        low = high
        high = 2 * high
    widening = float(np.interp(target, [coverage_at(low), coverage_at(high)], [low, high]))
    return widening, coverage_at(widening)


def _shift_without(window: Window, blocks: Blocks, uncertainty: Uncertainty) -> Array:
    """(parameter,): how the estimate moves, to first order, without the jackknife's groups that overlap the window."""
    groups = np.unique(uncertainty.groups[blocks.overlapping(window)])
    return np.asarray(uncertainty.jackknife_shifts[:, groups].sum(axis=1))


def _sensor_noise(experiment: Experiment, estimate: Estimate) -> tuple[Array, Array]:
    """Per channel, the standard deviation and the correlation time of the sensor's noise."""
    aligned = experiment.aligned
    problem = neighbourhood.sample_of_fit(experiment, estimate, seconds=_NOISE_SECONDS)
    fit_residuals = problem.trial(estimate.point).residuals
    noise = np.zeros(len(aligned.channels))
    noise_time = np.zeros(len(aligned.channels))
    for column, channel in enumerate(aligned.channels):
        tracks = tracks_of(problem, fit_residuals, problem.scored, column)
        if not tracks:
            continue
        found = noise_of(tracks, aligned.sampling[channel])
        noise[column] = found.size
        noise_time[column] = found.time
    return noise, noise_time
