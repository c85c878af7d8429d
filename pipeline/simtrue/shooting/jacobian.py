"""The Jacobian of the residuals, by forward differences, in as few physics steps as will do.

The residuals are always simulated exactly, so the Jacobian may be approximate. That allows a longer timestep, one
rollout for subsystems that cannot affect each other (`sparsity`), stopping an initial state's rollout once it is
forgotten, and using one Jacobian for several steps. It steers the search, and it also gives the curvature behind the
intervals: docs/method.md says what the approximation does to them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from simtrue.arrays import Array
from simtrue.shooting.jacobian_blocks import JacobianBlock, JacobianStore
from simtrue.shooting.packs import Pack
from simtrue.shooting.residuals import residuals_of
from simtrue.shooting.sparsity import sparsity_of

if TYPE_CHECKING:
    from simtrue.shooting.problem import Problem, Trial

STRIDES = (5, 4, 3, 2)
"""The multiples of the timestep that are tried."""
_TOLERANCE = 0.2
"""How far the Jacobian at a longer timestep may be from the true one, relative to its size."""
_STATE_STEP = 1e-6
"""Of a forward difference, in widths of the state's prior."""
_DEAD_ZONE_STEP = 1e-3
"""Only a step out of a dead zone is as long as this."""


class Jacobian:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.sparsity = sparsity_of(problem.experiment, problem.states)
        self._stored_for: Trial | None = None
        self._store = JacobianStore()

    def for_each_pack(
        self, use: Callable[[int, list[JacobianBlock]], None], trial: Trial, steps: Array, keep: bool
    ) -> None:
        """`use` may be called from two threads. With `keep`, the blocks serve again for the same trial."""
        if keep and self._stored_for is not trial:
            self._stored_for = trial
            self._store = JacobianStore()
        store = self._store if keep else JacobianStore()

        def serve(p: int) -> None:
            blocks = store.get(p) or self._blocks(p, trial, steps)
            use(p, blocks)
            if keep and p not in store:
                store.put(p, blocks)

        list(self._problem.experiment.plants.map(serve, range(len(self._problem.packs))))

    def longest_stride(self, point: Array) -> int:
        """The longest timestep at which the derivatives along two random directions stay near the true ones."""
        problem = self._problem
        experiment = problem.experiment
        if experiment.plants.controller or experiment.outputs.transform or experiment.plant.contact_pairs:
            return 1  # users' code and contacts may depend on the timestep in any way
        steps = problem.space.steps(point)
        if not len(steps) or (np.abs(steps) > _DEAD_ZONE_STEP).any():  # there is no derivative to compare
            return 1
        half = steps * (np.random.default_rng(0).random(len(steps)) < 0.5)
        moves = np.array([half, steps - half])
        pack = problem.packs[0]
        offsets = np.zeros((len(pack.ids), problem.states.size))
        exact = self._differences(pack, point, offsets, moves, 0.0, 1)
        size = np.sum(exact**2, axis=(0, 1, 2))
        for stride in STRIDES:
            coarse = self._differences(pack, point, offsets, moves, 0.0, stride)
            miss = np.sum((coarse - exact) ** 2, axis=(0, 1, 2))
            relative = miss[size > 0] / size[size > 0]
            if len(relative) and np.mean(relative) < _TOLERANCE**2:
                return stride
        return 1

    def _blocks(self, p: int, trial: Trial, steps: Array) -> list[JacobianBlock]:
        problem = self._problem
        pack = problem.packs[p]
        subsystems = self.sparsity.subsystems
        offsets = trial.offsets[pack.ids]

        colours = np.where(steps != 0, self.sparsity.colours, -1)
        has_colour = colours == np.arange(colours.max(initial=-1) + 1)[:, None]
        by_colour = self._differences(pack, trial.point, offsets, has_colour * steps, 0.0, problem.stride)

        most_states = max(len(subsystem.states) for subsystem in subsystems)
        nudges = np.zeros((most_states, 1, problem.states.size))  # the k-th rollout nudges every subsystem's k-th state
        for subsystem in subsystems:
            nudges[range(len(subsystem.states)), 0, subsystem.states] = _STATE_STEP
        head = pack.head(problem.memory) if problem.memory else pack
        no_moves = np.zeros((most_states, len(steps)))
        by_nudge = self._differences(head, trial.point, offsets, no_moves, nudges, problem.stride)

        blocks = []
        for subsystem in subsystems:
            channels = _as_slice(subsystem.channels)
            coordinates = subsystem.coordinates[colours[subsystem.coordinates] >= 0]
            states = len(subsystem.states)
            block = JacobianBlock(
                channels=channels,
                unknowns=np.concatenate([coordinates, len(steps) + subsystem.states]),
                by_parameter=_quotients(by_colour[..., channels], colours[coordinates], steps[coordinates]),
                by_state=_quotients(by_nudge[..., channels], np.arange(states), np.full(states, _STATE_STEP)),
            )
            blocks.append(block)
        return blocks

    def _differences(
        self, pack: Pack, point: Array, offsets: Array, moves: Array, nudges: Array | float, stride: int
    ) -> Array:
        """The change in a pack's residuals for each row of `moves` and `nudges`; 0 where a rollout diverged."""
        if not len(moves):
            return np.empty((0, *pack.measured.shape), np.float32)
        problem = self._problem
        values = problem.space.values(np.vstack([point + moves, point]))
        nudged = np.broadcast_to(offsets + nudges, (len(moves), *offsets.shape))
        starts = problem.starts(np.concatenate([nudged, offsets[None]]), pack.ids)
        changes, failed = residuals_of(problem.experiment, pack, values, starts, stride, against_last=True)
        changes[failed | failed[-1]] = 0.0
        return changes[:-1]


def _quotients(differences: Array, rollouts: Array, steps: Array) -> Array:
    """(window, unknown, row, channel), from each unknown's rollout among the (rollout, window, row, channel)."""
    quotients = np.empty((differences.shape[1], len(steps), *differences.shape[2:]), np.float32)
    for k, (rollout, step) in enumerate(zip(rollouts, steps, strict=True)):
        np.multiply(differences[rollout], np.float32(1 / step), out=quotients[:, k])
    return quotients


def _as_slice(indices: Array) -> Array | slice:
    """A slice copies nothing."""
    contiguous = indices[-1] - indices[0] + 1 == len(indices)
    return slice(int(indices[0]), int(indices[-1]) + 1) if contiguous else indices
