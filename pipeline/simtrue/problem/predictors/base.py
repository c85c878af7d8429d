"""What every predictor provides. A new one needs `name`, `claims` and `residuals`; the rest has defaults."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.problem.baselines import Servo, of_delayed_commands, of_holding, servos_of
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, packed
from simtrue.problem.windows import Window

SHORTEST_HORIZON = 0.5
LONGEST_HORIZON = 10.0
"""The limits of the default horizon, s. Over less, even a poor model predicts well."""


@dataclass(frozen=True)
class Channels:
    """The columns of the residuals. Each field has an entry per column."""

    units: list[str]
    spreads: Array
    weights: Array
    periods: Array
    """Seconds between two samples."""
    quanta: Array
    """The step between two possible values, or 0."""


@dataclass(frozen=True)
class Subsystem:
    """The Jacobian's rows of these channels are 0 but in the columns of these coordinates and states."""

    channels: Array
    coordinates: Array
    states: Array


@dataclass(frozen=True)
class Sparsity:
    subsystems: list[Subsystem]
    colours: Array
    """(coordinate,). Those of one colour are perturbed together. It is -1 if no channel can show the coordinate."""


@dataclass(frozen=True, eq=False)
class InitialStates:
    """Each window's initial state: a guess, moved by offsets that are fitted under a standard normal prior."""

    guesses: Array
    """(window, entry)"""
    widths: Array
    """(offset,): the unit of each."""

    @property
    def size(self) -> int:
        return len(self.widths)

    def at(self, offsets: Array, ids: Array | slice) -> Array:
        """The states of the windows `ids`. `offsets` is (…, window, offset)."""
        return np.asarray(self.guesses[ids] + offsets * self.widths)

    def of(self, ids: Array) -> Self:
        """For only those windows."""
        return replace(self, guesses=self.guesses[ids])


class Predictor:
    """Turns parameter values and windows of the logs into residuals."""

    name: ClassVar[str]
    has_outliers: ClassVar[bool] = True
    """Whether its largest residuals are taken for faults, and count less."""
    whitens: ClassVar[bool] = False
    """Whether it takes any force for noise, so that its residuals are white however wrong the model is."""
    fits_starts: ClassVar[bool] = True
    """Whether a forecast fits its initial state to a short lead. Otherwise it starts from the guess."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment

    @classmethod
    def claims(cls, experiment: Experiment) -> bool:
        """Whether it is to fit and judge this experiment. Its `channels` must then be the measured ones."""
        return False

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        """Predicted minus measured as (candidate, window, row, channel), and the (candidate, window) that diverged.

        Each of `values` is (candidate,) or (candidate, window). `starts` is (candidate, window, `start_size`).
        """
        raise NotImplementedError

    def packed(self, windows: Sequence[Window]) -> list[Pack]:
        return packed(self.experiment, windows)

    # The residuals' columns

    @cached_property
    def channels(self) -> Channels:
        """By default the measured ones."""
        aligned = self.experiment.aligned
        outputs = self.experiment.outputs
        samplings = [aligned.sampling[name] for name in aligned.channels]
        return Channels(
            units=[channel.unit for channel in outputs.channels],
            spreads=outputs.spread,
            weights=aligned.weights,
            periods=np.array([sampling.period for sampling in samplings]),
            quanta=np.array([sampling.quantum for sampling in samplings]),
        )

    @property
    def spreads(self) -> Array:
        """(channel,): what an error is a share of."""
        return self.experiment.outputs.spread

    def targets(self, pack: Pack) -> Array:
        """(window, row, channel): what the prediction should equal."""
        return pack.measured

    def scored(self, pack: Pack) -> Array:
        """The (window, row, channel) whose residuals count."""
        return np.asarray(pack.sampled & (self.channels.weights > 0))

    # Initial states. By default a window has none.

    @property
    def start_size(self) -> int:
        return 0

    @property
    def motion_size(self) -> int:
        """How many of a state's first entries mean the same whatever terms the model has."""
        return self.start_size

    @property
    def has_hidden_states(self) -> bool:
        """Whether the guess of a state depends on the parameters, since no sensor shows some part of it."""
        return False

    def guess_starts(self, pack: Pack, points: Array) -> Array:
        """(candidate, window, `start_size`), for `points`, which is (candidate, coordinate)."""
        return np.zeros((len(points), len(pack.windows), self.start_size))

    def initial_states(self, guesses: Array) -> InitialStates:
        return InitialStates(guesses, np.ones(self.start_size))

    # The Jacobian. By default it is dense, and exact.

    def differences(
        self, pack: Pack, values: Values, starts: Array, stride: int, is_exact: bool = False
    ) -> tuple[Array, Array]:
        """As `residuals`, but less those of the last candidate. They may be taken at `stride` times the timestep.

        Unless it `is_exact`, they may also rest on a cheaper plant that has nearly the same derivatives.
        """
        residuals, failed = self.residuals(pack, values, starts)
        return residuals - residuals[-1], failed

    @property
    def may_stride(self) -> bool:
        """Whether `differences` are cheaper with a stride."""
        return False

    def sparsity(self, states: InitialStates) -> Sparsity:
        coordinates = np.arange(len(self.experiment.space))
        whole = Subsystem(np.arange(len(self.channels.units)), coordinates, np.arange(states.size))
        return Sparsity([whole], colours=coordinates)

    # How it is judged

    def horizon(self, window: float, is_stable: bool) -> float:
        """Seconds that a forecast runs: the fit's `window`, or longer if errors stay bounded."""
        return max(window, LONGEST_HORIZON if is_stable else SHORTEST_HORIZON)

    def baselines(self, pack: Pack, leads: Array) -> dict[str, Array]:
        """By description, the residuals of predictions that know no physics. They are NaN where one does not apply.

        `leads` has the seconds at each window's start that a forecast may see.
        """
        return {
            "holding the first reading": of_holding(self.experiment, pack, leads),
            "repeating the command a little later": of_delayed_commands(pack, self._servos),
        }

    @cached_property
    def _servos(self) -> list[Servo]:
        return servos_of(self.experiment)
