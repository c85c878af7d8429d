"""Guessing the joints that no channel reads directly, such as a base that is seen only through an IMU."""

from __future__ import annotations

from collections.abc import Callable

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.outputs import Outputs
from simtrue.problem.predictors.rollout.floating_base import FloatingBase

_NEWTON_STEPS = 8
_LONGEST_STEP = 1.5
"""Radians or metres. A rotation's linearization is no guide beyond about a quarter turn."""
_CLOSE_ENOUGH = 1e-4
_DIFFERENCE = 1e-6
_UNOBSERVED = 1e-3
"""A direction whose singular value is below this share of the largest is left as it is."""


def complete(
    experiment: Experiment, model: mujoco.MjModel, qpos: Array, qvel: Array, seen: Array, readings: Array
) -> None:
    """Move the unseen joints, in place, until the other sensors give `readings`; then put the robot on the ground."""
    outputs = experiment.outputs
    data = mujoco.MjData(model)
    joints = model.dof_jntid
    place_in_joint = np.arange(model.nv) - model.jnt_dofadr[joints]
    unseen = np.flatnonzero(~seen[model.jnt_qposadr[joints] + place_in_joint])

    def mismatch_of_position(offset: Array) -> Array:
        data.qpos = qpos
        mujoco.mj_integratePos(model, data.qpos, offset, 1.0)
        return _sensor_mismatch(outputs, model, data, readings, int(mujoco.mjtStage.mjSTAGE_POS))

    def mismatch_of_velocity(offset: Array) -> Array:
        data.qpos = qpos
        data.qvel = qvel + offset
        return _sensor_mismatch(outputs, model, data, readings, int(mujoco.mjtStage.mjSTAGE_VEL))

    for _ in range(_NEWTON_STEPS):
        step = _newton_step(mismatch_of_position, unseen, model.nv)
        length = np.abs(step).max()
        mujoco.mj_integratePos(model, qpos, step, min(1.0, _LONGEST_STEP / max(length, 1e-12)))
        if length < _CLOSE_ENOUGH:
            break
    logged = {
        channel.state for channel, reading in zip(outputs.channels, readings, strict=True) if np.isfinite(reading)
    }
    unknown_velocities = np.array([dof for dof in unseen if ("qvel", dof) not in logged], int)
    qvel += _newton_step(mismatch_of_velocity, unknown_velocities, model.nv)
    for height in experiment.unseen_heights:
        base = FloatingBase(model, height, experiment.source.size)
        qpos[height] = base.ground_level(qpos)
        qvel[base.linear] = np.where(
            np.isin(base.linear, unknown_velocities), base.odometry(qpos, qvel), qvel[base.linear]
        )


def _sensor_mismatch(
    outputs: Outputs, model: mujoco.MjModel, data: mujoco.MjData, readings: Array, stage: int
) -> Array:
    """Predicted minus read, for the sensors that MuJoCo computes at this stage; 0 for other channels."""
    mujoco.mj_forward(model, data)
    usable = np.zeros(len(readings), bool)
    predicted = np.zeros(len(readings))
    for column, channel in enumerate(outputs.channels):
        is_of_stage = channel.field == "sensordata" and model.sensor_needstage[channel.owner] == stage
        if is_of_stage and np.isfinite(readings[column]):
            usable[column] = True
            predicted[column] = data.sensordata[channel.index]
    mismatch = np.where(usable, predicted - readings, 0.0)
    for columns in outputs.quaternions:
        if usable[columns[0]]:
            mismatch[columns] = [0.0, *rotations.difference(predicted[columns], readings[columns])]
    return mismatch


def _newton_step(mismatch: Callable[[Array], Array], free: Array, size: int) -> Array:
    """The shortest move of the `free` entries that makes the linearized mismatch least."""
    step = np.zeros(size)
    base = mismatch(np.zeros(size))
    if base.any() and len(free):
        columns = [(mismatch(_DIFFERENCE * np.eye(size)[dof]) - base) / _DIFFERENCE for dof in free]
        step[free] = -np.linalg.lstsq(np.column_stack(columns), base, rcond=_UNOBSERVED)[0]
    return step
