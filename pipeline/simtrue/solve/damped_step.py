"""One step of Levenberg-Marquardt: planning it from the normal equations, and damping it until the cost falls."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.posterior import Posterior
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import NormalEquations
from simtrue.problem.problem import Problem
from simtrue.problem.setup import Trial
from simtrue.problem.space import Space
from simtrue.solve.initial_states import refit_on_first_moments

NEGLIGIBLE = 0.1
"""A change in χ² that moves no estimate by more than a third of its standard error."""
STALE = 0.05
"""The Jacobian is taken anew once most coordinates have moved this many scales."""
_MOST_COORDINATES = 0.8
_ATTEMPTS = 8
"""With ten times the damping at each, the last is a very short step down the gradient."""
_NOT_WORTH_DAMPING = 1e-4
"""A step that would lower the cost by less than this share."""
_GOOD_GAIN_RATIO = 0.3
"""The actual reduction over the predicted one, above which the damping is eased."""
_GAIN_RATIO_TOLERANCE = 0.25
"""The linear model holds while the actual reduction is within this share of the predicted one."""
_SHORTFALL = 0.2
"""A short step that misses this share of its predicted reduction points to wrong initial states."""
_WINDOW_SHORTFALL = 0.25
_WINDOW_CHANCE = 20
"""A window is to blame if it misses that share of its own predicted change, and this much χ² more."""
_WORSE = 1.02
"""A window whose cost rose by this factor, and by 1 in χ², is tried with its old initial state."""


@dataclass
class Damping:
    """Marquardt's λ, which multiplies the Hessian's diagonal. It is 0 for as long as Gauss-Newton does well."""

    states: Array
    """Per window."""
    parameters: float = 0.0

    @classmethod
    def none(cls, windows: int) -> Damping:
        return cls(np.zeros(windows))

    def ease(self) -> None:
        self.parameters = self.parameters / 30 if self.parameters > 1e-7 else 0.0

    def stiffen(self) -> None:
        self.parameters = max(10 * self.parameters, 1e-4)
        self.states = np.maximum(self.states, self.parameters)

    def adapt_states(self, overshot: Array, succeeded: bool) -> None:
        """Stiffen the windows that overshot, and after a step that succeeded ease the others."""
        others = self.states / 10 * (self.states > 1e-5) if succeeded else self.states
        self.states = np.where(overshot, np.maximum(10 * self.states, 1e-2), others)


@dataclass(frozen=True)
class PlannedStep:
    point: Array
    offsets: Array
    window_changes: Array
    """In each window's cost, by the linear model."""
    prior_change: float

    @property
    def predicted_reduction(self) -> float:
        return float(-self.window_changes.sum()) - self.prior_change


@dataclass(frozen=True)
class Step:
    trial: Trial
    reduction: float
    predicted: float

    @property
    def was_as_predicted(self) -> bool:
        return abs(self.reduction - self.predicted) < _GAIN_RATIO_TOLERANCE * self.predicted + NEGLIGIBLE


def reach(move: Array) -> float:
    """How far most coordinates moved. The few that the data does not hold may go far, and change little."""
    return float(np.quantile(np.abs(move), _MOST_COORDINATES)) if len(move) else 0.0


def plan_step(space: Space, trial: Trial, equations: NormalEquations, damping: Damping) -> PlannedStep:
    """The minimum within the bounds of the damped linear model, with the prior."""
    complement, response = equations.eliminate_states(damping.states)
    posterior = Posterior.around(space, trial.point, complement)
    step = posterior.newton_step(damping.parameters)
    state_steps = -response @ np.append(step, 1.0)
    return PlannedStep(
        point=space.clipped(trial.point + step),
        offsets=trial.offsets + state_steps,
        window_changes=equations.predicted_change(step, state_steps),
        prior_change=posterior.prior_change(step),
    )


def descend(
    problem: Problem,
    trial: Trial,
    costs: Array,
    noise: NoiseModel,
    equations: NormalEquations,
    damping: Damping,
    jacobian_is_current: bool,
    thorough: bool,
) -> Step:
    """The first damped step that lowers the cost; or else `trial`, with no reduction. This adapts `damping`.

    An old Jacobian gets one attempt, since a new one is a likelier cure than damping.
    """
    for _ in range(_ATTEMPTS if jacobian_is_current else 1):
        plan = plan_step(problem.space, trial, equations, damping)
        moved = problem.trial(plan.point, plan.offsets)
        after = problem.window_costs(moved, noise)
        predicted = plan.predicted_reduction

        shortfall = after - costs - plan.window_changes
        if thorough and shortfall.sum() > _SHORTFALL * predicted and reach(plan.point - trial.point) < STALE:
            to_blame = shortfall > _WINDOW_SHORTFALL * np.abs(plan.window_changes) + _WINDOW_CHANCE
            moved = problem.revised(refit_on_first_moments, moved, noise, to_blame)
            refitted = problem.window_costs(moved, noise)
            if (refitted != after).any():
                predicted = max(predicted, float(np.sum(costs - refitted)))
            after = refitted

        overshot = after > np.maximum(costs, costs + plan.window_changes) * _WORSE + 1
        if overshot.any():
            with_old_states = problem.trial(moved.point, trial.offsets)
            overshot &= problem.window_costs(with_old_states, noise) < after
            moved = problem.mix(moved, with_old_states, overshot)
            after = problem.window_costs(moved, noise)

        reduction = float(np.sum(costs - after)) - plan.prior_change
        damping.adapt_states(overshot, succeeded=reduction > 0)
        if reduction > 0:
            if reduction > _GOOD_GAIN_RATIO * plan.predicted_reduction:
                damping.ease()
            return Step(moved, reduction, predicted)
        if plan.predicted_reduction < max(NEGLIGIBLE, _NOT_WORTH_DAMPING * costs.sum()) or not jacobian_is_current:
            break
        damping.stiffen()
    return Step(trial, 0.0, plan.predicted_reduction)
