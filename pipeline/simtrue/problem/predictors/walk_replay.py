"""Short forecasts of a robot on its feet, through the model's own contacts. They judge a fit, and never make one."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.cells import CELL
from simtrue.logs.walks.kinematics import levelling
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, plant_of
from simtrue.problem.predictors.rollout import Rollout
from simtrue.problem.windows import Window

_HORIZON = 0.1
"""Seconds. Without its policy a gait drifts off within a step or two, and the true model's does so like any other."""
_SINK = 0.005
"""Of the base's height. The feet that stand start at least so far in the floor, so that all of them touch it."""
_DEEPEST = 0.1
"""In robot sizes."""
_BISECTIONS = 7


class WalkReplay(Rollout):
    name = "walk_replay"
    fits_starts = False

    @classmethod
    def claims(cls, experiment: Experiment) -> bool:
        return bool(experiment.aligned.walk) and not experiment.aligned.is_balance

    def horizon(self, window: float, is_stable: bool) -> float:
        return _HORIZON

    def scored(self, pack: Pack) -> Array:
        """The joints and the gyro. The robot is stood on a level floor, and no model knows an impact's moment."""
        model = self.experiment.plant.model
        channels = self.experiment.outputs.channels
        is_gyro = [
            each.field == "sensordata" and model.sensor_type[each.owner] == mujoco.mjtSensor.mjSENS_GYRO
            for each in channels
        ]
        of_joint = [bool(each.state and each.state[1] >= 7 - 4 * (each.state[0] == "qvel")) for each in channels]
        return np.asarray(pack.sampled & (self.channels.weights > 0) & np.logical_or(is_gyro, of_joint))

    def guess_starts(self, pack: Pack, points: Array) -> Array:
        starts = np.zeros((len(points), len(pack.windows), self.start_size))
        for own, point in zip(starts, points, strict=True):
            model = plant_of(self.experiment, pack).model_at(self.experiment.space.at(point))
            data = mujoco.MjData(model)
            heavier = model.body_subtreemass[model.jnt_bodyid[0]] / self.experiment.source.mass
            for start, window in zip(own, pack.windows, strict=True):
                start[: self.motion_size], load = _motion_at(model, window)
                start[2] = _sunk(model, data, start[: model.nq], heavier * load, _DEEPEST * self.experiment.source.size)
        return starts


def _sunk(model: mujoco.MjModel, data: mujoco.MjData, qpos: Array, load: float, deepest: float) -> float:
    """The base's height, lowered until the model's feet bear this load."""
    data.qpos = qpos
    low, high = qpos[2] - deepest, qpos[2]
    for _ in range(_BISECTIONS):
        data.qpos[2] = (low + high) / 2
        mujoco.mj_inverse(model, data)
        low, high = (data.qpos[2], high) if data.qfrc_constraint[2] > load else (low, data.qpos[2])
    return float(high)


def _motion_at(model: mujoco.MjModel, window: Window) -> tuple[Array, float]:
    """`qpos` and `qvel` at the window's start, turned so that the robot's floor is level; and the feet's load."""
    walk = window.segment.walk
    assert walk
    kinematics, stance = walk.kinematics, walk.stance
    edge = int(np.clip(round((window.start - kinematics.start) / CELL), 0, len(kinematics) - 1))

    def at_start(cells: Array) -> Array:
        return np.asarray(cells[max(edge - 1, 0) : edge + 1].mean(axis=0))

    to_floor = levelling((kinematics.axes[edge] @ stance.up[edge])[None])[0]
    orientation = np.zeros(4)
    mujoco.mju_mat2Quat(orientation, (to_floor @ kinematics.axes[edge]).ravel())

    floor = model.geom(stance.feet[0].ground)
    level = (
        model.body_pos[floor.bodyid[0], 2] + floor.pos[2] + floor.size[2] * (floor.type[0] == mujoco.mjtGeom.mjGEOM_BOX)
    )
    position = [0.0, 0.0, level + (1 - _SINK) * at_start(stance.height)]
    velocity = [to_floor @ at_start(stance.velocity), at_start(kinematics.spin), at_start(kinematics.speeds)]
    return np.concatenate([position, orientation, at_start(kinematics.positions), *velocity]), float(
        np.sum(stance.forces[edge] @ stance.up[edge])
    )
