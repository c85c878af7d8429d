"""Comparing two fits to the same windows, by paired block cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.posterior import jackknife, model_error
from simtrue.posterior.linalg import TINY
from simtrue.posterior.posterior import Posterior
from simtrue.problem.experiment import Experiment
from simtrue.problem.misfit import Misfit, misfit_of
from simtrue.problem.noise import NoiseModel
from simtrue.problem.setup import Setup, Trial
from simtrue.solve import least_squares
from simtrue.solve.solution import Effort, Solution

ITERATIONS = 10
"""A loose fit mostly ends after three. One that goes on is still gaining 5% a step."""
FOLDS = 8
LINEAR_REACH = 10.0
"""In scales. A linear model says nothing about values further away."""
TOO_COARSE = 0.25
"""Where the timestep makes this share of the squared error, it would decide between two models."""
_FEWEST_RECORDINGS = 4
"""With fewer, leaving one out would take too much of the data, so their stretches are the folds."""
_QUIETEST = 0.1
"""Of the usual window's cost. One in which nothing moves is followed perfectly by any model, and must not count."""
_MOST_OPTIMISM = 3.0
"""Beyond this the quadratic is not to be believed: one joint that just sticks gives a window a spike of a Jacobian."""
_HELD_BY_DATA = 0.1
"""In scales. A coordinate with a larger standard error is held by the prior, and tells nothing of an error's harm."""


def folds_of(experiment: Experiment, logs: Sequence[str], most: int = FOLDS) -> Array:
    """Each stretch's fold, from its log: whole recordings if there are several, or else runs of time."""
    files = [patterns.log_names(log, experiment.job.logs)[-1] for log in logs]
    recordings = np.unique(files, return_inverse=True)[1]
    count = recordings.max() + 1
    if count >= _FEWEST_RECORDINGS:
        return np.asarray(recordings * min(count, most) // count)
    return np.arange(len(logs)) * min(len(logs), most) // len(logs)


@dataclass(frozen=True, eq=False)
class SampleFit:
    """A setup of a few windows, solved."""

    setup: Setup
    solution: Solution

    @property
    def trial(self) -> Trial:
        return self.solution.trial

    @property
    def noise(self) -> NoiseModel:
        return self.solution.noise

    @cached_property
    def values(self) -> dict[str, float]:
        return self.setup.space.at(self.trial.point)

    @cached_property
    def starts(self) -> Array:
        return self.setup.starts(self.trial.offsets)

    @cached_property
    def posterior(self) -> Posterior:
        """With a block for each window."""
        assert self.solution.equations is not None
        return Posterior.around(self.setup.space, self.trial.point, self.solution.equations)

    @cached_property
    def folds(self) -> Array:
        return folds_of(self.setup.experiment, [window.segment.log for window in self.setup.windows])

    @cached_property
    def misfit(self) -> Misfit:
        return misfit_of(self.setup, self.trial)

    @cached_property
    def leaves_error(self) -> bool:
        """Whether some channel's error is clearly above its noise, and could matter."""
        experiment = self.setup.experiment
        excess = self.misfit.excess
        costs = model_error.costs_of(experiment, excess, self.noise, self.trial.squares(self.setup.scored)[1])
        variances = np.diag(self.posterior.covariance)
        absorbed = costs.sum() * variances * (variances < _HELD_BY_DATA**2)
        return bool(model_error.matters(experiment, self.trial.point, excess, absorbed).any())

    @cached_property
    def even_noise(self) -> NoiseModel:
        return self.noise.evened()

    @cached_property
    def optimism(self) -> Array:
        """(window,): by what factor its cost grows, if the values come from the other folds."""
        by_fold = self.posterior.grouped(self.folds).within(LINEAR_REACH)
        steps = by_fold.steps_without_each(by_fold.newton_step())
        growth = self.posterior.block_changes(steps[self.folds]) / np.maximum(self.costs(self.noise), TINY)
        return np.asarray(np.clip(1 + growth, 1 / _MOST_OPTIMISM, _MOST_OPTIMISM))

    @property
    def cross_validated_nrmse(self) -> float:
        costs = self.costs(self.noise)
        return self.setup.nrmse(self.trial) * float(np.sqrt(costs @ self.optimism / max(costs.sum(), TINY)))

    def costs(self, noise: NoiseModel) -> Array:
        """(window,), without the prior on the initial states."""
        return self.setup.window_costs(replace(self.trial, offsets=0 * self.trial.offsets), noise)


def fit_sample(setup: Setup, point: Array, effort: Effort, offsets: Array | None = None) -> SampleFit | None:
    """None if the simulation diverges."""
    solution = least_squares.fit(setup, point, effort, offsets)
    return None if solution.equations is None else SampleFit(setup, solution)


@dataclass(frozen=True)
class Gain:
    size: float
    """The fall in the logarithm of the cross-validated cost."""
    falls: Array
    """(window,): the same in each window that counts."""

    @property
    def share(self) -> float:
        """Of the squared error, the share that goes."""
        return float(-np.expm1(-self.size))

    def is_significant(self, level: float) -> bool:
        """By a one-sided paired t test over the windows. `level` is the chance that equal fits pass it."""
        return self.proven_part(level) > 0

    def proven_part(self, level: float, values: int = 1) -> float:
        """The lower confidence bound of the mean fall, over that mean; 0 if it is not above 0.

        With m new `values`, the same data has also chosen a direction, which raises the critical value by √m - 1.
        """
        count = len(self.falls)
        mean = self.falls.mean()
        if count < 2 or not mean > 0:
            return 0.0
        standard_error = self.falls.std(ddof=1) / np.sqrt(count)
        critical = jackknife.student(count, 1 - 2 * level) + np.sqrt(values) - 1
        return float(max(1 - critical * standard_error / mean, 0.0))


def gain_of(challenger: SampleFit, fit: SampleFit) -> Gain:
    """The ratio of two likelihoods, averaged over what could be assumed of the noise.

    Each fit has its own noise model, which favours it, so both are used. And the windows of a recording may have one
    noise level, which gives log Σ cost, or each its own, which gives the mean of log cost. By the first alone, a few
    violent windows would decide for all.

    A window at rest that both fits follow is left out of the means. Else a longer wait would shrink every gain.
    """
    moves = _has_motion(fit.setup)
    counts = moves.copy()
    by_recording = _mean_by_recording(fit.setup)
    pooled_falls = []
    falls = []
    for noise in (fit.even_noise, challenger.even_noise):
        before = fit.costs(noise) * fit.optimism
        after = challenger.costs(noise) * challenger.optimism
        floor = _QUIETEST * np.median(np.minimum(before, after)[moves]) + TINY
        counts |= np.maximum(before, after) > floor
        pooled_falls.append(np.log((by_recording @ before + floor) / (by_recording @ after + floor)))
        falls.append(np.log((before + floor) / (after + floor)))
    pooled_fall = np.mean(pooled_falls, axis=0)[counts]
    fall = np.mean(falls, axis=0)[counts]
    return Gain(float(pooled_fall.mean() + fall.mean()) / 2, fall)


def window_weights(setup: Setup, costs: Array) -> Array:
    """Under these, a small relative change of the summed costs is the size of `gain_of`."""
    levels = np.array([_mean_by_recording(setup) @ costs, costs])
    precisions = 1 / (levels + _QUIETEST * np.median(costs[_has_motion(setup)]) + TINY)
    return np.asarray(np.mean(precisions * costs.sum() / np.maximum(precisions @ costs, TINY)[:, None], axis=0))


def _has_motion(setup: Setup) -> Array:
    """(window,): whether any of its readings changes. True for all, if that holds for none."""
    changes = []
    for window in setup.windows:
        changes.append((np.fmax.reduce(window.measured) > np.fmin.reduce(window.measured)).any())
    return np.array(changes) | (not any(changes))


def _mean_by_recording(setup: Setup) -> Array:
    """(window, window): takes the mean over the windows of each one's recording."""
    logs = np.array([window.segment.log for window in setup.windows])
    is_same = logs[:, None] == logs
    return np.asarray(is_same / is_same.sum(axis=1, keepdims=True))
