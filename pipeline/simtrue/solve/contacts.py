"""Leaving out contacts that never occur. They cost time, and couple limbs that could share a column colour."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack, simulate
from simtrue.problem.setup import Setup, Trial, setup_of
from simtrue.problem.windows import Window, cut, evenly_spaced, whole

_SAMPLE_WINDOWS = 12
_SAMPLE_SECONDS = 0.25
"""The first look need not be thorough: the finished fit is checked on all its windows."""
_POSES = 1000
"""Logged poses that are tested for contact."""
_NEAR = 0.02
"""The share of the robot's size within which a logged pose may be in contact, given errors of calibration."""


def simplest_first(full: Experiment) -> Iterator[Experiment]:
    """The experiments to try in turn. The one without contacts comes first if the data seems to meet none."""
    if full.plant.contact_pairs and not full.unseen_heights:
        bare = full.without_contacts()
        if stays_clear(full) or _sample_meets_no_contact(full, bare):
            yield bare
    yield full


def stays_clear(full: Experiment) -> bool:
    """Whether the logged poses touch nothing. A poor model may flail into contacts that the robot never had."""
    return not _touching(full, whole(full.aligned.fit), 0.0).any()


def as_needed(full: Experiment, had_contacts: bool, windows: Sequence[Window]) -> Experiment:
    """Without contacts, if a fit had none and the logged poses of these windows touch nothing either."""
    is_needed = had_contacts or not full.plant.contact_pairs or _touching(full, windows, 0.0).any()
    return full if is_needed else full.without_contacts()


def may_mostly_touch(setup: Setup) -> bool:
    """Whether the logged poses come near a contact in half of the windows, or more."""
    experiment = setup.experiment
    return bool(np.mean(_touching(experiment, setup.windows, _NEAR * experiment.source.size)) >= 0.5)


def _touching(experiment: Experiment, windows: Sequence[Window], margin: float) -> Array:
    """Per window, whether a logged pose is within `margin` of a contact. It may be, if the log lacks part of it.

    A free body is always taken to be: it rests on something, or falls onto it between two samples.
    """
    model = experiment.plant.model
    states = [channel.state for channel in experiment.outputs.channels]
    if (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).any() or any(("qpos", k) not in states for k in range(model.nq)):
        return np.ones(len(windows), bool)
    columns = [states.index(("qpos", k)) for k in range(model.nq)]
    every = 1 + sum(window.rows for window in windows) // _POSES

    touching = np.zeros(len(windows), bool)
    for plant in experiment.plants.by_file.values():
        model = copy.copy(plant.model)
        if margin:
            model.opt.enableflags |= int(mujoco.mjtEnableBit.mjENBL_OVERRIDE)
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
            model.opt.o_margin = margin + model.geom_margin.max(initial=0.0)
        data = mujoco.MjData(model)
        for w, window in enumerate(windows):
            if experiment.plant_of(window.segment.log) is plant:
                poses = _poses(window, columns, every)
                touching[w] = poses is None or any(_touches(model, data, pose) for pose in poses)
    return touching


def _poses(window: Window, columns: list[int], every: int) -> Array | None:
    """(pose, qpos), with each channel's latest sample. None if a channel has no sample."""
    times = window.time[::every]
    poses = []
    for column in columns:
        rows = np.flatnonzero(np.isfinite(window.measured[:, column]))
        if not len(rows):
            return None
        latest = np.maximum(np.searchsorted(window.time[rows], times, side="right") - 1, 0)
        poses.append(window.measured[rows[latest], column])
    return np.transpose(poses)


def _touches(model: mujoco.MjModel, data: mujoco.MjData, pose: Array) -> bool:
    data.qpos = pose
    mujoco.mj_kinematics(model, data)
    mujoco.mj_flex(model, data)
    mujoco.mj_collision(model, data)
    return bool(data.ncon)


def _sample_meets_no_contact(full: Experiment, bare: Experiment) -> bool:
    windows = evenly_spaced(cut(whole(full.aligned.fit), _SAMPLE_SECONDS), _SAMPLE_WINDOWS)
    sample = setup_of(bare, windows, full.space.start)
    return meets_no_contact(full, sample, sample.trial(full.space.start))


def meets_no_contact(full: Experiment, setup: Setup, trial: Trial) -> bool:
    """The proof: simulated with contacts, no window of the setup has a single one."""
    values = setup.space.values(trial.point[None])

    def touches(pack: Pack) -> bool:
        starts = setup.starts(trial.offsets[pack.ids], pack.ids)[None]
        own = full.conditions.per_window(values, pack.logs, 1)
        trajectory = simulate(full, pack, own, starts, ("ncon",), pack.steps(full.plant.dt))
        return bool(trajectory.fields["ncon"].any())

    return not any(full.plants.map(touches, setup.packs))
