"""What really fitting more parameters does to the error, on a sample of the fit data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.neighbourhood import SHORTEST_WINDOW, sample_of_fit, sampled_windows, widened
from simtrue.identify.refinement import Refinement
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.solvers.initial_states import fit_initial_states
from simtrue.identify.window_lengths import fit_windows
from simtrue.model.catalogue.base import Property
from simtrue.settings import Rig
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.misfit import Misfit, misfit_of
from simtrue.shooting.problem import Problem, Trial, problem_of

_LONGEST_CHECK = 8.0
"""Seconds of each window on which a refit is checked."""
_LONG = 1.5
"""Windows of up to this many times the shortest are sampled well enough by their heads."""
_ITERATIONS = 6
_SCREENING_ITERATIONS = 2
_LEAST_EXCESS = 0.2
"""The cost beyond the noise is taken as at least this share of the whole, or chance gains would look large."""
_NEARLY_ALL = 0.75
"""Only a suspect that comes to this share, with the simulator's, may be the cause, and is worth the refined plant."""
_ALL = 0.98
"""A share that the refined plant could not raise by enough to change any advice."""
_TOO_COARSE = 0.25
"""Where the simulator makes this share of the error, the model's own plant is no good for ranking suspects."""


@dataclass(frozen=True)
class Gain:
    share: float
    """Of the squared error beyond the noise, the share that goes."""
    values: dict[str, float]
    """Where the parameters end."""
    falls: Array = field(default_factory=lambda: np.zeros(0))
    """Of each window's cost."""


class Refits:
    """On one plant. A stable system's long windows are fitted in pieces, which costs less, and then scored whole."""

    def __init__(self, experiment: Experiment, estimate: Estimate, seconds: float) -> None:
        self.experiment = experiment
        self.estimate = estimate
        self._seconds = seconds
        self._uncut = None
        if estimate.stable and estimate.window > _LONG * SHORTEST_WINDOW:
            self._uncut = estimate
            self.estimate = _in_pieces(experiment, estimate, seconds)
        scored = self._whole(experiment, estimate.point) or sample_of_fit(experiment, estimate, seconds)
        trial = scored.trial(estimate.point)
        self.before = misfit_of(scored, trial)
        self._costs = scored.window_costs(trial, estimate.noise)

    def gain(self, extra: Mapping[str, Property], rig: Rig | None = None, iterations: int = _ITERATIONS) -> Gain:
        """From fitting `extra` too, under any `rig`.

        A gear gives each window more initial states, which in a short one absorb any smooth error. So its gain must
        hold on longer windows too.
        """
        problem, fitted = self._refitted(extra, rig, iterations)
        gain = self._gain_of(problem, fitted)
        adds_states = problem.experiment.plant.state_size > self.experiment.plant.state_size
        if gain.share and adds_states and self.estimate.window < SHORTEST_WINDOW:
            longer = self._on_longer_windows._gain_at(problem.experiment, fitted.point)
            return min(gain, longer, key=lambda each: each.share)
        return gain

    def share_at_first_sight(self, extra: Mapping[str, Property], rig: Rig | None) -> float:
        return self._gain_of(*self._refitted(extra, rig, _SCREENING_ITERATIONS)).share

    def _refitted(self, extra: Mapping[str, Property], rig: Rig | None, iterations: int) -> tuple[Problem, Trial]:
        experiment = self.experiment
        if rig is not None:
            job = experiment.job
            experiment = replace(experiment, job=replace(job, settings=job.settings.model_copy(update={"rig": rig})))
        problem = widened(experiment, self.estimate, extra, self._seconds)
        start = problem.trial(problem.space.start)
        if start.failed.any():
            return problem, start
        fitted = least_squares.last_simulated(problem, start, Effort(iterations, loose=True))
        if whole := self._whole(problem.experiment, fitted.point):
            return whole, fit_initial_states(whole, whole.trial(fitted.point), self.estimate.noise, iterations=1)
        return problem, fitted

    def _gain_of(self, problem: Problem, fitted: Trial) -> Gain:
        if fitted.failed.any():
            return Gain(0.0, {})
        falls = self._costs - problem.window_costs(fitted, self.estimate.noise)
        share = self.removed(misfit_of(problem, fitted))
        return Gain(share, problem.space.at(fitted.point), falls[np.isfinite(falls)])

    def _gain_at(self, experiment: Experiment, point: Array) -> Gain:
        """With only the initial states fitted."""
        problem = sample_of_fit(experiment, self.estimate, self._seconds, point)
        return self._gain_of(problem, fit_initial_states(problem, problem.trial(point), self.estimate.noise))

    @cached_property
    def _on_longer_windows(self) -> Refits:
        return Refits(self.experiment, _in_pieces(self.experiment, self.estimate, self._seconds), self._seconds)

    def removed(self, after: Misfit) -> float:
        """Each channel counts in units of its own error before. Those at their noise do not dilute the share."""
        before = self.before
        scored = before.error > 0
        weights = self.experiment.aligned.weights * scored / np.where(scored, before.error, 1.0) ** 2
        removed = weights @ (before.error**2 - after.error**2)
        weights = weights * (before.excess > 0) if before.excess.any() else weights
        beyond_noise = weights @ (before.error**2 - np.minimum(before.noise, after.noise) ** 2)
        return float(np.clip(removed / max(beyond_noise, _LEAST_EXCESS * weights @ before.error**2), 0, 1))

    def _whole(self, experiment: Experiment, point: Array) -> Problem | None:
        if self._uncut is None:
            return None
        return sample_of_fit(experiment, self._uncut, self._seconds, point, longest=_LONGEST_CHECK)


def _in_pieces(experiment: Experiment, estimate: Estimate, seconds: float) -> Estimate:
    """The same on windows of `SHORTEST_WINDOW`. The sampled ones have a state; long ones often begin at rest."""
    windows = fit_windows(experiment, SHORTEST_WINDOW)
    starts = np.zeros((len(windows), experiment.plant.state_size))
    short = replace(estimate, window=SHORTEST_WINDOW, starts=starts)
    ids = sampled_windows(short, seconds)
    sample = problem_of(experiment, [windows[w] for w in ids], estimate.point, None, estimate.memory, estimate.stride)
    starts[ids] = sample.starts(fit_initial_states(sample, sample.trial(estimate.point), estimate.noise).offsets)
    return short


class TwoPlants:
    """Refits on the model's own plant, and on the refined one where the simulator's error could hide the cause."""

    def __init__(self, experiment: Experiment, estimate: Estimate, refinement: Refinement, seconds: float) -> None:
        self.own = Refits(experiment, estimate.by_shooting(), seconds)
        self.better = self.own
        if refinement.refit is not None:
            self.better = Refits(*refinement.better_fit(experiment, estimate), seconds)
        self._simulators_share = self.own.removed(self.better.before)

    @property
    def to_score_on(self) -> tuple[Experiment, Estimate]:
        refits = self.better if self._simulators_share > _TOO_COARSE else self.own
        return refits.experiment, refits.estimate

    def gain(self, extra: Mapping[str, Property], rig: Rig | None = None, iterations: int = _ITERATIONS) -> Gain:
        """Its share is of the model's own error. What is left on one plant bounds what would be on the other."""
        at_least = Gain(0.0, {})
        if self._simulators_share < _NEARLY_ALL:
            own = self.own.gain(extra, rig, iterations)
            if self.better is self.own or own.share + self._simulators_share < _NEARLY_ALL:
                return own
            at_least = replace(own, share=min(1 - (1 - own.share) / (1 - self._simulators_share), 1.0))
            if at_least.share > _ALL:
                return at_least
        return max(at_least, self.better.gain(extra, rig, iterations), key=lambda gain: gain.share)
