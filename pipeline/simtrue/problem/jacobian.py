"""The Jacobian of the residuals, by forward differences, in as few physics steps as will do.

The residuals are always simulated exactly, so the Jacobian may be approximate. That allows a longer timestep, one
rollout for subsystems that cannot affect each other (`sparsity`), stopping an initial state's rollout once it is
forgotten, and using one Jacobian for several steps. It steers the search, and it also gives the curvature behind the
intervals. `benchmarks/coarse_jacobian.py` finds their coverage within a point of that with an exact one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from simtrue.arrays import Array
from simtrue.problem import chatter
from simtrue.problem.jacobian_blocks import JacobianBlock, JacobianStore
from simtrue.problem.packs import Pack

if TYPE_CHECKING:
    from simtrue.problem.setup import Setup, Trial

STRIDES = (5, 4, 3, 2)
"""The multiples of the timestep that are tried."""
_TOLERANCE = 0.2
"""How far the Jacobian at a longer timestep may be from the true one, relative to its size."""
_STATE_STEP = 1e-6
_LONG_STATE_STEP = 1e-3
"""Of a forward difference, in widths of the state's prior. The long one is for a simulation that chatters."""
_DEAD_ZONE_STEP = 1e-3
"""Only a step out of a dead zone is as long as this."""


class Jacobian:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.sparsity = setup.predictor.sparsity(setup.states)
        self._stored_for: Trial | None = None
        self._store = JacobianStore()
        self._clear_of_chatter: Array | None = None

    def clear_of_chatter(self, point: Array) -> Array:
        """The lengths of `chatter.clear_steps`, as they were at the first point that was asked about."""
        if self._clear_of_chatter is None:
            self._clear_of_chatter = np.abs(chatter.clear_steps(self._setup, point))
        return self._clear_of_chatter

    def for_each_pack(
        self, use: Callable[[int, list[JacobianBlock]], None], trial: Trial, steps: Array, keep: bool
    ) -> None:
        """`use` may be called from two threads. With `keep`, the blocks serve again for the same trial."""
        if keep and not (self._stored_for and self._stored_for.is_at(trial)):
            self._stored_for = trial
            self._store = JacobianStore()
        store = self._store if keep else JacobianStore()

        def serve(p: int) -> None:
            blocks = store.get(p) or self._blocks(p, trial, steps)
            use(p, blocks)
            if keep and p not in store:
                store.put(p, blocks)

        list(self._setup.experiment.plants.map(serve, range(len(self._setup.packs))))

    def longest_stride(self, point: Array) -> int:
        """The longest timestep at which the derivatives along two random directions stay near the true ones."""
        setup = self._setup
        if not setup.predictor.may_stride or setup.experiment.structure.chatters:
            return 1
        steps = setup.space.steps(point)
        if not len(steps) or (np.abs(steps) > _DEAD_ZONE_STEP).any():  # there is no derivative to compare
            return 1
        half = steps * (np.random.default_rng(0).random(len(steps)) < 0.5)
        moves = np.array([half, steps - half])
        pack = setup.packs[0]
        offsets = np.zeros((len(pack.ids), setup.states.size))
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
        setup = self._setup
        pack = setup.packs[p]
        subsystems = self.sparsity.subsystems
        offsets = trial.offsets[pack.ids]

        colours = np.where(steps != 0, self.sparsity.colours, -1)
        has_colour = colours == np.arange(colours.max(initial=-1) + 1)[:, None]
        by_colour = self._differences(pack, trial.point, offsets, has_colour * steps, 0.0, setup.stride)

        nudge = _LONG_STATE_STEP if setup.experiment.structure.chatters else _STATE_STEP
        most_states = max(len(subsystem.states) for subsystem in subsystems)
        nudges = np.zeros((most_states, 1, setup.states.size))  # the k-th rollout nudges every subsystem's k-th state
        for subsystem in subsystems:
            nudges[range(len(subsystem.states)), 0, subsystem.states] = nudge
        head = pack.head(setup.memory) if setup.memory else pack
        no_moves = np.zeros((most_states, len(steps)))
        by_nudge = self._differences(head, trial.point, offsets, no_moves, nudges, setup.stride)

        blocks = []
        for subsystem in subsystems:
            channels = _as_slice(subsystem.channels)
            coordinates = subsystem.coordinates[colours[subsystem.coordinates] >= 0]
            states = len(subsystem.states)
            block = JacobianBlock(
                channels=channels,
                unknowns=np.concatenate([coordinates, len(steps) + subsystem.states]),
                by_parameter=_quotients(by_colour[..., channels], colours[coordinates], steps[coordinates]),
                by_state=_quotients(by_nudge[..., channels], np.arange(states), np.full(states, nudge)),
            )
            blocks.append(block)
        return blocks

    def _differences(
        self, pack: Pack, point: Array, offsets: Array, moves: Array, nudges: Array | float, stride: int
    ) -> Array:
        """The change in a pack's residuals for each row of `moves` and `nudges`; 0 where a rollout diverged."""
        if not len(moves):
            return np.empty((0, *self._setup.predictor.targets(pack).shape), np.float32)
        setup = self._setup
        values = setup.space.values(np.vstack([point + moves, point]))
        nudged = np.broadcast_to(offsets + nudges, (len(moves), *offsets.shape))
        starts = setup.starts(np.concatenate([nudged, offsets[None]]), pack.ids)
        changes, failed = setup.predictor.differences(pack, values, starts, stride)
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
