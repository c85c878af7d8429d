"""Where the logged poses touch something, and the fit data without those stretches.

An arm that brushes its table, or folds against itself, tells nothing of its drives that its free motion does not. The
shapes and the table's height are known only roughly, so such a contact biases the fit. It also costs a hundred times as
much to simulate.
"""

from __future__ import annotations

import copy
from collections.abc import Container, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.logs.data import Aligned, Segment, seconds
from simtrue.model.source import Source
from simtrue.patterns import log_names

NEAR = 0.02
"""The share of the robot's size within which a logged pose may be in contact, given errors of calibration."""
_POSES = 3000
"""Logged poses that are tested."""
_AROUND = 0.1
"""Seconds before and after a touch. A servo that was held back has caught up by then."""
_SHORTEST = 1.0
"""Seconds. A briefer stretch between two touches is part of a bounce."""
_ENOUGH = 1 / 3
"""Of the fit data. With less of it free, contact is what the robot does."""


def near_contact(source: Source, channels: Sequence[str], segments: Sequence[Segment], margin: float) -> list[Array]:
    """For each row of each segment, whether its pose is within `margin` metres of a contact.

    It may be, if the log lacks part of the pose. A free body is always taken to be: it rests on something, or falls
    onto it between two samples.
    """
    model = source.model
    states = [source.channels[name].state if name in source.channels else None for name in channels]
    if (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).any() or any(("qpos", k) not in states for k in range(model.nq)):
        return [np.ones(len(segment.time), bool) for segment in segments]
    columns = [states.index(("qpos", k)) for k in range(model.nq)]
    every = 1 + sum(len(segment.time) for segment in segments) // _POSES

    if margin:
        model = copy.copy(model)
        model.opt.enableflags |= int(mujoco.mjtEnableBit.mjENBL_OVERRIDE)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        model.opt.o_margin = margin + model.geom_margin.max(initial=0.0)
    data = mujoco.MjData(model)

    def touches(pose: Array) -> bool:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_flex(model, data)
        mujoco.mj_collision(model, data)
        return bool(data.ncon)

    found = []
    for segment in segments:
        positions = [segment.series(column) for column in columns]
        if not all(len(series.time) for series in positions):
            found.append(np.ones(len(segment.time), bool))
            continue
        poses = np.column_stack([series.held_at(segment.time[::every]) for series in positions])
        tested = np.array([touches(pose) for pose in poses])
        until_the_next = tested | np.append(tested[1:], False)
        found.append(np.repeat(until_the_next if every > 1 else tested, every)[: len(segment.time)])
    return found


def free_stretches(source: Source, channels: Sequence[str], segments: Sequence[Segment]) -> tuple[Segment, ...]:
    """A segment that touches nothing stays as it is."""
    free = []
    for segment, touches in zip(segments, near_contact(source, channels, segments, 0.0), strict=True):
        if not touches.any():
            free.append(segment)
            continue
        times = segment.time[touches]
        is_free = times.searchsorted(segment.time - _AROUND) == times.searchsorted(segment.time + _AROUND, "right")
        free += [part for part in segment.parts(is_free) if part.duration >= _SHORTEST]
    return tuple(free)


def without_touches(source: Source, aligned: Aligned, files: Container[str]) -> Aligned:
    """If that leaves enough to fit, and some of each of the `files`. The held-out data stays whole."""
    free = free_stretches(source, aligned.channels, aligned.fit)
    whole = seconds(aligned.fit)
    files_before, files_left = ({log_names(each.log, files)[-1] for each in own} for own in (aligned.fit, free))
    if not _ENOUGH * whole <= seconds(free) < whole or files_left != files_before:
        return aligned
    lost = [segment for segment in aligned.fit if not any(segment is each for each in free)]
    logs = tuple(dict.fromkeys(segment.log for segment in lost))
    message = (
        f"For {whole - seconds(free):.3g} s of {whole:.3g} s, the logged poses touch the model's shapes. Those "
        "stretches are not fitted, so the ranges say nothing about contact. To fit them, write rig: {contacts: all}."
    )
    findings = (*aligned.findings, Finding("touches", logs, message))
    return replace(aligned, fit=free, is_free=True, findings=findings)
