"""The height and the velocity of a base that no channel shows, from the feet that it stands on."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.arrays import Array

_GROUND_SEARCH = 4
"""Robot sizes above and below its present height, in which the ground is looked for."""
_GROUND_LEVELS = 33
_BISECTIONS = 10
_IN_STANCE = 0.01
"""In robot sizes. A foot that is no higher than this above the lowest one is taken to stand."""


class FloatingBase:
    def __init__(self, model: mujoco.MjModel, height: int, size: float) -> None:
        """`height` is its z in `qpos`, and `size` is the robot's."""
        self._model = model
        self._data = mujoco.MjData(model)
        self._size = size
        self.height = height
        joint = int(np.flatnonzero(model.jnt_qposadr == height - 2)[0])
        self._root = model.jnt_bodyid[joint]
        self.linear = model.jnt_dofadr[joint] + np.arange(3)
        """Its linear velocity's entries in `qvel`."""

    def ground_level(self, qpos: Array) -> float:
        """The highest level at which this pose touches something that is fixed to the world; or else its own."""
        levels = qpos[self.height] + _GROUND_SEARCH * self._size * np.linspace(1, -1, _GROUND_LEVELS)
        first_touch = next((k for k, level in enumerate(levels) if self._footholds(qpos, level)), 0)
        if not first_touch:
            return float(qpos[self.height])
        clear = levels[first_touch - 1]
        touching = levels[first_touch]
        for _ in range(_BISECTIONS):
            middle = (clear + touching) / 2
            if self._footholds(qpos, middle):
                touching = middle
            else:
                clear = middle
        return float(touching)

    def odometry(self, qpos: Array, qvel: Array) -> Array:
        """The velocity at which the standing feet rest on average: v - mean(J q̇), with each foot's Jacobian J."""
        footholds = self._footholds(qpos, qpos[self.height] - _IN_STANCE * self._size)
        mujoco.mj_comPos(self._model, self._data)
        jacobian = np.zeros((3, self._model.nv))
        slip = np.zeros(3)
        for position, foot in footholds:
            mujoco.mj_jac(self._model, self._data, jacobian, None, position, foot)
            slip += jacobian @ qvel / len(footholds)
        return np.asarray(qvel[self.linear] - slip)

    def _footholds(self, qpos: Array, level: float) -> list[tuple[Array, int]]:
        """With the base at this level: each contact with the ground, as its place and the robot's body."""
        model = self._model
        data = self._data
        data.qpos = qpos
        data.qpos[self.height] = level
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        if not data.ncon:
            return []
        bodies = model.geom_bodyid[data.contact.geom]
        is_foot = (model.body_rootid[bodies] == self._root) & (model.body_weldid[bodies[:, ::-1]] == 0)
        return [(data.contact.pos[k], bodies[k, side]) for k, side in np.argwhere(is_foot)]
