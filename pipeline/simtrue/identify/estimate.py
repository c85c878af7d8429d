"""The result of the `identify` stage."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.model.selection import Selection
from simtrue.model.structure import Structure
from simtrue.shooting.noise import NoiseModel
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.windows import Window

MAX_BLOCKS = 128
"""So that the stored result does not grow with the data."""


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
    equations: SchurComplement

    def overlapping(self, window: Window) -> Array:
        """(block,)"""
        overlap = np.minimum(self.end, window.start + window.duration) - np.maximum(self.start, window.start)
        return np.asarray((np.array(self.logs) == window.segment.log) & (overlap > 0))


@dataclass(frozen=True)
class ShootingFit:
    point: Array
    blocks: Blocks


@dataclass(frozen=True)
class Rival:
    """Another minimum that fits about as well as the estimate."""

    point: Array
    cost: float
    """Its squared error over the estimate's, on a sample of the fit data."""


@dataclass(frozen=True)
class ResidualTrial:
    """What a learned torque did to the cross-validated NRMSE of the fit data."""

    without: float | None
    with_residual: float | None
    """None if it could not be told."""
    shares: dict[str, float]
    """By joint, its share of the torque. Empty if it was not kept."""


@dataclass(frozen=True)
class Estimate:
    point: Array
    """In the coordinates of `Space`."""
    converged: bool
    stop: str
    solver: str
    nonsmooth: bool
    """Whether the cost jumps, so that it has no Jacobian and initial states come straight from the log."""
    bias_allowance: Array
    """How far a nonsmooth cost may have its minimum from the truth, along each coordinate. Zero for a smooth one."""
    window: float
    """Seconds."""
    stable: bool
    """Whether errors stay bounded over any horizon."""
    memory: float | None
    """Seconds after which the system has forgotten its initial state; None if it does not."""
    stride: int
    """The multiple of the timestep at which the Jacobian was taken."""
    contacts: bool
    """False if the model has none, or if none occurs in the fit data."""
    starts: Array
    """Each window's fitted initial state."""
    noise: NoiseModel
    blocks: Blocks
    history: tuple[Iteration, ...]
    steps: int
    seconds: float
    rivals: tuple[Rival, ...] = ()
    shooting: ShootingFit | None = None
    """Where another estimator was chosen: the fit in windows, to which `starts` and `noise` belong."""
    simulators_bias: Array | None = None
    """Of a fit to whole recordings: what `Refinement.shift` is to the others."""
    cross_validation: dict[str, float] = field(default_factory=dict)
    """The NRMSE of each estimator that was compared."""
    structure: Structure = field(default_factory=Structure)
    plain: Estimate | None = None
    """If it has effects that MJCF cannot hold: the best fit without them."""
    residual: ResidualTrial | None = None
    """If a learned torque was asked for."""
    selection: Selection | None = None
    """Under `auto`. The estimate is then of the job and the data that `auto.entries.applied` makes of it."""

    @property
    def physics(self) -> Structure:
        """The structure that the values were fitted in. A learned torque comes after them."""
        return replace(self.structure, residuals={})

    def by_shooting(self) -> Estimate:
        """At the minimum of the output error, which is where its residuals can be diagnosed."""
        if self.shooting is None:
            return self
        return replace(
            self, point=self.shooting.point, blocks=self.shooting.blocks, shooting=None, simulators_bias=None
        )


def blocks_of(windows: list[Window], equations: SchurComplement) -> Blocks:
    """Join neighbouring windows of one log."""
    logs = [window.segment.log for window in windows]
    part = np.arange(len(windows)) * MAX_BLOCKS // len(windows)
    firsts = [w for w in range(len(windows)) if w == 0 or logs[w] != logs[w - 1] or part[w] != part[w - 1]]
    lasts = [w - 1 for w in (*firsts[1:], len(windows))]
    hessians = np.add.reduceat(equations.hessians, firsts)
    gradients = np.add.reduceat(equations.gradients, firsts)
    return Blocks(
        logs=tuple(logs[w] for w in firsts),
        start=np.array([windows[w].start for w in firsts]),
        end=np.array([windows[w].start + windows[w].duration for w in lasts]),
        equations=SchurComplement(hessians, gradients),
    )
