"""A point to start from, where the model's own values are unstable."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.scan import Scan
from simtrue.shooting.problem import Problem, Trial

_CANDIDATES = 32
_SKEWS = (1, 4, 12)
"""Powers of a uniform draw. Stiff values diverge most, so most candidates lie near their lower bounds."""
_REACH = 3
"""Scales above the present point, up to which candidates are drawn."""
_UNSTABLE = 1.0
"""An error above the signals' whole spread, in windows so short that standing still would do better."""


def stable_start(problem: Problem, point: Array) -> Array:
    """`point`; or, if the simulation diverges or chatters there, where a scan leads from it."""
    trial = problem.trial(point)
    if not trial.failed.any() and problem.nrmse(trial) < _UNSTABLE:
        return point
    return Scan(problem).sweep(point)


def first_trial(problem: Problem, point: Array, seed: int) -> Trial:
    """At `point`; or, if that diverges, at the best of some others inside the bounds."""
    trial = problem.trial(point)
    if not trial.failed.any():
        return trial
    space = problem.space
    random = np.random.default_rng(seed)
    shares = random.random((_CANDIDATES, len(space))) ** random.choice(_SKEWS, (_CANDIDATES, 1))
    points = space.lower + shares * (np.minimum(space.upper, point + _REACH) - space.lower)
    points[0] = np.clip(0.0, space.lower, space.upper)  # the model's own values, where the user gave a start
    costs = problem.population_costs(points, trial.offsets, problem.noise(trial)).sum(axis=1)
    return problem.trial(points[costs.argmin()]) if np.isfinite(costs.min()) else trial
