"""Costs that jump, as they do with impacts: telling them from smooth ones, and finding their curvature."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.posterior import Posterior
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.setup import Setup, Trial
from simtrue.solve.solution import Solution

_DISAGREEMENT = 0.5
"""Gradients that differ by this share of their size, in the usual window, are no guide."""
RISE = 0.2
"""Values whose cost is within this share of the least are not told apart."""
_WIDER = 2.0
"""A cloud that ends where the cost has risen by that follows the deepest chance dip, and takes it for curvature."""
_FIRST_RADIUS = 0.1
_LARGEST_RADIUS = 0.5
"""In scales. Further out, the cost is no quadratic."""
_FEWEST_CANDIDATES = 24
_CANDIDATES_PER_TERM = 3
_FLOOR = 0.01
"""The least cost of a window, as a share of the usual one. A window that is matched exactly must not decide alone."""


def is_nonsmooth(setup: Setup, trial: Trial) -> bool:
    """Whether the gradients over a tiny step and over a modest one disagree. Only contacts are suspected of that.

    Without a Jacobian no initial state can be fitted, so this is never said of a robot whose pose is partly unseen.
    """
    experiment = setup.experiment
    if not experiment.plant.contact_pairs or experiment.unseen_heights:
        return False
    space = setup.space
    noise = setup.noise(trial)
    modest = setup.roughened().steps(trial.point)
    near = setup.linearize(trial, noise).gradients[:, : len(space)]
    far = setup.linearize(trial, noise, modest).gradients[:, : len(space)]
    disagreement = np.linalg.norm(near - far, axis=1) / (np.linalg.norm(far, axis=1) + 1e-9)
    return bool(np.median(disagreement) > _DISAGREEMENT)


def smoothed(pilot: Setup, setup: Setup, solution: Solution, seed: int) -> Solution:
    """Fit a quadratic to each window's cost over a cloud of candidates, and move to the minimum of their sum.

    The cloud is wide enough for the bowl to stand out from the jumps. What is left of the jumps scatters the
    windows' gradients, and so widens the intervals, as it should. Each window has its own noise level, which makes
    its χ² the logarithm of its cost, times its samples: a few chaotic windows would otherwise outvote the rest.

    The minimum is also biased, which no resampling shows: from a noisy initial state, a duller contact predicts
    better than the true one. The bias allowance is the distance at which the cost has risen by a fifth.
    """
    space = setup.space
    centre = solution.trial.point
    bias_allowance = _distance_of_rise(pilot, solution.trial, solution.noise)
    radius = np.minimum(_WIDER * bias_allowance, _LARGEST_RADIUS)
    low = np.maximum(-radius, space.lower - centre)
    high = np.minimum(radius, space.upper - centre)
    cloud = low + (high - low) * _latin_hypercube(len(space), seed)

    central = setup.trial(centre)
    noise = setup.noise(central).evened()
    samples = _independent_samples(setup, noise)
    mean_costs = setup.population_costs(centre + cloud, central.offsets, noise) / samples
    hessian, gradients = _quadratic_fit(cloud, samples * np.log(mean_costs + _FLOOR))

    equations = SchurComplement(hessian * (samples / samples.sum())[:, None, None], gradients)
    step = replace(Posterior.around(space, centre, equations), lower=low, upper=high).newton_step()
    return Solution(setup.trial(centre + step), solution.stop, noise, equations.shifted(step), bias_allowance)


def _latin_hypercube(size: int, seed: int) -> Array:
    """(candidate, coordinate) in the unit cube, with enough candidates to fit a quadratic."""
    terms = (size + 1) * (size + 2) // 2
    count = max(_FEWEST_CANDIDATES, _CANDIDATES_PER_TERM * terms)
    levels = (np.arange(count) + 0.5) / count
    return np.random.default_rng(seed).permuted(np.tile(levels, (size, 1)), axis=1).T


def _quadratic_fit(steps: Array, costs: Array) -> tuple[Array, Array]:
    """Fit c + 2 gᵀd + dᵀ H d to each column of `costs`. Gives Σ H, made positive semidefinite, and each g."""
    count, size = steps.shape
    rows, columns = np.triu_indices(size)
    terms = np.column_stack([np.ones(count), 2 * steps, steps[:, rows] * steps[:, columns]])
    finite = np.isfinite(costs).all(axis=1)
    coefficients = np.linalg.lstsq(terms[finite], costs[finite], rcond=None)[0]
    triangle = np.zeros((size, size))
    triangle[rows, columns] = coefficients[1 + size :].sum(axis=1)
    eigenvalues, axes = np.linalg.eigh((triangle + triangle.T) / 2)
    return (axes * np.maximum(eigenvalues, 0)) @ axes.T, coefficients[1 : 1 + size].T


def _independent_samples(setup: Setup, noise: NoiseModel) -> Array:
    """How many each window is worth."""
    samples = np.zeros(len(setup.windows))
    for p, pack in enumerate(setup.packs):
        samples[pack.ids] = np.sum(setup.weights(p) / noise.inflation, axis=(1, 2))
    return np.maximum(samples, 1e-9)


def _distance_of_rise(setup: Setup, trial: Trial, noise: NoiseModel) -> Array:
    """Along each coordinate, about the distance at which the cost has risen by `RISE`. It is taken as quadratic."""
    space = setup.space
    least = setup.window_costs(trial, noise).sum()
    radius = np.full(len(space), _FIRST_RADIUS)
    for _ in range(2):
        points = np.clip(trial.point + np.vstack([np.diag(radius), -np.diag(radius)]), space.lower, space.upper)
        costs = setup.population_costs(points, trial.offsets, noise).sum(axis=1)
        rise = costs.reshape(2, len(space)).mean(axis=0) / least - 1
        correction = np.clip(np.sqrt(RISE / np.maximum(rise, 1e-9)), 0.2, 3)
        radius = np.minimum(radius * correction, _LARGEST_RADIUS)
    return radius
