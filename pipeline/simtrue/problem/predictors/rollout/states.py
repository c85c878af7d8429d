"""The unknown part of each window's initial state: a small move from the guess that `initial_guess` makes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.problem.linkage import Linkage
from simtrue.problem.predictors.base import InitialStates
from simtrue.sim.plant import Plant

_POSITION_WIDTH = 0.3
_VELOCITY_WIDTH = 3.0
"""Of the weak prior: in radians, or robot sizes, and the same per second. Any sensor is far better than that."""
_SMALLEST_SIZE = 0.1
"""Metres."""
_TRANSLATIONS = {int(mujoco.mjtJoint.mjJNT_FREE): 3, int(mujoco.mjtJoint.mjJNT_BALL): 0}
"""The joints that have a quaternion, with the number of entries before it."""


class StateSpace:
    """Offsets to qpos (in the tangent space), qvel, act and the effects' hidden states."""

    def __init__(self, plant: Plant) -> None:
        self.model = model = plant.model
        self.acts = np.setdiff1d(np.arange(model.na), list(plant.filters.values()))
        """The activations that do not follow from the commands alone."""
        wiring = plant.effects
        hidden = wiring.hidden if wiring else []
        self.hidden_joints = [wiring.joints[column] for _, _, column in hidden] if wiring else []
        self._hidden_widths = wiring.hidden_sizes if wiring else []
        self.unseen = model.nq + model.nv + np.concatenate([self.acts, model.na + np.arange(len(hidden))])
        """The entries of a state that no sensor shows, and that are estimated."""
        self.size = 2 * model.nv + len(self.unseen)
        self._lengths = np.ones(model.nv)
        self._quaternions = []
        """The address in qpos, and the first degree of freedom, of each."""
        dofs: list[int] = []
        addresses: list[int] = []
        for kind, address, dof in zip(model.jnt_type, model.jnt_qposadr, model.jnt_dofadr, strict=True):
            additive = _TRANSLATIONS.get(int(kind), 1)
            dofs += range(dof, dof + additive)
            addresses += range(address, address + additive)
            if int(kind) in _TRANSLATIONS:
                self._quaternions.append((address + additive, dof + additive))
            if kind != mujoco.mjtJoint.mjJNT_HINGE:
                self._lengths[dof : dof + additive] = max(plant.source.size, _SMALLEST_SIZE)
        self._additive_dofs = np.array(dofs, np.intp)
        self._additive_addresses = np.array(addresses, np.intp)

    @property
    def motion_widths(self) -> Array:
        return np.concatenate([_POSITION_WIDTH * self._lengths, _VELOCITY_WIDTH * self._lengths])

    def prior_widths(self, guesses: Array) -> Array:
        """The unit of each offset. An activation's is its RMS among the guesses."""
        acts = guesses[:, self.model.nq + self.model.nv + self.acts]
        act_widths = np.sqrt(np.mean(acts**2, axis=0)) + 1e-9
        return np.concatenate([self.motion_widths, act_widths, self._hidden_widths])

    def moved(self, starts: Array, offsets: Array) -> Array:
        """`starts` plus offsets in SI, which may have more leading axes."""
        states = self.motion_moved(starts, offsets)
        states[..., self.unseen] += offsets[..., 2 * self.model.nv :]
        return states

    def motion_moved(self, starts: Array, offsets: Array) -> Array:
        """The same for `qpos` and `qvel` alone."""
        nq = self.model.nq
        nv = self.model.nv
        states = self.positions_moved(starts, offsets)
        states[..., nq : nq + nv] += offsets[..., nv : 2 * nv]
        return states

    def positions_moved(self, starts: Array, offsets: Array) -> Array:
        states = np.broadcast_to(starts, (*offsets.shape[:-1], starts.shape[-1])).copy()
        states[..., self._additive_addresses] += offsets[..., self._additive_dofs]
        for address, dof in self._quaternions:
            turn = rotations.exp(offsets[..., dof : dof + 3])
            states[..., address : address + 4] = rotations.multiply(states[..., address : address + 4], turn)
        return states

    def motion_between(self, ends: Array, starts: Array) -> Array:
        """The offsets by which `motion_moved` takes `starts` to `ends`."""
        nv = self.model.nv
        change = ends - starts
        offsets = np.empty((*change.shape[:-1], 2 * nv))
        offsets[..., self._additive_dofs] = change[..., self._additive_addresses]
        for address, dof in self._quaternions:
            own = slice(address, address + 4)
            offsets[..., dof : dof + 3] = rotations.difference(ends[..., own], starts[..., own])
        offsets[..., nv:] = change[..., self.model.nq :]
        return offsets


@dataclass(frozen=True, eq=False)
class PlantStates(InitialStates):
    space: StateSpace
    linkage: Linkage | None

    def at(self, offsets: Array, ids: Array | slice) -> Array:
        moves = offsets * self.widths
        if self.linkage:
            nv = self.space.model.nv
            for part in (slice(nv), slice(nv, 2 * nv)):
                moves[..., part] = (self._allowed_moves[ids] @ moves[..., part, None])[..., 0]
        return self.space.moved(self.guesses[ids], moves)

    @cached_property
    def _allowed_moves(self) -> Array:
        assert self.linkage
        return self.linkage.projections(self.guesses[:, : self.space.model.nq])
