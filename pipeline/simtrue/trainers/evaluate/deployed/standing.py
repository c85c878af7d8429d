"""A floating robot at rest in a policy's pose, just touching the ground."""

from __future__ import annotations

from typing import NamedTuple

import mujoco
import numpy as np

from simtrue import mujoco_warnings
from simtrue.arrays import Array
from simtrue.trainers.evaluate.deployed.robot import Robot
from simtrue.trainers.evaluate.task import State

FALLEN_TILT = 1.0
"""rad from the start. No legged robot recovers from it in its stride."""
_FALLEN_HEIGHT = 0.5
"""Of the base's height above the ground at the start."""
_DESCENT_STEPS = 1000
"""In which the robot is lowered until it touches the ground. Each is a few millimetres."""


class Standing(NamedTuple):
    state: State
    fallen_height: float

    def has_fallen(self, robot: Robot, state: State) -> Array:
        is_low = robot.height(state) < self.fallen_height
        is_tilted = robot.gravity(state) @ robot.gravity(self.state)[0] < np.cos(FALLEN_TILT)
        return np.asarray(is_low | is_tilted)


@mujoco_warnings.silenced()
def standing(model: mujoco.MjModel, robot: Robot, pose: Array | None) -> Standing | None:
    """Without a `pose`, in the first keyframe's. None if the model has no free joint, or no ground under it."""
    bases = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
    if not len(bases):
        return None
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    data.qvel[:] = 0.0
    if pose is not None:
        data.qpos[robot.positions] = pose

    height = model.jnt_qposadr[bases[0]] + 2
    of_robot = model.body_rootid[model.geom_bodyid] == model.jnt_bodyid[bases[0]]
    mujoco.mj_kinematics(model, data)
    distances = np.linalg.norm(data.geom_xpos - data.qpos[height - 2 : height + 1], axis=1) + model.geom_rbound
    reach = distances[of_robot].max(initial=0.0)
    for trial in np.linspace(max(data.qpos[height], 0) + reach, min(data.qpos[height], 0) - reach, _DESCENT_STEPS):
        data.qpos[height] = trial
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        touching = (of_robot[data.contact.geom].sum(axis=1) == 1) & (data.contact.dist <= 0)
        if touching.any():
            ground = data.contact.pos[touching, 2].min()
            mujoco.mj_forward(model, data)
            start = State(0.0, np.array([data.qpos]), np.array([data.qvel]), np.array([data.sensordata]))
            return Standing(start, float(ground + _FALLEN_HEIGHT * (trial - ground)))
    return None
