"""Levenberg-Marquardt over the windows' initial states alone, each with a damping of its own."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.noise import NoiseModel
from simtrue.problem.setup import Setup, Trial

_DAMPING_FACTOR = 10
_FIRST_DAMPING = 0.1
_SETTLED = 0.05
"""A window is done when a step changes its cost by less than this share, or by less than 1 in χ²."""


def fit_initial_states(setup: Setup, trial: Trial, noise: NoiseModel, iterations: int = 4) -> Trial:
    damping = np.zeros(len(setup.windows))
    no_parameter_steps = np.zeros(len(trial.point))
    for _ in range(iterations):
        before = setup.window_costs(trial, noise)
        _, response = setup.linearize(trial, noise, no_parameter_steps).eliminate_states(damping)
        moved = setup.trial(trial.point, trial.offsets - response[..., -1])
        after = setup.window_costs(moved, noise)
        improved = after < before
        trial = setup.mix(trial, moved, improved)
        damping = np.where(improved, damping / _DAMPING_FACTOR, _DAMPING_FACTOR * damping + _FIRST_DAMPING)
        if np.all(np.isinf(before) | np.isclose(after, before, rtol=_SETTLED, atol=1)):
            break
    return trial


def refit_on_first_moments(setup: Setup, trial: Trial, noise: NoiseModel, which: Array) -> Trial:
    """With the initial states of some windows fitted anew at the true timestep, where that helps.

    A light joint answers to its initial state within a few steps. A Jacobian at a longer timestep misses that, and
    taking all of it again would not mend it.
    """
    ids = np.flatnonzero(which)
    if setup.stride == 1 or not len(ids) or trial.failed.any():
        return trial
    heads = setup.heads(ids)
    offsets = trial.offsets.copy()
    offsets[ids] = fit_initial_states(heads, heads.trial(trial.point, offsets[ids]), noise, iterations=3).offsets
    refitted = setup.trial(trial.point, offsets)
    improved = setup.window_costs(refitted, noise) < setup.window_costs(trial, noise)
    return setup.mix(trial, refitted, improved)
