"""Choosing the windows' length, by cross-validation on the fit data.

A right model gives the same values with any. A wrong one does not, and the best is then the one that forecasts best.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.identify import whole_logs
from simtrue.predict.cross_validation import cross_validated_error, forecast_windows
from simtrue.problem.experiment import Experiment
from simtrue.problem.setup import setup_of
from simtrue.settings.schema import Identify
from simtrue.solve import least_squares, stalls
from simtrue.solve.estimate import Estimate
from simtrue.solve.solution import Effort
from simtrue.solve.window_lengths import fit_windows

WORTH_CHOOSING = 0.03
"""With a smaller cross-validated NRMSE, nothing else is tried."""
_ITERATIONS = 12
"""Each alternative starts from the estimate, so one that needs more has a cost too rugged to trust."""


def by_best_estimator(experiment: Experiment, estimate: Estimate, options: Identify) -> Estimate:
    """A window or a solver that the options name is kept."""
    is_chosen = options.window or options.solver != "auto"
    is_settled = estimate.stable or estimate.nonsmooth or estimate.structure.filter
    if is_chosen or is_settled or not estimate.converged or not len(estimate.point):
        return estimate
    experiment = estimate.plant_of(experiment)
    if not estimate.noise.mostly_correlated:
        return whole_logs.if_right(experiment, estimate)

    windows = forecast_windows(experiment, estimate)
    errors = {_label(estimate): cross_validated_error(experiment, estimate, windows)}
    if not WORTH_CHOOSING < errors[_label(estimate)] < np.inf:
        return estimate
    other = _with_longer_windows(experiment, estimate)
    if other and np.isfinite(error := cross_validated_error(experiment, other, windows)):
        progress.say(f"identify: {_label(other)} forecast the fit data to {error:.2%}")
        errors[_label(other)] = error
        estimate = min(estimate, other, key=lambda each: errors[_label(each)])
    return replace(estimate, cross_validation=errors)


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
    return f"windows of {estimate.window:.2g} s"
