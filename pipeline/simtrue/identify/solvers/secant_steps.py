"""Gauss-Newton steps on long finite differences, out of the small pits of a rugged cost.

Where a joint sticks and slips, or teeth knock, each event puts a ripple on the cost. The derivative sees only the
ripple, and least squares stops in one. A difference over a few percent of each value sees the slope beneath.
"""

from __future__ import annotations

import numpy as np

from simtrue.identify.solvers.damped_step import Damping, plan_step
from simtrue.shooting.noise import NoiseModel
from simtrue.shooting.problem import Problem, Trial

_SECANT = 0.03
"""Of a value: about the width of an interval on a real robot."""
_LEAST_SIZE = 0.1
"""In scales. A value nearer to 0 counts as this large."""
_LENGTHS = np.array([0, 0.125, 0.25, 0.5, 1, 2])
"""Of each step, tried in one batch."""
_MOST_STEPS = 4
_WORTH_IT = 0.005
"""Of the cost. Such a step is taken, and another is tried."""


def past_ripples(problem: Problem, start: Trial, noise: NoiseModel) -> Trial | None:
    """A trial of lower cost, if there is one nearby. The initial states stay as they are."""
    space = problem.space
    trial = start
    for k in range(_MOST_STEPS):
        size = _SECANT * np.clip(np.abs(trial.point + space.centre / space.scale), _LEAST_SIZE, 1)
        size = np.minimum(size, (space.upper - space.lower) / 2) * (-1) ** k  # by turns, so that no side is favoured
        is_inside = (space.lower <= trial.point + size) & (trial.point + size <= space.upper)
        equations = problem.linearize(trial, noise, steps=np.where(is_inside, size, -size))
        step = plan_step(problem, trial, equations, Damping.none(problem)).point - trial.point

        points = np.clip(trial.point + _LENGTHS[:, None] * step, space.lower, space.upper)
        mean, precision = space.prior(trial.point)
        costs = problem.population_costs(points, trial.offsets, noise).sum(axis=1) + (points - mean) ** 2 @ precision
        if not costs.min() < (1 - _WORTH_IT) * costs[0]:
            break
        trial = problem.trial(points[costs.argmin()], trial.offsets)
    return None if trial is start else trial
