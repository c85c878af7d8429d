"""What a solver is given, and what it returns."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

from simtrue.arrays import Array
from simtrue.identify.normal import Reduced
from simtrue.identify.problem import Problem, Trial
from simtrue.identify.weights import Noise


class Stop(enum.StrEnum):
    SMALL_STEP = "the remaining step is far below the estimate's uncertainty"
    FLAT = "further steps no longer lower the cost"
    BUDGET = "the limit of identify.max_iterations was reached"
    DIVERGED = "the simulation diverged for every candidate that was tried"

    @property
    def converged(self) -> bool:
        return self in (Stop.SMALL_STEP, Stop.FLAT)


@dataclass(frozen=True)
class Effort:
    iterations: int = 60
    rough: bool = False
    """Stop once a step gains only a few percent: the result is merely the next phase's start."""
    seed: int = 0


@dataclass(frozen=True)
class Solution:
    trial: Trial
    stop: Stop
    noise: Noise
    curvature: Reduced | None = None
    """Each window's cost around the solution, if the solver knows it."""
    blur: Array | None = None
    """See `Estimate.blur`."""


Solver = Callable[[Problem, Trial, Effort], Solution]
