"""A look around the estimate, along parameters that were not fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import residuals
from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.window_lengths import fit_windows
from simtrue.model.catalogue.base import Property
from simtrue.model.parameters import Resolved
from simtrue.settings import Parameter
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.problem import Problem, problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.tracks import tracks_of
from simtrue.shooting.windows import evenly_spaced

_FEWEST_WINDOWS = 8
"""Fewer could not show whether a gain is more than chance."""
_SHORTEST_WINDOW = 1.0
"""Seconds, to which a stable system's windows may be cut."""
_REFIT_ITERATIONS = 4
_LEAST_EXCESS = 0.2
"""The cost beyond white noise is taken as at least this share of the whole, or chance gains would look large."""


@dataclass(frozen=True)
class Neighbourhood:
    space: Space
    """The fitted coordinates, and one for each extra parameter."""
    equations: SchurComplement
    costs: Array
    """Per window."""


def sampled_windows(estimate: Estimate, seconds: float) -> list[int]:
    return evenly_spaced(range(len(estimate.starts)), max(_FEWEST_WINDOWS, int(seconds / estimate.window)))


def sample_of_fit(experiment: Experiment, estimate: Estimate, seconds: float, point: Array | None = None) -> Problem:
    """The fit's own problem, with its fitted initial states, on about `seconds` of its windows."""
    windows = fit_windows(experiment, estimate.window)
    ids = sampled_windows(estimate, seconds)
    longest = np.inf  # a free mechanism tells most at a window's end
    if estimate.stable:
        longest = max(seconds / len(ids), _SHORTEST_WINDOW)
    heads = [windows[w].head(longest) for w in ids]
    point = estimate.point if point is None else point
    return problem_of(experiment, heads, point, estimate.starts[ids], estimate.memory, estimate.stride)


def look(experiment: Experiment, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> Neighbourhood:
    problem = _widened(experiment, estimate, extra, seconds)
    trial = problem.trial(problem.space.start)
    equations = problem.linearize(trial, estimate.noise).schur_complement
    return Neighbourhood(problem.space, equations, problem.window_costs(trial, estimate.noise))


def refit_share(experiment: Experiment, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> float:
    """Of the cost beyond white noise, the share that a few real steps remove once `extra` is fitted too."""
    problem = _widened(experiment, estimate, extra, seconds)
    before = problem.trial(problem.space.start)
    after = least_squares.solve(problem, before, Effort(_REFIT_ITERATIONS, loose=True)).trial
    cost_before = problem.window_costs(before, estimate.noise).sum()
    cost_after = problem.window_costs(after, estimate.noise).sum()

    white = np.zeros(len(experiment.outputs.channels))
    for column in range(len(white)):
        if tracks := tracks_of(problem, after.residuals, problem.scored, column):
            white[column] = residuals.dissect([track.residual for track in tracks], 1.0).white
    counts = sum(problem.weights(p).sum(axis=(0, 1)) for p in range(len(problem.packs)))
    cost_of_white = estimate.noise.costs(white[None], np.asarray(counts))
    excess = max(cost_before - cost_of_white, _LEAST_EXCESS * cost_before)
    return float(np.clip((cost_before - cost_after) / excess, 0, 1))


def _widened(experiment: Experiment, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> Problem:
    values = experiment.space.at(estimate.point)
    tried = {
        name: Resolved(name, "", Parameter(start=values.get(name, about.nominal)), about)
        for name, about in extra.items()
    }
    space = Space(experiment.space.parameters | tried, around=values)
    wider = experiment_of(experiment.job, experiment.aligned, space, meter=experiment.plants.meter)
    if experiment.plants.substeps:
        wider = wider.refined(experiment.plants.substeps)
    if not estimate.contacts:
        wider = wider.without_contacts()
    return sample_of_fit(wider, estimate, seconds, space.start)
