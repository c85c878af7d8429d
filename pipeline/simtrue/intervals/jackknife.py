"""The delete-one-block jackknife. It needs no rollouts, and no model of how residuals are correlated in time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from simtrue.arrays import Array
from simtrue.identify.normal import Reduced

USUAL_GROUPS = 16
_NULL = 1e-8
"""Directions with less relative information than this are finite-difference noise."""


@dataclass(frozen=True)
class Scatter:
    covariance: Array
    shifts: Array
    """How the estimate moves when each block is left out."""


def student(blocks: int, level: float = 0.95) -> float:
    return float(stdtrit(max(blocks - 1, 1), (1 + level) / 2))


def grouping(blocks: int) -> Array:
    """The jackknife's group of each block. Long groups keep slow errors inside; many keep Student's t small."""
    return np.arange(blocks) * min(blocks, USUAL_GROUPS if blocks < 64 else 24) // blocks


def grouped(curvature: Reduced, groups: Array) -> Reduced:
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    return Reduced(np.add.reduceat(curvature.hessians, firsts), np.add.reduceat(curvature.gradients, firsts))


def without_noise(curvature: Reduced) -> Reduced:
    """Remove the directions that change nothing, so that rounding errors cannot make them look determined."""
    total = curvature.hessians.sum(axis=0)
    size = np.sqrt(np.maximum(np.diag(total), 1e-12))
    spectrum, axes = np.linalg.eigh(total / np.outer(size, size))
    kept = axes[:, spectrum > _NULL]
    project = size[:, None] * (kept @ kept.T) / size
    return Reduced(project @ curvature.hessians @ project.T, curvature.gradients @ project.T)


def textbook(curvature: Reduced, precision: Array) -> Array:
    """(H + Λ)⁻¹: the covariance if all residuals were independent."""
    return solve(curvature.hessians.sum(axis=0) + np.diag(precision), np.eye(len(precision)))


def scatter(curvature: Reduced, precision: Array) -> Scatter:
    """The covariance of the estimate that a prior of this precision holds.

    The jackknife gives the part that comes from the data. A⁻¹ Λ A⁻¹, with A = H + Λ, adds the part that the prior
    leaves open, so a prior never passes for data.
    """
    count = len(curvature.gradients)
    total, inverse = curvature.hessians.sum(axis=0) + np.diag(precision), textbook(curvature, precision)
    gradients = curvature.shifted(-inverse @ curvature.gradients.sum(axis=0)).gradients
    shifts = solve(total - curvature.hessians, gradients[..., None])[..., 0] if count > 1 else 0 * gradients
    centred = shifts - shifts.mean(axis=0)
    return Scatter((count - 1) / count * centred.T @ centred + (inverse * precision) @ inverse, centred)


def solve(matrix: Array, right: Array) -> Array:
    """For symmetric matrices whose rows differ in size by many orders."""
    size = np.sqrt(np.maximum(np.diagonal(matrix, axis1=-2, axis2=-1), 1e-300))[..., None]
    balanced = matrix / size / np.swapaxes(size, -1, -2) + 1e-15 * np.eye(matrix.shape[-1])
    return np.asarray(np.linalg.solve(balanced, right / size) / size)
