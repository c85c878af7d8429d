"""A body's ten inertial values, and coordinates in which every point is a physical body.

A body is physical exactly when its pseudo-inertia J = [[Σ, m c], [m cᵀ, m]] is positive definite, with Σ the
second moment of mass about the origin. In the log-Cholesky form, J = U Uᵀ with U = √m [[L, c], [0, 1]], where L is
upper triangular and its diagonal is kept as logarithms. Any L, any c and any m > 0 then give a physical body, so
the mass and the centre of mass stay ordinary parameters, and L's six numbers stand for the six moments.

See Rucker and Wensing, "Smooth parameterization of rigid-body inertia", IEEE Robotics and Automation Letters, 2022.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
"""The inertia tensor about the centre of mass, in the body's axes, as in MJCF's `fullinertia`."""
CENTRE_OF_MASS = ("com_x", "com_y", "com_z")
TEN = ("mass", *CENTRE_OF_MASS, *MOMENTS)

_ROWS = [0, 1, 2, 0, 0, 1]
_COLUMNS = [0, 1, 2, 1, 2, 2]
"""Where each of the six lies in the upper triangle of a 3 × 3 matrix."""
_THINNEST = 1e-3
"""The least eigenvalue of Σ over the greatest. A rod or a plate has 0, which has no logarithm, so it is thickened."""


def tensor(moments: Array) -> Array:
    """The symmetric matrices (..., 3, 3) of moments (..., 6)."""
    full = np.empty((*moments.shape[:-1], 3, 3))
    full[..., _ROWS, _COLUMNS] = moments
    full[..., _COLUMNS, _ROWS] = moments
    return full


def moments_of(full: Array) -> Array:
    """The upper triangles (..., 6) of matrices (..., 3, 3), in the order of `MOMENTS`."""
    return full[..., _ROWS, _COLUMNS]


def second_moment(moments: Array) -> Array:
    """Σ = tr(I) / 2 - I, about the centre of mass: (..., 3, 3) from moments (..., 6)."""
    trace = moments[..., :3].sum(axis=-1)
    return np.asarray(trace[..., None, None] / 2 * np.eye(3) - tensor(moments))


def is_physical(moments: Array) -> Array:
    """Whether Σ is positive definite, which is the triangle inequality of the principal moments."""
    smallest_eigenvalue = np.linalg.eigvalsh(second_moment(moments))[..., 0]
    return np.asarray(smallest_eigenvalue > 0)


def to_coordinates(moments: Array, mass: float) -> Array:
    """For one body, with Σ = m L Lᵀ: the logarithms of L's diagonal, then its three shears."""
    eigenvalues, axes = np.linalg.eigh(second_moment(moments) / mass)
    eigenvalues = np.maximum(eigenvalues, _THINNEST * eigenvalues.max())
    covariance = (axes * eigenvalues) @ axes.T
    factor = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]  # reversed, which makes it upper triangular
    shears = moments_of(factor)[3:]
    return np.concatenate([np.log(np.diag(factor)), shears])


def from_coordinates(coordinates: Array, mass: Array) -> Array:
    """The moments (..., 6) of I = tr(Σ) - Σ, with Σ = m L Lᵀ, from coordinates (..., 6) and masses (...)."""
    diagonal = np.exp(coordinates[..., :3])
    shears = coordinates[..., 3:]
    factor = np.zeros((*coordinates.shape[:-1], 3, 3))
    factor[..., _ROWS, _COLUMNS] = np.concatenate([diagonal, shears], axis=-1)
    sigma = (mass[..., None, None] * factor) @ np.swapaxes(factor, -1, -2)
    trace = np.trace(sigma, axis1=-2, axis2=-1)
    return moments_of(trace[..., None, None] * np.eye(3) - sigma)
