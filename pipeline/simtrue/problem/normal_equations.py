"""Gauss-Newton normal equations, kept per window so that each window's initial state can be eliminated.

A window's cost after a step d in the parameters and s in its initial state is, to second order,

    constant + 2 [g; h]ᵀ [d; s] + [d; s]ᵀ [A Bᵀ; B C] [d; s].

Its minimum over s lies at s = -C⁻¹ (B d + h). What is left is the Schur complement, with the Hessian A - Bᵀ C⁻¹ B
and the gradient g - Bᵀ C⁻¹ h. Summed over the windows, that is a system of the parameters' size alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue.arrays import Array


@dataclass(frozen=True)
class SchurComplement:
    """Each window's cost as a function of a step d in the parameters alone: constant + 2 gᵀd + dᵀ H d."""

    hessians: Array
    gradients: Array

    def shifted(self, step: Array) -> SchurComplement:
        """The same costs, around the point that `step` leads to."""
        return SchurComplement(self.hessians, self.gradients + self.hessians @ step)

    def grouped(self, groups: Array) -> SchurComplement:
        """The sums over each group. `groups` numbers them from 0, with an entry per window."""
        is_member = (np.arange(groups.max() + 1)[:, None] == groups).astype(float)
        return SchurComplement(np.tensordot(is_member, self.hessians, 1), is_member @ self.gradients)


@dataclass(frozen=True)
class NormalEquations:
    """JᵀJ and Jᵀr of each window, over the `size` parameters and then the window's initial state."""

    hessians: Array
    gradients: Array
    size: int

    @property
    def schur_complement(self) -> SchurComplement:
        return self._undamped[0]

    def eliminate_states(self, damping: Array | float = 0.0) -> tuple[SchurComplement, Array]:
        """The Schur complement, and per window C⁻¹ [B h], so that the state's step is minus that times [d; 1].

        Each window's `damping` λ makes its C into C + λ diag(C).
        """
        return self._eliminated(damping) if np.any(damping) else self._undamped

    def predicted_change(self, step: Array, state_steps: Array) -> Array:
        """The change in each window's cost, by the linear model."""
        steps = np.concatenate([np.broadcast_to(step, (len(state_steps), self.size)), state_steps], axis=1)
        curved = (self.hessians @ steps[..., None])[..., 0]
        return np.asarray(np.sum(steps * (2 * self.gradients + curved), axis=1))

    @cached_property
    def _undamped(self) -> tuple[SchurComplement, Array]:
        return self._eliminated(0.0)

    def _eliminated(self, damping: Array | float) -> tuple[SchurComplement, Array]:
        n = self.size
        states = self.hessians[:, n:, n:]
        cross = self.hessians[:, n:, :n]
        damped = states * (1 + np.reshape(damping, (-1, 1, 1)) * np.eye(states.shape[1]))
        response = np.linalg.solve(damped, np.concatenate([cross, self.gradients[:, n:, None]], axis=2))
        absorbed = np.swapaxes(cross, 1, 2) @ response
        hessians = self.hessians[:, :n, :n] - absorbed[..., :n]
        gradients = self.gradients[:, :n] - absorbed[..., n]
        return SchurComplement(hessians, gradients), response
