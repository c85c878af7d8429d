"""Cross-validation without rollouts, for any subset of the coordinates.

Near a point, fold k of the data has the cost cₖ + 2 gₖᵀd + dᵀHₖd for a step d. The prior adds one more such term, which
is in every fit. The step that the other folds give is one linear solve, and fold k's cost there is its score.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.space import Space

_LONGEST_STEP = 10.0
"""In scales. A linear model says nothing about values further away."""
_ACTIVE_SET_PASSES = 8
_RIDGE = 1e-10
"""Of the Hessian's diagonal. It stands above the rounding of a Schur complement."""


@dataclass(frozen=True)
class Quadratic:
    """The first three have a row per fold, and a last for the prior."""

    costs: Array
    gradients: Array
    hessians: Array
    lower: Array
    upper: Array

    @classmethod
    def around(cls, space: Space, point: Array, equations: SchurComplement, costs: Array, folds: Array) -> Quadratic:
        """From each window's cost, its equations and its fold."""
        in_fold = (np.arange(folds.max() + 1)[:, None] == folds).astype(float)
        mean, precision = space.prior(point)
        return cls(
            costs=np.append(in_fold @ costs, 0.0),
            gradients=np.vstack([in_fold @ equations.gradients, precision * (point - mean)]),
            hessians=np.concatenate([np.tensordot(in_fold, equations.hessians, 1), np.diag(precision)[None]]),
            lower=np.maximum(space.lower - point, -_LONGEST_STEP),
            upper=np.minimum(space.upper - point, _LONGEST_STEP),
        )

    def shifted(self, step: Array) -> Quadratic:
        """The same costs, around the point that `step` leads to."""
        curved = self.hessians @ step
        costs = self.costs + (2 * self.gradients + curved) @ step
        return Quadratic(costs, self.gradients + curved, self.hessians, self.lower - step, self.upper - step)

    def along(self, basis: Array) -> Quadratic:
        """In coordinates y for which d = basis y. The basis has no negative entry."""
        with np.errstate(divide="ignore", invalid="ignore"):
            lower = np.where(basis > 0, self.lower[:, None] / basis, -np.inf).max(axis=0)
            upper = np.where(basis > 0, self.upper[:, None] / basis, np.inf).min(axis=0)
        return Quadratic(self.costs, self.gradients @ basis, basis.T @ self.hessians @ basis, lower, upper)

    def minimum(self, members: Array) -> tuple[Array, float]:
        """The best step in these coordinates on all the folds, by an active set; and the cost there."""
        hessian = self._hessian[np.ix_(members, members)]
        gradient = self._gradient[members]
        lower = self.lower[members]
        upper = self.upper[members]
        step = np.zeros(len(members))
        is_free = np.ones(len(members), bool)
        for _ in range(_ACTIVE_SET_PASSES):
            step[is_free] -= np.linalg.solve(hessian[np.ix_(is_free, is_free)], (gradient + hessian @ step)[is_free])
            is_outside = (step < lower) | (step > upper)
            step = np.clip(step, lower, upper)
            slope = gradient + hessian @ step
            wants_back = ~is_free & np.where(step <= lower, slope < 0, slope > 0)
            if not is_outside.any() and not wants_back.any():
                break
            is_free = is_free & ~is_outside if is_outside.any() else is_free | wants_back
        return step, float(self.costs.sum() + (2 * gradient + hessian @ step) @ step)

    def steps_without_folds(self, members: Array, step: Array) -> Array:
        """(fold, member), from the `step` on all of them. A coordinate that this leaves on a bound stays there."""
        is_free = (step > self.lower[members]) & (step < self.upper[members])
        free = members[is_free]
        others = self._hessian[np.ix_(free, members)] - self.hessians[:-1, free[:, None], members]
        slopes = self._gradient[free] - self.gradients[:-1, free] + others @ step
        steps = np.tile(step, (len(others), 1))
        steps[:, is_free] -= np.linalg.solve(others[..., is_free], slopes[..., None])[..., 0]
        return steps

    def cross_validated(self, members: Array, step: Array) -> float:
        steps = self.steps_without_folds(members, step)
        curved = (self.hessians[:-1, members[:, None], members] @ steps[..., None])[..., 0]
        return float(np.sum(self.costs[:-1]) + np.sum(steps * (2 * self.gradients[:-1, members] + curved)))

    @cached_property
    def _hessian(self) -> Array:
        total = self.hessians.sum(axis=0)
        return np.asarray(total + _RIDGE * np.diag(np.abs(np.diag(total))))

    @cached_property
    def _gradient(self) -> Array:
        return np.asarray(self.gradients.sum(axis=0))
