"""Choosing the estimator and its window, by cross-validation on the fit data.

A right model gives the same values by any of them. A wrong one does not, and the best is then the one that forecasts
best. Each forecast is made with the estimate that the other blocks give, one Gauss-Newton step from the whole's.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.identify import inverse_dynamics, stalls, window_lengths
from simtrue.identify.estimate import Estimate, Iteration, ShootingFit, blocks_of
from simtrue.identify.regression import regress
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.stage import identify
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.normal_equations import bounded_step
from simtrue.shooting.problem import problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.windows import Window, evenly_spaced, staggered

_FORECASTS = 64
_MOST_OVERLAP = 4
"""Where a forecast starts decides much of its error, so short logs are forecast from several starts to a horizon."""
_WORTH_CHOOSING = 0.03
"""A smaller cross-validated NRMSE is within what the regression's own differentiation costs, so nothing is tried."""
_ITERATIONS = 12
"""For the longer window. It starts from the estimate, so one that needs more has a cost too rugged to trust."""


def identify_and_select(job: Job, aligned: Aligned, checkpoints: Path | None = None, key: str = "") -> Estimate:
    """The `identify` stage. A window or a solver that the settings name is kept."""
    estimate = identify(job, aligned, checkpoints, key)
    settings = job.settings.identify
    is_chosen = settings.window or settings.solver != "auto"
    is_settled = estimate.stable or estimate.nonsmooth or not estimate.noise.mostly_correlated
    if is_chosen or is_settled or not estimate.converged or not len(estimate.point):
        return estimate

    began = time.perf_counter()
    experiment = experiment_of(job, aligned)
    if not estimate.contacts:
        experiment = experiment.without_contacts()
    best = _best(experiment, estimate)
    seconds = estimate.seconds + time.perf_counter() - began
    return replace(best, steps=estimate.steps + experiment.plants.meter.steps, seconds=seconds)


def _best(experiment: Experiment, estimate: Estimate) -> Estimate:
    segments = [segment for segment in experiment.aligned.fit if experiment.conditions.weights[segment.log] > 0]
    windows = windows_for(experiment, estimate, segments)
    windows = evenly_spaced(staggered(windows, min(math.ceil(_FORECASTS / len(windows)), _MOST_OVERLAP)), _FORECASTS)
    errors = {_label(estimate): cross_validated_error(experiment, estimate, windows)}
    least = errors[_label(estimate)]
    if not _WORTH_CHOOSING < least < np.inf:
        return estimate

    best = estimate
    for other in _alternatives(experiment, estimate):
        error = cross_validated_error(experiment, other, windows)
        progress.say(f"identify: {_label(other)} forecasts the fit data to {error:.2%}")
        if np.isfinite(error):
            errors[_label(other)] = error
        if error < least:
            best = other
            least = error
    return replace(best, cross_validation=errors)


def _label(estimate: Estimate) -> str:
    return "inverse dynamics" if estimate.shooting else f"windows of {estimate.window:.2g} s"


def _alternatives(experiment: Experiment, estimate: Estimate) -> Iterator[Estimate]:
    longer = [length for length in window_lengths.lengths(experiment) if length > estimate.window]
    if longer and (other := _with_window(experiment, estimate, longer[0])):
        yield other
    if inverse_dynamics.applies(experiment) and (regressed := regress(experiment, estimate.point)):
        point, blocks = regressed
        shooting = ShootingFit(estimate.point, estimate.blocks)
        yield replace(estimate, point=point, blocks=blocks, solver="inverse_dynamics", shooting=shooting)


def _with_window(experiment: Experiment, estimate: Estimate, length: float) -> Estimate | None:
    """None if it does not converge."""
    windows = window_lengths.fit_windows(experiment, length)
    problem = problem_of(experiment, windows, estimate.point, stride=estimate.stride)
    solution = least_squares.solve(problem, problem.trial(estimate.point), Effort(_ITERATIONS))
    if not stalls.stop_of(problem, solution).converged or solution.equations is None:
        return None
    iteration = Iteration(f"all data, {len(windows)} × {length:.2g} s", problem.nrmse(solution.trial))
    return replace(
        estimate,
        point=solution.trial.point,
        stop=str(solution.stop),
        window=length,
        starts=problem.starts(solution.trial.offsets),
        noise=solution.noise,
        blocks=blocks_of(windows, solution.equations),
        history=(*estimate.history, iteration),
    )


def cross_validated_error(experiment: Experiment, estimate: Estimate, windows: list[Window]) -> float:
    """The NRMSE of forecasts of these windows, each by the estimate without the blocks that overlap it."""
    space = experiment.space
    forecast = Forecast(experiment, estimate, windows, space.at(estimate.point))
    if forecast.diverged:
        return np.inf
    points = np.array([_without(window, space, estimate) for window in windows])
    per_window = {name: values[None] for name, values in space.values(points).items()}
    left_out = replace(forecast.trial, residuals=[residuals[0] for residuals in forecast.ensemble(per_window)])
    return experiment.outputs.nrmse(*left_out.squares(forecast.scored), experiment.outputs.spread)


def _without(window: Window, space: Space, estimate: Estimate) -> Array:
    equations = estimate.blocks.equations
    kept = ~estimate.blocks.overlapping(window)
    mean, precision = space.prior(estimate.point)
    hessian = equations.hessians[kept].sum(axis=0) + np.diag(precision)
    gradient = equations.gradients[kept].sum(axis=0) + precision * (estimate.point - mean)
    step = bounded_step(hessian, gradient, space.lower - estimate.point, space.upper - estimate.point)
    return np.asarray(estimate.point + step)
