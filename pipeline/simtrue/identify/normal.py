"""Gauss-Newton normal equations, kept per window so that each window's initial state can be eliminated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue.arrays import Array


@dataclass(frozen=True)
class Reduced:
    """Each window's cost as a function of a step d in the parameters alone: constant + 2 gᵀd + dᵀ H d."""

    hessians: Array
    gradients: Array

    def shifted(self, step: Array) -> Reduced:
        return Reduced(self.hessians, self.gradients + self.hessians @ step)


@dataclass(frozen=True)
class Normal:
    """JᵀJ and Jᵀr of each window, over the `size` parameters and then the window's initial state."""

    hessians: Array
    gradients: Array
    size: int

    def eliminate(self, damping: Array | float = 0.0) -> tuple[Reduced, Array]:
        """The Schur complement, and per window the matrix M for which the state's step is -M [d, 1]."""
        return self._eliminated(damping) if np.any(damping) else self._undamped

    @cached_property
    def _undamped(self) -> tuple[Reduced, Array]:
        return self._eliminated(0.0)

    def _eliminated(self, damping: Array | float) -> tuple[Reduced, Array]:
        n = self.size
        own, cross = self.hessians[:, n:, n:], self.hessians[:, n:, :n]
        damped = own * (1 + np.reshape(damping, (-1, 1, 1)) * np.eye(own.shape[1]))
        response = np.linalg.solve(damped, np.concatenate([cross, self.gradients[:, n:, None]], axis=2))
        removed = np.swapaxes(cross, 1, 2) @ response
        return Reduced(self.hessians[:, :n, :n] - removed[..., :n], self.gradients[:, :n] - removed[..., n]), response

    def change(self, step: Array, state_steps: Array) -> Array:
        """The change in each window's cost that the linear model predicts."""
        full = np.concatenate([np.broadcast_to(step, (len(state_steps), self.size)), state_steps], axis=1)
        return np.asarray(np.sum(full * (2 * self.gradients + (self.hessians @ full[..., None])[..., 0]), axis=1))


def bounded_step(hessian: Array, gradient: Array, lower: Array, upper: Array) -> Array:
    """The d in [lower, upper] that minimises 2 gᵀd + dᵀ H d."""
    if not len(gradient):
        return gradient
    size = np.sqrt(np.maximum(np.diag(hessian), 1e-300))
    spectrum, axes = np.linalg.eigh(hessian / np.outer(size, size))
    root = np.sqrt(np.maximum(spectrum, 1e-14))
    target = -(axes.T @ (gradient / size)) / root
    step = axes @ (target / root) / size
    if (step < lower).any() or (step > upper).any():
        from scipy.optimize import lsq_linear  # slow to import

        step = (
            lsq_linear(root[:, None] * axes.T, target, (lower * size, upper * size), method="bvls", tol=1e-14).x / size
        )
    return np.asarray(np.clip(step, lower, upper))
