"""Bounded Levenberg-Marquardt over the parameters and every window's initial state.

The states are eliminated by Schur complement, and each has its own damping, so that one window with a stick-slip
event cannot hold the others back. The noise model follows the residuals from step to step, which makes this
iteratively reweighted least squares. Nothing is simulated outside the bounds. docs/method.md has the formulas.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.solvers.damped_step import NEGLIGIBLE, STALE, Damping, descend, plan_step, reach
from simtrue.identify.solvers.solution import Effort, Solution, Stop
from simtrue.shooting.noise import NoiseModel
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.problem import Problem, Trial

_GAIN_RATIO_TOLERANCE = 0.25
"""The linear model holds while the actual reduction is within this share of the predicted one."""
_SAFE_UNTRIED = 0.02
"""A last step is taken without a simulation only if it would lower the cost by less than this share."""
_SLOW = 3e-4
_SLOW_STEPS = 2
"""The search ends after so many steps in a row that each lower the cost by less than that share."""
_WITHIN_SCATTER = 0.02
"""Or by less than this share of `_optimism`. Such a step moves the values by a seventh of their standard errors."""
_LOOSE = 0.05
"""Or, for a loose solution, after one that lowers it by less than this share."""
_MUCH_MORE = 3 * _LOOSE
_SWINGS = 4
"""The noise model can swing between two states, each of which leads to the other. After so many swings it is held."""
_UNMOVED = STALE / 25
_UNCHANGED = 0.005
"""After a move that short, which lowered the cost by less than this share, a new Jacobian would be the same."""


def solve(problem: Problem, trial: Trial, effort: Effort) -> Solution:
    noise = problem.noise(trial)
    if trial.failed.any():
        return Solution(trial, Stop.DIVERGED, noise)
    previous_noise = noise
    damping = Damping.none(problem)
    jacobian_at = trial
    jacobian_is_current = True
    linear_model_held = False
    slow_steps = 0
    swings = 0
    is_cycling = False

    for _ in range(effort.iterations):
        equations = problem.linearize(trial, noise, jacobian_at=jacobian_at)
        costs = problem.window_costs(trial, noise)
        cost = costs.sum()

        full_step = plan_step(problem, trial, equations, Damping.none(problem))
        move = full_step.point - trial.point
        within_standard_error = full_step.chi_square < max(len(move), 1) and reach(move) < STALE / 2
        weights_are_final = effort.loose or slow_steps or noise.is_final(previous_noise)
        is_safe = linear_model_held and full_step.predicted_reduction < _SAFE_UNTRIED * cost
        if within_standard_error and is_safe and weights_are_final:
            final = Trial(full_step.point, full_step.offsets, trial.residuals, trial.failed)
            return Solution(final, Stop.SMALL_STEP, noise, equations.schur_complement.shifted(move))

        step = descend(problem, trial, costs, noise, equations, damping, jacobian_is_current, not effort.loose)
        around_new_point = equations.schur_complement.shifted(step.trial.point - trial.point)
        linear_model_held = abs(step.reduction - step.predicted) < _GAIN_RATIO_TOLERANCE * step.predicted + NEGLIGIBLE
        trial = step.trial
        following = noise if is_cycling else problem.noise(trial)
        swings = swings + 1 if following.is_like(previous_noise) and not following.is_like(noise) else 0
        is_cycling = is_cycling or swings == _SWINGS
        previous_noise = noise
        noise = following
        effort.on_progress(trial)

        by_chance = _optimism(problem, full_step.point, equations.schur_complement.shifted(move), previous_noise)
        slow = max(_SLOW, effort.tolerance * noise.mostly_correlated)
        is_slow = step.reduction < max(3 * NEGLIGIBLE, slow * cost, _WITHIN_SCATTER * min(by_chance, cost))
        slow_steps = slow_steps + 1 if is_slow else 0
        found_no_descent = step.reduction <= 0 and jacobian_is_current
        fell_short = effort.patient and full_step.predicted_reduction > _MUCH_MORE * cost
        is_good_enough = effort.loose and 0 < step.reduction < _LOOSE * cost and not fell_short
        if slow_steps == _SLOW_STEPS or found_no_descent or is_good_enough:
            return Solution(trial, Stop.FLAT, previous_noise, around_new_point)

        moved = reach(trial.point - jacobian_at.point)
        jacobian_is_current = jacobian_is_current and moved < _UNMOVED and step.reduction < _UNCHANGED * cost
        if not jacobian_is_current and (not linear_model_held or moved > STALE):
            jacobian_at = trial
            jacobian_is_current = True
    return Solution(trial, Stop.BUDGET, previous_noise, around_new_point)


def _optimism(problem: Problem, point: Array, at_minimum: SchurComplement, noise: NoiseModel) -> float:
    """Σ gₖᵀ A⁻¹ gₖ: how much of the cost the fit takes from the windows' own errors.

    0 where those are noise. And for listed effects: they start far off, and may show only after some slow steps.
    """
    has_listed_effects = problem.experiment.plant.effects and not problem.experiment.job.settings.chooses
    if not noise.mostly_correlated or not len(point) or has_listed_effects:
        return 0.0
    hessian = at_minimum.hessians.sum(axis=0) + np.diag(problem.space.prior(point)[1])
    gradients = at_minimum.gradients - at_minimum.gradients.mean(axis=0)
    return float(np.sum(gradients.T * np.linalg.lstsq(hessian, gradients.T, rcond=None)[0]))


def last_simulated(problem: Problem, start: Trial, effort: Effort) -> Trial:
    """Solve, and return the last trial that was simulated. The solver's own result may be one untried step further."""
    simulated = [start]
    solve(problem, start, replace(effort, on_progress=simulated.append))
    return simulated[-1]
