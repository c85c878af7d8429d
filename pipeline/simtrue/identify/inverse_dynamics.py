"""A cheap start for robots whose torques are known: match them to the torques that the logged motion needs.

This cost has no rollout in it, so it has no false minima from drifting out of phase. Differentiating noisy
positions twice biases it, so it is only ever a start.
"""

from __future__ import annotations

import copy

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.identify.held import step_means
from simtrue.identify.normal import bounded_step
from simtrue.identify.setup import Setup
from simtrue.identify.windows import about, cut, whole

_SAMPLES = 120
_SPAN = 0.06
"""Seconds of positions behind each estimate of velocity and acceleration."""


def applies(setup: Setup) -> bool:
    model = setup.plant.model
    read = {channel.state for channel in setup.channels}
    motors = not model.actuator_biasprm[:, 1:].any() and model.na == len(setup.plant.filters) and not setup.source.pd
    plain = not (setup.controller or setup.job.editors or setup.plant.touching() or len(setup.plants) > 1)
    measured = model.nq == model.nv and all(("qpos", k) in read for k in range(model.nq))
    return bool(model.nu and model.nu == model.nactuator and motors and plain and measured)


def start(setup: Setup, point: Array) -> Array:
    samples = _motion(setup)
    if len(samples) < 20:
        return point
    space = setup.space
    scale = np.std(_mismatch(setup, samples, point), axis=0) + 1e-12
    for _ in range(4):
        base, steps = _mismatch(setup, samples, point) / scale, space.steps(point)
        moved = [_mismatch(setup, samples, point + move) / scale for move in np.diag(steps)]
        slopes = (np.reshape(moved, (len(steps), -1)) - base.ravel()) / steps[:, None]
        hold = max(float(np.mean(base**2)), 1e-6)  # the weak prior, against the mismatch that is left
        hessian, gradient = slopes @ slopes.T + hold * np.eye(len(steps)), slopes @ base.ravel() + hold * point
        step = bounded_step(hessian, gradient, space.lower - point, space.upper - point)
        point = point + step
        if np.abs(step).max() < 0.02:
            break
    return point


def _motion(setup: Setup) -> list[tuple[str, Array, Array]]:
    """Per sample: the log, (qpos, qvel, qacc) from a parabola, and the commands under the same weighting."""
    model = setup.plant.model
    columns = [next(c for c, ch in enumerate(setup.channels) if ch.state == ("qpos", k)) for k in range(model.nq)]
    period = max(setup.aligned.sampling[setup.aligned.channels[c]].period for c in columns)
    names = [name for name, channel in setup.source.channels.items() if channel.field == "ctrl"]
    span, samples = max(_SPAN, 7 * period), []
    for window in about(cut(whole(setup.aligned.fit), span), 0.0, _SAMPLES):
        middle, half = window.start + window.duration / 2, window.duration / 2
        time, table = (window.time - middle) / half, window.segment.measured[window.first : window.end, columns]
        known = np.isfinite(table)
        if known.sum(axis=0).min() < 4:
            continue
        fits = np.array([np.polyfit(time[rows], table[rows, k], 2) for k, rows in enumerate(known.T)]).T
        edges = np.linspace(-1, 1, 13)
        kernel = (1 - ((edges[1:] + edges[:-1]) / 2) ** 2) ** 2  # what a parabola's curvature averages over
        means = (step_means([window.segment.commands[name]], middle + half * edges)[:, 0] for name in names)
        ctrl = [mean @ kernel / kernel.sum() for mean in means]
        samples.append((window.segment.log, np.array([fits[2], fits[1] / half, 2 * fits[0] / half**2]), np.array(ctrl)))
    return samples


def _mismatch(setup: Setup, samples: list[tuple[str, Array, Array]], point: Array) -> Array:
    """(sample, degree of freedom): the force that the motion needs, less what the motors gave."""
    plant, found, current = setup.plant, [], None
    model = copy.copy(plant.model)
    data, values = mujoco.MjData(model), setup.space.values(point[None])
    model.actuator_dyntype[:], model.actuator_actadr[:], model.actuator_actnum[:] = 0, -1, 0
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_LIMIT)
    for log, motion, ctrl in samples:
        if setup.conditions[log][1] != current:
            current = setup.conditions[log][1]
            plant.catalogue.write(lambda field: getattr(model, field)[None], setup.per_window(values, [log], 1))
            mujoco.mj_setConst(model, data)
        data.qpos, data.qvel, data.qacc, data.ctrl = *motion, ctrl
        mujoco.mj_inverse(model, data)
        mujoco.mj_fwdActuation(model, data)
        found.append(data.qfrc_inverse - data.qfrc_actuator)
    return np.array(found)
