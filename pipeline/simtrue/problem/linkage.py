"""Joints that follow others: those that mimic one, and those in a closed chain that no channel reads.

A state that breaks an equality is pulled straight within milliseconds, by forces that the robot never had. A fit would
use those to explain anything. So such joints move only as the constraints allow. With the constraints' Jacobian J,
split into the followers f and the rest r, a move d becomes

    d_f ← d_f - J_f⁺ (J_r d_r + J_f d_f).

That keeps whatever freedom the constraints leave to the followers. A stop that is touched counts as a constraint.
"""

from __future__ import annotations

import copy

import mujoco
import numpy as np

from simtrue.arrays import Array

_STIFF = 0.05
"""Seconds. An equality with a longer time constant stands for a spring, whose stretch is a state like any other."""
_TIME_CONSTANTS = 5
"""After so many, a critically damped spring has come within 4% of its rest."""
_LONGEST_MOVE = 0.05
"""Radians or metres of a logged joint, between two corrections. The followers then stay on their branch."""
_CORRECTIONS = 3
_MET = 1e-12
"""Radians or metres. A joint that mimics another gets there with one correction."""
_REDUNDANT = 1e-6
"""Of the largest singular value. A planar loop that is closed in space has such rows."""
_EQUALITY = int(mujoco.mjtConstraint.mjCNSTR_EQUALITY)
_STOPS = (int(mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT), int(mujoco.mjtConstraint.mjCNSTR_LIMIT_TENDON))


class Linkage:
    def __init__(self, model: mujoco.MjModel, is_logged: Array) -> None:
        """`is_logged` is (qpos,)."""
        self._model = copy.copy(model)
        self._model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
        self._model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        self._is_stiff = (model.eq_solref[:, 0] > 0) & (model.eq_solref[:, 0] <= _STIFF)

        is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        may_follow = ~is_logged[model.jnt_qposadr] & ~is_free
        for equality in np.flatnonzero(self._is_stiff & (model.eq_type == mujoco.mjtEq.mjEQ_JOINT)):
            mimic, leader = model.eq_obj1id[equality], model.eq_obj2id[equality]
            may_follow[mimic] |= leader < 0 or is_logged[model.jnt_qposadr[leader]]
        self.followers = np.flatnonzero((may_follow & _is_coupled(model))[model.dof_jntid])
        """Their entries in `qvel`."""
        self.settling_time = _TIME_CONSTANTS * float(model.eq_solref[self._is_stiff, 0].max(initial=0.0))
        """Seconds. An equality stretches under its load, by an amount that no log tells, and needs so long to do so."""

    def projections(self, poses: Array) -> Array:
        """(pose, dof, dof): each takes a move, or a velocity, to one that the constraints allow at that pose."""
        data = mujoco.MjData(self._model)
        return np.reshape(
            [self._projection(data, pose) for pose in poses], (len(poses), self._model.nv, self._model.nv)
        )

    def carried(self, origin: Array, target: Array) -> Array:
        """The state `target`, with the followers brought along from the state `origin`."""
        model = self._model
        data = mujoco.MjData(model)
        way = np.zeros(model.nv)
        mujoco.mj_differentiatePos(model, way, 1.0, origin[: model.nq], target[: model.nq])
        way[self.followers] = 0.0
        parts = 1 + int(np.abs(way).max() / _LONGEST_MOVE)

        pose = origin[: model.nq].copy()
        for _ in range(parts):
            mujoco.mj_integratePos(model, pose, way, 1 / parts)
            for _ in range(_CORRECTIONS):
                jacobian, violation = self._constraints(data, pose)
                if np.abs(violation).max(initial=0) < _MET:
                    break
                correction = np.zeros(model.nv)
                correction[self.followers] = -self._inverse(jacobian) @ violation
                mujoco.mj_integratePos(model, pose, correction, 1.0)

        velocity = target[model.nq : model.nq + model.nv].copy()
        velocity[self.followers] = origin[model.nq + self.followers]
        return np.concatenate([pose, self._projection(data, pose) @ velocity, target[model.nq + model.nv :]])

    def _projection(self, data: mujoco.MjData, pose: Array) -> Array:
        jacobian, _ = self._constraints(data, pose)
        projection = np.eye(self._model.nv)
        projection[self.followers] -= self._inverse(jacobian) @ jacobian
        return projection

    def _inverse(self, jacobian: Array) -> Array:
        return np.linalg.pinv(jacobian[:, self.followers], rcond=_REDUNDANT)

    def _constraints(self, data: mujoco.MjData, pose: Array) -> tuple[Array, Array]:
        """The Jacobian, and by how much each equality is broken. A stop is held as deep as it is."""
        data.qpos = pose
        mujoco.mj_fwdPosition(self._model, data)
        is_equality = data.efc_type == _EQUALITY
        is_equality[is_equality] = self._is_stiff[data.efc_id[is_equality]]
        rows = is_equality | (data.efc_type == _STOPS[0]) | (data.efc_type == _STOPS[1])
        jacobian = data.efc_J.reshape(-1, self._model.nv)[: data.nefc]
        return jacobian[rows], (data.efc_pos * is_equality)[rows]


def _is_coupled(model: mujoco.MjModel) -> Array:
    """(joint,): whether an equality or a tendon acts on it, at the model's own pose or a little off it."""
    probe = copy.copy(model)
    probe.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    data = mujoco.MjData(probe)
    mujoco.mj_integratePos(probe, data.qpos, np.cos(np.arange(model.nv)), _LONGEST_MOVE)
    mujoco.mj_fwdPosition(probe, data)
    rows = data.efc_J.reshape(-1, model.nv)[: data.nefc][data.efc_type == _EQUALITY]
    is_touched = np.abs(rows).sum(axis=0) > _REDUNDANT
    is_touched[model.ten_J_colind] = True
    return np.isin(np.arange(model.njnt), model.dof_jntid[is_touched])
