"""A look around the estimate, along parameters that were not fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.window_lengths import fit_windows
from simtrue.model.catalogue.base import Property
from simtrue.model.parameters import Resolved
from simtrue.settings import Parameter
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.problem import Problem, problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.windows import evenly_spaced

FEWEST_WINDOWS = 8
"""Fewer could not show whether a gain is more than chance."""
SHORTEST_WINDOW = 1.0
"""Seconds, to which a stable system's windows may be cut."""


@dataclass(frozen=True)
class Neighbourhood:
    space: Space
    """The fitted coordinates, and one for each extra parameter."""
    equations: SchurComplement
    costs: Array
    """Per window."""


def sampled_windows(estimate: Estimate, seconds: float) -> list[int]:
    return evenly_spaced(range(len(estimate.starts)), max(FEWEST_WINDOWS, int(seconds / estimate.window)))


def sample_of_fit(
    experiment: Experiment, estimate: Estimate, seconds: float, point: Array | None = None, longest: float = 0.0
) -> Problem:
    """The fit's own problem, with its fitted initial states, on about `seconds` of its windows.

    A stable system's are cut to that, or else to the `longest` that is given.
    """
    windows = fit_windows(experiment, estimate.window)
    ids = sampled_windows(estimate, seconds)
    longest = longest or max(seconds / len(ids), SHORTEST_WINDOW)
    if not estimate.stable:  # a free mechanism tells most at a window's end
        longest = np.inf
    heads = [windows[w].head(longest) for w in ids]
    point = estimate.point if point is None else point
    starts = estimate.starts[ids]
    if starts.shape[1] != experiment.plant.state_size:  # a gear is being tried, whose state the fit did not have
        known = experiment.plant.state_size - experiment.plant.state_fields["hidden"]
        guesses = problem_of(experiment, heads, point).guesses
        starts = np.hstack([starts[:, :known], guesses[:, known:]])
    return problem_of(experiment, heads, point, starts, estimate.memory, estimate.stride)


def look(experiment: Experiment, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> Neighbourhood:
    problem = widened(experiment, estimate, extra, seconds)
    trial = problem.trial(problem.space.start)
    equations = problem.linearize(trial, estimate.noise).schur_complement
    return Neighbourhood(problem.space, equations, problem.window_costs(trial, estimate.noise))


def widened(experiment: Experiment, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> Problem:
    """A sample of the fit, in which `extra` is fitted too."""
    values = experiment.space.at(estimate.point)
    tried = {
        name: Resolved(name, "", Parameter(start=values.get(name, (*about.starts, about.nominal)[0])), about)
        for name, about in extra.items()
    }
    space = Space(experiment.space.parameters | tried, around=values)
    wider = experiment.rebuilt(space)
    if not estimate.contacts:
        wider = wider.without_contacts()
    return sample_of_fit(wider, estimate, seconds, space.start)
