"""Forecasts of the fit data, each by the estimate that the other blocks give: one Gauss-Newton step away."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.normal_equations import bounded_step
from simtrue.shooting.space import Space
from simtrue.shooting.windows import Window, cut, evenly_spaced, staggered

_FORECASTS = 64
_MOST_OVERLAP = 4
"""Where a forecast starts decides much of its error, so short logs are forecast from several starts to a horizon."""
_FEWEST_RECORDINGS = 4
"""With fewer, leaving one out would take too much of the data, so their stretches are the folds."""


def folds(experiment: Experiment, logs: Sequence[str], most: int) -> Array:
    """Each stretch's fold, from its log: whole recordings if there are several, or else runs of time."""
    files = [patterns.log_names(log, experiment.job.logs)[-1] for log in logs]
    recordings = np.unique(files, return_inverse=True)[1]
    count = recordings.max() + 1
    if count >= _FEWEST_RECORDINGS:
        return np.asarray(recordings * min(count, most) // count)
    return np.arange(len(logs)) * min(len(logs), most) // len(logs)


def forecast_windows(experiment: Experiment, estimate: Estimate, longest: float = math.inf) -> list[Window]:
    segments = [segment for segment in experiment.aligned.fit if experiment.conditions.weights[segment.log] > 0]
    windows = windows_for(estimate, segments)
    if longest < math.inf:
        windows = cut(windows, longest)
    return evenly_spaced(staggered(windows, min(math.ceil(_FORECASTS / len(windows)), _MOST_OVERLAP)), _FORECASTS)


def cross_validated_error(experiment: Experiment, estimate: Estimate, windows: list[Window]) -> float:
    """The NRMSE of forecasts of these windows, each by the estimate without the blocks that overlap it."""
    space = experiment.space
    forecast = Forecast(experiment, estimate, windows, space.at(estimate.point))
    if forecast.diverged:
        return np.inf
    points = np.array([without_blocks(estimate.blocks.overlapping(window), space, estimate) for window in windows])
    per_window = {name: values[None] for name, values in space.values(points).items()}
    packs = list(forecast.ensemble(per_window))
    if any(failed.any() for _, failed in packs):
        return np.inf
    left_out = replace(forecast.trial, residuals=[residuals[0] for residuals, _ in packs])
    return experiment.outputs.nrmse(*left_out.squares(forecast.scored), experiment.outputs.spread)


def in_sample_error(experiment: Experiment, estimate: Estimate, windows: list[Window]) -> float:
    """That of the same forecasts by the estimate itself."""
    forecast = Forecast(experiment, estimate, windows, experiment.space.at(estimate.point))
    if forecast.diverged:
        return np.inf
    return experiment.outputs.nrmse(*forecast.trial.squares(forecast.scored), experiment.outputs.spread)


def without_blocks(left_out: Array, space: Space, estimate: Estimate) -> Array:
    """The point that the other blocks give."""
    equations = estimate.blocks.equations
    kept = ~left_out
    mean, precision = space.prior(estimate.point)
    hessian = equations.hessians[kept].sum(axis=0) + np.diag(precision)
    gradient = equations.gradients[kept].sum(axis=0) + precision * (estimate.point - mean)
    step = bounded_step(hessian, gradient, space.lower - estimate.point, space.upper - estimate.point)
    return np.asarray(estimate.point + step)
