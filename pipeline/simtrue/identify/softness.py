"""How soft a walker's feet are. Its balance cannot tell, so short forecasts do, with every other value held.

Their error is least near the true softness, but from a rough initial state a softer contact forecasts a little better.
So the value counts as known only to where the squared error has risen by a fifth, as for any cost with impacts. If it
does not rise so far on both sides, as mostly under flat feet, the logs are taken to say nothing.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.names import ParameterName
from simtrue.posterior.jackknife import Z_95
from simtrue.problem.experiment import Experiment
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.predictors import predictor_of
from simtrue.problem.setup import setup_of
from simtrue.problem.windows import evenly_spaced
from simtrue.solve.estimate import Estimate
from simtrue.solve.nonsmooth import RISE
from simtrue.solve.window_lengths import fit_windows

_FACTORS = 1.5 ** np.arange(-2, 5)
"""On the model's `contact_time`."""
_FORECASTS = 100


def with_softness(logged: Experiment, estimate: Estimate) -> Estimate:
    """`logged` has the walks in their logged channels. All the fitted `contact_time`s move together."""
    space = logged.space
    is_softness = np.array([ParameterName(each.moves[0]).prop == "contact_time" for each in space.coordinates], bool)
    if not is_softness.any() or not estimate.converged:
        return estimate
    progress.say("identify: how soft are the feet?")

    def point_at(factor: float) -> Array:
        return space.clipped(np.where(is_softness, (factor - 1) * space.magnitudes(0 * estimate.point), estimate.point))

    windows = evenly_spaced(fit_windows(logged, predictor_of(logged).horizon(0.0, True)), _FORECASTS)
    errors = []
    for point in map(point_at, _FACTORS):
        setup = setup_of(logged, windows, point)
        trial = setup.trial(point)
        errors.append(np.inf if trial.failed.any() else setup.nrmse(trial) ** 2)

    bracket = _bracket(np.log(_FACTORS), np.array(errors))
    if bracket is None:
        return estimate
    low, best, high = (point_at(float(np.exp(x))) for x in bracket)
    return _informed(estimate, best, np.where(is_softness, np.maximum(best - low, high - best) / Z_95, np.inf))


def _bracket(x: Array, errors: Array) -> tuple[float, float, float] | None:
    """Of the parabola through the least error and its neighbours: its minimum, between where it has risen."""
    k = int(errors.argmin())
    limit = (1 + RISE) * errors[k]
    if not ((errors[:k] > limit).any() and (errors[k:] > limit).any() and np.isfinite(errors[k - 1 : k + 2]).all()):
        return None
    curvature, slope, _ = np.polyfit(x[k - 1 : k + 2], errors[k - 1 : k + 2], 2)
    best = -slope / (2 * curvature)
    reach = np.sqrt(RISE * errors[k] / curvature)
    return best - reach, best, best + reach


def _informed(estimate: Estimate, point: Array, sigmas: Array) -> Estimate:
    """At this point, with the walks' blocks sharing the information that gives these standard errors."""
    blocks = estimate.blocks
    shares = blocks.of_walks / blocks.of_walks.sum()
    hessians = blocks.equations.hessians + shares[:, None, None] * np.diag(sigmas**-2.0)
    blocks = replace(blocks, equations=SchurComplement(hessians, blocks.equations.gradients))
    others = tuple(replace(other, point=point, blocks=blocks) for other in estimate.others)
    return replace(estimate, point=point, blocks=blocks, others=others)
