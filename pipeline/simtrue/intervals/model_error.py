"""The error that is left beyond the sensors' noise, and what it may have done to the values.

A fit absorbs the part of a wrong model's error that its parameters can imitate, and only the rest shows. If that rest
costs E, and the absorbed part is as large, the values are off by a d with dᵀ H d ≈ E. Along coordinate j that reaches

    √(E [(H + Λ)⁻¹]ⱼⱼ).

An error in the data does not pull on a prior. So for the part Λₛ of Λ that the user vouches for, with A = H + Λ,
A⁻¹ (A - Λₛ) A⁻¹ takes the place of A⁻¹.

This is a size, not a bound: an effect that the parameters imitate exactly leaves no error at all.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.refinement import Refinement
from simtrue.intervals.linalg import solve
from simtrue.shooting.experiment import Experiment

_MATTERS_TO_A_VALUE = 0.03
"""An error matters if it could stand for this share of some value, which is about the least width of a range."""
_MATTERS_TO_THE_MOTION = 0.01
"""Or if it is this share of a signal's spread."""
_LEAST_SIZE = 0.1
"""In scales. A value nearer to 0 counts as this large."""
_CONTRADICTS = 2.5
"""In sigmas of a prior. One right prior in eighty is this far off."""


@dataclass(frozen=True)
class ModelError:
    channels: Array
    """(channel,): whether its error is clearly above its noise, and matters."""
    covariance: Array
    """(coordinate, coordinate): that of d, or 0 if no channel's error matters."""


def model_error(experiment: Experiment, estimate: Estimate, refinement: Refinement, identifiable: Array) -> ModelError:
    space = experiment.space
    aligned = experiment.aligned
    excess = refinement.misfit.excess

    noise = estimate.noise
    samples = sum(np.isfinite(segment.measured).sum(axis=0) for segment in aligned.fit)
    cost = np.sum(samples * aligned.weights / noise.inflation * np.minimum(excess / noise.sigma, 1) ** 2)
    cost /= estimate.structure.dispersion
    _, precision = space.prior(estimate.point)
    hessian = estimate.by_shooting().blocks.equations.hessians.sum(axis=0) + np.diag(precision)
    inverse = solve(hessian, np.eye(len(space)))
    vouched = space.stated_sigmas(experiment.job.settings.vouched_for) ** -2.0
    covariance = cost * (inverse - inverse * vouched @ inverse) * np.outer(identifiable, identifiable)

    channels = matters(experiment, estimate.point, excess, covariance)
    return ModelError(channels, covariance * channels.any())


def contradicted_priors(experiment: Experiment, point: Array) -> dict[str, float]:
    """By name, the way back to each prior's mean that the user vouches for and that the estimate lies far from.

    Where error is unexplained, that error may have pulled the value there, so the data does not overrule the prior.
    """
    space = experiment.space
    sigmas = space.stated_sigmas(experiment.job.settings.vouched_for)
    means, _ = space.prior(point)
    is_far = np.abs(point - means) > _CONTRADICTS * sigmas
    here, there = space.at(point), space.at(np.clip(np.where(is_far, means, point), space.lower, space.upper))
    return {name: there[name] - value for name, value in here.items() if is_far.any() and there[name] != value}


def matters(experiment: Experiment, point: Array, excess: Array, covariance: Array) -> Array:
    """(channel,), from each one's error beyond its noise, and from the `covariance` of what the values absorbed."""
    space = experiment.space
    size = np.maximum(np.abs(space.centre / space.scale + point), _LEAST_SIZE)
    moves_a_value = (np.sqrt(np.diag(covariance)) > _MATTERS_TO_A_VALUE * size).any()
    spread = experiment.outputs.usual_spread(experiment.outputs.spread)
    return np.asarray((excess > 0) & (moves_a_value | (excess > _MATTERS_TO_THE_MOTION * spread)))
