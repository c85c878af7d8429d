"""The prediction-error predictor: a Kalman filter's innovations, for commands that answer to the motion.

A controller's output holds the mirror image of every force that the model lacks, so it cannot be replayed. But it knows
only the past. What the past could not predict of the next reading is independent of it, and so gives unbiased values.
The plant itself makes each prediction. Only the gains come from a linearization, and they stay as they are while the
parameters move. `kalman.py` has the filter's model.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.structure import FilterNoise
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, grouped, plant_of
from simtrue.problem.predictors.base import SHORTEST_HORIZON, Channels, Predictor
from simtrue.problem.predictors.filter import colour, kalman
from simtrue.problem.predictors.filter.grid import GridPack
from simtrue.problem.predictors.filter.linearization import Linearization, linearized
from simtrue.problem.predictors.filter.readings import Readings
from simtrue.problem.predictors.filter.stepping import Intervals
from simtrue.problem.predictors.rollout.states import StateSpace
from simtrue.problem.windows import Window

SETTLING = 8
"""Updates at a window's start that do not count. The controller knew the forces before the filter does."""
_START_WIDTH = 0.1
"""Of the weak prior's widths. A start from the logged state is far better than that."""
_SIMULATIONS = 1500
"""At once. It bounds the tables of commands."""

_gains: weakref.WeakKeyDictionary[FilterNoise, dict[object, kalman.Gains]] = weakref.WeakKeyDictionary()
"""By pack. Fits that are compared share them."""


@dataclass(frozen=True)
class Run:
    """One pass of the filter. Arrays are (candidate, window, row, …)."""

    innovations: Array
    """Measured minus predicted; 0 where nothing was sampled."""
    slow: Array
    """The Gauss-Markov forces and drifts, as predicted for each interval."""
    failed: Array
    """(candidate, window)"""


class Filter(Predictor):
    name = "filter"
    whitens = True

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        assert experiment.structure.filter
        self.noise = experiment.structure.filter

    @classmethod
    def claims(cls, experiment: Experiment) -> bool:
        return experiment.structure.filter is not None and experiment.structure.span is None

    def packed(self, windows: Sequence[Window]) -> list[Pack]:
        interval = self.noise.interval
        groups = grouped(self.experiment, windows, interval)
        return [GridPack(self.experiment, [windows[w] for w in ids], ids, interval) for ids in groups]

    def residuals(self, pack: Pack, values: Values, starts: Array) -> tuple[Array, Array]:
        """The innovations, made independent of each other and of their past, in the size of the sensors' noise."""
        standardized, failed = self._standardized(pack, values, len(starts))
        return self._as_residuals(pack, standardized), failed

    def differences(
        self, pack: Pack, values: Values, starts: Array, stride: int, is_exact: bool = False
    ) -> tuple[Array, Array]:
        """A long step's own error has a colour. So changes are added to exact innovations before that is removed."""
        standardized, failed = self._standardized(pack, values, len(starts), stride)
        if stride * self.experiment.plant.dt > max(self.noise.step, self.experiment.plant.dt):
            exact, _ = self._standardized(pack, {name: each[-1:] for name, each in values.items()}, 1)
            standardized += exact - standardized[-1]
        residuals = self._as_residuals(pack, standardized)
        return (residuals - residuals[-1]).astype(np.float32), failed

    def _standardized(self, pack: Pack, values: Values, candidates: int, stride: int = 1) -> tuple[Array, Array]:
        assert isinstance(pack, GridPack)
        standardized = np.empty((candidates, *pack.measured.shape))
        failed = np.empty((candidates, len(pack.windows)), bool)
        at_once = max(_SIMULATIONS // len(pack.windows), 1)
        for first in range(0, candidates, at_once):
            part = slice(first, first + at_once)
            run = self.run(pack, {name: each[part] for name, each in values.items()}, len(failed[part]), stride)
            standardized[part], failed[part] = self.standardized(pack, run), run.failed
        return standardized, failed

    def _as_residuals(self, pack: Pack, standardized: Array) -> Array:
        scored = self.scored(pack)
        for own in standardized if self.noise.may_be_coloured else ():
            own[:] = colour.decoloured(own, scored)[0]
        return np.asarray(-standardized * self._sensor_sizes)

    @property
    def may_stride(self) -> bool:
        return True

    @cached_property
    def channels(self) -> Channels:
        own = super().channels
        periods = np.maximum(own.periods, self.noise.interval)
        return replace(own, spreads=self._sensor_sizes, periods=periods, quanta=0 * own.quanta)

    def scored(self, pack: Pack) -> Array:
        return np.asarray((self.counts(pack) > 0) & (np.arange(pack.sampled.shape[1]) >= SETTLING)[:, None])

    def horizon(self, window: float, is_stable: bool) -> float:
        return SHORTEST_HORIZON

    def counts(self, pack: Pack) -> Array:
        """(window, row, channel): the samples that each update sees."""
        assert isinstance(pack, GridPack)
        is_seen = self.experiment.aligned.weights > 0
        is_seen[[columns[0] for columns in self.experiment.outputs.quaternions]] = False
        return np.asarray(pack.counts * is_seen)

    def run(self, pack: GridPack, values: Values, candidates: int, stride: int = 1, updates: int | None = None) -> Run:
        """With a number of `updates`, the filter forecasts the rest of each window from there."""
        experiment = self.experiment
        plant = plant_of(experiment, pack)
        nv = plant.model.nv
        gains = self.gains(pack)
        own = experiment.conditions.per_window(values, pack.logs, candidates)
        starts = np.repeat(gains.linearization.starts[None], candidates, axis=0)
        intervals = Intervals(experiment, plant, pack, own, starts, max(stride * plant.dt, self.noise.step))
        readings = Readings(experiment.aligned.channels, own, pack.interval)
        heavier = intervals.inertias / gains.linearization.inertias  # so that the gains suit a candidate of any inertia

        innovations = np.empty((candidates, *pack.measured.shape))
        slow = np.zeros((candidates, len(pack.windows), pack.rows + 1, len(gains.retention)))
        with np.errstate(all="ignore"):  # a simulation that diverges is marked as failed
            for row in range(pack.rows):
                predicted = readings.of(*intervals.advance(row, heavier * slow[:, :, row, :nv]))
                missed = -experiment.outputs.difference(predicted, pack.measured[None, :, row])
                missed[..., self.variances.drifting] -= slow[:, :, row, nv:]
                innovations[:, :, row] = missed = np.where(pack.sampled[:, row], missed, 0.0)
                slow[:, :, row + 1] = gains.retention * slow[:, :, row]
                if updates is None or row < updates:
                    correction = (missed.swapaxes(0, 1) @ gains.gains[row]).swapaxes(0, 1)
                    intervals.correct(correction[..., : 2 * nv])
                    slow[:, :, row + 1] += correction[..., 2 * nv :]
        failed = intervals.failed | ~np.isfinite(innovations).all(axis=(2, 3))
        innovations[failed] = slow[failed] = 0.0
        return Run(innovations, slow[:, :, :-1], failed)

    def standardized(self, pack: GridPack, run: Run) -> Array:
        """The innovations, independent and of unit variance if the filter's model is right."""
        seen = np.transpose(run.innovations * (self.counts(pack) > 0), (2, 1, 3, 0))
        return np.transpose(self.gains(pack).whitening @ seen, (3, 1, 0, 2))

    def gains(self, pack: GridPack) -> kalman.Gains:
        known = _gains.setdefault(self.noise, {})
        key = tuple((window.segment.log, window.start, window.rows) for window in pack.windows)
        if key not in known:
            known[key] = kalman.gains_of(self._linearized(pack), self.variances, self.counts(pack))
        return known[key]

    @cached_property
    def variances(self) -> kalman.Variances:
        noise = self.noise
        widths = StateSpace(self.experiment.plant).motion_widths
        return kalman.Variances(
            slow=np.square([*noise.force, *noise.drift.values()]),
            retention=np.exp(-noise.interval / np.array([*noise.time, *noise.drift_time.values()])),
            white_force=np.square(noise.white_force),
            sensor=self._sensor_sizes**2,
            start=(_START_WIDTH * widths) ** 2,
            drifting=np.array([self.experiment.aligned.channels.index(name) for name in noise.drift], int),
        )

    @cached_property
    def _sensor_sizes(self) -> Array:
        return np.array([self.noise.sensor[name] for name in self.experiment.aligned.channels])

    def _linearized(self, pack: GridPack) -> Linearization:
        parameters = self.experiment.space.parameters
        values = {name: self.noise.values.get(name, each.known_value) for name, each in parameters.items()}
        return linearized(self.experiment, pack, values)
