"""A look around the estimate, along parameters that were not fitted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.normal import Reduced
from simtrue.identify.problem import Problem
from simtrue.identify.search import fit_windows
from simtrue.identify.setup import Setup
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
    return Problem(setup, [windows[w] for w in ids], centre, estimate.starts[ids], estimate.memory)


def look(setup: Setup, estimate: Estimate, extra: Mapping[str, Property], seconds: float) -> Nearby:
    values = setup.space.at(estimate.point)
    tried = {
        name: Resolved(name, "", Parameter(start=values.get(name, about.nominal)), about)
        for name, about in extra.items()
    }
    space = Space(setup.space.parameters | tried, around=values)
    wider = Setup(setup.job, setup.aligned, space)
    wider.meter = setup.meter
    problem = sample_of_fit(wider, estimate, seconds, space.start)
    trial = problem.trial(space.start)
    curvature, _ = problem.linearize(trial, estimate.noise).eliminate()
    return Nearby(space, curvature, problem.window_costs(trial, estimate.noise))
