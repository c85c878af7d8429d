"""CMA-ES, a generation to a batch, for costs that are too rough for slopes. Initial states stay as they are."""

from __future__ import annotations

import warnings

import numpy as np

from simtrue.identify.problem import Problem, Trial
from simtrue.identify.solvers.solution import Effort, Solution, Stop

_PATIENCE = 5
"""Generations over which the cost must fall, for the search to go on."""


def solve(problem: Problem, trial: Trial, effort: Effort) -> Solution:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it asks for matplotlib
        import cma

    space, size = problem.space, len(problem.space)
    random, noise = np.random.default_rng(effort.seed), problem.noise(trial)
    spare = [0.0] * (size == 1)  # the library needs two dimensions
    options = {
        "bounds": [[*space.lower, *(x - 1 for x in spare)], [*space.upper, *(x + 1 for x in spare)]],
        "popsize": 6 + int(3 * np.log(size + 1)),
        "randn": lambda *shape: random.standard_normal(shape),
        "seed": np.nan,
        "verbose": -9,
    }
    search = cma.CMAEvolutionStrategy([*trial.point, *spare], 0.3, options)
    mean, precision = space.prior(trial.point)
    lowest = problem.window_costs(trial, noise).sum() + np.sum(precision * (trial.point - mean) ** 2)
    medians: list[float] = []
    for _ in range(effort.iterations * max(1, size // 2)):
        asked = search.ask()
        points = np.clip(np.array(asked)[:, :size], space.lower, space.upper)
        costs = problem.population_costs(points, trial.offsets, noise).sum(axis=1) + np.sum(trial.offsets**2)
        costs += np.sum(precision * (points - mean) ** 2, axis=1)
        search.tell(asked, list(np.minimum(costs, 1e300)))
        if costs.min() < lowest:
            lowest, trial = costs.min(), problem.trial(points[costs.argmin()], trial.offsets)
            if not (fresh := problem.noise(trial)).is_like(noise):
                noise, medians = fresh, []
                lowest = problem.window_costs(trial, noise).sum() + np.sum(precision * (trial.point - mean) ** 2)
                continue
        problem.on_progress(trial)
        medians.append(float(np.median(costs)))
        tolerance = 0.03 if effort.rough else 0.003
        stalled = len(medians) > _PATIENCE and min(medians[-_PATIENCE:]) > min(medians[:-_PATIENCE]) * (1 - tolerance)
        if np.isfinite(lowest) and medians[-1] < lowest * (1 + (10 if stalled else 1) * tolerance):
            return Solution(trial, Stop.FLAT, noise)
    return Solution(trial, Stop.BUDGET if np.isfinite(lowest) else Stop.DIVERGED, noise)
