"""The delete-one-block jackknife. It needs no rollouts, and no model of how residuals are correlated in time.

The estimate without a block of the data is one linear solve away: see `posterior`.

References: Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapter 11; for blocks of a time series,
Künsch (1989), The jackknife and the bootstrap for general stationary observations.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from simtrue.arrays import Array
from simtrue.posterior.linalg import solve
from simtrue.posterior.posterior import Posterior
from simtrue.problem.normal_equations import SchurComplement

Z_95 = 1.96
"""A normal variable lies within this many standard deviations of its mean 95% of the time."""
USUAL_GROUPS = 16
"""Long groups keep slow errors inside; many keep Student's t small. With 16 it is 2.13, within a tenth of `Z_95`."""
_MOST_GROUPS = 24
_BLOCKS_FOR_MOST_GROUPS = 64
"""From this many blocks on, `_MOST_GROUPS` groups still hold several blocks each."""
_NULL_EIGENVALUE = 1e-8
"""Directions with less relative information than this are finite-difference noise."""
_NULL_WITH_LONG_STEPS = 1e-4
"""A secant over a hundredth of a value is off by up to about that share, and the information goes with its square."""
LEAST_INFORMATION = 1e-12
"""Stands in for the diagonal of H where a coordinate has no effect, so that it can be divided by."""


@dataclass(frozen=True)
class Resampled:
    covariance: Array
    """(coordinate, coordinate)"""
    shifts: Array
    """(block, coordinate): how the estimate moves when each block is left out, less the mean of those moves."""


def student(blocks: int, level: float = 0.95) -> float:
    """The two-sided quantile of Student's t for the mean of this many blocks, so with one degree of freedom fewer."""
    return float(stdtrit(max(blocks - 1, 1), (1 + level) / 2))


def grouping(blocks: int) -> Array:
    """The group of each block. A group is a run of neighbouring blocks, which the jackknife leaves out together."""
    groups = USUAL_GROUPS if blocks < _BLOCKS_FOR_MOST_GROUPS else _MOST_GROUPS
    return np.arange(blocks) * min(blocks, groups) // blocks


def without_null_directions(posterior: Posterior, long_steps: bool = False) -> Posterior:
    """Remove the directions that change nothing, so that rounding errors cannot make them look determined.

    With D² = diag(H), and V the eigenvectors of D⁻¹HD⁻¹ that are kept, P = D V Vᵀ D⁻¹ gives P Hₖ Pᵀ and P gₖ.
    """
    hessian = posterior.information
    scale = np.sqrt(np.maximum(np.diag(hessian), LEAST_INFORMATION))
    eigenvalues, eigenvectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    kept = eigenvectors[:, eigenvalues > (_NULL_WITH_LONG_STEPS if long_steps else _NULL_EIGENVALUE)]
    projection = scale[:, None] * (kept @ kept.T) / scale
    hessians = projection @ posterior.blocks.hessians @ projection.T
    return replace(posterior, blocks=SchurComplement(hessians, posterior.blocks.gradients @ projection.T))


def delete_one(posterior: Posterior) -> Resampled:
    """The covariance of the estimate, from leaving out each of the n blocks in turn.

        dₖ = (A - Hₖ)⁻¹ gₖ, with gₖ taken at the minimum
        C  = (n - 1)/n Σ (dₖ - d̄)(dₖ - d̄)ᵀ + A⁻¹ Λ A⁻¹

    The first term comes from the data. The second is what the prior leaves open, so a prior never passes for data.
    """
    count = len(posterior)
    shifts = np.zeros_like(posterior.scatter)
    if count > 1:
        shifts = solve(posterior.hessian - posterior.blocks.hessians, posterior.scatter[..., None])[..., 0]
    centred = shifts - shifts.mean(axis=0)
    from_data = (count - 1) / count * centred.T @ centred
    return Resampled(from_data + posterior.left_open_by_prior, centred)
