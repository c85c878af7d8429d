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
_NO_STOP = 1e9
"""Where the stops of an unlimited joint are taken to be. It is finite, so that a range has a width."""
_HINGE_REACH = 0.5
_SLIDE_REACH = 0.2
"""How far a joint may go from the centre, in rad or m, where `excite.reach` does not say."""
_HINGE_SPEED = 3.0
_SLIDE_SPEED = 1.0
"""How fast a joint may go, in rad/s or m/s, where `excite.max_velocity` does not say."""


@dataclass(frozen=True)
class Limits:
    """Every field but `force` has an entry per hinge or slide joint."""

    joints: list[int]
    names: list[str]
    centre: Array
    low: Array
    high: Array
    velocity: Array
    force: Array
    """(actuator, low or high); infinite where there is no limit."""


def limits_of(source: Source, settings: Excite, identified: mujoco.MjModel | None = None) -> Limits:
    """Where the `identified` model has a nearer stop than the source, that one holds."""
    model = source.model
    joints = [j for j in range(model.njnt) if source.is_scalar(j)]
    names = [model.joint(j).name or f"joint {j}" for j in joints]
    is_hinge = model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE
    low, high = _clear_of_stops(model, joints)
    if identified is not None:
        low, high = np.clip(_clear_of_stops(identified, joints, widest=2 * np.pi), low, high)
    reach = _per_name(settings.reach, names, np.where(is_hinge, _HINGE_REACH, _SLIDE_REACH), "reach")

    room = np.minimum(reach, (high - low) / 2)
    rest_off_stops = np.clip(rest_pose(model)[model.jnt_qposadr[joints]], low + room, high - room)
    centre = _per_name(settings.centre, names, rest_off_stops, "centre")
    _check_centre(names, centre, low, high)

    force = _force_limits(source, settings)
    velocity = _per_name(settings.max_velocity, names, np.where(is_hinge, _HINGE_SPEED, _SLIDE_SPEED), "max_velocity")
    return Limits(
        joints=joints,
        names=names,
        centre=centre,
        low=np.maximum(low, centre - reach),
        high=np.minimum(high, centre + reach),
        velocity=velocity,
        force=force,
    )


def use_of_range(values: Array, low: Array, high: Array) -> Array:
    """How far the values go from their first toward a limit; 1 is on it. A start past one is infinite.

    `values` is (…, time, column), and the result (…, column).
    """
    first = values[..., 0, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        upward = (values.max(axis=-2) - first) / (high - first)
        downward = (first - values.min(axis=-2)) / (first - low)
        use = np.maximum(upward, downward)
    starts_inside = (low < first) & (first < high)
    return np.where(starts_inside, use, np.inf)


def rest_pose(model: mujoco.MjModel) -> Array:
    """The first keyframe's `qpos`, or else the model's own."""
    return model.key_qpos[0] if model.nkey else model.qpos0


def _clear_of_stops(model: mujoco.MjModel, joints: list[int], widest: float = np.inf) -> tuple[Array, Array]:
    """Each joint's lowest and highest position that keeps the margin.

    A range counts as at most `widest` for the margin, since a joint with one fitted stop has the other very far away.
    """
    limited = model.jnt_limited[joints]
    stops = np.where(limited[:, None], model.jnt_range[joints], [-_NO_STOP, _NO_STOP])
    margin = np.where(limited, _MARGIN * np.minimum(np.ptp(stops, axis=1), widest), 0.0)
    return stops[:, 0] + margin, stops[:, 1] - margin


def _check_centre(names: list[str], centre: Array, low: Array, high: Array) -> None:
    for k, name in enumerate(names):
        if not low[k] < centre[k] < high[k]:
            raise InputError(
                f"params.yaml, excite.centre: {name} at {centre[k]:g} is at or past a stop. "
                f"Choose from {low[k]:.3g} to {high[k]:.3g}."
            )


def _force_limits(source: Source, settings: Excite) -> Array:
    """(actuator, low or high): the tightest of `excite.max_force` and the model's own limits."""
    names = [actuator_name(source.model, i) for i in range(source.model.nactuator)]
    max_force = _per_name(settings.max_force, names, np.full(len(names), np.inf), "max_force")
    limits = np.column_stack([-max_force, max_force])
    for i in range(len(names)):
        for ends in _force_ranges(source, i):
            limits[i, 0] = max(limits[i, 0], min(ends))
            limits[i, 1] = min(limits[i, 1], max(ends))
    return limits


def _force_ranges(source: Source, actuator: int) -> list[Array]:
    """Each range that the model keeps the actuator's force in. A negative gain or gear leaves one reversed."""
    model = source.model
    ranges = []
    if model.actuator_forcelimited[actuator]:
        ranges.append(model.actuator_forcerange[actuator])
    command = model.actuator_ctrladr[actuator]
    is_motor = source.servo_joint(actuator) is None or actuator in source.pd
    if is_motor and model.actuator_ctrllimited[command]:
        ranges.append(model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[command])
    joint = source.driven_joint(actuator)
    if joint is not None and model.jnt_actfrclimited[joint]:
        ranges.append(model.jnt_actfrcrange[joint] / source.gear(actuator))
    return ranges


def _per_name(stated: Mapping[str, float], names: list[str], defaults: Array, key: str) -> Array:
    """The setting `excite.<key>`, which is stated by pattern, for each name."""
    where = f"params.yaml, excite.{key}"
    for pattern in stated:
        if not patterns.select(pattern, names):
            raise InputError(f"{where}: the model has no '{pattern}'. {suggest(pattern, names)}")
    values = np.array(defaults, float)
    for k, name in enumerate(names):
        governing = patterns.winner(stated, name, where)
        if governing is not None:
            values[k] = stated[governing]
    return values
