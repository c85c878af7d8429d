"""Guessing the joints that no channel reads directly, such as a base that is seen only through an IMU."""

from __future__ import annotations

from collections.abc import Callable

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.identify.observe import quaternion_columns
from simtrue.identify.setup import Setup


def complete(setup: Setup, model: mujoco.MjModel, qpos: Array, qvel: Array, seen: Array, values: Array) -> None:
    """Move the unseen joints, in place, until the other sensors read `values`; then put the robot on the ground."""
    data = mujoco.MjData(model)
    joints = model.dof_jntid
    within = np.arange(model.nv) - model.jnt_dofadr[joints]
    free = np.flatnonzero(~seen[model.jnt_qposadr[joints] + within])
    read = {channel.state for k, channel in enumerate(setup.channels) if np.isfinite(values[k])}

    def mismatch(stage: int) -> Array:
        mujoco.mj_forward(model, data)
        usable = [
            c.field == "sensordata" and model.sensor_needstage[c.owner] == stage and np.isfinite(values[k])
            for k, c in enumerate(setup.channels)
        ]
        predicted = np.array(
            [data.sensordata[c.index] if use else 0.0 for c, use in zip(setup.channels, usable, strict=True)]
        )
        error = np.where(usable, predicted - values, 0.0)
        for columns in quaternion_columns(setup):
            if usable[columns[0]]:
                error[columns] = [0.0, *rotations.difference(predicted[columns], values[columns])]
        return error

    def place(offset: Array) -> Array:
        data.qpos = qpos
        mujoco.mj_integratePos(model, data.qpos, offset, 1.0)
        return mismatch(int(mujoco.mjtStage.mjSTAGE_POS))

    def move(offset: Array) -> Array:
        data.qpos, data.qvel = qpos, qvel + offset
        return mismatch(int(mujoco.mjtStage.mjSTAGE_VEL))

    for _ in range(8):
        step = _newton_step(place, free, model.nv)
        mujoco.mj_integratePos(model, qpos, step, min(1.0, 1.5 / max(np.abs(step).max(), 1e-12)))
        if np.abs(step).max() < 1e-4:
            break
    qvel += _newton_step(move, np.array([dof for dof in free if ("qvel", dof) not in read], int), model.nv)
    for height in setup.unseen_heights:
        _lower_to_ground(model, data, qpos, height, 4 * setup.source.size)


def _newton_step(error: Callable[[Array], Array], free: Array, size: int) -> Array:
    step, base = np.zeros(size), error(np.zeros(size))
    if base.any() and len(free):
        slopes = np.column_stack([(error(1e-6 * np.eye(size)[dof]) - base) / 1e-6 for dof in free])
        step[free] = -np.linalg.lstsq(slopes, base, rcond=1e-3)[0]
    return step


def _lower_to_ground(model: mujoco.MjModel, data: mujoco.MjData, qpos: Array, height: int, reach: float) -> None:
    def touches(z: float) -> bool:
        data.qpos = qpos
        data.qpos[height] = z
        mujoco.mj_fwdPosition(model, data)
        return bool((model.body_weldid[model.geom_bodyid[data.contact.geom]] == 0).any())

    levels = qpos[height] + reach * np.linspace(1, -1, 33)
    hit = next((k for k, z in enumerate(levels) if touches(z)), 0)
    if hit:
        clear, touching = levels[hit - 1], levels[hit]
        for _ in range(10):
            middle = (clear + touching) / 2
            clear, touching = (clear, middle) if touches(middle) else (middle, touching)
        qpos[height] = touching
