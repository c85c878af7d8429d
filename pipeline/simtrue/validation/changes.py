"""The parameter whose change best explains a new log, if any has changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.solvers.initial_states import fit_initial_states
from simtrue.manifest import Manifest
from simtrue.model.parameters import Resolved
from simtrue.names import ParameterName
from simtrue.settings import Parameter
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.noise import NoiseModel
from simtrue.shooting.problem import Problem, Trial, problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.windows import Window
from simtrue.sim.effect_kinds import is_random
from simtrue.validation.motion import moving
from simtrue.validation.range_ends import RangeEnds
from simtrue.validation.steps import Baseline, Slopes
from simtrue.verdict.missing import can_be_tried

_WEAR_AND_USE = ("frictionloss", "damping", "mass", "strength", "delay", "encoder_bias")
"""What wear, a payload, a flat battery, new firmware or a slipped encoder change. These are tried, fitted or not."""
_TAILS = (0.0, 0.5, 0.75)
"""A late change is lost in the mean of a whole log, so it is tested from each of these shares on."""
_SECANT = 0.05
"""In scales: the finite difference where impacts make the cost rough."""
_CONTENDERS = 4
_ITERATIONS = 3
_TOGETHER = 1.5
"""Several elements are named as one change if they remove this many times what the best one does alone."""


@dataclass(frozen=True)
class Change:
    parameter: str
    """A name, or a pattern for one property of several elements."""
    values: dict[str, tuple[float, float]]
    """By name: the fit's value, and roughly the new log's."""
    share: float
    """Of the cost since the onset, the share that the change removes."""
    rivals: list[str]
    """Other parameters that explain nearly as much."""
    log: str
    time: float | None
    """Seconds into that log at which it began; None if it is there from the start."""
    beyond_ranges: bool


class ChangeTest:
    def __init__(
        self, experiment: Experiment, fit: Manifest, reference: Sequence[Window], of_one_unit: bool, is_rough: bool
    ) -> None:
        """`experiment` has nothing to fit, and holds the values that are to be tested."""
        self._fixed = experiment
        self._is_rough = is_rough
        self._candidates = _candidates(experiment, fit)
        self._wide = self._freed(list(self._candidates))
        self._names = [coordinate.moves[0] for coordinate in self._wide.space.coordinates]
        self._ranges = RangeEnds(fit, self._names, self._wide.space.scale, of_one_unit)

        problem, trial = self._simulated(self._wide, reference)
        self._noise = problem.noise(self._with_states(problem, trial, problem.noise(trial)))
        slopes, _, windows = self._slopes(reference)
        self._baseline = Baseline(slopes)
        self._shown_in_fit = self._shown(slopes, windows)
        self.tried = set(self._names)
        self.shown_in_fit = self._named(self._shown_in_fit)

    def run(self, windows: Sequence[Window], chance: float) -> tuple[Change | None, set[str]]:
        """The change, and the parameters that the windows show. `chance` is that of a false alarm."""
        slopes, hessians, windows = self._slopes(windows)
        shown = self._shown(slopes, windows)
        return self._find(slopes, hessians, windows, chance, shown & ~self._shown_in_fit), self._named(shown)

    def _shown(self, slopes: Slopes, windows: Sequence[Window]) -> Array:
        """(parameter,): whether the motion in these windows determines it."""
        counts = moving(windows, self._wide.aligned.channels, self._noise.sigma, self._names)
        return self._baseline.determines(np.sum(slopes.curvatures * counts, axis=0), _sizes(self._wide.space))

    def _named(self, mask: Array) -> set[str]:
        return {self._names[j] for j in np.flatnonzero(mask)}

    def _find(
        self, slopes: Slopes, hessians: Array, windows: list[Window], chance: float, first_shown: Array
    ) -> Change | None:
        if not windows:
            return None
        families = [_family_of(ParameterName(name)) for name in self._names]
        baseline = self._baseline.borrowing(first_shown, self._shown_in_fit, families)
        each = chance / len(self._names) / len(_TAILS)
        moved, beyond, gains = np.zeros((3, len(self._names)))
        for first in sorted({int(tail * len(windows)) for tail in _TAILS}):
            tail = slopes.since(first)
            change, margin = baseline.change(tail, each)
            by_ranges = self._ranges.reach(hessians[first:].sum(axis=0) / tail.information, np.sign(change))
            limit = np.hypot(margin, by_ranges)
            # Of a parameter that the fit's data did not show, the fit claims no more than its range.
            moved += np.abs(change) > np.where(first_shown, limit, margin)
            beyond += np.abs(change) > limit
            gains = np.maximum(gains, change**2 * tail.information)
        if not moved.any():
            return None

        ranked = [int(j) for j in np.argsort(-gains)]
        significant = [j for j in ranked if moved[j]]
        onset = baseline.onset(slopes, significant[0])
        contenders = dict.fromkeys([*ranked[:_CONTENDERS], *significant[:_CONTENDERS]])
        found = self._likeliest(
            [self._names[j] for j in contenders], [self._names[j] for j in significant], windows[onset:]
        )
        return replace(found, time=windows[onset].start if onset else None, beyond_ranges=bool(beyond.any()))

    def _likeliest(self, contenders: list[str], significant: list[str], windows: Sequence[Window]) -> Change:
        """A Newton step misjudges what is far from linear, as friction is. So the contenders are really fitted."""
        tried = {name: self._fitted([name], windows) for name in contenders}
        best = max(tried, key=lambda name: tried[name][0])
        name = ParameterName(best)
        family = [other for other in significant if ParameterName(other).is_a(name.kind, name.prop)]
        if len(family) > 1 and (together := self._fitted(family, windows))[0] > _TOGETHER * tried[best][0]:
            best = str(_family_of(name))
            tried[best] = together
        share, values = tried.pop(best)
        rivals = [other for other, (own, _) in tried.items() if own > 0.9 * share]
        return Change(best, values, share, rivals, windows[0].segment.log, None, False)

    def _fitted(self, names: list[str], windows: Sequence[Window]) -> tuple[float, dict[str, tuple[float, float]]]:
        problem, trial = self._simulated(self._freed(names), windows)
        before = after = self._with_states(problem, trial, self._noise)
        if self._is_rough:
            step = self._slopes_of(problem, before)[0].step / len(names)
            after = problem.trial(np.clip(before.point + step, problem.space.lower, problem.space.upper))
        elif not before.failed.any():
            after = least_squares.last_simulated(problem, before, Effort(_ITERATIONS, loose=True))
        costs = [problem.window_costs(each, self._noise)[~before.failed].sum() for each in (before, after)]
        old, new = problem.space.at(before.point), problem.space.at(after.point)
        return float(max(1 - costs[1] / costs[0], 0.0)), {name: (old[name], new[name]) for name in names}

    def _slopes(self, windows: Sequence[Window]) -> tuple[Slopes, Array, list[Window]]:
        """Also each window's whole Hessian. Windows that diverge are left out."""
        problem, trial = self._simulated(self._wide, windows)
        trial = self._with_states(problem, trial, self._noise)
        return *self._slopes_of(problem, trial), [
            window for window, lost in zip(windows, trial.failed, strict=True) if not lost
        ]

    def _slopes_of(self, problem: Problem, trial: Trial) -> tuple[Slopes, Array]:
        steps = problem.space.steps(trial.point, long=True)
        if self._is_rough:
            steps = np.where(trial.point + _SECANT <= problem.space.upper, _SECANT, -_SECANT)
        equations = problem.linearize(trial, self._noise, steps).schur_complement
        hessians = equations.hessians[~trial.failed]
        return Slopes(equations.gradients[~trial.failed], np.einsum("wjj->wj", hessians).clip(0)), hessians

    def _with_states(self, problem: Problem, trial: Trial, noise: NoiseModel) -> Trial:
        return trial if self._is_rough else fit_initial_states(problem, trial, noise, iterations=2)

    def _freed(self, names: list[str]) -> Experiment:
        space = self._fixed.space
        fixed = {
            name: Resolved(name, parameter.pattern, Parameter(fixed=space.known[name]), parameter.about)
            for name, parameter in space.parameters.items()
        }
        return self._fixed.rebuilt(Space(fixed | {name: self._candidates[name] for name in names}))

    @staticmethod
    def _simulated(experiment: Experiment, windows: Sequence[Window]) -> tuple[Problem, Trial]:
        problem = problem_of(experiment, windows, experiment.space.start)
        return problem, problem.trial(experiment.space.start)


def _family_of(name: ParameterName) -> str:
    return ParameterName.of(name.kind, "*", name.prop)


def _sizes(space: Space) -> Array:
    """(coordinate,), in scales: the value, or its typical size if that is larger, as for a delay of 0."""
    values = space.at(space.start)
    names = [coordinate.moves[0] for coordinate in space.coordinates]
    sizes = [max(abs(values[name]), space.parameters[name].about.typical) for name in names]
    return np.asarray(sizes / space.scale)


def _candidates(experiment: Experiment, fit: Manifest) -> dict[str, Resolved]:
    """What was fitted, and what changes in use. Each starts at the fit's value, and is free of the user's bounds."""
    known = experiment.space.known
    catalogue = experiment.catalogue
    estimated = {name for name, entry in fit.parameters.items() if entry["source"] == "estimated"}
    free = can_be_tried(experiment, known)
    candidates = {}
    for name, entry in catalogue.entries.items():
        is_usual = entry.about.suspect and ParameterName(name).prop in _WEAR_AND_USE
        if name not in free or is_random(catalogue, name) or not (is_usual or name in estimated):
            continue
        value = known.get(name, entry.about.nominal)
        about = replace(entry.about, bounds=(min(entry.about.bounds[0], value), max(entry.about.bounds[1], value)))
        candidate = Resolved(name, "", Parameter(start=value), about)
        if np.isfinite(value) and not candidate.is_moment:
            candidates[name] = candidate
    return candidates
