"""Like joints as draws from one distribution, whose mean and scatter the data tells (empirical Bayes).

The K joints' own estimates y have the jackknife's covariance C. With the weights wₖ ∝ 1 / (Cₖₖ + τ²), their mean is
μ = Σ wₖ yₖ. The scatter τ is that at which Σ (yₖ - μ)² / (Cₖₖ + τ²) is as small as chance makes it one time in five,
so that few joints never pass for alike by luck. Each joint then gets the prior

    N(μ, τ² + K wᵀCw).

The second term is the mean's own variance. It is taken K times, since K priors that share one error would otherwise
determine that error. Reference for τ: Paule and Mandel (1982), Consensus values and weighting factors.

A normal prior lets a size go to 0, which no motor's armature does. So each is also bounded by the 95% interval
for one more such joint: that of the log-normal with the mean μ and the variance τ² + wᵀCw.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from simtrue import progress
from simtrue.arrays import Array
from simtrue.identify.encoder_errors import pools_of_biases
from simtrue.model.likeness import like_groups
from simtrue.model.structure import Pool, Structure
from simtrue.posterior import jackknife
from simtrue.posterior.outliers import outliers
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.problem.owners import HARDLY_MOVES, own_channels
from simtrue.solve import least_squares
from simtrue.solve.estimate import Estimate
from simtrue.solve.solution import Effort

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
    if biases := pools_of_biases(experiment, estimate):
        structure = replace(structure, pools={**structure.pools, **biases})
    if structure is estimate.structure:
        return estimate
    progress.say("identify: pooling like joints")
    meter = experiment.plants.meter
    setup = estimate.setup(experiment_of(experiment.job, experiment.aligned, meter=meter, structure=structure))
    solution = least_squares.fit(setup, setup.space.clipped(estimate.point), Effort(_ITERATIONS))
    return estimate if solution.equations is None else estimate.moved_to(setup, solution, "like joints pooled")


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
    by_block = jackknife.without_null_directions(estimate.posterior(space))
    by_group = by_block.grouped(jackknife.grouping(len(by_block)))
    covariance = jackknife.delete_one(by_group).covariance * np.outer(space.scale, space.scale)
    spread = experiment.outputs.spread
    moves = own_channels(experiment) @ (spread >= HARDLY_MOVES * experiment.outputs.usual_spread(spread))
    values = space.centre + space.scale * estimate.point

    pools = {}
    for group in groups:
        own = np.array([index[name] for name in group])
        moving = own[moves[own]]
        if len(moving) < FEWEST_ALIKE:
            continue
        is_odd = np.isin(own, moving[outliers(values[moving], np.sqrt(np.diag(covariance)[moving]), len(groups))])
        rest = own[moves[own] & ~is_odd]
        mean, scatter, doubt = _pool(values[rest], covariance[np.ix_(rest, rest)], float(space.scale[rest].mean()))
        sigma = float(np.sqrt(scatter**2 + len(rest) * doubt**2))
        has_some = space.parameters[group[0]].about.limits[0] == 0 and mean > jackknife.Z_95 * doubt
        tail = _low_tail(mean, float(np.hypot(scatter, doubt))) if has_some else None
        for name, j, odd in zip(group, own, is_odd.tolist(), strict=True):
            if not odd or sigma < _ALIKE * abs(mean):
                most = values[j] + jackknife.Z_95 * np.sqrt(covariance[j, j])  # its own data overrules the others
                pools[str(name)] = Pool(mean, sigma, odd, tail and min(tail, float(most / 2)))
    return replace(estimate.structure, pools=pools, dispersion=by_group.dispersion)


def _low_tail(mean: float, sigma: float) -> float:
    log_variance = np.log1p((sigma / mean) ** 2)
    return float(mean * np.exp(-log_variance / 2 - jackknife.Z_95 * np.sqrt(log_variance)))


def _pool(values: Array, covariance: Array, scale: float) -> tuple[float, float, float]:
    """μ, τ and the standard error of μ."""
    scatters = _SCATTERS[:, None] * max(np.abs(values).max(), _SCATTERS[0] * scale)
    precisions = 1 / (np.diag(covariance) + scatters**2)
    weights = precisions / precisions.sum(axis=1, keepdims=True)
    means = weights @ values
    misfits = np.sum(precisions * (values - means[:, None]) ** 2, axis=1)
    k = min(int(np.sum(misfits > chdtri(len(values) - 1, 1 - _BY_CHANCE))), len(scatters) - 1)
    scatter = max(scatters[k, 0], _LEAST_SCATTER * abs(means[k]))
    return float(means[k]), float(scatter), float(np.sqrt(weights[k] @ covariance @ weights[k]))
