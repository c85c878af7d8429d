"""The cost of parameter values on a set of windows. This is all that a solver sees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.identify import observe, states, weights
from simtrue.identify.groups import probes
from simtrue.identify.journal import Journal
from simtrue.identify.normal import Normal
from simtrue.identify.setup import Setup
from simtrue.identify.weights import Noise
from simtrue.identify.windows import Pack, Window, pack

_STATE_STEP = 1e-6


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


class Problem:
    def __init__(
        self,
        setup: Setup,
        windows: Sequence[Window],
        point: Array,
        starts: Array | None = None,
        memory: float | None = None,
    ) -> None:
        """`memory` is the time after which an initial state no longer shows, if the system forgets it."""
        self.setup, self.space, self.windows, self.memory = setup, setup.space, list(windows), memory
        self.packs = pack(setup, windows)
        self.states = states.StateSpace(setup)
        self.probes = probes(setup, self.states)
        self.stride = 1
        """Slopes are taken at this multiple of the timestep. Errors always use the true one."""
        self.journal = Journal()
        self.on_progress: Callable[[Trial], None] = lambda _trial: None
        if starts is None:
            model = setup.plant.model
            starts = np.empty((len(windows), model.nq + model.nv + model.na))
            for one in self.packs:
                starts[one.ids] = states.guess(setup, one, self.space.values(point[None]))
        self.guesses, self.widths = starts, self.states.widths(starts)
        self.scored = [observe.scored(setup, one) for one in self.packs]
        self._heads = [one.head(memory) if memory else one for one in self.packs]

    def starts(self, offsets: Array, ids: Array | slice = slice(None)) -> Array:
        return self.states.moved(self.guesses[ids], offsets * self.widths)

    def weights(self, p: int) -> Array:
        by_log = np.array([self.setup.weight_of(log) for log in self.packs[p].logs])
        return np.asarray(self.scored[p] * (by_log[:, None, None] * self.setup.aligned.weights))

    def trial(self, point: Array, offsets: Array | None = None) -> Trial:
        offsets = np.zeros((len(self.windows), self.states.size)) if offsets is None else offsets
        values, errors, failed = self.space.values(point[None]), [], np.zeros(len(self.windows), bool)
        for one in self.packs:
            error, bad = observe.errors(self.setup, one, values, self.starts(offsets[one.ids], one.ids)[None])
            errors.append(error[0])
            failed[one.ids] = bad[0]
        return Trial(point, offsets, errors, failed)

    def mix(self, trial: Trial, other: Trial, take: Array) -> Trial:
        """`trial`, with the windows `take` from another trial of the same point."""
        errors = [
            np.where(take[one.ids, None, None], b, a)
            for one, a, b in zip(self.packs, trial.errors, other.errors, strict=True)
        ]
        offsets = np.where(take[:, None], other.offsets, trial.offsets)
        return Trial(trial.point, offsets, errors, np.where(take, other.failed, trial.failed))

    def noise(self, trial: Trial) -> Noise:
        sampling = [self.setup.aligned.sampling[name] for name in self.setup.aligned.channels]
        span = min(0.25, float(np.median([window.duration for window in self.windows])) / 2)
        block = np.array([span / max(s.period, 1e-9) for s in sampling])
        quantum = np.array([s.quantum for s in sampling])
        return weights.estimate(trial.errors, self.scored, self.setup.spread, quantum, block)

    def window_costs(self, trial: Trial, noise: Noise) -> Array:
        """With the weak prior on each window's state; infinite where the simulation diverged."""
        costs = np.sum(trial.offsets**2, axis=1)
        for p, one in enumerate(self.packs):
            costs[one.ids] += noise.costs(trial.errors[p], self.weights(p))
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
        squares = sum(
            np.sum(error**2 * counts, axis=(0, 1)) for error, counts in zip(trial.errors, self.scored, strict=True)
        )
        count = sum(counts.sum(axis=(0, 1)) for counts in self.scored)
        return self.setup.nrmse(np.asarray(squares), np.asarray(count), self.setup.spread)

    def linearize(self, trial: Trial, noise: Noise, steps: Array | None = None) -> Normal:
        """Forward differences, one pack at a time: the whole Jacobian is never held.

        `steps` replaces the usual ones. A coordinate whose step is 0 is not probed.
        """
        moves = self.space.steps(trial.point) if steps is None else steps

        def compute() -> tuple[Array, ...]:
            n, size = len(self.space), len(self.space) + self.states.size
            hessians, gradients = np.zeros((len(self.windows), size, size)), np.zeros((len(self.windows), size))
            for p in range(len(self.packs)):
                self._add_pack(p, trial, noise, moves, hessians, gradients)
            hessians[:, range(n, size), range(n, size)] += 1
            gradients[:, n:] += trial.offsets
            return hessians, gradients

        question = [
            trial.point,
            trial.offsets,
            noise.sigma,
            moves,
            self.guesses,
            np.array([self.stride, self.packs[0].steps(1e-3)]),
        ]
        hessians, gradients = self.journal.recall(question, self.setup.meter, compute)
        return Normal(hessians, gradients, len(self.space))

    def _add_pack(self, p: int, trial: Trial, noise: Noise, steps: Array, hessians: Array, gradients: Array) -> None:
        one, head, groups = self.packs[p], self._heads[p], self.probes.groups
        offsets, error = trial.offsets[one.ids], trial.errors[p]
        rollout_of = np.where(steps != 0, self.probes.rollout_of, -1)
        riders = rollout_of == np.arange(rollout_of.max(initial=-1) + 1)[:, None]
        by_parameter = self._differences(one, trial.point, offsets, error, riders * steps, 0.0)
        nudges = np.zeros((max(len(group.states) for group in groups), 1, self.states.size))
        for group in groups:
            nudges[range(len(group.states)), 0, group.states] = _STATE_STEP
        rows = head.sampled.shape[1]
        still = np.zeros((len(nudges), len(steps)))
        by_state = self._differences(head, trial.point, offsets, error[:, :rows] * head.sampled, still, nudges)
        factors = noise.factors(error, self.weights(p))
        for group in groups:
            own = group.coordinates[rollout_of[group.coordinates] >= 0]
            channels = _as_slice(group.channels)
            scale = factors[..., channels]
            slopes = np.zeros((len(one.windows), len(own) + len(group.states) + 1, *scale.shape[1:]))
            for k, j in enumerate(own):
                np.multiply(by_parameter[rollout_of[j]][..., channels], scale, out=slopes[:, k])
            for k in range(len(group.states)):
                np.multiply(by_state[k][..., channels], scale[:, :rows], out=slopes[:, len(own) + k, :rows])
            slopes[:, -1] = error[..., channels] * scale
            flat = slopes.reshape(*slopes.shape[:2], -1)
            sizes = np.concatenate([steps[own], np.full(len(group.states), _STATE_STEP), [1.0]])
            products = flat @ np.swapaxes(flat, 1, 2) / np.outer(sizes, sizes)
            places = np.concatenate([own, len(steps) + group.states])
            hessians[np.ix_(one.ids, places, places)] += products[:, :-1, :-1]
            gradients[np.ix_(one.ids, places)] += products[:, :-1, -1]

    def _differences(
        self, one: Pack, point: Array, offsets: Array, base: Array, moves: Array, nudges: Array | float
    ) -> Array:
        """The change in a pack's errors for each row of `moves` and `nudges`; 0 where a probe diverged."""
        if not len(moves):
            return np.empty((0, *base.shape))
        points, moved = point + moves, np.broadcast_to(offsets + nudges, (len(moves), *offsets.shape))
        if self.stride > 1:
            points, moved = np.vstack([points, point]), np.concatenate([moved, offsets[None]])
        values: Values = self.space.values(points)
        errors, failed = observe.errors(self.setup, one, values, self.starts(moved, one.ids), self.stride)
        if self.stride > 1:
            base, errors, failed = errors[-1], errors[:-1], failed[:-1] | failed[-1]
        errors -= base
        errors[failed] = 0.0
        return errors


def _as_slice(indices: Array) -> Array | slice:
    contiguous = indices[-1] - indices[0] + 1 == len(indices)
    return slice(int(indices[0]), int(indices[-1]) + 1) if contiguous else indices
