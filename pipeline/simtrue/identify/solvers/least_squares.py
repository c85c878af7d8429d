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
_STALE = 0.05
"""Slopes are taken anew once most coordinates have moved this far, or a step did not do what they promised."""


@dataclass
class _Damping:
    states: Array
    parameters: float = 0.0

    def relax(self) -> None:
        self.parameters = self.parameters / 30 if self.parameters > 1e-7 else 0.0

    def stiffen(self) -> None:
        self.parameters = max(10 * self.parameters, 1e-4)


@dataclass(frozen=True)
class _Step:
    point: Array
    offsets: Array
    hoped: Array
    """Each window's change in cost, by the linear model."""
    prior_change: float
    size: float
    """The parameters' move, as χ²: about 1 per standard error squared."""

    @property
    def expected(self) -> float:
        return float(-self.hoped.sum()) - self.prior_change


def solve(problem: Problem, trial: Trial, effort: Effort) -> Solution:
    noise = used = problem.noise(trial)
    if trial.failed.any():
        return Solution(trial, Stop.DIVERGED, noise)
    damping, slow, sloped, faithful, fresh = _Damping(np.zeros(len(problem.windows))), 0, trial, False, True
    for _ in range(effort.iterations):
        normal, costs = problem.linearize(trial, noise, at=sloped), problem.window_costs(trial, noise)
        last = _plan(problem, trial, normal, _Damping(np.zeros(len(costs))))
        near = last.size < max(len(last.point), 1) and _reach(last.point - trial.point) < _STALE / 2
        if faithful and near and last.expected < 0.02 * costs.sum() and (effort.rough or slow or noise.is_final(used)):
            # The last step did what the linear model said, and this one is within a standard error: no need to try it.
            final = Trial(last.point, last.offsets, trial.errors, trial.failed)
            return Solution(final, Stop.SMALL_STEP, noise, normal.eliminate()[0].shifted(last.point - trial.point))
        better, gain, expected = _descend(problem, trial, costs, noise, normal, damping, fresh, not effort.rough)
        curvature = normal.eliminate()[0].shifted(better.point - trial.point)
        faithful = abs(gain - expected) < 0.25 * expected + _NEGLIGIBLE
        trial, used, noise = better, noise, problem.noise(better)
        problem.on_progress(trial)
        slow = slow + 1 if gain < max(3 * _NEGLIGIBLE, 3e-4 * costs.sum()) else 0
        if slow == 2 or (gain <= 0 and fresh) or (effort.rough and 0 < gain < 0.05 * costs.sum()):
            return Solution(trial, Stop.FLAT, used, curvature)
        moved = _reach(trial.point - sloped.point)
        fresh = fresh and moved < _STALE / 25 and gain < 0.005 * costs.sum()  # new slopes would be the same
        if not fresh and (not faithful or moved > _STALE):
            sloped, fresh = trial, True
    return Solution(trial, Stop.BUDGET, used, curvature)


def _reach(move: Array) -> float:
    """How far most coordinates moved. The few that the data does not hold may go far, and change little."""
    return float(np.quantile(np.abs(move), 0.8)) if len(move) else 0.0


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


def _restarted(problem: Problem, trial: Trial, noise: Noise, ids: Array) -> Trial:
    """With these windows' initial states fitted anew on their first moments, at the true timestep, where that helps.

    A light joint answers to its initial state within a few steps. Slopes at a longer timestep miss that, and taking
    the whole Jacobian again would not mend it.
    """
    if problem.jacobian.stride == 1 or not len(ids) or trial.failed.any():
        return trial
    heads, offsets = problem.heads(ids, trial.point), trial.offsets.copy()
    offsets[ids] = settle(heads, heads.trial(trial.point, offsets[ids]), noise, 3).offsets
    other = problem.trial(trial.point, offsets)
    return problem.mix(trial, other, problem.window_costs(other, noise) < problem.window_costs(trial, noise))


def _plan(problem: Problem, trial: Trial, normal: Normal, damping: _Damping) -> _Step:
    space, point = problem.space, trial.point
    mean, precision = space.prior(point)
    reduced, response = normal.eliminate(damping.states)
    hessian = reduced.hessians.sum(axis=0) + np.diag(precision)
    gradient = reduced.gradients.sum(axis=0) + precision * (point - mean)
    damped = hessian + damping.parameters * np.diag(np.diag(hessian))
    step = bounded_step(damped, gradient, space.lower - point, space.upper - point)
    state_steps = -response @ np.append(step, 1.0)
    return _Step(
        point=np.clip(point + step, space.lower, space.upper),
        offsets=trial.offsets + state_steps,
        hoped=normal.change(step, state_steps),
        prior_change=float(np.sum(precision * ((point + step - mean) ** 2 - (point - mean) ** 2))),
        size=float(step @ hessian @ step),
    )


def _descend(
    problem: Problem,
    trial: Trial,
    costs: Array,
    noise: Noise,
    normal: Normal,
    damping: _Damping,
    fresh: bool,
    thorough: bool,
) -> tuple[Trial, float, float]:
    """The first damped step that lowers the cost, with the gain and the gain expected; or `trial` and no gain."""
    for _ in range(8 if fresh else 1):
        step = _plan(problem, trial, normal, damping)
        moved = problem.trial(step.point, step.offsets)
        after = problem.window_costs(moved, noise)
        expected, shortfall = step.expected, after - costs - step.hoped
        if thorough and shortfall.sum() > 0.2 * expected and _reach(step.point - trial.point) < _STALE:
            moved = _restarted(problem, moved, noise, np.flatnonzero(shortfall > 0.25 * np.abs(step.hoped) + 20))
            after, before = problem.window_costs(moved, noise), after
            expected = expected if (after == before).all() else max(expected, float(np.sum(costs - after)))
        if (missed := after > np.maximum(costs, costs + step.hoped) * 1.02 + 1).any():
            still = problem.trial(moved.point, trial.offsets)
            missed &= problem.window_costs(still, noise) < after
            moved = problem.mix(moved, still, missed)
            after = problem.window_costs(moved, noise)
        gain = float(np.sum(costs - after)) - step.prior_change
        eased = damping.states / 10 * (damping.states > 1e-5) if gain > 0 else damping.states
        damping.states = np.where(missed, np.maximum(10 * damping.states, 1e-2), eased)
        if gain > 0:
            if gain > 0.3 * step.expected:
                damping.relax()
            return moved, gain, expected
        if step.expected < max(_NEGLIGIBLE, 1e-4 * costs.sum()) or not fresh:
            break
        damping.stiffen()
        damping.states = np.maximum(damping.states, damping.parameters)
    return trial, 0.0, step.expected
