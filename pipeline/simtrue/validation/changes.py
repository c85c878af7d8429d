"""Whether any parameter has changed in a new log, and which of them the log shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from simtrue.arrays import Array
from simtrue.manifest import Manifest
from simtrue.model.parameters import Resolved
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.noise import NoiseModel
from simtrue.problem.setup import Setup, Trial, setup_of
from simtrue.problem.space import Space
from simtrue.problem.windows import Window
from simtrue.select.candidates import Candidates
from simtrue.select.families import Family
from simtrue.select.fits import Sample
from simtrue.select.free import can_be_tried
from simtrue.settings import Parameter
from simtrue.sim.effect_kinds import is_random
from simtrue.solve.initial_states import fit_initial_states
from simtrue.validation.causes import Change, likeliest_cause
from simtrue.validation.motion import moving
from simtrue.validation.range_ends import RangeEnds
from simtrue.validation.steps import Baseline, Slopes

_WEAR_AND_USE = ("frictionloss", "damping", "mass", "strength", "delay", "encoder_bias")
"""What wear, a payload, a flat battery, new firmware or a slipped encoder change. These are tried, fitted or not."""
_TAILS = (0.0, 0.5, 0.75)
"""A late change is lost in the mean of a whole log, so it is tested from each of these shares on."""
_CONTENDERS = 4


class ChangeTest:
    def __init__(
        self, experiment: Experiment, fit: Manifest, reference: Sequence[Window], of_one_unit: bool, is_rough: bool
    ) -> None:
        """`experiment` has nothing to fit, and holds the values that are to be tested."""
        self._is_rough = is_rough
        self._candidates = _candidates(experiment, fit)
        freed = {name: Resolved(name, "", Parameter(), about) for name, about in self._candidates.properties.items()}
        base = self._candidates.base.space
        self._wide = experiment.rebuilt(Space(base.parameters | freed, around=base.known))
        self._names = [coordinate.moves[0] for coordinate in self._wide.space.coordinates]
        self._ranges = RangeEnds(fit, self._names, self._wide.space.scale, of_one_unit)

        setup, trial = self._with_states(reference, None)
        self._noise = setup.noise(trial)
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
        contenders = [self._names[j] for j in dict.fromkeys([*ranked[:_CONTENDERS], *significant[:_CONTENDERS]])]
        sample = Sample(self._candidates, self._candidates.base, windows[onset:], is_rough=self._is_rough)
        found = likeliest_cause(sample, contenders, [self._names[j] for j in significant])
        return replace(found, time=windows[onset].start if onset else None, beyond_ranges=bool(beyond.any()))

    def _slopes(self, windows: Sequence[Window]) -> tuple[Slopes, Array, list[Window]]:
        """Also each window's whole Hessian. Windows that diverge are left out."""
        setup, trial = self._with_states(windows, self._noise)
        steps = setup.steps(trial.point) if self._is_rough else setup.space.steps(trial.point, long=True)
        equations = setup.linearize(trial, self._noise, steps).schur_complement
        hessians = equations.hessians[~trial.failed]
        slopes = Slopes(equations.gradients[~trial.failed], np.einsum("wjj->wj", hessians).clip(0))
        return slopes, hessians, list(compress(windows, ~trial.failed))

    def _with_states(self, windows: Sequence[Window], noise: NoiseModel | None) -> tuple[Setup, Trial]:
        """At the fit's values, with the initial states fitted."""
        setup = setup_of(self._wide, windows, self._wide.space.start)
        trial = setup.trial(self._wide.space.start)
        if self._is_rough:
            return setup.roughened(), trial
        return setup, fit_initial_states(setup, trial, noise or setup.noise(trial), iterations=2)


def _family_of(name: ParameterName) -> str:
    return ParameterName.of(name.kind, "*", name.prop)


def _sizes(space: Space) -> Array:
    """(coordinate,), in scales: the value, or its typical size if that is larger, as for a delay of 0."""
    values = space.at(space.start)
    names = [coordinate.moves[0] for coordinate in space.coordinates]
    sizes = [max(abs(values[name]), space.parameters[name].about.typical) for name in names]
    return np.asarray(sizes / space.scale)


def _candidates(experiment: Experiment, fit: Manifest) -> Candidates:
    """What was fitted, and what changes in use. Each rests at the fit's value, and is free of the user's bounds."""
    known = experiment.space.known
    catalogue = experiment.catalogue
    estimated = {name for name, entry in fit.parameters.items() if entry["source"] == "estimated"}
    free = can_be_tried(experiment, known)
    resting = {
        name: Resolved(name, parameter.pattern, Parameter(fixed=known[name]), parameter.about)
        for name, parameter in experiment.space.parameters.items()
    }
    properties = {}
    for name, entry in catalogue.entries.items():
        is_usual = entry.about.suspect and entry.prop in _WEAR_AND_USE
        if name not in free or is_random(catalogue, name) or not (is_usual or name in estimated):
            continue
        value = known.get(name, entry.about.nominal)
        at_rest = Resolved(name, "", Parameter(fixed=value), entry.about)
        if np.isfinite(value) and not at_rest.is_moment:
            low, high = entry.about.bounds
            properties[name] = replace(entry.about, bounds=(min(low, value), max(high, value)))
            resting.setdefault(name, at_rest)
    families = [Family(name.kind, (name.prop,), penalty=0.0) for name in map(ParameterName, properties)]
    return Candidates(experiment.rebuilt(Space(resting)), properties, {family.name: family for family in families})
