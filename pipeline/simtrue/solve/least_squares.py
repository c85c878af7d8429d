"""Bounded Levenberg-Marquardt over the parameters and every window's initial state.

The states are eliminated by Schur complement, and each has its own damping, so that one window with a stick-slip
event cannot hold the others back. The noise model follows the residuals from step to step, which makes this
iteratively reweighted least squares. Nothing is simulated outside the bounds.
"""

from __future__ import annotations

from simtrue.arrays import Array
from simtrue.posterior.posterior import Posterior
from simtrue.problem.noise import NoiseModel
from simtrue.problem.problem import Problem
from simtrue.problem.setup import Setup, Trial
from simtrue.solve.damped_step import NEGLIGIBLE, STALE, Damping, descend, plan_step, reach
from simtrue.solve.solution import Effort, Solution, Stop

_TOLERANCE = 0.1
_LOOSE_TOLERANCE = 0.5
"""In standard errors, as the RMS over the coordinates. A Newton step shorter than this is the last.

The loose one will do under white residuals too, since the steps then shrink quadratically.
"""
_LEAST_TOLERANCE = (3 * NEGLIGIBLE) ** 0.5
_SETTLED = 0.02
"""Of the cost. While a step removes more, the initial states are still moving, and the weights with them."""
_FLAT = 3e-4
_FLAT_STEPS = 2
"""Where the cost has kinks, the Newton step never shrinks. So many steps in a row that each remove less than that
share of the cost then end the search."""
_LOOSE = 0.05
"""Of the cost. A loose search ends with a step that removes less, unless three times as much was predicted."""
_SWINGS = 4
"""The noise model can swing between two states, each of which leads to the other. After so many swings it is held."""
_UNMOVED = STALE / 25
_UNCHANGED = 0.005
"""After a move that short, which lowered the cost by less than this share, a new Jacobian would be the same."""


def fit(setup: Setup, point: Array, effort: Effort, offsets: Array | None = None) -> Solution:
    """Solve the problem that has this one setup."""
    problem = Problem([setup])
    return solve(problem, problem.trial(point, offsets), effort)


def solve(problem: Problem, trial: Trial, effort: Effort) -> Solution:
    noise = problem.noise(trial)
    if trial.failed.any():
        return Solution(trial, Stop.DIVERGED, noise)
    previous_noise = noise
    damping = Damping.none(problem.window_count)
    jacobian_at = trial
    jacobian_is_current = True
    flat_steps = 0
    swings = 0

    for _ in range(effort.iterations):
        equations = problem.linearize(trial, noise, jacobian_at)
        costs = problem.window_costs(trial, noise)
        cost = costs.sum()
        posterior = Posterior.around(problem.space, trial.point, equations.schur_complement)
        newton = plan_step(problem.space, trial, equations, Damping.none(problem.window_count))
        tolerance = _tolerance(posterior, _LOOSE_TOLERANCE if effort.loose or noise.is_white else _TOLERANCE)
        move = newton.point - trial.point
        is_last = posterior.mahalanobis(move) <= tolerance and reach(move) < STALE / 2
        is_last &= newton.predicted_reduction < _SETTLED * cost
        is_last &= effort.loose or flat_steps > 0 or noise.is_final(previous_noise)

        step = descend(problem, trial, costs, noise, equations, damping, jacobian_is_current, not effort.loose)
        around_new_point = equations.schur_complement.shifted(step.trial.point - trial.point)
        trial = step.trial
        effort.on_progress(trial)
        if is_last and (step.was_as_predicted or jacobian_is_current):
            stop = Stop.SMALL_STEP if step.was_as_predicted else Stop.FLAT
            return Solution(trial, stop, noise, around_new_point)

        is_flat = step.reduction < max(_FLAT * cost, min(_tolerance(posterior, _TOLERANCE) ** 2, _SETTLED * cost))
        flat_steps = flat_steps + 1 if is_flat else 0
        found_no_descent = step.reduction <= 0 and jacobian_is_current
        gained_little = 0 < step.reduction < _LOOSE * cost and newton.predicted_reduction < 3 * _LOOSE * cost
        if flat_steps == _FLAT_STEPS or found_no_descent or (effort.loose and gained_little):
            return Solution(trial, Stop.FLAT, noise, around_new_point)

        next_noise = noise if swings == _SWINGS else _reweighted(noise, problem.noise(trial))
        if swings < _SWINGS:
            swings = swings + 1 if next_noise.is_like(previous_noise) and not next_noise.is_like(noise) else 0
        previous_noise, noise = noise, next_noise

        moved = reach(trial.point - jacobian_at.point)
        jacobian_is_current = jacobian_is_current and moved < _UNMOVED and step.reduction < _UNCHANGED * cost
        if not jacobian_is_current and (not step.was_as_predicted or moved > STALE):
            jacobian_at = trial
            jacobian_is_current = True
    return Solution(trial, Stop.BUDGET, previous_noise, around_new_point)


def _reweighted(noise: NoiseModel, estimated: NoiseModel) -> NoiseModel:
    """Under a wrong model, the weights change only if they must.

    Otherwise the channel that fits best gains a little weight at each step, until the fit has given up the others.
    """
    return noise if estimated.mostly_correlated and estimated.is_like(noise) else estimated


def _tolerance(posterior: Posterior, standard_errors: float) -> float:
    """As a Mahalanobis distance. The dispersion allows for residuals that are correlated in time."""
    return float(max(standard_errors * (posterior.dispersion * len(posterior.pull)) ** 0.5, _LEAST_TOLERANCE))
