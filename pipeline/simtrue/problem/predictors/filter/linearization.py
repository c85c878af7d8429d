"""The plant, linearized along the logged motion. Over the interval k, with the deviation x and the further forces f,

    x[k + 1] = F[k] (x[k], f[k]),    y[k] = H[k] (x[k], f[k]).

x is in the tangent space of `qpos`, and in `qvel`. Dry friction and stops are left out. A joint that is held in the
model would else seem to need no correction, also once the real one has moved.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import plant_of
from simtrue.problem.predictors.filter.grid import GridPack
from simtrue.problem.predictors.filter.stepping import LONG_STEP, Intervals
from simtrue.problem.predictors.rollout.initial_guess import logged_state
from simtrue.problem.predictors.rollout.states import StateSpace

_HELD = 0.1
"""Seconds for which one linearization serves. It only sets the gains, so it need not be exact."""
_SLOW = 0.03
"""Of a joint's top speed. Below it, real friction is still building up or breaking down."""
_FRICTION_DOUBT = 4.0
"""Times the dry friction. A wrong sign is an error of twice that, and it lasts for several intervals."""
_STEP = 1e-6
"""Of the state. A force is stepped by as much as changes the velocity so in one interval."""


@dataclass(frozen=True)
class Linearization:
    starts: Array
    """(window, entry): the logged `qpos` and `qvel` at each window's start."""
    inertias: Array
    """(window, nv): see `Intervals.inertias`."""
    transitions: Array
    """F, as (window, point, 2 nv, 3 nv)."""
    outputs: Array
    """H, as (window, point, channel, 3 nv)."""
    rows_per_point: int
    unsure_friction: Array
    """(window, row, nv): a further white force, on joints so near to rest that their friction's sign is not known."""

    def at(self, row: int) -> tuple[Array, Array]:
        return self.transitions[:, row // self.rows_per_point], self.outputs[:, row // self.rows_per_point]


def linearized(experiment: Experiment, pack: GridPack, values: Mapping[str, float]) -> Linearization:
    """By forward differences, in one batch with a simulation for each column."""
    plant = plant_of(experiment, pack)
    model = copy.copy(plant.model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    nv = model.nv
    space = StateSpace(plant)
    steps = _STEP * np.concatenate([np.ones(2 * nv), model.dof_M0 / pack.interval])
    nudges = np.vstack([np.diag(steps), np.zeros(3 * nv)])[:, None].repeat(len(pack.windows), axis=1)

    every = max(round(_HELD / pack.interval), 1)
    rows = range(0, pack.rows, every)
    motions = [_logged_motion(experiment, pack, row * pack.interval) for row in rows]
    repeated = {name: np.full(len(nudges), value) for name, value in values.items()}
    own = experiment.conditions.per_window(repeated, pack.logs, len(nudges))
    starts = motions[0][None].repeat(len(nudges), axis=0)
    intervals = Intervals(experiment, replace(plant, model=model), pack, own, starts, LONG_STEP)
    intervals.sample_evenly()

    transitions = []
    outputs = []
    for row, motion in zip(rows, motions, strict=True):
        intervals.motion = space.motion_moved(motion, nudges[..., : 2 * nv])
        readings, _ = intervals.advance(row, nudges[..., 2 * nv :])
        ends = intervals.motion
        transitions.append(space.motion_between(ends[:-1], ends[-1]) / steps[:, None, None])
        outputs.append(experiment.outputs.difference(readings[:-1], readings[-1:]) / steps[:, None, None])
    unsure = _FRICTION_DOUBT * _nearly_at_rest(experiment, pack) * plant.model_at(values).dof_frictionloss
    by_window = (np.ascontiguousarray(np.transpose(each, (2, 0, 3, 1))) for each in (transitions, outputs))
    return Linearization(motions[0], intervals.inertias[-1], next(by_window), next(by_window), every, unsure)


def _nearly_at_rest(experiment: Experiment, pack: GridPack) -> Array:
    """(window, row, nv): whether the joint is slow or turns, in that interval or next to it."""
    model = experiment.plant.model
    rows = np.arange(pack.rows)
    is_slow = np.zeros((len(pack.windows), pack.rows, model.nv), bool)
    by_field = sorted(enumerate(experiment.outputs.channels), key=lambda pair: pair[1].field)  # so that qvel wins
    for column, channel in by_field:
        if channel.joint is None or not (motion := experiment.aligned.motions.get(model.joint(channel.joint).name)):
            continue
        for w, sampled in enumerate(pack.sampled[..., column]):
            if sampled.sum() > 1:
                series = np.interp(rows, rows[sampled], pack.measured[w, sampled, column])
                speed = series if channel.field == "qvel" else np.gradient(series, pack.interval)
                around = np.lib.stride_tricks.sliding_window_view(np.pad(speed, (1, 2), mode="edge"), 4)
                slow = _SLOW * motion.speed
                is_slow[w, :, model.jnt_dofadr[channel.joint]] = (around.min(1) <= slow) & (around.max(1) >= -slow)
    return is_slow


def _logged_motion(experiment: Experiment, pack: GridPack, elapsed: float) -> Array:
    model = experiment.plant.model
    times = (window.start + min(elapsed, window.duration) for window in pack.windows)
    states = [logged_state(experiment, window.segment, t) for window, t in zip(pack.windows, times, strict=True)]
    return np.array(states)[:, : model.nq + model.nv]
