"""A look around the estimate, along parameters that were not fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.window_lengths import fit_windows
from simtrue.model.catalogue.base import Property
from simtrue.model.parameters import Resolved
from simtrue.settings import Parameter
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.misfit import Misfit, misfit_of
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.problem import Problem, problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.windows import evenly_spaced

FEWEST_WINDOWS = 8
"""Fewer could not show whether a gain is more than chance."""
_SHORTEST_WINDOW = 1.0
"""Seconds, to which a stable system's windows may be cut."""
_LONGEST_CHECK = 8.0
"""Seconds of each window on which a refit is checked."""
_REFIT_ITERATIONS = 6
_LEAST_EXCESS = 0.2
"""The cost beyond the noise is taken as at least this share of the whole, or chance gains would look large."""


@dataclass(frozen=True)
class Neighbourhood:
    space: Space
    """The fitted coordinates, and one for each extra parameter."""
    equations: SchurComplement
    costs: Array
    """Per window."""


def sampled_windows(estimate: Estimate, seconds: float) -> list[int]:
    return evenly_spaced(range(len(estimate.starts)), max(FEWEST_WINDOWS, int(seconds / estimate.window)))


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
    """Of the squared error beyond the noise, the share that a few real steps remove once `extra` is fitted too.

    The steps are taken on a sample. Where that has only the windows' first moments, in which a robot often rests, the
    share is measured on the whole windows.
    """
    problem = _widened(experiment, estimate, extra, seconds)
    simulated = [problem.trial(problem.space.start)]
    least_squares.solve(problem, simulated[0], Effort(_REFIT_ITERATIONS, loose=True, on_progress=simulated.append))
    trials = simulated[0], simulated[-1]
    windows = fit_windows(experiment, estimate.window)
    uncut = [windows[w].head(_LONGEST_CHECK) for w in sampled_windows(estimate, seconds)]
    if any(whole.rows > head.rows for whole, head in zip(uncut, problem.windows, strict=True)):
        problem = problem_of(problem.experiment, uncut, problem.space.start, problem.guesses)
        trials = problem.trial(trials[0].point), problem.trial(trials[1].point, trials[1].offsets)
    if trials[1].failed.any():
        return 0.0
    return _share_removed(experiment, *(misfit_of(problem, trial) for trial in trials))


def _share_removed(experiment: Experiment, before: Misfit, after: Misfit) -> float:
    """Each channel counts in units of its own error before. Those at their noise do not dilute the share."""
    scored = before.error > 0
    weights = experiment.aligned.weights * scored / np.where(scored, before.error, 1.0) ** 2
    removed = weights @ (before.error**2 - after.error**2)
    weights = weights * (before.excess > 0) if before.excess.any() else weights
    beyond_noise = weights @ (before.error**2 - np.minimum(before.noise, after.noise) ** 2)
    return float(np.clip(removed / max(beyond_noise, _LEAST_EXCESS * weights @ before.error**2), 0, 1))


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
