"""The error that is left beyond the sensors' noise, and what it may have done to the values.

A fit absorbs the part of a wrong model's error that its parameters can imitate, and only the rest shows. If that rest
costs E, and the absorbed part is as large, the values are off by a d with dᵀ H d ≈ E. Along coordinate j that reaches

    √(E [(H + Λ)⁻¹]ⱼⱼ).

An error in the data does not pull on a prior. So for the part Λₛ of Λ that the user vouches for, with A = H + Λ,
A⁻¹ (A - Λₛ) A⁻¹ takes the place of A⁻¹.

An interval allows for all of that, with the E of the channel that has the most: a value is pulled by its own joint's
error, and not by that of eleven others.

This is a size, not a bound: an effect that the parameters imitate exactly leaves no error at all.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from simtrue.arrays import Array
from simtrue.posterior.posterior import Posterior
from simtrue.problem.experiment import Experiment
from simtrue.problem.noise import NoiseModel
from simtrue.problem.space import Space

MATTERS_TO_A_VALUE = 0.03
"""An error matters if it could stand for this share of some value, which is about the least width of a range."""
_MATTERS_TO_THE_MOTION = 0.01
"""Or if it is this share of a signal's spread."""
_FAR = 2.5
"""In sigmas of a prior. One right prior in eighty is this far off."""
_FALSE_ALARMS = 0.01
"""The chance per fit of contradicting a prior when all are right."""


def costs_of(experiment: Experiment, excess: Array, noise: NoiseModel, samples: Array) -> Array:
    """(channel,): E, from each channel's RMS error beyond its sensor's noise, and its number of samples."""
    independent_samples = samples * experiment.aligned.weights / noise.inflation / experiment.structure.dispersion
    return np.asarray(independent_samples * np.minimum(excess / noise.sigma, 1) ** 2)


def absorbed(space: Space, posterior: Posterior, of_others: Array) -> Array:
    """(coordinate, coordinate): the covariance of d, over E. It pulls no more on `of_others`, the H of other logs."""
    inverse = posterior.covariance
    return np.asarray(inverse - inverse @ (np.diag(space.stated_sigmas**-2.0) + of_others) @ inverse)


def matters(experiment: Experiment, point: Array, excess: Array, variances: Array) -> Array:
    """(channel,), from each one's error beyond its noise, and from the `variances` of what the values absorbed."""
    moves_a_value = (np.sqrt(variances) > MATTERS_TO_A_VALUE * experiment.space.sizes(point)).any()
    spread = experiment.outputs.usual_spread(experiment.outputs.spread)
    return np.asarray((excess > 0) & (moves_a_value | (excess > _MATTERS_TO_THE_MOTION * spread)))


def far_from_priors(space: Space, point: Array) -> dict[str, float]:
    """By name, the way back to each mean of a prior that the user stated and that a range would not reach.

    Where error is unexplained, that error may have pulled the value there, so the data does not overrule the prior.
    """
    return _back_to_priors(space, point, _FAR * space.stated_sigmas)


def contradicted_priors(space: Space, point: Array, covariance: Array) -> dict[str, float]:
    """The same, of those that are further off than chance puts any of the n: z √(σ_prior² + σ_estimate²).

    z is the normal's two-sided quantile at `_FALSE_ALARMS` / n.
    """
    stated = max(np.isfinite(space.stated_sigmas).sum(), 1)
    z = -ndtri(_FALSE_ALARMS / 2 / stated)
    return _back_to_priors(space, point, z * np.sqrt(space.stated_sigmas**2 + np.diag(covariance)))


def _back_to_priors(space: Space, point: Array, distances: Array) -> dict[str, float]:
    means, _ = space.prior(point)
    is_far = np.abs(point - means) > distances
    if not is_far.any():
        return {}
    here = space.at(point)
    there = space.at(space.clipped(np.where(is_far, means, point)))
    return {name: there[name] - value for name, value in here.items() if there[name] != value}
