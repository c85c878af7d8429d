"""Levenberg-Marquardt over the windows' initial states alone, each with a damping of its own."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.shooting.noise import NoiseModel
from simtrue.shooting.problem import Problem, Trial

_DAMPING_FACTOR = 10
_FIRST_DAMPING = 0.1
_SETTLED = 0.05
"""A window is done when a step changes its cost by less than this share, or by less than 1 in χ²."""


def fit_initial_states(problem: Problem, trial: Trial, noise: NoiseModel, iterations: int = 4) -> Trial:
    damping = np.zeros(len(problem.windows))
    no_parameter_steps = np.zeros(len(trial.point))
    for _ in range(iterations):
        before = problem.window_costs(trial, noise)
        _, response = problem.linearize(trial, noise, no_parameter_steps).eliminate_states(damping)
        moved = problem.trial(trial.point, trial.offsets - response[..., -1])
        after = problem.window_costs(moved, noise)
        improved = after < before
        trial = problem.mix(trial, moved, improved)
        damping = np.where(improved, damping / _DAMPING_FACTOR, _DAMPING_FACTOR * damping + _FIRST_DAMPING)
        if np.all(np.isinf(before) | np.isclose(after, before, rtol=_SETTLED, atol=1)):
            break
    return trial


def refit_on_first_moments(problem: Problem, trial: Trial, noise: NoiseModel, ids: Array) -> Trial:
    """With the initial states of the windows `ids` fitted anew at the true timestep, where that helps.

    A light joint answers to its initial state within a few steps. A Jacobian at a longer timestep misses that, and
    taking all of it again would not mend it.
    """
    if problem.stride == 1 or not len(ids) or trial.failed.any():
        return trial
    heads = problem.heads(ids, trial.point)
    offsets = trial.offsets.copy()
    offsets[ids] = fit_initial_states(heads, heads.trial(trial.point, offsets[ids]), noise, iterations=3).offsets
    refitted = problem.trial(trial.point, offsets)
    improved = problem.window_costs(refitted, noise) < problem.window_costs(trial, noise)
    return problem.mix(trial, refitted, improved)
