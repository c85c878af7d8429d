"""Regression on inverse dynamics, as an estimator of its own (an equation-error method).

Output error is the better estimator where the model is right. Where it is not, and the logged torque comes from a
feedback loop, that torque holds the loop's answer to all that the model lacks. Short rollouts under it then favour an
inertia that is too large, which damps their response. The regression has no rollout, and so not that bias.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.identify import inverse_dynamics
from simtrue.identify.estimate import Blocks, blocks_of
from simtrue.identify.inverse_dynamics import Sample
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.normal_equations import SchurComplement, bounded_step

SAMPLES = 400
"""At most. They do not overlap, and each costs one call of `mj_inverse` per coordinate."""
_ITERATIONS = 3
"""The cost is linear in most parameters, so further ones would only settle each joint's weight."""


def regress(experiment: Experiment, point: Array) -> tuple[Array, Blocks] | None:
    """The estimate, starting from `point`, with each block's normal equations; None if there are too few samples."""
    samples = inverse_dynamics.samples_of(experiment, SAMPLES)
    if len(samples) < inverse_dynamics.FEWEST_SAMPLES:
        return None
    space = experiment.space
    point = inverse_dynamics.start(experiment, point)
    for _ in range(_ITERATIONS):
        equations, _ = normal_equations(experiment, samples, point)
        mean, precision = space.prior(point)
        hessian = equations.hessians.sum(axis=0) + np.diag(precision)
        gradient = equations.gradients.sum(axis=0) + precision * (point - mean)
        step = bounded_step(hessian, gradient, space.lower - point, space.upper - point)
        point = point + step
    return point, blocks_of([sample.window for sample in samples], equations.shifted(step))


def normal_equations(experiment: Experiment, samples: list[Sample], point: Array) -> tuple[SchurComplement, Array]:
    """Each sample's, and its cost. A joint's mismatch counts in units of its own spread."""
    weights = np.sqrt([experiment.conditions.weights[sample.log] for sample in samples])[:, None]
    mismatch = inverse_dynamics.mismatch(experiment, samples, point)
    whitening = weights / (mismatch.std(axis=0) + 1e-12)
    steps = experiment.space.steps(point)
    moved = np.stack([inverse_dynamics.mismatch(experiment, samples, point + move) for move in np.diag(steps)], -1)
    jacobian = (moved - mismatch[..., None]) / steps * whitening[..., None]  # (sample, joint, coordinate)
    equations = SchurComplement(jacobian.mT @ jacobian, np.einsum("sjc,sj->sc", jacobian, mismatch * whitening))
    return equations, np.sum((mismatch * whitening) ** 2, axis=1)
