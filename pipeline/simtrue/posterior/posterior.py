"""The posterior around a point u, to second order. For a step d within the bounds, the cost changes by

    Σₖ (2 gₖᵀd + dᵀHₖd)  +  2 pᵀd + dᵀΛd.

Block k of the data has Hₖ = JₖᵀJₖ and gₖ = Jₖᵀrₖ, from its weighted Jacobian and residuals. The prior has the precision
Λ, and with the mean m it pulls by p = Λ (u - m). Throughout, H = Σ Hₖ and A = H + Λ.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.linalg import TINY, bounded_step, solve
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.space import Space


@dataclass(frozen=True)
class Posterior:
    blocks: SchurComplement
    prior: Array
    """Λ: (coordinate, coordinate)."""
    pull: Array
    lower: Array
    upper: Array
    """These two bound the step."""
    measured: Array | float = 0.0
    """The part of Λ that is a measurement of the total mass, and so is data."""

    @classmethod
    def around(cls, space: Space, point: Array, blocks: SchurComplement) -> Posterior:
        mean, precision = space.prior(point)
        slope, excess = space.weighing(point)
        measured = np.outer(slope, slope)
        pull = precision * (point - mean) + slope * excess
        return cls(blocks, np.diag(precision) + measured, pull, space.lower - point, space.upper - point, measured)

    def __len__(self) -> int:
        """The number of blocks."""
        return len(self.blocks.gradients)

    @cached_property
    def information(self) -> Array:
        """H"""
        return np.asarray(self.blocks.hessians.sum(axis=0))

    @cached_property
    def hessian(self) -> Array:
        """A"""
        return np.asarray(self.information + self.prior)

    @cached_property
    def gradient(self) -> Array:
        return np.asarray(self.blocks.gradients.sum(axis=0) + self.pull)

    @cached_property
    def covariance(self) -> Array:
        """A⁻¹: the textbook covariance, which holds if all residuals are independent."""
        return solve(self.hessian, np.eye(len(self.pull)))

    @property
    def left_open_by_prior(self) -> Array:
        """A⁻¹ Λ A⁻¹: the part of the covariance that is the prior's own uncertainty. No resampling shows it."""
        return np.asarray(self.covariance @ self.prior @ self.covariance)

    # Steps

    def newton_step(self, damping: float = 0.0) -> Array:
        """To the minimum within the bounds. Marquardt's `damping` λ turns A into A + λ diag(A)."""
        damped = self.hessian + damping * np.diag(np.diag(self.hessian))
        return bounded_step(damped, self.gradient, self.lower, self.upper)

    def unbounded_step(self) -> Array:
        return np.asarray(-self.covariance @ self.gradient)

    def mahalanobis(self, step: Array) -> float:
        """√(dᵀ A d): the step's length in the textbook's standard errors."""
        return float(np.sqrt(max(step @ self.hessian @ step, 0.0)))

    def change(self, step: Array) -> float:
        """In the whole cost."""
        return float((2 * self.gradient + self.hessian @ step) @ step)

    def prior_change(self, step: Array) -> float:
        return float((2 * self.pull + self.prior @ step) @ step)

    def block_changes(self, steps: Array) -> Array:
        """(block,): in each one's cost. `steps` is one step for all, or one for each."""
        curved = (self.blocks.hessians @ steps[..., None])[..., 0]
        return np.asarray(np.sum(steps * (2 * self.blocks.gradients + curved), axis=-1))

    # Resampling

    def steps_without_each(self, step: Array) -> Array:
        """(block, coordinate): to the minimum without that block, given the `step` to the minimum with all.

        A coordinate which that step leaves on a bound stays there.
        """
        is_free = (step > self.lower) & (step < self.upper)
        at_minimum = self.shifted(step)
        hessians = (self.hessian - self.blocks.hessians)[:, is_free][:, :, is_free]
        gradients = (at_minimum.gradient - at_minimum.blocks.gradients)[:, is_free]
        steps = np.tile(step, (len(self), 1))
        steps[:, is_free] -= solve(hessians, gradients[..., None])[..., 0]
        return steps

    @cached_property
    def scatter(self) -> Array:
        """(block, coordinate): each block's gradient at the data's own minimum, where they add up to about 0."""
        return self.blocks.shifted(-self.covariance @ self.blocks.gradients.sum(axis=0)).gradients

    @property
    def dispersion(self) -> float:
        """By how many times the data is worth less than its noise model says: tr(A⁻¹ Σ gₖgₖᵀ) / tr(A⁻¹H), or 1."""
        observed = np.sum(self.scatter @ self.covariance * self.scatter)
        expected = np.sum(self.covariance * self.information)
        return max(float(observed / max(expected, TINY)), 1.0)

    # Other posteriors

    def without(self, left_out: Array) -> Posterior:
        """Without the blocks of this mask."""
        kept = ~left_out
        return replace(self, blocks=SchurComplement(self.blocks.hessians[kept], self.blocks.gradients[kept]))

    def grouped(self, groups: Array) -> Posterior:
        """With a block for each group. `groups` numbers them from 0, with an entry per block."""
        return replace(self, blocks=self.blocks.grouped(groups))

    def with_prior(self, precision: Array) -> Posterior:
        """With a prior of this diagonal precision about the point itself."""
        return replace(self, prior=np.diag(precision) + self.measured, pull=np.zeros(len(precision)))

    def shifted(self, step: Array) -> Posterior:
        """Around the point that `step` leads to."""
        pull = self.pull + self.prior @ step
        return Posterior(self.blocks.shifted(step), self.prior, pull, self.lower - step, self.upper - step)

    def within(self, reach: float) -> Posterior:
        """With no step longer than this along any coordinate."""
        return replace(self, lower=np.maximum(self.lower, -reach), upper=np.minimum(self.upper, reach))

    def only(self, members: Array) -> Posterior:
        """Over these coordinates. The others stay where they are."""
        blocks = SchurComplement(self.blocks.hessians[:, members[:, None], members], self.blocks.gradients[:, members])
        prior = self.prior[np.ix_(members, members)]
        return Posterior(blocks, prior, self.pull[members], self.lower[members], self.upper[members])

    def along(self, basis: Array) -> Posterior:
        """In coordinates y for which d = basis y. The basis has no negative entry."""
        with np.errstate(divide="ignore", invalid="ignore"):
            lower = np.where(basis > 0, self.lower[:, None] / basis, -np.inf).max(axis=0, initial=-np.inf)
            upper = np.where(basis > 0, self.upper[:, None] / basis, np.inf).min(axis=0, initial=np.inf)
        blocks = SchurComplement(basis.T @ self.blocks.hessians @ basis, self.blocks.gradients @ basis)
        return Posterior(blocks, basis.T @ self.prior @ basis, self.pull @ basis, lower, upper)
