"""Linear algebra on symmetric matrices whose rows differ in size by many orders.

Each routine first scales its matrix to a unit diagonal, so that a well determined parameter does not drown a poorly
determined one in rounding error.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

TINY = 1e-300
"""Stands in for a divisor of 0, and is too small to change any other."""
_RIDGE = 1e-15
"""Added to a unit diagonal. It is a few rounding errors, enough to keep a singular matrix solvable."""
_SMALLEST_EIGENVALUE = 1e-14
"""Of a matrix with a unit diagonal. Anything smaller is rounding."""


def solve(matrix: Array, right: Array) -> Array:
    """The X for which A X = B. A is (..., n, n) and positive semidefinite; B and X are (..., n, k)."""
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    scale = np.sqrt(np.maximum(diagonal, TINY))[..., None]
    balanced = matrix / scale / np.swapaxes(scale, -1, -2) + _RIDGE * np.eye(matrix.shape[-1])
    return np.asarray(np.linalg.solve(balanced, right / scale) / scale)


def factorize(covariance: Array) -> Array:
    """A square F for which F Fᵀ is the covariance. Unlike Cholesky's factor, it exists for a singular one too."""
    sigma = np.sqrt(np.maximum(np.diag(covariance), TINY))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(sigma, sigma))
    return np.asarray(sigma[:, None] * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))


def row_variances(rows: Array, covariance: Array) -> Array:
    """diag(R C Rᵀ): the variance of each linear combination in R, which is (combination, n)."""
    return np.asarray(np.sum(rows @ covariance * rows, axis=1))


def bounded_step(hessian: Array, gradient: Array, lower: Array, upper: Array) -> Array:
    """The d in [lower, upper] that minimises 2 gᵀd + dᵀ H d.

    With H = RᵀR, that is the bounded least-squares problem ‖R d + R⁻ᵀ g‖².
    """
    if not len(gradient):
        return gradient
    scale = np.sqrt(np.maximum(np.diag(hessian), TINY))
    eigenvalues, axes = np.linalg.eigh(hessian / np.outer(scale, scale))
    roots = np.sqrt(np.maximum(eigenvalues, _SMALLEST_EIGENVALUE))
    target = -(axes.T @ (gradient / scale)) / roots
    step = axes @ (target / roots) / scale
    if len(step) > 1 and ((step < lower).any() or (step > upper).any()):
        from scipy.optimize import lsq_linear  # slow to import

        solution = lsq_linear(roots[:, None] * axes.T, target, (lower * scale, upper * scale), method="bvls", tol=1e-14)
        step = solution.x / scale
    return np.asarray(np.clip(step, lower, upper))
