"""Whether least squares stopped at a minimum, or only where it could go no further."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.solvers import Solution, Stop
from simtrue.shooting.normal_equations import bounded_step
from simtrue.shooting.problem import Problem, problem_of
from simtrue.shooting.residuals import residuals_of
from simtrue.shooting.windows import evenly_spaced

_LONGER = 1000
"""The longer finite difference over the usual one: a thousandth of a scale, over which a sound model is linear."""
_LONGEST_STEP = 0.01
"""Scales. Only a step out of a dead zone would be longer."""
_ROUGH = 10.0
"""A Jacobian that is too steep by this factor makes intervals too narrow by as much. Dry friction and sound contacts
give about 1, and a contact solver that is cut short several hundred."""
_SAMPLE_WINDOWS = 8
_SAMPLE_SECONDS = 1.0
"""Of each. Over longer ones, a sound model that is chaotic would look rough too."""
_CLEAR_SHARE = 0.25
"""Of the cost. Where kinks from friction or contact end a search, about a thousandth is left."""
_SIGNIFICANT = 3.0
"""Standard errors. A reduction that one or two windows promise is theirs alone, as from a stick-slip event."""
_LEAST_COST = 1 / _CLEAR_SHARE
"""A fit to data without noise leaves less. A reduction below 1 in χ² moves no value by its standard error."""


def stop_of(problem: Problem, solution: Solution) -> Stop:
    """The solver's own reason, unless it stopped short. One that ends on a small step with white residuals has not."""
    if not solution.stop.converged or not len(problem.space):
        return solution.stop
    if solution.stop is Stop.SMALL_STEP and not problem.leaves_more_than_noise(solution.trial):
        return solution.stop
    if roughness(problem, solution) > _ROUGH:
        return Stop.ROUGH
    share, significance = untaken_reduction(problem, solution)
    return Stop.STALLED if share > _CLEAR_SHARE and significance > _SIGNIFICANT else solution.stop


def roughness(problem: Problem, solution: Solution) -> float:
    """How many times steeper the residuals are over the Jacobian's step h than over a longer one, in the usual window.

        ‖r(u + h) - r(u)‖ / ( ‖r(u + n h) - r(u)‖ / n )

    That is 1 where they are smooth, and n where any change of a value scrambles them alike.
    """
    space = problem.space
    point = solution.trial.point
    ids = evenly_spaced(range(len(problem.windows)), _SAMPLE_WINDOWS)
    starts = problem.starts(solution.trial.offsets)[ids]
    heads = [problem.windows[w].head(_SAMPLE_SECONDS) for w in ids]
    sample = problem_of(problem.experiment, heads, point, starts)
    longer = _LONGER * np.abs(space.steps(point))
    longer = np.where(longer < _LONGEST_STEP * np.maximum(1, np.abs(point)), longer, 0.0)
    longer = np.clip(np.where(point + longer <= space.upper, longer, -longer), space.lower - point, None)
    values = space.values(np.array([point + longer / _LONGER, point + longer, point]))

    ratios: list[Array] = []
    for p, pack in enumerate(sample.packs):
        own = np.repeat(starts[None, pack.ids], 3, axis=0)
        changes, failed = residuals_of(problem.experiment, pack, values, own, problem.stride, against_last=True)
        near, far = np.sqrt(np.sum(sample.weights(p) * (changes[:2] / solution.noise.sigma) ** 2, axis=(2, 3)))
        felt = (far > 0) & ~failed.any(axis=0)
        ratios += list(_LONGER * near[felt] / far[felt])
    return float(np.median(ratios)) if ratios else 1.0


def untaken_reduction(problem: Problem, solution: Solution) -> tuple[float, float]:
    """The share of the cost that the Gauss-Newton step d would remove, and how far the windows agree on that.

    Their agreement is the step's length over its standard error, by the jackknife. Without window k, the best step
    along d would be longer by the share (gₖ + Hₖ d)ᵀd / dᵀ(H - Hₖ) d.
    """
    equations = solution.equations
    if equations is None or len(problem.windows) < 2:
        return 0.0, 0.0
    space = problem.space
    point = solution.trial.point
    mean, precision = space.prior(point)
    hessian = equations.hessians.sum(axis=0) + np.diag(precision)
    gradient = equations.gradients.sum(axis=0) + precision * (point - mean)
    step = bounded_step(hessian, gradient, space.lower - point, space.upper - point)
    reduction = -(2 * gradient + hessian @ step) @ step
    cost = problem.window_costs(solution.trial, solution.noise).sum()
    curvatures = equations.hessians @ step @ step
    changes = (equations.gradients @ step + curvatures) / np.maximum(step @ hessian @ step - curvatures, 1e-30)
    standard_error = np.std(changes) * np.sqrt(len(changes) - 1)
    return float(reduction / max(cost, _LEAST_COST)), float(1 / max(standard_error, 1e-30))
