"""The score test: from the gradient at the estimate, how far the cost would fall if more coordinates were set free.

Split the coordinates into the fitted ones f and the rest. The fitted ones may make up for a change in the others, so
they are eliminated by Schur complement. With the weak prior's unit precision, and gₖ as window k's gradient at the
minimum over f:

    H̃  = H - H_·f (H_ff + I)⁻¹ H_f· + I        the efficient information
    sₖ = gₖ - H_·f (H_ff + I)⁻¹ gₖ,f            the efficient score, and s = Σ sₖ

A step d in some of the others then lowers the cost by -(2 sᵀd + dᵀ H̃ d). Without bounds its greatest value is
sᵀ H̃⁻¹ s, the statistic of Rao (1948), also known as the Lagrange multiplier test.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals import jackknife
from simtrue.intervals.linalg import solve
from simtrue.shooting.normal_equations import SchurComplement, bounded_step
from simtrue.shooting.space import Space

_LONGEST_STEP = 10
"""In scales. A linear model says nothing about values further away."""
_ON_BOUND = 1e-9
"""In scales. A fitted coordinate this near to a bound is not free to make up for anything."""
_SIGNIFICANCE = 1e-4
"""The chance, per suspect, that noise alone passes the test."""
_OVERWHELMING_RATIO = 5
_OVERWHELMING_CHI_SQUARED = 30
_OVERWHELMING_PER_COORDINATE = 3
"""A reduction of this many times the least of interest, and this far out in χ², counts even if few windows show it."""


class Scores:
    def __init__(self, space: Space, equations: SchurComplement, fitted: list[int]) -> None:
        """`equations` are each window's, at `space.start`. `fitted` lists the coordinates that the fit has moved."""
        self._lower = np.maximum(space.lower - space.start, -_LONGEST_STEP)
        self._upper = np.minimum(space.upper - space.start, _LONGEST_STEP)
        free = [j for j in fitted if self._lower[j] < -_ON_BOUND and self._upper[j] > _ON_BOUND]

        hessian = equations.hessians.sum(axis=0)
        inverse = solve(hessian[np.ix_(free, free)] + np.eye(len(free)), np.eye(len(free)))
        step_to_minimum = np.zeros(len(space))  # the estimate is the minimum on all the data, not on these windows
        step_to_minimum[free] = -inverse @ equations.gradients[:, free].sum(axis=0)
        gradients = equations.shifted(step_to_minimum).gradients

        compensation = inverse @ hessian[free]
        self._information = hessian - hessian[:, free] @ compensation + np.eye(len(space))
        self._scores: Array = gradients - gradients[:, free] @ compensation
        """(window, coordinate)"""

    def best_step(self, members: list[int]) -> Array:
        """The step in these coordinates, inside their bounds, that lowers the cost most."""
        information = self._information[np.ix_(members, members)]
        score = self._scores[:, members].sum(axis=0)
        return bounded_step(information, score, self._lower[members], self._upper[members])

    def predicted_reduction(self, members: list[int]) -> float:
        """The fall in cost from fitting these coordinates too."""
        information = self._information[np.ix_(members, members)]
        step = self.best_step(members)
        return float(-step @ (2 * self._scores[:, members].sum(axis=0) + information @ step))

    def is_significant(self, members: list[int], least: float) -> bool:
        """Whether that fall is `least` or more, and no chance."""
        reduction = self.predicted_reduction(members)
        if reduction < least:
            return False
        beyond_chance = _OVERWHELMING_CHI_SQUARED + _OVERWHELMING_PER_COORDINATE * len(members)
        overwhelming = reduction > max(_OVERWHELMING_RATIO * least, beyond_chance)
        return overwhelming or windows_agree(
            -self._scores[:, members] @ self.best_step(members), _SIGNIFICANCE, len(members)
        )


def windows_agree(descents: Array, significance: float, coordinates: int = 1) -> bool:
    """A t test that the windows' costs fall along a step. Unlike χ², it holds for residuals correlated in time.

    The step's direction was chosen from the same data, so with m coordinates the critical value is raised by √m - 1.
    """
    if len(descents) < 2:
        return False
    critical = jackknife.student(len(descents), 1 - significance) + np.sqrt(coordinates) - 1
    return bool(descents.sum() > critical * descents.std(ddof=1) * np.sqrt(len(descents)))
