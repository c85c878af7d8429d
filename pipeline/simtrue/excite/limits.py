"""The pose to move about, and what a signal must never make the robot do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.settings.schema import Excite

_MARGIN = 0.03
"""The share of a joint's range that is kept clear of each stop."""


@dataclass(frozen=True)
class Limits:
    """Per hinge or slide joint, but `force`, which is (actuator, low or high)."""

    joints: list[int]
    names: list[str]
    centre: Array
    low: Array
    high: Array
    velocity: Array
    force: Array


def limits_of(source: Source, settings: Excite) -> Limits:
    model = source.model
    joints = [j for j in range(model.njnt) if source.is_scalar(j)]
    names = [model.joint(j).name or f"joint {j}" for j in joints]
    turns = model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE
    stops = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-1e9, 1e9])
    margin = np.where(model.jnt_limited[joints], _MARGIN * np.ptp(stops, axis=1), 0.0)
    low, high = stops[:, 0] + margin, stops[:, 1] - margin
    reach = _per_name(settings.reach, names, np.where(turns, 0.5, 0.2), "reach")
    room = np.minimum(reach, (high - low) / 2)
    rest = (model.key_qpos[0] if model.nkey else model.qpos0)[model.jnt_qposadr[joints]]
    centre = _per_name(settings.centre, names, np.clip(rest, low + room, high - room), "centre")
    for name, x, a, b in zip(names, centre, low, high, strict=True):
        if not a < x < b:
            raise InputError(
                f"params.yaml, excite.centre: {name} at {x:g} is at or past a stop. Choose from {a:.3g} to {b:.3g}."
            )
    actuators = [actuator_name(model, i) for i in range(model.nactuator)]
    force = _per_name(settings.max_force, actuators, np.full(len(actuators), np.inf), "max_force")[:, None] * [-1, 1]
    for i, own in enumerate(force):
        joint, command = source.driven_joint(i), model.actuator_ctrladr[i]
        spans = [model.actuator_forcerange[i]] if model.actuator_forcelimited[i] else []
        if source.servo_joint(i) is None or i in source.pd:
            spans += [model.actuator_gainprm[i, 0] * model.actuator_ctrlrange[command]] * bool(
                model.actuator_ctrllimited[command]
            )
        if joint is not None and model.jnt_actfrclimited[joint]:
            spans.append(model.jnt_actfrcrange[joint] / source.gear(i))
        own[:] = max([own[0], *map(min, spans)]), min([own[1], *map(max, spans)])
    velocity = _per_name(settings.max_velocity, names, np.where(turns, 3.0, 1.0), "max_velocity")
    return Limits(
        joints, names, centre, np.maximum(low, centre - reach), np.minimum(high, centre + reach), velocity, force
    )


def _per_name(stated: Mapping[str, float], names: list[str], default: Array, key: str) -> Array:
    for pattern in stated:
        if not patterns.select(pattern, names):
            raise InputError(f"params.yaml, excite.{key}: the model has no '{pattern}'. {suggest(pattern, names)}")
    winners = [patterns.winner(stated, name, f"params.yaml, excite.{key}") for name in names]
    return np.array(
        [x if pattern is None else stated[pattern] for pattern, x in zip(winners, default, strict=True)], float
    )
