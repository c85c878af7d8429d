"""The cost of parameter values and initial states on a set of windows. This is all that a solver sees.

    cost = Σ over windows of ( Σ weight ρ(r / σ) / κ + ‖offset‖² )

`noise` has the first term. The second is a weak prior on the window's initial state. Solvers add `Space.prior`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from simtrue import threads
from simtrue.arrays import Array
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.initial_guess import guess_starts
from simtrue.shooting.jacobian import Jacobian
from simtrue.shooting.jacobian_blocks import JacobianBlock
from simtrue.shooting.noise import NoiseModel, estimate_noise
from simtrue.shooting.normal_equations import NormalEquations
from simtrue.shooting.packs import Pack, packed
from simtrue.shooting.plants import Meter
from simtrue.shooting.residuals import residuals_of, scored
from simtrue.shooting.seldom_moving import SeldomMoving, seldom_moving
from simtrue.shooting.space import Space
from simtrue.shooting.states import StateSpace
from simtrue.shooting.windows import Window

_CORRELATION_TIME = 0.25
"""Seconds over which the residuals' correlation is measured. The jackknife sees what lasts longer."""
_USELESS = 0.5
"""An error above this share of the signals' spread. A model that chatters has one, and its residuals look white."""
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

    def squares(self, scored: Sequence[Array]) -> tuple[Array, Array]:
        """Per channel, the sum of the squared residuals that count, and their number."""
        packs = zip(self.residuals, scored, strict=True)
        sums = sum(np.einsum("wrc,wrc->c", residuals * counts, residuals) for residuals, counts in packs)
        return np.asarray(sums), np.asarray(sum(counts.sum(axis=(0, 1)) for counts in scored))


@dataclass(frozen=True, eq=False)
class Problem:
    experiment: Experiment
    windows: list[Window]
    packs: list[Pack]
    states: StateSpace
    guesses: Array
    """Each window's initial state at an offset of 0."""
    state_widths: Array
    scored: list[Array]
    """Per pack, the residuals that count."""
    memory: float | None = None
    """The seconds for which an initial state shows, if it is forgotten at all."""
    stride: int = 1
    """The Jacobian's timestep, in the model's."""
    cache: Cache | None = None

    @property
    def space(self) -> Space:
        return self.experiment.space

    @cached_property
    def jacobian(self) -> Jacobian:
        return Jacobian(self)

    @cached_property
    def _seldom_moving(self) -> SeldomMoving:
        return seldom_moving([pack.measured for pack in self.packs], self.scored)

    def with_longest_stride(self, point: Array) -> Problem:
        return replace(self, stride=self.jacobian.longest_stride(point))

    def heads(self, ids: Array, point: Array) -> Problem:
        """The first moments of some windows, in which the same offsets mean the same states."""
        heads = [self.windows[w].head(_HEAD_SECONDS, least=_HEAD_ROWS) for w in ids]
        return replace(problem_of(self.experiment, heads, point, self.guesses[ids]), state_widths=self.state_widths)

    def starts(self, offsets: Array, ids: Array | slice = slice(None)) -> Array:
        """The initial states of the windows `ids`, at these offsets."""
        moves = offsets * self.state_widths
        if self.experiment.linkage:
            nv = self.experiment.plant.model.nv
            for part in (slice(nv), slice(nv, 2 * nv)):
                moves[..., part] = (self._allowed_moves[ids] @ moves[..., part, None])[..., 0]
        return self.states.moved(self.guesses[ids], moves)

    @cached_property
    def _allowed_moves(self) -> Array:
        assert self.experiment.linkage
        return self.experiment.linkage.projections(self.guesses[:, : self.experiment.plant.model.nq])

    def weights(self, p: int) -> Array:
        """Of a pack's residuals: its log's times its channel's, or 0 for one that does not count."""
        by_log = np.array([self.experiment.conditions.weights[log] for log in self.packs[p].logs])
        weights = by_log[:, None, None] * self.experiment.aligned.weights / self.experiment.structure.dispersion
        return np.asarray(self.scored[p] if (weights == 1).all() else self.scored[p] * weights)

    def trial(self, point: Array, offsets: Array | None = None) -> Trial:
        offsets = self._no_offsets() if offsets is None else offsets
        values = self.space.values(point[None])

        def simulate(pack: Pack) -> tuple[Array, Array]:
            return residuals_of(self.experiment, pack, values, self.starts(offsets[pack.ids], pack.ids)[None])

        residuals = []
        failed = np.zeros(len(self.windows), bool)
        for pack, (own, diverged) in zip(self.packs, self.experiment.plants.map(simulate, self.packs), strict=True):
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
        counted = self._seldom_moving.telling
        if late:
            halves = [pack.elapsed > pack.elapsed.max(axis=1, keepdims=True) / 2 for pack in self.packs]
            counted = [counts & half[..., None] for counts, half in zip(counted, halves, strict=True)]
        aligned = self.experiment.aligned
        samplings = [aligned.sampling[name] for name in aligned.channels]
        span = min(_CORRELATION_TIME, float(np.median([window.duration for window in self.windows])) / 2)
        batch_lengths = np.array([span / max(sampling.period, 1e-9) for sampling in samplings])
        quantum = np.array([sampling.quantum for sampling in samplings])
        outputs = self.experiment.outputs
        own = estimate_noise(trial.residuals, counted, outputs.spread, quantum, batch_lengths)
        return self._seldom_moving.shared(own, [channel.unit for channel in outputs.channels])

    def leaves_more_than_noise(self, trial: Trial) -> bool:
        """Whether the residuals are correlated, in most channels or clearly in one, or as large as the motion."""
        return not self.noise(trial, late=True).is_white or self.nrmse(trial) > _USELESS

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
            values = self.space.values(points)
            for p, pack in enumerate(self.packs):
                starts = self.starts(np.repeat(offsets[None, pack.ids], len(points), axis=0), pack.ids)
                residuals, failed = residuals_of(self.experiment, pack, values, starts)
                costs[:, pack.ids] = np.where(failed, np.inf, noise.costs(residuals, self.weights(p)))
            return (costs,)

        return self._cached([points, offsets, noise.sigma], compute)[0]

    def nrmse(self, trial: Trial) -> float:
        """A score that compares across weights and window lengths."""
        outputs = self.experiment.outputs
        return outputs.nrmse(*trial.squares(self.scored), outputs.spread)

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
        is_long = self.experiment.takes_long_steps(self.experiment.structure)
        differences = self.space.steps(at.point, long=is_long) if steps is None else steps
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


def problem_of(
    experiment: Experiment,
    windows: Sequence[Window],
    point: Array,
    starts: Sequence[Array | None] | Array | None = None,
    memory: float | None = None,
    stride: int = 1,
    cache: Cache | None = None,
) -> Problem:
    """A window's initial state is guessed, with the parameters at `point`, unless `starts` has one for it."""
    packs = packed(experiment, windows)
    given = [None] * len(windows) if starts is None else list(starts)
    guesses = np.empty((len(windows), experiment.plant.state_size))
    for pack in packs:
        if any(given[w] is None for w in pack.ids):
            guesses[pack.ids] = guess_starts(experiment, pack, point[None])[0]
    for w, start in enumerate(given):
        if start is not None:
            guesses[w] = start
    states = StateSpace(experiment.plant)
    counts = [scored(experiment, pack) for pack in packs]
    widths = states.prior_widths(guesses)
    return Problem(experiment, list(windows), packs, states, guesses, widths, counts, memory, stride, cache)
