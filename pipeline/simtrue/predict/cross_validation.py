"""Forecasts of the fit data, each by the estimate that the other blocks give: one Gauss-Newton step away."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.problem.experiment import Experiment
from simtrue.problem.space import Space
from simtrue.problem.windows import Window, cut, evenly_spaced, staggered
from simtrue.solve.estimate import Estimate

_FORECASTS = 64
_MOST_OVERLAP = 4
"""Where a forecast starts decides much of its error, so short logs are forecast from several starts to a horizon."""


def forecast_windows(experiment: Experiment, estimate: Estimate, longest: float = math.inf) -> list[Window]:
    segments = [segment for segment in experiment.aligned.fit if experiment.conditions.weights[segment.log] > 0]
    windows = windows_for(experiment, estimate, segments)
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


def without_blocks(left_out: Array, space: Space, estimate: Estimate) -> Array:
    """The point that the other blocks give."""
    return np.asarray(estimate.point + estimate.posterior(space).without(left_out).newton_step())
