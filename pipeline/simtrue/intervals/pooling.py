"""Like joints as draws from one distribution, whose mean and scatter the data tells (empirical Bayes).

The K joints' own estimates y have the jackknife's covariance C. With the weights wₖ ∝ 1 / (Cₖₖ + τ²), their mean is
μ = Σ wₖ yₖ. The scatter τ is that at which Σ (yₖ - μ)² / (Cₖₖ + τ²) is as small as chance makes it one time in five,
so that few joints never pass for alike by luck. Each joint then gets the prior

    N(μ, τ² + K wᵀCw).

The second term is the mean's own variance. It is taken K times, since K priors that share one error would otherwise
determine that error. Reference for τ: Paule and Mandel (1982), Consensus values and weighting factors.
"""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from simtrue import progress
from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.identify.estimate import Estimate, Iteration, blocks_of
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.window_lengths import fit_windows
from simtrue.intervals import jackknife
from simtrue.intervals.linalg import TINY
from simtrue.intervals.local import LocalCost
from simtrue.intervals.outliers import outliers
from simtrue.intervals.variation import HARDLY_MOVES
from simtrue.model.likeness import like_groups
from simtrue.model.structure import Pool, Structure
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.owners import own_channels
from simtrue.shooting.problem import problem_of

FEWEST_ALIKE = 3
"""Two joints tell nothing of a scatter."""
_BY_CHANCE = 0.2
_LEAST_SCATTER = 0.1
"""Of the mean. Motors of one batch differ by about this much in friction."""
_ALIKE = 0.5
"""One stands apart only from others whose scatter is below this share of their mean."""
_ITERATIONS = 3
"""It starts at a minimum, and the priors move only what the data hardly holds."""
_SCATTERS = np.geomspace(1e-3, 10, 81)
"""Those that are tried, as shares of the largest estimate."""


def pooled(experiment: Experiment, estimate: Estimate) -> Estimate:
    """The estimate again, under the priors that its `pooled` parameters give each other."""
    structure = _with_pools(experiment, estimate)
    if structure is estimate.structure:
        return estimate
    progress.say("identify: pooling like joints")
    began = time.perf_counter()
    experiment = experiment_of(experiment.job, experiment.aligned, structure=structure)
    experiment = experiment if estimate.contacts else experiment.without_contacts()
    windows = fit_windows(experiment, estimate.window)
    problem = problem_of(experiment, windows, estimate.point, estimate.starts, estimate.memory, estimate.stride)
    solution = least_squares.solve(problem, problem.trial(estimate.point), Effort(_ITERATIONS))
    if solution.equations is None:
        return estimate
    return replace(
        estimate,
        point=solution.trial.point,
        starts=problem.starts(solution.trial.offsets),
        noise=solution.noise,
        blocks=blocks_of(windows, solution.equations),
        history=(*estimate.history, Iteration("like joints pooled", problem.nrmse(solution.trial))),
        structure=structure,
        steps=estimate.steps + experiment.plants.meter.steps,
        seconds=estimate.seconds + time.perf_counter() - began,
    )


def _with_pools(experiment: Experiment, estimate: Estimate) -> Structure:
    """The estimate's structure, with a prior for each `pooled` parameter that has enough like it.

    A joint that hardly moves has no say in its pool, and cannot stand apart.
    """
    space = experiment.space
    index = {
        each.moves[0]: j for j, each in enumerate(space.coordinates) if space.parameters[each.moves[0]].entry.pooled
    }
    groups = [group for group in like_groups(experiment.catalogue, index) if len(group) >= FEWEST_ALIKE]
    if not groups or estimate.nonsmooth or not estimate.converged:
        return estimate.structure
    cost = LocalCost.around(experiment, estimate)
    covariance = jackknife.delete_one(cost.by_group, cost.precision).covariance * np.outer(space.scale, space.scale)
    spread = experiment.outputs.spread
    tells = own_channels(experiment) @ (spread >= HARDLY_MOVES * experiment.outputs.usual_spread(spread))
    values = space.centre + space.scale * estimate.point

    pools = {}
    for group in groups:
        own = np.array([index[name] for name in group])
        telling = own[tells[own]]
        if len(telling) < FEWEST_ALIKE:
            continue
        is_odd = np.isin(own, telling[outliers(values[telling], np.sqrt(np.diag(covariance)[telling]), len(groups))])
        rest = own[tells[own] & ~is_odd]
        mean, sigma = _pool(values[rest], covariance[np.ix_(rest, rest)], float(space.scale[rest].mean()))
        for name, odd in zip(group, is_odd.tolist(), strict=True):
            if not odd or sigma < _ALIKE * abs(mean):
                pools[str(name)] = Pool(mean, sigma, odd)
    return replace(estimate.structure, pools=pools, dispersion=_dispersion(cost))


def _pool(values: Array, covariance: Array, scale: float) -> tuple[float, float]:
    scatters = _SCATTERS[:, None] * max(np.abs(values).max(), _SCATTERS[0] * scale)
    precisions = 1 / (np.diag(covariance) + scatters**2)
    weights = precisions / precisions.sum(axis=1, keepdims=True)
    means = weights @ values
    misfits = np.sum(precisions * (values - means[:, None]) ** 2, axis=1)
    k = min(int(np.sum(misfits > chdtri(len(values) - 1, 1 - _BY_CHANCE))), len(scatters) - 1)
    scatter = max(scatters[k, 0], _LEAST_SCATTER * abs(means[k]))
    return float(means[k]), float(np.sqrt(scatter**2 + len(values) * weights[k] @ covariance @ weights[k]))


def _dispersion(cost: LocalCost) -> float:
    """tr(A⁻¹ Σ gₖgₖᵀ) / tr(A⁻¹H), which is 1 if the noise model is right."""
    textbook = jackknife.textbook_covariance(cost.by_group, cost.precision)
    gradients = cost.by_group.shifted(-textbook @ cost.by_group.gradients.sum(axis=0)).gradients
    return max(float(np.sum(gradients @ textbook * gradients) / max(np.sum(textbook * cost.information), TINY)), 1.0)


def odd_joints(structure: Structure, values: dict[str, float]) -> list[Finding]:
    odd = {name: pool for name, pool in structure.pools.items() if pool.stands_apart}
    return [
        Finding(
            "odd_joint",
            (name,),
            f"{name} is {values[name]:.3g}, where like joints have {pool.mean:.3g} ± {pool.sigma:.2g}. "
            "It was fitted on its own. If those joints are of one type, have this one looked at.",
        )
        for name, pool in odd.items()
    ]
