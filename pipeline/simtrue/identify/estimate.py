"""The result of the `identify` stage."""

from __future__ import annotations

from dataclasses import dataclass

from simtrue.arrays import Array
from simtrue.identify.normal import Reduced
from simtrue.identify.weights import Noise


@dataclass(frozen=True)
class Iteration:
    phase: str
    nrmse: float


@dataclass(frozen=True)
class Blocks:
    """Stretches of the fit data, in the order of the logs and of time, each with its own cost around the estimate."""

    logs: tuple[str, ...]
    start: Array
    end: Array
    curvature: Reduced


@dataclass(frozen=True)
class Estimate:
    point: Array
    """In the coordinates of `Space`."""
    converged: bool
    stop: str
    solver: str
    rough: bool
    """Whether the cost jumps, so that it has no slopes and initial states come straight from the log."""
    blur: Array
    """How far a cost that jumps may have its minimum from the truth, along each coordinate. Zero for a smooth one."""
    window: float
    """Seconds."""
    stable: bool
    """Whether errors stay bounded over any horizon."""
    memory: float | None
    """Seconds after which the system has forgotten its initial state; None if it does not."""
    stride: int
    """The multiple of the timestep at which slopes were taken."""
    contacts: bool
    """False if the model has none, or if none occurs in the fit data."""
    starts: Array
    """Each window's fitted initial state."""
    noise: Noise
    blocks: Blocks
    history: tuple[Iteration, ...]
    steps: int
    seconds: float
