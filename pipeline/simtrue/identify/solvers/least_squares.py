"""Bounded Levenberg-Marquardt over the parameters and every window's initial state.

The states are eliminated by Schur complement, and each has its own damping, so that one window with a stick-slip
event cannot hold the others back. Weights follow the residuals from step to step. Nothing is simulated outside
the bounds.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.normal import Normal, bounded_step
from simtrue.identify.problem import Problem, Trial
from simtrue.identify.solvers.solution import Effort, Solution, Stop
from simtrue.identify.weights import Noise

_NEGLIGIBLE = 0.1
"""A change in χ² that moves no estimate by more than a third of its standard error."""


@dataclass
class _Damping:
    states: Array
    parameters: float = 0.0

    def relax(self) -> None:
        self.parameters = self.parameters / 30 if self.parameters > 1e-7 else 0.0

    def stiffen(self) -> None:
        self.parameters = max(10 * self.parameters, 1e-4)


def solve(problem: Problem, trial: Trial, effort: Effort) -> Solution:
    noise = problem.noise(trial)
    if trial.failed.any():
        return Solution(trial, Stop.DIVERGED, noise)
    damping, slow = _Damping(np.zeros(len(problem.windows))), 0
    for _ in range(effort.iterations):
        normal = problem.linearize(trial, noise)
        cost = problem.window_costs(trial, noise).sum()
        undamped = damping.parameters == 0
        better, gain, expected = _descend(problem, trial, noise, normal, damping)
        curvature = normal.eliminate()[0].shifted(better.point - trial.point)
        trial, used, noise = better, noise, problem.noise(better)
        problem.on_progress(trial)
        slow = slow + 1 if gain < max(3 * _NEGLIGIBLE, 3e-4 * cost) else 0
        if undamped and not damping.parameters and abs(gain - expected) < 5 * _NEGLIGIBLE and noise.is_like(used):
            return Solution(trial, Stop.SMALL_STEP, used, curvature)  # the linear model held, so this is its minimum
        if gain <= 0 or slow == 2 or (effort.rough and gain < 0.05 * cost):
            return Solution(trial, Stop.FLAT, used, curvature)
    return Solution(trial, Stop.BUDGET, used, curvature)


def settle(problem: Problem, trial: Trial, noise: Noise, iterations: int = 4) -> Trial:
    """Fit the initial states alone."""
    damping = np.zeros(len(problem.windows))
    for _ in range(iterations):
        costs = problem.window_costs(trial, noise)
        _, response = problem.linearize(trial, noise, np.zeros(len(trial.point))).eliminate(damping)
        moved = problem.trial(trial.point, trial.offsets - response[..., -1])
        after = problem.window_costs(moved, noise)
        trial, damping = (
            problem.mix(trial, moved, after < costs),
            np.where(after < costs, damping / 10, 10 * damping + 0.1),
        )
        if np.all(np.isinf(costs) | np.isclose(after, costs, rtol=0.05, atol=1)):
            break
    return trial


def _descend(
    problem: Problem, trial: Trial, noise: Noise, normal: Normal, damping: _Damping
) -> tuple[Trial, float, float]:
    """The first damped step that lowers the cost, with the gain and the gain expected; or `trial` and no gain."""
    space, point = problem.space, trial.point
    mean, precision = space.prior(point)
    costs = problem.window_costs(trial, noise)
    expected = 0.0
    for _ in range(8):
        reduced, response = normal.eliminate(damping.states)
        hessian = reduced.hessians.sum(axis=0) + np.diag(precision)
        gradient = reduced.gradients.sum(axis=0) + precision * (point - mean)
        damped = hessian + damping.parameters * np.diag(np.diag(hessian))
        step = bounded_step(damped, gradient, space.lower - point, space.upper - point)
        state_steps = -response @ np.append(step, 1.0)
        prior_change = float(np.sum(precision * ((point + step - mean) ** 2 - (point - mean) ** 2)))
        hoped = costs + normal.change(step, state_steps)
        expected = float(np.sum(costs - hoped)) - prior_change
        moved = problem.trial(np.clip(point + step, space.lower, space.upper), trial.offsets + state_steps)
        after = problem.window_costs(moved, noise)
        if (missed := after > np.maximum(costs, hoped) * 1.02 + 1).any():
            still = problem.trial(moved.point, trial.offsets)
            missed &= problem.window_costs(still, noise) < after
            moved = problem.mix(moved, still, missed)
            after = problem.window_costs(moved, noise)
        gain = float(np.sum(costs - after)) - prior_change
        eased = damping.states / 10 * (damping.states > 1e-5)
        damping.states = np.where(missed, np.maximum(10 * damping.states, 1e-2), eased if gain > 0 else damping.states)
        if gain > 0:
            if gain > 0.3 * expected:
                damping.relax()
            return moved, gain, expected
        if expected < _NEGLIGIBLE:
            break
        damping.stiffen()
        damping.states = np.maximum(damping.states, damping.parameters)
    return trial, 0.0, expected
