"""How the error of each `measured` parameter spreads to the others."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.local import LocalCost
from simtrue.model.parameters import Resolved
from simtrue.posterior.linalg import solve
from simtrue.problem.experiment import Experiment
from simtrue.problem.space import Space
from simtrue.settings import Parameter
from simtrue.solve.estimate import Estimate
from simtrue.solve.sample import sample_of_fit

_SECONDS = 20.0
"""Of the fit data that is simulated again. Only a ratio of two Hessians is needed, which a sample gives."""


def measurement_factors(experiment: Experiment, estimate: Estimate, cost: LocalCost) -> Array:
    """(parameter, measured parameter): how each value would differ, had that measurement been one sigma larger."""
    space = cost.space
    sigmas = {name: parameter.entry.sigma for name, parameter in space.parameters.items() if parameter.entry.sigma}
    factors = _direct_effect(space, sigmas)
    if sigmas and len(space) and not estimate.nonsmooth:  # a nonsmooth cost has no Jacobian
        factors += _effect_on_fit(experiment, estimate, cost, sigmas)
    return factors


def _direct_effect(space: Space, sigmas: dict[str, float]) -> Array:
    """On the measured parameter itself, and on those that are tied to it."""
    names = list(space.parameters)
    factors = np.zeros((len(names), len(sigmas)))
    for column, (name, sigma) in enumerate(sigmas.items()):
        factors[names.index(name), column] = sigma
        for follower, (leader, scale) in space.ties.items():
            if leader == name:
                factors[names.index(follower), column] = scale * sigma
    return factors


def _effect_on_fit(experiment: Experiment, estimate: Estimate, cost: LocalCost, sigmas: dict[str, float]) -> Array:
    """The fitted values make up for a wrong measurement.

    Split the Hessian into the fitted coordinates f and the measured ones m. The gradient in f stays 0 at the minimum,
    so a change σ in m moves the values by -G (H_ff + Λ)⁻¹ H_fm σ.
    """
    values = cost.space.at(cost.point)
    freed = {name: Resolved(name, "", Parameter(), cost.space.parameters[name].about) for name in sigmas}
    space = Space(cost.space.parameters | freed, around=values)
    hessian = np.zeros((len(space), len(space)))
    for kind, own in estimate.kinds(experiment):
        sample = sample_of_fit(own.plant_of(kind).rebuilt(space), own, _SECONDS, space.start)
        hessian += sample.linearize(sample.trial(space.start), own.noise).schur_complement.hessians.sum(axis=0)
    index_of = {coordinate.moves[0]: j for j, coordinate in enumerate(space.coordinates)}
    fitted = [index_of[coordinate.moves[0]] for coordinate in cost.space.coordinates]
    measured = [index_of[name] for name in sigmas]

    fitted_hessian = hessian[np.ix_(fitted, fitted)] + cost.by_group.prior
    sensitivity = solve(fitted_hessian, hessian[np.ix_(fitted, measured)])
    scaled_sigmas = np.array(list(sigmas.values())) / space.scale[measured]
    return np.asarray(-(cost.value_jacobian @ sensitivity * scaled_sigmas))
