"""Costs that jump, as they do with impacts: telling them from smooth ones, and finding their curvature."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.normal import Reduced, bounded_step
from simtrue.identify.problem import Problem, Trial
from simtrue.identify.solvers import Solution
from simtrue.identify.weights import Noise

_WIDER = 2.0
"""A cloud that ends where the cost has risen by a fifth follows the deepest chance dip, and takes it for curvature."""
_FLOOR = 0.01
"""The least cost of a window, as a share of the usual one. A window that is matched exactly must not decide alone."""


def is_rough(problem: Problem, trial: Trial) -> bool:
    """Whether slopes over a tiny step and over a modest one disagree. Only contacts are suspected of that.

    Without slopes no initial state can be fitted, so this is never said of a robot whose pose is partly unseen.
    """
    setup = problem.setup
    if not setup.plant.touching() or setup.unseen_heights:
        return False
    noise, space = problem.noise(trial), problem.space
    wide = np.where(trial.point + 0.05 <= space.upper, 0.05, -0.05)
    near, far = (problem.linearize(trial, noise, steps).gradients[:, : len(space)] for steps in (None, wide))
    return bool(np.median(np.linalg.norm(near - far, axis=1) / (np.linalg.norm(far, axis=1) + 1e-9)) > 0.5)


def smoothed(pilot: Problem, problem: Problem, solution: Solution, seed: int) -> Solution:
    """Fit a quadratic to each window's cost over a cloud of candidates, and move to the minimum of their sum.

    The cloud is wide enough for the bowl to stand out from the jumps. What is left of the jumps scatters the
    windows' gradients, and so widens the intervals, as it should. Each window has its own noise level, which makes
    its χ² the logarithm of its cost, times its samples: a few chaotic windows would otherwise outvote the rest.

    The minimum is also biased, which no resampling shows: from a noisy initial state, a duller contact predicts
    better than the true one. Values whose cost is within a fifth of the least are therefore not told apart.
    """
    space, centre, size = problem.space, solution.trial.point, len(problem.space)
    blur = _radius(pilot, solution.trial, solution.noise)
    radius = np.minimum(_WIDER * blur, 0.5)
    low, high = np.maximum(-radius, space.lower - centre), np.minimum(radius, space.upper - centre)
    rows, columns = np.triu_indices(size)
    random = np.random.default_rng(seed)
    count = max(24, 3 * (1 + size + len(rows)))
    shares = random.permuted(np.tile((np.arange(count) + 0.5) / count, (size, 1)), axis=1).T
    cloud = low + (high - low) * shares
    first = problem.trial(centre)
    noise = problem.noise(first)
    samples = _samples(problem, noise)
    costs = samples * np.log(problem.population_costs(centre + cloud, first.offsets, noise) / samples + _FLOOR)
    sound = np.isfinite(costs).all(axis=1)
    terms = np.column_stack([np.ones(count), 2 * cloud, cloud[:, rows] * cloud[:, columns]])
    fitted = np.linalg.lstsq(terms[sound], costs[sound], rcond=None)[0]
    hessian = np.zeros((size, size))
    hessian[rows, columns] = fitted[1 + size :].sum(axis=1)
    spectrum, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    hessian = (axes * np.maximum(spectrum, 0)) @ axes.T
    gradients = fitted[1 : 1 + size].T
    mean, precision = space.prior(centre)
    step = bounded_step(hessian + np.diag(precision), gradients.sum(axis=0) + precision * (centre - mean), low, high)
    curvature = Reduced(hessian * (samples / samples.sum())[:, None, None], gradients).shifted(step)
    moved = problem.trial(centre + step)
    problem.on_progress(moved)
    return Solution(moved, solution.stop, noise, curvature, blur)


def _samples(problem: Problem, noise: Noise) -> Array:
    """How many independent samples each window is worth."""
    samples = np.zeros(len(problem.windows))
    for p, one in enumerate(problem.packs):
        samples[one.ids] = np.sum(problem.weights(p) / noise.inflation, axis=(1, 2))
    return np.maximum(samples, 1e-9)


def _radius(problem: Problem, trial: Trial, noise: Noise) -> Array:
    """Along each coordinate, about the distance at which the cost has risen by a fifth."""
    space, size = problem.space, len(problem.space)
    base, radius = problem.window_costs(trial, noise).sum(), np.full(size, 0.1)
    for _ in range(2):
        points = np.clip(trial.point + np.vstack([np.diag(radius), -np.diag(radius)]), space.lower, space.upper)
        rise = (
            problem.population_costs(points, trial.offsets, noise).sum(axis=1).reshape(2, size).mean(axis=0) / base - 1
        )
        radius = np.minimum(radius * np.clip(np.sqrt(0.2 / np.maximum(rise, 1e-9)), 0.2, 3), 0.5)
    return radius
