"""The error that is left beyond the sensors' noise, and what it may have done to the values.

A fit absorbs the part of a wrong model's error that its parameters can imitate, and only the rest shows. If that rest
costs E, and the absorbed part is as large, the values are off by a d with dᵀ H d ≈ E. Along coordinate j that reaches

    √(E [(H + Λ)⁻¹]ⱼⱼ).

An error in the data does not pull on a prior. So for the part Λₛ of Λ that the user vouches for, with A = H + Λ,
A⁻¹ (A - Λₛ) A⁻¹ takes the place of A⁻¹.

This is a size, not a bound: an effect that the parameters imitate exactly leaves no error at all.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.posterior import Posterior
from simtrue.problem.experiment import Experiment
from simtrue.problem.noise import NoiseModel
from simtrue.problem.space import Space

_MATTERS_TO_A_VALUE = 0.03
"""An error matters if it could stand for this share of some value, which is about the least width of a range."""
_MATTERS_TO_THE_MOTION = 0.01
"""Or if it is this share of a signal's spread."""
_CONTRADICTS = 2.5
"""In sigmas of a prior. One right prior in eighty is this far off."""


def cost_of(experiment: Experiment, excess: Array, noise: NoiseModel, samples: Array) -> float:
    """E, from each channel's RMS error beyond its sensor's noise, and its number of samples."""
    independent_samples = samples * experiment.aligned.weights / noise.inflation / experiment.structure.dispersion
    return float(np.sum(independent_samples * np.minimum(excess / noise.sigma, 1) ** 2))


def absorbed(space: Space, posterior: Posterior, cost: float, of_others: Array) -> Array:
    """(coordinate, coordinate): the covariance of d. It pulls no more on `of_others`, the H of other kinds of log."""
    inverse = posterior.covariance
    return np.asarray(cost * (inverse - inverse @ (np.diag(space.stated_sigmas**-2.0) + of_others) @ inverse))


def matters(experiment: Experiment, point: Array, excess: Array, variances: Array) -> Array:
    """(channel,), from each one's error beyond its noise, and from the `variances` of what the values absorbed."""
    moves_a_value = (np.sqrt(variances) > _MATTERS_TO_A_VALUE * experiment.space.sizes(point)).any()
    spread = experiment.outputs.usual_spread(experiment.outputs.spread)
    return np.asarray((excess > 0) & (moves_a_value | (excess > _MATTERS_TO_THE_MOTION * spread)))


def contradicted_priors(space: Space, point: Array) -> dict[str, float]:
    """By name, the way back to each mean of a prior that the user stated and that the estimate lies far from.

    Where error is unexplained, that error may have pulled the value there, so the data does not overrule the prior.
    """
    means, _ = space.prior(point)
    is_far = np.abs(point - means) > _CONTRADICTS * space.stated_sigmas
    if not is_far.any():
        return {}
    here = space.at(point)
    there = space.at(space.clipped(np.where(is_far, means, point)))
    return {name: there[name] - value for name, value in here.items() if there[name] != value}
