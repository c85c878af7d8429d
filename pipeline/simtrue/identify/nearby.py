"""A look around the estimate, along parameters that were not fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import residuals
from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.forecast import tracks
from simtrue.identify.normal import Reduced
from simtrue.identify.problem import Problem
from simtrue.identify.search import fit_windows
from simtrue.identify.setup import Setup
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.space import Space
from simtrue.identify.windows import spread_over
from simtrue.model.catalogue.base import Property
from simtrue.model.parameters import Resolved
from simtrue.settings import Parameter


@dataclass(frozen=True)
class Nearby:
    space: Space
    """The fitted coordinates, and one for each extra parameter."""
    curvature: Reduced
    costs: Array
    """Per window."""


def sample_of_fit(setup: Setup, estimate: Estimate, seconds: float, point: Array | None = None) -> Problem:
    """The fit's own problem, with its fitted initial states, on about `seconds` of its windows."""
    windows = fit_windows(setup, estimate.window)
    ids = spread_over(range(len(windows)), max(8, int(seconds / estimate.window)))
    centre = estimate.point if point is None else point
    longest = max(seconds / len(ids), 1.0) if estimate.stable else np.inf  # a free mechanism tells most at the end
    return Problem(
        setup, [windows[w].head(longest) for w in ids], centre, estimate.starts[ids], estimate.memory, estimate.stride
    )


def look(setup: Setup, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> Nearby:
    problem = _widened(setup, estimate, extra, seconds)
    trial = problem.trial(problem.space.start)
    curvature, _ = problem.linearize(trial, estimate.noise).eliminate()
    return Nearby(problem.space, curvature, problem.window_costs(trial, estimate.noise))


def refit_share(setup: Setup, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> float:
    """Of the cost beyond white noise, the share that a few real steps remove once `extra` is fitted too."""
    problem = _widened(setup, estimate, extra, seconds)
    before = problem.trial(problem.space.start)
    after = least_squares.solve(problem, before, Effort(iterations=4, rough=True)).trial
    cost, left = (problem.window_costs(trial, estimate.noise).sum() for trial in (before, after))
    white = np.zeros(len(setup.channels))
    for column in range(len(white)):
        if found := tracks(problem, after.errors, problem.scored, column):
            white[column] = residuals.dissect([track.error for track in found], 1.0).white
    counts = sum(problem.weights(p).sum(axis=(0, 1)) for p in range(len(problem.packs)))
    floor = estimate.noise.costs(white[None], np.asarray(counts))
    return float(np.clip((cost - left) / max(cost - floor, 0.2 * cost), 0, 1))


def _widened(setup: Setup, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> Problem:
    values = setup.space.at(estimate.point)
    tried = {
        name: Resolved(name, "", Parameter(start=values.get(name, about.nominal)), about)
        for name, about in extra.items()
    }
    space = Space(setup.space.parameters | tried, around=values)
    wider = Setup(setup.job, setup.aligned, space)
    wider.meter = setup.meter
    wider = wider if estimate.contacts else wider.without_contacts()
    return sample_of_fit(wider, estimate, seconds, space.start)
