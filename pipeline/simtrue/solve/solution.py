"""What a solver is given, and what it returns."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

from simtrue.arrays import Array
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.setup import Trial


class Stop(enum.StrEnum):
    SMALL_STEP = "the remaining step is far below the estimate's uncertainty"
    FLAT = "further steps no longer lower the cost"
    BUDGET = "the limit of identify.max_iterations was reached"
    DIVERGED = "the simulation diverged for every candidate that was tried"
    STALLED = (
        "no step lowers the cost, although its slope says that the minimum lies elsewhere. "
        "The simulation may be unstable or jump there: try a shorter timestep or an implicit integrator, "
        "or give the parameters a 'start' nearer to the truth"
    )
    ROUGH = (
        "the simulation chatters, and no values calm it. "
        "MuJoCo's solver may be cut short, or the integration unstable: "
        "raise iterations and ls_iterations in the model's <option>, or shorten its timestep"
    )

    @property
    def converged(self) -> bool:
        return self in (Stop.SMALL_STEP, Stop.FLAT)


@dataclass(frozen=True)
class Effort:
    iterations: int = 60
    loose: bool = False
    """Stop once a step gains only a few percent: the result is merely the next phase's start."""
    seed: int = 0
    on_progress: Callable[[Trial], None] = lambda _trial: None
    """It is told the best trial after each iteration."""


@dataclass(frozen=True)
class Solution:
    trial: Trial
    stop: Stop
    noise: NoiseModel
    equations: SchurComplement | None = None
    """Each window's cost around the solution, if the solver knows it."""
    bias_allowance: Array | None = None
    """See `Estimate.bias_allowance`."""
