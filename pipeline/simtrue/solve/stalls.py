"""Whether least squares stopped at a minimum, or only where it could go no further."""

from __future__ import annotations

import numpy as np

from simtrue.posterior.posterior import Posterior
from simtrue.problem.setup import USELESS, Setup
from simtrue.solve.solution import Solution, Stop

_CLEAR_SHARE = 0.25
"""Of the cost. Where kinks from friction or contact end a search, about a thousandth is left."""
_SIGNIFICANT = 3.0
"""Standard errors. A reduction that one or two windows promise is theirs alone, as from a stick-slip event."""
_LEAST_COST = 1 / _CLEAR_SHARE
"""A fit to data without noise leaves less. A reduction below 1 in χ² moves no value by its standard error."""


def stop_of(setup: Setup, solution: Solution) -> Stop:
    """The solver's own reason, unless it stopped short. One that ends on a small step with white residuals has not."""
    if not solution.stop.converged or not len(setup.space):
        return solution.stop
    if solution.stop is Stop.SMALL_STEP and not setup.leaves_more_than_noise(solution.trial):
        return solution.stop
    if setup.experiment.structure.chatters and setup.nrmse(solution.trial) > USELESS:
        return Stop.ROUGH
    share, significance = untaken_reduction(setup, solution)
    return Stop.STALLED if share > _CLEAR_SHARE and significance > _SIGNIFICANT else solution.stop


def untaken_reduction(setup: Setup, solution: Solution) -> tuple[float, float]:
    """The share of the cost that the Gauss-Newton step d would remove, and how far the windows agree on that.

    Their agreement is the step's length over its standard error, by the jackknife. Without window k, the best step
    along d would be longer by the share (gₖ + Hₖ d)ᵀd / dᵀ(H - Hₖ) d.
    """
    equations = solution.equations
    if equations is None or len(setup.windows) < 2:
        return 0.0, 0.0
    posterior = Posterior.around(setup.space, solution.trial.point, equations)
    step = posterior.newton_step()
    reduction = -posterior.change(step)
    cost = setup.window_costs(solution.trial, solution.noise).sum()
    curvatures = equations.hessians @ step @ step
    changes = (equations.gradients @ step + curvatures) / np.maximum(
        posterior.mahalanobis(step) ** 2 - curvatures, 1e-30
    )
    standard_error = np.std(changes) * np.sqrt(len(changes) - 1)
    return float(reduction / max(cost, _LEAST_COST)), float(1 / max(standard_error, 1e-30))
