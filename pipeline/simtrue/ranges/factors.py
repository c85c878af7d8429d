"""Few and sparse factors for a covariance, so that the manifest stays small and draws are quick.

Limbs that cannot affect each other have independent errors, given the values that they share. The jackknife still finds
them correlated, by chance. So with the shared values h first, the covariance of the rest,

    Σ - Σ[:, h] Σ[h, h]⁻¹ Σ[h, :],

is kept only within each limb. Its Cholesky factor then has a small triangle for each.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.jackknife import LEAST_INFORMATION
from simtrue.problem.space import Space

SHARED = -1
_UNCOUPLED = 1e-6
"""A smaller correlation in JᵀJ is rounding."""
_EXPLAINED = 1e-12
"""A parameter with this share of its variance left follows from those before it, as a tied one does."""


def limbs_of(space: Space, information: Array) -> Array:
    """(parameter,): a label for each set that the data couples. It is `SHARED` where one value serves several."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    leaders = [space.parameters[coordinate.moves[0]] for coordinate in space.coordinates]
    is_own = np.array([len(each.moves) == 1 for each in space.coordinates], bool)
    is_own |= np.array([leader.is_moment for leader in leaders], bool)
    scale = np.sqrt(np.maximum(np.diag(information), LEAST_INFORMATION))
    coupled = (np.abs(information) > _UNCOUPLED * np.outer(scale, scale)) & np.outer(is_own, is_own)
    bodies = np.array([leader.name.element if leader.name.kind == "body" else leader.name for leader in leaders], str)
    coupled |= bodies[:, None] == bodies  # a body's moments are drawn together, whatever the data shows of them
    labels = np.where(is_own, connected_components(coupled, directed=False)[1], SHARED)
    by_name = {name: label for each, label in zip(space.coordinates, labels, strict=True) for name in each.moves}
    return np.array([by_name.get(name, SHARED) for name in space.parameters], int)


def compact(factors: Array, limbs: Array) -> Array:
    """(parameter, factor): no more factors than parameters. Equal rows stay equal to the last bit."""
    _, firsts, inverse = np.unique(factors, axis=0, return_index=True, return_inverse=True)
    labels = limbs[firsts]
    left = factors[firsts] @ factors[firsts].T
    least = _EXPLAINED * np.diag(left)
    columns = np.zeros(left.shape)
    for k, i in enumerate(np.lexsort((firsts, labels))):
        if left[i, i] > least[i]:
            columns[:, k] = left[:, i] / np.sqrt(left[i, i]) * ((labels == labels[i]) | (labels[i] == SHARED))
            left -= np.outer(columns[:, k], columns[:, k])
    return np.asarray(columns[inverse])
