"""Taking the feet's forces out of the equations of motion.

With an IMU and encoders, all of b = M a + c - Sᵀτ is known, and only the feet's forces f can make up for it. Whatever
they cannot is an error e of the base's measured acceleration, or of the joints' torques:

    b = Jᵀf + E e,    E = [M's columns for the base, Sᵀ]

For a given b, the forces are those that make ‖e / σ‖ least. The e that is left is linear in b, and is 0 for every
b = Jᵀf. So it does not depend on which feet touch, nor on how. Unlike a basis of J's null space, it stays well
conditioned at a straight knee. A foot that is surely in the air gets no force, which adds its leg's own equations.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.feet import Foot
from simtrue.logs.walks.tree import BASE, Tree

_RIDGE = 1e-8
"""Of the normal equations' diagonal. It settles forces that squeeze the legs against each other and load no joint."""
_SUREST = 1e-4
"""What is left of a foot's force at a swing of 1."""


class Projection:
    """Each b is (cell, degree of freedom, column)."""

    def __init__(self, tree: Tree, feet: Sequence[Foot], up: Array, sigmas: Array, swing: Array) -> None:
        self.base_columns = columns = tree.base_columns()
        self._base_inverse = np.linalg.inv(columns[:, :BASE])
        self._coupling = columns[:, BASE:]

        wrenches = [foot.wrenches(tree, up) for foot in feet]
        contacts = [tree.generalized({foot.body: own}) for foot, own in zip(feet, wrenches, strict=True)]
        self._contacts = self.as_errors(np.concatenate(contacts, axis=2))
        self._weighted = (self._contacts / sigmas[..., None] ** 2).mT

        sizes = [own.shape[2] for own in wrenches]
        self.firsts = np.cumsum([0, *sizes[:-1]])
        """Each foot's first component among the forces."""
        self._normal = self._weighted @ self._contacts
        odds = np.repeat(swing / (1 + _SUREST - swing), sizes, axis=1)
        np.einsum("nkk->nk", self._normal)[:] *= 1 + _RIDGE + odds

    def as_errors(self, b: Array) -> Array:
        """E⁻¹ b"""
        of_base = self._base_inverse @ b[:, :BASE]
        return np.concatenate([of_base, b[:, BASE:] - self._coupling @ of_base], axis=1)

    def split(self, b: Array) -> tuple[Array, Array]:
        """f and e."""
        errors = self.as_errors(b)
        forces = np.linalg.solve(self._normal, self._weighted @ errors)
        return forces, errors - self._contacts @ forces
