"""Choosing the estimator and its window, by cross-validation on the fit data.

A right model gives the same values by any of them. A wrong one does not, and the best is then the one that forecasts
best.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.identify import inverse_dynamics, stalls, whole_logs, window_lengths
from simtrue.identify.estimate import Estimate, Iteration, ShootingFit, blocks_of
from simtrue.identify.regression import regress
from simtrue.identify.solvers import Effort, least_squares
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.predict.cross_validation import cross_validated_error, forecast_windows
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.problem import problem_of

WORTH_CHOOSING = 0.03
"""A smaller cross-validated NRMSE is within what the regression's own differentiation costs, so nothing is tried."""
_ITERATIONS = 12
"""For the longer window. It starts from the estimate, so one that needs more has a cost too rugged to trust."""
_TIE = 1.1
"""Within this factor the regression beats the longer window: under feedback, only output error is biased."""


def selected(job: Job, aligned: Aligned, estimate: Estimate) -> Estimate:
    """A window or a solver that the settings name is kept."""
    settings = job.settings.identify
    is_chosen = settings.window or settings.solver != "auto"
    is_settled = estimate.stable or estimate.nonsmooth
    if is_chosen or is_settled or not estimate.converged or not len(estimate.point):
        return estimate

    began = time.perf_counter()
    experiment = experiment_of(job, aligned, structure=estimate.structure)
    if not estimate.contacts:
        experiment = experiment.without_contacts()
    best = (_best if estimate.noise.mostly_correlated else whole_logs.if_right)(experiment, estimate)
    seconds = estimate.seconds + time.perf_counter() - began
    return replace(best, steps=estimate.steps + experiment.plants.meter.steps, seconds=seconds)


def _best(experiment: Experiment, estimate: Estimate) -> Estimate:
    windows = forecast_windows(experiment, estimate)
    errors = {_label(estimate): cross_validated_error(experiment, estimate, windows)}
    least = errors[_label(estimate)]
    if not WORTH_CHOOSING < least < np.inf:
        return estimate

    best = estimate
    for other in _alternatives(experiment, estimate):
        error = cross_validated_error(experiment, other, windows)
        progress.say(f"identify: {_label(other)} forecasts the fit data to {error:.2%}")
        if np.isfinite(error):
            errors[_label(other)] = error
        allowance = _TIE if other.shooting and best is not estimate else 1.0
        if error < allowance * least and error < errors[_label(estimate)]:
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
