"""Slopes of the errors, by forward differences, in as few physics steps as will do.

Slopes only steer: the errors are always simulated exactly, so a slightly wrong slope costs an iteration and no
accuracy. That allows a longer timestep, one rollout for parts that cannot affect each other, stopping an initial
state's rollout once it is forgotten, and using the same slopes for several steps.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from simtrue.arrays import Array
from simtrue.identify import observe
from simtrue.identify.groups import probes
from simtrue.identify.slopes import Shelf, Slopes
from simtrue.identify.windows import Pack

if TYPE_CHECKING:
    from simtrue.identify.problem import Problem, Trial

STRIDES = (5, 4, 3, 2)
_STATE_STEP = 1e-6
_TOLERANCE = 0.2
"""How far slopes at a longer timestep may be from the true ones, relative to their size."""


class Jacobian:
    def __init__(self, problem: Problem, memory: float | None, stride: int) -> None:
        """An initial state shows for `memory` seconds, if it is forgotten at all. `stride` multiplies the timestep."""
        self.problem, self.memory, self.stride = problem, memory, stride
        self.probes = probes(problem.setup, problem.states)
        self._kept: tuple[Trial, Shelf] | None = None

    def for_each_pack(self, use: Callable[[int, list[Slopes]], None], trial: Trial, steps: Array, keep: bool) -> None:
        """`use` may be called from two threads. With `keep`, the slopes serve again for the same trial."""
        if keep and (self._kept is None or self._kept[0] is not trial):
            self._kept = trial, Shelf()
        shelf = self._kept[1] if keep and self._kept else Shelf()

        def serve(p: int) -> None:
            use(p, parts := shelf.get(p) or self._slopes(p, trial, steps))
            if keep and p not in shelf:
                shelf.put(p, parts)

        list(self.problem.setup.over(serve, range(len(self.problem.packs))))

    def longest_stride(self, point: Array) -> int:
        """The longest timestep at which two random sums of slopes stay near the true ones."""
        problem, space = self.problem, self.problem.space
        if problem.setup.controller or problem.setup.transform or problem.setup.plant.touching() or not len(space):
            return 1  # users' code and contacts may depend on the timestep in any way
        steps, random = space.steps(point), np.random.default_rng(0)
        if (np.abs(steps) > 1e-3).any():  # a value in a dead zone has no slope to compare
            return 1
        moves = steps * (random.random((2, len(steps))) < 0.5)
        moves[1] = steps - moves[0]
        one, offsets = problem.packs[0], np.zeros((len(problem.packs[0].ids), problem.states.size))
        exact = self._differences(one, point, offsets, moves, 0.0, 1)
        size = np.sum(exact**2, axis=(0, 1, 2))
        for stride in STRIDES:
            coarse = self._differences(one, point, offsets, moves, 0.0, stride)
            miss = np.sum((coarse - exact) ** 2, axis=(0, 1, 2))[size > 0] / size[size > 0]
            if len(miss) and np.mean(miss) < _TOLERANCE**2:
                return stride
        return 1

    def _slopes(self, p: int, trial: Trial, steps: Array) -> list[Slopes]:
        problem, groups = self.problem, self.probes.groups
        one = problem.packs[p]
        head, offsets = one.head(self.memory) if self.memory else one, trial.offsets[one.ids]
        rollout_of = np.where(steps != 0, self.probes.rollout_of, -1)
        riders = rollout_of == np.arange(rollout_of.max(initial=-1) + 1)[:, None]
        by_parameter = self._differences(one, trial.point, offsets, riders * steps, 0.0, self.stride)
        nudges = np.zeros((max(len(group.states) for group in groups), 1, problem.states.size))
        for group in groups:
            nudges[range(len(group.states)), 0, group.states] = _STATE_STEP
        still = np.zeros((len(nudges), len(steps)))
        by_state = self._differences(head, trial.point, offsets, still, nudges, self.stride)
        found = []
        for group in groups:
            own, channels = group.coordinates[rollout_of[group.coordinates] >= 0], _as_slice(group.channels)
            found.append(
                Slopes(
                    channels,
                    np.concatenate([own, len(steps) + group.states]),
                    _gathered(by_parameter[..., channels], rollout_of[own], steps[own]),
                    _gathered(
                        by_state[..., channels], np.arange(len(group.states)), np.full(len(group.states), _STATE_STEP)
                    ),
                )
            )
        return found

    def _differences(
        self, one: Pack, point: Array, offsets: Array, moves: Array, nudges: Array | float, stride: int
    ) -> Array:
        """The change in a pack's errors for each row of `moves` and `nudges`; 0 where a probe diverged."""
        if not len(moves):
            return np.empty((0, *one.measured.shape), np.float32)
        problem, moved = self.problem, np.broadcast_to(offsets + nudges, (len(moves), *offsets.shape))
        values = problem.space.values(np.vstack([point + moves, point]))
        starts = problem.starts(np.concatenate([moved, offsets[None]]), one.ids)
        changes, failed = observe.errors(problem.setup, one, values, starts, stride, against_last=True)
        changes[failed | failed[-1]] = 0.0
        return changes[:-1]


def _gathered(differences: Array, rollouts: Array, steps: Array) -> Array:
    slopes = np.empty((differences.shape[1], len(steps), *differences.shape[2:]), np.float32)
    for k, (rollout, step) in enumerate(zip(rollouts, steps, strict=True)):
        np.multiply(differences[rollout], np.float32(1 / step), out=slopes[:, k])
    return slopes


def _as_slice(indices: Array) -> Array | slice:
    contiguous = indices[-1] - indices[0] + 1 == len(indices)
    return slice(int(indices[0]), int(indices[-1]) + 1) if contiguous else indices
