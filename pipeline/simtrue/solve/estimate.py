"""What a fit has found. The `identify` stage stores it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Aligned
from simtrue.model.selection import Selection
from simtrue.model.structure import Structure
from simtrue.posterior.posterior import Posterior
from simtrue.problem.experiment import Experiment
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.setup import Setup, setup_of
from simtrue.problem.space import Space
from simtrue.problem.windows import Window
from simtrue.sim.rollout import Backend
from simtrue.solve.solution import Solution
from simtrue.solve.window_lengths import fit_windows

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
    of_walks: Array
    """(block,): whether it is of a walk."""

    def of(self, aligned: Aligned) -> Array:
        """(block,): whether it is of this kind of log."""
        return np.isin(self.logs, [segment.log for segment in aligned.fit])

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
    """How far the cost may have its minimum from the truth along each coordinate, if it is nonsmooth or a filter's."""
    window: float
    """Seconds."""
    longer: tuple[float, ...]
    """The lengths that the windows did not grow to, since the error grew with them."""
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
    backend: Backend
    """The one that ran its rollouts."""
    unseen_variance: float = 0.0
    """Of the jackknife's: how much more the estimate has, since what was frozen for it was fitted to the same data."""
    rivals: tuple[Rival, ...] = ()
    unreached: tuple[str, ...] = ()
    """The parameters of joints that never move. They are at their priors, and `blocks` says nothing of them."""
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

    others: tuple[Estimate, ...] = ()
    """For each of `Aligned.others`. All have the same `point` and `blocks`, which are those of the joint fit."""

    def kinds(self, experiment: Experiment) -> list[tuple[Experiment, Estimate]]:
        """Each kind of log that was fitted, with its own estimate."""
        pairs = zip(experiment.aligned.others, self.others, strict=False)
        return [(experiment, self), *((experiment.of(kind, own.structure), own) for kind, own in pairs)]

    @property
    def physics(self) -> Structure:
        """The structure that the values were fitted in. A learned torque comes after them."""
        return replace(self.structure, residuals={})

    def plant_of(self, experiment: Experiment) -> Experiment:
        """Without contacts, if the fit had none."""
        return experiment if self.contacts else experiment.without_contacts()

    def setup(self, experiment: Experiment, point: Array | None = None) -> Setup:
        """The fit's own windows and initial states. `point` is for an experiment with other coordinates."""
        windows = fit_windows(experiment, self.window)
        point = self.point if point is None else point
        return setup_of(self.plant_of(experiment), windows, point, self.starts, self.memory, self.stride)

    def posterior(self, space: Space) -> Posterior:
        return Posterior.around(space, self.point, self.blocks.equations)

    def moved_to(self, setup: Setup, solution: Solution, phase: str) -> Estimate:
        """After one more solve on all the fit data."""
        assert solution.equations is not None
        return replace(
            self,
            point=solution.trial.point,
            starts=setup.starts(solution.trial.offsets),
            noise=solution.noise,
            blocks=blocks_of(setup.windows, solution.equations),
            history=(*self.history, Iteration(phase, setup.nrmse(solution.trial))),
            structure=setup.experiment.structure,
        )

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
        of_walks=np.array([bool(windows[w].segment.walk) for w in firsts]),
    )
