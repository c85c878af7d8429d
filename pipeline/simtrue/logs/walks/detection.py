"""Whether logs are of a robot on its feet, and if so, the same logs with a `Walk` for each segment."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import mujoco
import numpy as np

from simtrue import progress
from simtrue.errors import InputError
from simtrue.logs.data import Aligned, Segment, seconds
from simtrue.logs.mistakes.forces import is_affine
from simtrue.logs.walks import footing, grip
from simtrue.logs.walks.analysis import Analysis
from simtrue.logs.walks.feet import Foot, feet_of, grounds_of
from simtrue.logs.walks.pilot import pilot_of
from simtrue.logs.walks.sensors import Sensors, sensors_of
from simtrue.logs.walks.tree import BASE, Tree
from simtrue.model.source import Source

_SHORTEST = 0.5
_LONGEST = 20.0
"""Seconds of one stretch."""
_MOST_SECONDS = 240.0
"""That are fitted, or held out. Beyond this the error is the model's, and more of the same tells no more."""
_PILOT_SECONDS = 12.0
_POSES = 500
"""In which the feet are looked for."""


def why_replayed(source: Source, names: Sequence[str]) -> str:
    """For a floating robot with legs, what keeps its logs from being fitted as walks; else empty."""
    model = source.model
    if not all(source.is_scalar(joint) for joint in range(1, model.njnt)) or model.ntree > 1:
        return "the model has a ball joint, or a second body that moves freely"
    if model.neq or model.ntendon:
        return "the model has equalities or tendons"
    if len(source.sole_actuators) < model.nactuator or not all(is_affine(model, i) for i in range(model.nactuator)):
        return "not every actuator is a motor or a servo on a joint of its own"
    sensors = sensors_of(source, names)
    if None in sensors.positions:
        return f"the position of {model.joint(sensors.positions.index(None) + 1).name or 'a joint'} is not logged"
    if not sensors.orientation and not (sensors.gyro and sensors.accelerometer):
        return "neither an orientation is logged, nor a gyro with an accelerometer"
    if sensors.sees_position and not sensors.accelerometer:
        return "the base's position is logged, and no accelerometer"
    return ""


def has_legs(source: Source) -> bool:
    """Whether the model floats, and can touch the ground with a body that is two joints or more from its base."""
    model = source.model
    if model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE:
        return False
    joints_above = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        joints_above[body] = joints_above[model.body_parentid[body]] + model.body_jntnum[body]
    return bool((joints_above[model.geom_bodyid[list(grounds_of(source))]] > 2).any())


def with_walks(source: Source, aligned: Aligned) -> Aligned:
    """The logs as they are, unless they are walks. Only the fit data decides the feet and the pilot."""
    if not has_legs(source) or why_replayed(source, aligned.channels) or not (fit := _stretches(aligned.fit)):
        return aligned
    progress.say("align: finding the steps")

    def analysed(segments: Sequence[Segment]) -> list[Analysis]:
        return [Analysis(source, aligned, _sensors(source, aligned, segment), segment) for segment in segments]

    fitted = analysed(fit)
    if not (feet := _feet(source, fitted)):
        return aligned
    judged = analysed(_stretches(aligned.holdout))
    supports = {analysis: analysis.support(feet) for analysis in fitted + judged}
    least_support = footing.least_support([supports[analysis] for analysis in fitted])
    lost: list[Segment] = []

    def on_its_feet(analyses: list[Analysis]) -> list[Analysis]:
        kept = []
        for analysis in analyses:
            parts, others = footing.split(analysis.segment, supports[analysis] > least_support)
            kept += analysed([part for part in parts if part.duration >= _SHORTEST]) if others else [analysis]
            lost.extend(others)
        return kept

    fitted = on_its_feet(fitted)
    if lost and not (fitted and (feet := _feet(source, fitted))):
        return aligned
    walks = _as_walks(source, aligned, feet, fitted, on_its_feet(judged))
    return replace(walks, findings=(*walks.findings, footing.finding(lost))) if lost else walks


def _feet(source: Source, analyses: Sequence[Analysis]) -> tuple[Foot, ...]:
    """None unless one of them is on a leg."""
    positions = np.concatenate([analysis.kinematics.positions for analysis in analyses])
    poses = slice(None, None, 1 + len(positions) // _POSES)
    up = np.concatenate([analysis.up for analysis in analyses])
    feet = feet_of(source, Tree(source.model, positions[poses]), up[poses])
    return feet if any(len(analyses[0].tree.joints_above(foot.body)) > 1 for foot in feet) else ()


def _as_walks(
    source: Source, aligned: Aligned, feet: tuple[Foot, ...], fit: list[Analysis], held_out: list[Analysis]
) -> Aligned:
    liveliest = sorted(fit, key=lambda analysis: -analysis.kinematics.speeds.std())
    enough = np.searchsorted(np.cumsum([analysis.segment.duration for analysis in liveliest]), _PILOT_SECONDS) + 1
    pilot = pilot_of([analysis.for_pilot(feet) for analysis in liveliest[:enough]])
    walks = [analysis.walk(feet, pilot) for analysis in fit + held_out]

    stances = [walk.stance for walk in walks[: len(fit)]]
    least = grip.least_friction(stances)
    if not grip.slides_are_real(stances, least):
        walks = list(map(grip.without_slides, walks))
    segments = [replace(analysis.segment, walk=walk) for analysis, walk in zip(fit + held_out, walks, strict=True)]
    names = (source.model.geom(geom).name for foot in feet for geom in (foot.ground, foot.geom))
    grips = dict.fromkeys(filter(None, names), least)
    return replace(aligned, fit=tuple(segments[: len(fit)]), holdout=tuple(segments[len(fit) :]), grips=grips)


def _sensors(source: Source, aligned: Aligned, segment: Segment) -> Sensors:
    """Those that this segment has."""
    is_sampled = np.isfinite(segment.measured).sum(axis=0) > BASE
    names = [name if sampled else "" for name, sampled in zip(aligned.channels, is_sampled, strict=True)]
    if reason := why_replayed(source, names):
        base = source.model.body(source.model.jnt_bodyid[0]).name
        raise InputError(
            f"The log {segment.log} cannot be fitted as a walk, as the others are: in it, {reason}. If it is from a "
            f"stand, write in params.yaml, conditions: {{{segment.log}: {{rig: {{fix: [{base}]}}}}}}. Or remove it."
        )
    return sensors_of(source, names)


def _stretches(segments: Sequence[Segment]) -> list[Segment]:
    """Of long data, evenly spaced ones, and at least one of each log."""
    stretches = []
    for segment in segments:
        parts = math.ceil(segment.duration / _LONGEST)
        edges = np.linspace(0, len(segment.time), parts + 1).astype(int)
        for first, end in itertools.pairwise(edges):
            stretches.append(replace(segment, time=segment.time[first:end], measured=segment.measured[first:end]))
    stretches = [stretch for stretch in stretches if stretch.duration >= _SHORTEST]

    every = math.ceil(seconds(tuple(stretches)) / _MOST_SECONDS)
    firsts = {stretch.log: k for k, stretch in reversed(list(enumerate(stretches)))}
    return [stretch for k, stretch in enumerate(stretches) if (k - firsts[stretch.log]) % every == 0]
