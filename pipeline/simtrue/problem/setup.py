"""A setup: windows of one experiment, and a predictor that turns parameters into their residuals.

    cost = Σ over windows of ( Σ weight ρ(r / σ) / κ + ‖offset‖² )

`noise` has the first term. The second is a weak prior on the window's initial state.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from simtrue import threads
from simtrue.arrays import Array
from simtrue.problem import moments
from simtrue.problem.experiment import Experiment
from simtrue.problem.jacobian import Jacobian
from simtrue.problem.jacobian_blocks import JacobianBlock
from simtrue.problem.noise import NoiseModel, estimate_noise
from simtrue.problem.normal_equations import NormalEquations
from simtrue.problem.packs import Pack
from simtrue.problem.plants import Meter
from simtrue.problem.predictors import predictor_of
from simtrue.problem.predictors.base import InitialStates, Predictor
from simtrue.problem.seldom_moving import SeldomMoving, seldom_moving
from simtrue.problem.space import Space
from simtrue.problem.windows import Window, cut, evenly_spaced, whole

_CORRELATION_TIME = 0.25
"""Seconds over which the residuals' correlation is measured. The jackknife sees what lasts longer."""
USELESS = 0.5
"""An error above this share of the signals' spread. A model that chatters has one, and its residuals look white."""
_SECANT = 0.05
"""In scales: about what a solver's late steps measure."""
_HEAD_SECONDS = 0.1
_HEAD_ROWS = 12
"""A window's first moments, which are enough to tell its initial state."""


class Cache(Protocol):
    def recall(self, key: list[Array], meter: Meter, compute: Callable[[], tuple[Array, ...]]) -> tuple[Array, ...]:
        """What `compute` gives, or gave before for the same key."""


@dataclass(frozen=True)
class Trial:
    """One candidate, simulated on every window."""

    point: Array
    offsets: Array
    """Each window's move from its guessed initial state, in widths of the weak prior."""
    residuals: list[Array]
    """Per pack, (window, row, channel)."""
    failed: Array
    """The windows that diverged."""

    def is_at(self, other: Trial) -> bool:
        return np.array_equal(self.point, other.point) and np.array_equal(self.offsets, other.offsets)

    def minus(self, other: Trial) -> Trial:
        """With the difference of the two trials' residuals."""
        return replace(self, residuals=[a - b for a, b in zip(self.residuals, other.residuals, strict=True)])

    def squares(self, scored: Sequence[Array]) -> tuple[Array, Array]:
        """Per channel, the sum of the squared residuals that count, and their number."""
        packs = zip(self.residuals, scored, strict=True)
        sums = sum(np.einsum("wrc,wrc->c", residuals * counts, residuals) for residuals, counts in packs)
        return np.asarray(sums), np.asarray(sum(counts.sum(axis=(0, 1)) for counts in scored))


@dataclass(frozen=True, eq=False)
class Setup:
    predictor: Predictor
    windows: list[Window]
    packs: list[Pack]
    states: InitialStates
    scored: list[Array]
    """Per pack, the residuals that count."""
    memory: float | None = None
    """The seconds for which an initial state shows, if it is forgotten at all."""
    stride: int = 1
    """The Jacobian's timestep, in the model's."""
    cache: Cache | None = None
    is_rough: bool = False
    """Whether impacts make the cost jump. See `roughened`."""
    takes_long_steps: bool = False
    """See `Space.steps`."""

    @property
    def experiment(self) -> Experiment:
        return self.predictor.experiment

    @property
    def space(self) -> Space:
        return self.experiment.space

    @property
    def guesses(self) -> Array:
        """Each window's initial state at an offset of 0."""
        return self.states.guesses

    @cached_property
    def jacobian(self) -> Jacobian:
        return Jacobian(self)

    @cached_property
    def _seldom_moving(self) -> SeldomMoving:
        return seldom_moving([self.predictor.targets(pack) for pack in self.packs], self.scored)

    def on(self, experiment: Experiment) -> Setup:
        """The same windows and initial states, on another plant that has the same states."""
        return replace(self, predictor=predictor_of(experiment))

    def roughened(self) -> Setup:
        """For a cost that jumps. The initial states stay as they are, and the Jacobian is of secants over the jumps."""
        return replace(self, states=replace(self.states, widths=0 * self.states.widths), is_rough=True)

    def steps(self, point: Array) -> Array:
        """Of the finite differences."""
        if self.is_rough:
            return self.space.inward(point, np.full(len(point), _SECANT))
        if self.experiment.structure.chatters:
            return self.space.inward(point, self.jacobian.clear_of_chatter(point))
        return self.space.steps(point, long=self.takes_long_steps)

    def with_longest_stride(self, point: Array) -> Setup:
        return replace(self, stride=self.jacobian.longest_stride(point))

    def heads(self, ids: Array) -> Setup:
        """The first moments of some windows, in which the same offsets mean the same states."""
        heads = [self.windows[w].head(_HEAD_SECONDS, least=_HEAD_ROWS) for w in ids]
        packs = self.predictor.packed(heads)
        return Setup(self.predictor, heads, packs, self.states.of(ids), [self.predictor.scored(pack) for pack in packs])

    def starts(self, offsets: Array, ids: Array | slice = slice(None)) -> Array:
        """The initial states of the windows `ids`, at these offsets."""
        return self.states.at(offsets, ids)

    def weights(self, p: int) -> Array:
        """Of a pack's residuals: its log's times its channel's, or 0 for one that does not count."""
        by_log = np.array([self.experiment.conditions.weights[log] for log in self.packs[p].logs])
        weights = by_log[:, None, None] * self.predictor.channels.weights / self.experiment.structure.dispersion
        return np.asarray(self.scored[p] if (weights == 1).all() else self.scored[p] * weights)

    def residuals(self, pack: Pack, points: Array, offsets: Array) -> tuple[Array, Array]:
        """A pack's, for many candidates that start alike. See `Predictor.residuals`."""
        starts = np.repeat(self.starts(offsets[pack.ids], pack.ids)[None], len(points), axis=0)
        return self.predictor.residuals(pack, self.space.values(points), starts)

    def trial(self, point: Array, offsets: Array | None = None) -> Trial:
        offsets = self._no_offsets() if offsets is None else offsets
        results = self.experiment.plants.map(lambda pack: self.residuals(pack, point[None], offsets), self.packs)
        residuals = []
        failed = np.zeros(len(self.windows), bool)
        for pack, (own, diverged) in zip(self.packs, results, strict=True):
            residuals.append(own[0])
            failed[pack.ids] = diverged[0]
        return Trial(point, offsets, residuals, failed)

    def flawless(self, point: Array) -> Trial:
        """A trial without residuals, for data that has not been recorded yet."""
        residuals = [np.zeros(pack.measured.shape) for pack in self.packs]
        return Trial(point, self._no_offsets(), residuals, np.zeros(len(self.windows), bool))

    def mix(self, trial: Trial, other: Trial, take: Array) -> Trial:
        """`trial`, with the windows `take` from another trial of the same point."""
        residuals = [
            np.where(take[pack.ids, None, None], theirs, ours)
            for pack, ours, theirs in zip(self.packs, trial.residuals, other.residuals, strict=True)
        ]
        offsets = np.where(take[:, None], other.offsets, trial.offsets)
        return Trial(trial.point, offsets, residuals, np.where(take, other.failed, trial.failed))

    def noise(self, trial: Trial, late: bool = False) -> NoiseModel:
        """With `late`, of each window's second half, in which a poor initial state shows least."""
        counted = self._seldom_moving.counted
        if late:
            halves = [pack.elapsed > pack.elapsed.max(axis=1, keepdims=True) / 2 for pack in self.packs]
            counted = [counts & half[..., None] for counts, half in zip(counted, halves, strict=True)]
        channels = self.predictor.channels
        span = min(_CORRELATION_TIME, float(np.median([window.duration for window in self.windows])) / 2)
        batch_lengths = span / np.maximum(channels.periods, 1e-9)
        own = estimate_noise(trial.residuals, counted, channels.spreads, channels.quanta, batch_lengths)
        noise = self._seldom_moving.shared(own, channels.units)
        return noise if self.predictor.has_outliers else noise.without_outliers()

    def leaves_more_than_noise(self, trial: Trial) -> bool:
        """Whether the residuals are correlated, in most channels or clearly in one, or as large as the motion."""
        return not self.noise(trial, late=True).is_white or self.nrmse(trial) > USELESS

    def window_costs(self, trial: Trial, noise: NoiseModel) -> Array:
        """Infinite where the simulation diverged."""
        costs = np.sum(trial.offsets**2, axis=1)

        def add(p: int) -> None:
            costs[self.packs[p].ids] += noise.costs(trial.residuals[p], self.weights(p))

        threads.each(add, range(len(self.packs)), trial.residuals[0].size)
        return np.where(trial.failed, np.inf, costs)

    def population_costs(self, points: Array, offsets: Array, noise: NoiseModel) -> Array:
        """(candidate, window), for many candidates in one batch; without the prior on the states."""

        def compute() -> tuple[Array, ...]:
            costs = np.empty((len(points), len(self.windows)))
            for p, pack in enumerate(self.packs):
                residuals, failed = self.residuals(pack, points, offsets)
                costs[:, pack.ids] = np.where(failed, np.inf, noise.costs(residuals, self.weights(p)))
            return (costs,)

        return self._cached([points, offsets, noise.sigma], compute)[0]

    def nrmse(self, trial: Trial) -> float:
        """A score that compares across weights and window lengths."""
        return self.experiment.outputs.nrmse(*trial.squares(self.scored), self.predictor.spreads)

    def linearize(
        self,
        trial: Trial,
        noise: NoiseModel,
        steps: Array | None = None,
        jacobian_at: Trial | None = None,
        rows: slice | None = None,
    ) -> NormalEquations:
        """The normal equations at `trial`, with the Jacobian of an earlier trial if one is given.

        `steps` replaces the usual finite differences. A coordinate whose step is 0 gets a column of 0.
        With `rows`, only those of each window count.
        """
        at = jacobian_at or trial
        differences = self.steps(at.point) if steps is None else steps
        n = len(self.space)
        size = n + self.states.size

        def compute() -> tuple[Array, ...]:
            hessians = np.zeros((len(self.windows), size, size))
            gradients = np.zeros((len(self.windows), size))

            def add(p: int, blocks: list[JacobianBlock]) -> None:
                whitening = noise.whitening(trial.residuals[p], self.weights(p))
                if rows:
                    whitening[:, : rows.start] = whitening[:, rows.stop :] = 0.0
                for block in blocks:
                    block.add_to(hessians, gradients, self.packs[p].ids, whitening, trial.residuals[p])

            self.jacobian.for_each_pack(add, at, differences, keep=steps is None)
            hessians[:, range(n, size), range(n, size)] += 1  # the prior on the states
            gradients[:, n:] += trial.offsets
            return hessians, gradients

        has_contacts = bool(self.experiment.plant.contact_pairs)
        variant = np.array([self.stride, self.packs[0].elapsed.max(), has_contacts, self.experiment.structure.sticks])
        key = [trial.point, trial.offsets, at.point, noise.sigma, differences, variant]
        hessians, gradients = compute() if rows else self._cached(key, compute)
        return NormalEquations(hessians, gradients, n)

    def _cached(self, key: list[Array], compute: Callable[[], tuple[Array, ...]]) -> tuple[Array, ...]:
        if self.cache is None:
            return compute()
        return self.cache.recall([*key, self.guesses], self.experiment.plants.meter, compute)

    def _no_offsets(self) -> Array:
        return np.zeros((len(self.windows), self.states.size))


def setup_of(
    experiment: Experiment,
    windows: Sequence[Window],
    point: Array,
    starts: Sequence[Array | None] | Array | None = None,
    memory: float | None = None,
    stride: int = 1,
    cache: Cache | None = None,
) -> Setup:
    """With the experiment's own predictor.

    A window's initial state is guessed, with the parameters at `point`, unless `starts` has one for it. Of one that
    belongs to a plant with other states, only the motion is taken.
    """
    predictor = predictor_of(experiment)
    packs = predictor.packed(windows)
    given = [None] * len(windows) if starts is None else list(starts)
    is_whole = np.array([start is not None and len(start) == predictor.start_size for start in given])
    guesses = np.empty((len(windows), predictor.start_size))
    for pack in packs:
        if not is_whole[pack.ids].all():
            guesses[pack.ids] = predictor.guess_starts(pack, point[None])[0]
    for w, start in enumerate(given):
        if start is not None:
            taken = predictor.start_size if is_whole[w] else predictor.motion_size
            guesses[w, :taken] = start[:taken]
    scored = [predictor.scored(pack) for pack in packs]
    return Setup(predictor, list(windows), packs, predictor.initial_states(guesses), scored, memory, stride, cache)


def regression_of(experiment: Experiment, most_samples: int) -> Setup:
    """With inverse dynamics as its predictor, on single moments of an experiment to which that `applies`."""
    span = moments.quiet_span(experiment)
    windows = evenly_spaced(cut(whole(experiment.aligned.fit), span), most_samples)
    return setup_of(experiment.predicted_by(span=1.1 * span), windows, experiment.space.start)
