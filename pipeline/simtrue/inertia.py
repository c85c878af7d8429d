"""A body's ten inertial values, and coordinates in which every point is a physical body.

A body is physical exactly when its pseudo-inertia J = [[Σ, m c], [m cᵀ, m]] is positive definite, with Σ the
second moment of mass about the origin. In the log-Cholesky form, J = U Uᵀ with U = √m [[L, c], [0, 1]], where L is
upper triangular and its diagonal is kept as logarithms. Any L, any c and any m > 0 then give a physical body, so
the mass and the centre of mass stay ordinary parameters, and L's six numbers stand for the six moments.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
"""The inertia tensor about the centre of mass, in the body's axes, as in MJCF's `fullinertia`."""
TEN = ("mass", "com_x", "com_y", "com_z", *MOMENTS)
_ROWS, _COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]


def tensor(moments: Array) -> Array:
    full = np.empty((*moments.shape[:-1], 3, 3))
    full[..., _ROWS, _COLUMNS] = full[..., _COLUMNS, _ROWS] = moments
    return full


def moments_of(full: Array) -> Array:
    return full[..., _ROWS, _COLUMNS]


def second_moment(moments: Array) -> Array:
    """Σ about the centre of mass: tr(I)/2 - I."""
    return np.asarray(moments[..., :3].sum(axis=-1)[..., None, None] / 2 * np.eye(3) - tensor(moments))


def is_physical(moments: Array) -> Array:
    return np.asarray(np.linalg.eigvalsh(second_moment(moments))[..., 0] > 0)


def to_coordinates(moments: Array, mass: float) -> Array:
    """The logarithms of L's diagonal, then its three shears."""
    spread, axes = np.linalg.eigh(second_moment(moments) / mass)
    solid = (axes * np.maximum(spread, 1e-3 * spread.max())) @ axes.T  # a rod or a plate lies on the boundary
    factor = np.linalg.cholesky(solid[::-1, ::-1])[::-1, ::-1]
    return np.concatenate([np.log(np.diag(factor)), moments_of(factor)[3:]])


def from_coordinates(coordinates: Array, mass: Array) -> Array:
    factor = np.zeros((*coordinates.shape[:-1], 3, 3))
    factor[..., _ROWS, _COLUMNS] = np.concatenate([np.exp(coordinates[..., :3]), coordinates[..., 3:]], axis=-1)
    spread = mass[..., None, None] * factor @ np.swapaxes(factor, -1, -2)
    return moments_of(np.trace(spread, axis1=-2, axis2=-1)[..., None, None] * np.eye(3) - spread)
