"""CMA-ES, a generation to a batch, for nonsmooth costs. Initial states stay as they are."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.noise import NoiseModel
from simtrue.problem.problem import Problem
from simtrue.problem.setup import Trial
from simtrue.problem.space import Space
from simtrue.solve.solution import Effort, Solution, Stop

_FIRST_SPREAD = 0.3
"""Of the first generation, in scales."""
_TOLERANCE = 0.003
_LOOSE_TOLERANCE = 0.03
"""The search ends when a generation's median cost is within this share of the lowest."""
_PATIENCE = 5
_STALLED_TOLERANCES = 10
"""Or within so many times that, if the median has not fallen by it over `_PATIENCE` generations."""


def solve(problem: Problem, trial: Trial, effort: Effort) -> Solution:
    space = problem.space
    strategy = _strategy(space, trial.point, effort.seed)
    mean, precision = space.prior(trial.point)
    tolerance = _LOOSE_TOLERANCE if effort.loose else _TOLERANCE

    def cost_of(trial: Trial, noise: NoiseModel) -> float:
        return float(problem.window_costs(trial, noise).sum() + np.sum(precision * (trial.point - mean) ** 2))

    noise = problem.noise(trial).evened()
    lowest = cost_of(trial, noise)
    medians: list[float] = []
    for _ in range(effort.iterations * max(1, len(space) // 2)):
        asked = strategy.ask()
        points = np.clip(np.array(asked)[:, : len(space)], space.lower, space.upper)
        costs = problem.population_costs(points, trial.offsets, noise).sum(axis=1) + np.sum(trial.offsets**2)
        costs += np.sum(precision * (points - mean) ** 2, axis=1)
        strategy.tell(asked, list(np.minimum(costs, 1e300)))

        if costs.min() < lowest:
            lowest = costs.min()
            trial = problem.trial(points[costs.argmin()], trial.offsets)
            new_noise = problem.noise(trial).evened()
            if not new_noise.is_like(noise):  # earlier costs no longer compare
                noise = new_noise
                medians = []
                lowest = cost_of(trial, noise)
                continue
        effort.on_progress(trial)
        medians.append(float(np.median(costs)))
        tolerances = _STALLED_TOLERANCES if _has_stalled(medians, tolerance) else 1
        if np.isfinite(lowest) and medians[-1] < lowest * (1 + tolerances * tolerance):
            return Solution(trial, Stop.FLAT, noise)
    return Solution(trial, Stop.BUDGET if np.isfinite(lowest) else Stop.DIVERGED, noise)


def _strategy(space: Space, start: Array, seed: int) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it asks for matplotlib
        import cma

    random = np.random.default_rng(seed)
    spare = 1 if len(space) == 1 else 0  # the library needs two dimensions
    options = {
        "bounds": [[*space.lower, *[-1.0] * spare], [*space.upper, *[1.0] * spare]],
        "popsize": 6 + int(3 * np.log(len(space) + 1)),  # two more than the library's, for a cost that jumps
        "randn": lambda *shape: random.standard_normal(shape),
        "seed": np.nan,  # leave NumPy's global generator alone
        "verbose": -9,
    }
    return cma.CMAEvolutionStrategy([*start, *[0.0] * spare], _FIRST_SPREAD, options)


def _has_stalled(medians: list[float], tolerance: float) -> bool:
    if len(medians) <= _PATIENCE:
        return False
    return min(medians[-_PATIENCE:]) > min(medians[:-_PATIENCE]) * (1 - tolerance)
