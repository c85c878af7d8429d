"""The delete-one-block jackknife. It needs no rollouts, and no model of how residuals are correlated in time.

Near the estimate, block k of the data has the cost 2 gₖᵀd + dᵀHₖd for a step d in the coordinates, with Hₖ = JₖᵀJₖ and
gₖ = Jₖᵀrₖ from its weighted Jacobian and residuals. The estimate without that block is then one linear solve away.
Throughout, H = Σ Hₖ, Λ is the prior's diagonal precision, and A = H + Λ.

References: Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapter 11; for blocks of a time series,
Künsch (1989), The jackknife and the bootstrap for general stationary observations.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from simtrue.arrays import Array
from simtrue.intervals.linalg import solve
from simtrue.shooting.normal_equations import SchurComplement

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


def grouped(equations: SchurComplement, groups: Array) -> SchurComplement:
    """The normal equations of each group: the sums over its blocks."""
    first_blocks = np.flatnonzero(np.diff(groups, prepend=-1))
    hessians = np.add.reduceat(equations.hessians, first_blocks)
    gradients = np.add.reduceat(equations.gradients, first_blocks)
    return SchurComplement(hessians, gradients)


def without_null_directions(equations: SchurComplement, long_steps: bool = False) -> SchurComplement:
    """Remove the directions that change nothing, so that rounding errors cannot make them look determined.

    With D² = diag(H), and V the eigenvectors of D⁻¹HD⁻¹ that are kept, P = D V Vᵀ D⁻¹ gives P Hₖ Pᵀ and P gₖ.
    """
    hessian = equations.hessians.sum(axis=0)
    scale = np.sqrt(np.maximum(np.diag(hessian), LEAST_INFORMATION))
    eigenvalues, eigenvectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    kept = eigenvectors[:, eigenvalues > (_NULL_WITH_LONG_STEPS if long_steps else _NULL_EIGENVALUE)]
    projection = scale[:, None] * (kept @ kept.T) / scale
    return SchurComplement(projection @ equations.hessians @ projection.T, equations.gradients @ projection.T)


def hessian_with_prior(equations: SchurComplement, precision: Array) -> Array:
    """A = H + Λ."""
    return np.asarray(equations.hessians.sum(axis=0) + np.diag(precision))


def textbook_covariance(equations: SchurComplement, precision: Array) -> Array:
    """A⁻¹: the covariance if all residuals were independent."""
    return solve(hessian_with_prior(equations, precision), np.eye(len(precision)))


def left_open_by_prior(textbook: Array, precision: Array) -> Array:
    """A⁻¹ Λ A⁻¹: the part of the covariance that comes from the prior's own uncertainty, which no resampling shows."""
    return np.asarray((textbook * precision) @ textbook)


def delete_one(equations: SchurComplement, precision: Array) -> Resampled:
    """The covariance of the estimate under a prior of this precision, from leaving out each of the n blocks in turn.

        dₖ = (A - Hₖ)⁻¹ gₖ, with gₖ taken at the minimum
        C  = (n - 1)/n Σ (dₖ - d̄)(dₖ - d̄)ᵀ + A⁻¹ Λ A⁻¹

    The first term comes from the data. The second is what the prior leaves open, so a prior never passes for data.
    """
    count = len(equations.gradients)
    textbook = textbook_covariance(equations, precision)
    step_to_minimum = -textbook @ equations.gradients.sum(axis=0)
    gradients = equations.shifted(step_to_minimum).gradients
    if count > 1:
        hessians_without = hessian_with_prior(equations, precision) - equations.hessians
        shifts = solve(hessians_without, gradients[..., None])[..., 0]
    else:
        shifts = 0 * gradients
    centred = shifts - shifts.mean(axis=0)
    from_data = (count - 1) / count * centred.T @ centred
    return Resampled(from_data + left_open_by_prior(textbook, precision), centred)
