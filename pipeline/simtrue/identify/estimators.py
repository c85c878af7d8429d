"""Choosing the predictor and its window, by cross-validation on the fit data.

A right model gives the same values by any of them. A wrong one does not, and the best is then the one that forecasts
best.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.identify import whole_logs
from simtrue.predict.cross_validation import cross_validated_error, forecast_windows
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.setup import regression_of, setup_of
from simtrue.settings.schema import Identify
from simtrue.solve import least_squares, stalls
from simtrue.solve.estimate import Estimate, ShootingFit, blocks_of
from simtrue.solve.solution import Effort
from simtrue.solve.window_lengths import fit_windows

WORTH_CHOOSING = 0.03
"""A smaller cross-validated NRMSE is within what the regression's own differentiation costs, so nothing is tried."""
REGRESSION_SAMPLES = 400
"""At most. They do not overlap, and each costs one call of `mj_inverse` per coordinate."""
_HEAD_START = 0.9
"""On the regression's error. Forecasts are rollouts too, so they favour the very bias that it avoids."""
_ITERATIONS = 12
"""Each alternative starts from the estimate, so one that needs more has a cost too rugged to trust."""


def by_best_estimator(experiment: Experiment, estimate: Estimate, options: Identify) -> Estimate:
    """A window or a solver that the options name is kept."""
    is_chosen = options.window or options.solver != "auto"
    is_settled = estimate.stable or estimate.nonsmooth
    if is_chosen or is_settled or not estimate.converged or not len(estimate.point):
        return estimate
    experiment = estimate.plant_of(experiment)
    if not estimate.noise.mostly_correlated:
        return whole_logs.if_right(experiment, estimate)

    windows = forecast_windows(experiment, estimate)
    errors = {_label(estimate): cross_validated_error(experiment, estimate, windows)}
    if not WORTH_CHOOSING < errors[_label(estimate)] < np.inf:
        return estimate
    tried = [estimate]
    for other in (_with_longer_windows(experiment, estimate), regressed(experiment, estimate)):
        if other and np.isfinite(error := cross_validated_error(experiment, other, windows)):
            progress.say(f"identify: {_label(other)} forecasts the fit data to {error:.2%}")
            errors[_label(other)] = error
            tried.append(other)
    best = min(tried, key=lambda each: errors[_label(each)] * (_HEAD_START if each.shooting else 1.0))
    return replace(best, cross_validation=errors)


def regressed(experiment: Experiment, estimate: Estimate) -> Estimate | None:
    """With inverse dynamics as the predictor, if that applies."""
    if not inverse_dynamics.applies(experiment):
        return None
    setup = regression_of(experiment, REGRESSION_SAMPLES)
    solution = least_squares.fit(setup, estimate.point, Effort(_ITERATIONS))
    if solution.equations is None:
        return None
    return replace(
        estimate,
        point=solution.trial.point,
        blocks=blocks_of(setup.windows, solution.equations),
        solver=setup.predictor.name,
        shooting=ShootingFit(estimate.point, estimate.blocks),
    )


def _with_longer_windows(experiment: Experiment, estimate: Estimate) -> Estimate | None:
    """None if there are none, or their fit does not converge."""
    if not estimate.longer:
        return None
    length, *longer = estimate.longer
    setup = setup_of(experiment, fit_windows(experiment, length), estimate.point, stride=estimate.stride)
    solution = least_squares.fit(setup, estimate.point, Effort(_ITERATIONS))
    if not stalls.stop_of(setup, solution).converged:
        return None
    moved = estimate.moved_to(setup, solution, f"all data, {len(setup.windows)} × {length:.2g} s")
    return replace(moved, stop=str(solution.stop), window=length, longer=tuple(longer))


def _label(estimate: Estimate) -> str:
    return "inverse dynamics" if estimate.shooting else f"windows of {estimate.window:.2g} s"
