"""The cost of parameter values on a set of windows. This is all that a solver sees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from simtrue import threads
from simtrue.arrays import Array
from simtrue.identify import observe, states, weights
from simtrue.identify.jacobian import Jacobian
from simtrue.identify.journal import Journal
from simtrue.identify.normal import Normal
from simtrue.identify.setup import Setup
from simtrue.identify.slopes import Slopes
from simtrue.identify.weights import Noise
from simtrue.identify.windows import Pack, Window, pack


@dataclass(frozen=True)
class Trial:
    """One candidate, simulated on every window."""

    point: Array
    offsets: Array
    """Each window's move from its guessed initial state."""
    errors: list[Array]
    """Per pack."""
    failed: Array
    """The windows that diverged."""

    def squares(self, scored: Sequence[Array]) -> tuple[Array, Array]:
        """Per channel, the sum of the squared errors that count, and their number."""
        sums = sum(np.einsum("wrc,wrc->c", e * counts, e) for e, counts in zip(self.errors, scored, strict=True))
        return np.asarray(sums), np.asarray(sum(counts.sum(axis=(0, 1)) for counts in scored))


class Problem:
    def __init__(
        self,
        setup: Setup,
        windows: Sequence[Window],
        point: Array,
        starts: Sequence[Array | None] | Array | None = None,
        memory: float | None = None,
        stride: int = 1,
    ) -> None:
        """A start that is not given is guessed. `memory` and `stride` make slopes cheaper: see `Jacobian`."""
        self.setup, self.space, self.windows = setup, setup.space, list(windows)
        self.packs = pack(setup, windows)
        self.states = states.StateSpace(setup)
        self.journal = Journal()
        self.on_progress: Callable[[Trial], None] = lambda _trial: None
        model, given = setup.plant.model, [None] * len(windows) if starts is None else list(starts)
        self.guesses = np.empty((len(windows), model.nq + model.nv + model.na))
        for one in self.packs:
            if any(given[w] is None for w in one.ids):
                self.guesses[one.ids] = states.guess(setup, one, self.space.values(point[None]))
        for w, start in enumerate(given):
            self.guesses[w] = self.guesses[w] if start is None else start
        self.widths = self.states.widths(self.guesses)
        self.scored = [observe.scored(setup, one) for one in self.packs]
        self.jacobian = Jacobian(self, memory, stride)

    def heads(self, ids: Array, point: Array) -> Problem:
        """The first tenth of a second of some windows, in which the same offsets mean the same states."""
        short = Problem(self.setup, [self.windows[w].head(0.1, least=12) for w in ids], point, self.guesses[ids])
        short.widths = self.widths
        return short

    def starts(self, offsets: Array, ids: Array | slice = slice(None)) -> Array:
        return self.states.moved(self.guesses[ids], offsets * self.widths)

    def weights(self, p: int) -> Array:
        by_log = np.array([self.setup.weight_of(log) for log in self.packs[p].logs])
        weight = by_log[:, None, None] * self.setup.aligned.weights
        return np.asarray(self.scored[p] if (weight == 1).all() else self.scored[p] * weight)

    def trial(self, point: Array, offsets: Array | None = None) -> Trial:
        offsets = self._no_offsets() if offsets is None else offsets
        values, errors, failed = self.space.values(point[None]), [], np.zeros(len(self.windows), bool)

        def simulate(one: Pack) -> tuple[Array, Array]:
            return observe.errors(self.setup, one, values, self.starts(offsets[one.ids], one.ids)[None])

        for one, (error, bad) in zip(self.packs, self.setup.over(simulate, self.packs), strict=True):
            errors.append(error[0])
            failed[one.ids] = bad[0]
        return Trial(point, offsets, errors, failed)

    def flawless(self, point: Array) -> Trial:
        """A trial without errors, for data that has not been recorded yet."""
        errors = [0.0 * one.measured for one in self.packs]
        return Trial(point, self._no_offsets(), errors, np.zeros(len(self.windows), bool))

    def _no_offsets(self) -> Array:
        return np.zeros((len(self.windows), self.states.size))

    def mix(self, trial: Trial, other: Trial, take: Array) -> Trial:
        """`trial`, with the windows `take` from another trial of the same point."""
        errors = [
            np.where(take[one.ids, None, None], b, a)
            for one, a, b in zip(self.packs, trial.errors, other.errors, strict=True)
        ]
        offsets = np.where(take[:, None], other.offsets, trial.offsets)
        return Trial(trial.point, offsets, errors, np.where(take, other.failed, trial.failed))

    def noise(self, trial: Trial, late: bool = False) -> Noise:
        """With `late`, of each window's second half, in which a poor initial state shows least."""
        scored = self.scored
        if late:
            halves = [one.elapsed > one.elapsed.max(axis=1, keepdims=True) / 2 for one in self.packs]
            scored = [counts & half[..., None] for counts, half in zip(scored, halves, strict=True)]
        sampling = [self.setup.aligned.sampling[name] for name in self.setup.aligned.channels]
        span = min(0.25, float(np.median([window.duration for window in self.windows])) / 2)
        block = np.array([span / max(s.period, 1e-9) for s in sampling])
        quantum = np.array([s.quantum for s in sampling])
        return weights.estimate(trial.errors, scored, self.setup.spread, quantum, block)

    def window_costs(self, trial: Trial, noise: Noise) -> Array:
        """With the weak prior on each window's state; infinite where the simulation diverged."""
        costs = np.sum(trial.offsets**2, axis=1)

        def add(p: int) -> None:
            costs[self.packs[p].ids] += noise.costs(trial.errors[p], self.weights(p))

        threads.each(add, range(len(self.packs)), trial.errors[0].size)
        return np.where(trial.failed, np.inf, costs)

    def population_costs(self, points: Array, offsets: Array, noise: Noise) -> Array:
        """(candidate, window), for many candidates in one batch."""

        def compute() -> tuple[Array, ...]:
            costs, values = np.empty((len(points), len(self.windows))), self.space.values(points)
            for p, one in enumerate(self.packs):
                starts = self.starts(np.repeat(offsets[None, one.ids], len(points), axis=0), one.ids)
                errors, failed = observe.errors(self.setup, one, values, starts)
                costs[:, one.ids] = np.where(failed, np.inf, noise.costs(errors, self.weights(p)))
            return (costs,)

        return self.journal.recall([points, offsets, noise.sigma, self.guesses], self.setup.meter, compute)[0]

    def nrmse(self, trial: Trial) -> float:
        """A cost that compares across weights and window lengths."""
        return self.setup.nrmse(*trial.squares(self.scored), self.setup.spread)

    def linearize(self, trial: Trial, noise: Noise, steps: Array | None = None, at: Trial | None = None) -> Normal:
        """The normal equations at `trial`, with the slopes of an earlier trial `at` if one is given.

        `steps` replaces the usual finite differences. A coordinate whose step is 0 is not probed.
        """
        at = at or trial
        moves = self.space.steps(at.point) if steps is None else steps

        def compute() -> tuple[Array, ...]:
            n, size = len(self.space), len(self.space) + self.states.size
            hessians, gradients = np.zeros((len(self.windows), size, size)), np.zeros((len(self.windows), size))

            def add(p: int, slopes: list[Slopes]) -> None:
                factors = noise.factors(trial.errors[p], self.weights(p))
                for part in slopes:
                    part.add_to(hessians, gradients, self.packs[p].ids, factors, trial.errors[p])

            self.jacobian.for_each_pack(add, at, moves, keep=steps is None)
            hessians[:, range(n, size), range(n, size)] += 1
            gradients[:, n:] += trial.offsets
            return hessians, gradients

        shape = np.array([self.jacobian.stride, self.packs[0].steps(1e-3), bool(self.setup.plant.touching())])
        question = [trial.point, trial.offsets, at.point, noise.sigma, moves, self.guesses, shape]
        hessians, gradients = self.journal.recall(question, self.setup.meter, compute)
        return Normal(hessians, gradients, len(self.space))
