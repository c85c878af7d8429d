"""What acts at one joint: its actuators, its spring and damper, its dry friction and its stops.

The formulas are those of MuJoCo's "Computation" and "Solver parameters" pages. `p` has the model's fields, by name.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import mujoco

from simtrue.arrays import Array
from simtrue.sim.compiled.scalars import Number, clip, exp, maximum, where

Fields = dict[str, Any]


class Effort(NamedTuple):
    """Of a joint's actuators."""

    torque: Number
    damping: Number
    """-∂torque/∂v."""


class Row(NamedTuple):
    """A soft constraint. At the joint's acceleration a it asks for the torque stiffness × (reference - a)."""

    stiffness: Number
    reference: Number


class Joint(NamedTuple):
    """A joint's part in one step."""

    torque: Number
    """All but the constraints', less the bias force."""
    armature: Number
    implicit_damping: Number
    """Times the timestep."""
    friction: Row
    frictionloss: Number
    stop: Row
    away: Number
    """From the stop that it has met: 1 or -1. Otherwise 0."""


def limited_command(p: Fields, ctrl: Number) -> Number:
    return _within(ctrl, p["actuator_ctrllimited"], p["actuator_ctrlrange"])


def filtered(p: Fields, command: Number, act: Number, dt: Number) -> tuple[Number, Number]:
    """The next state of an actuator's filter, and what acts now."""
    lag = maximum(p["actuator_dynprm"][0], mujoco.mjMINVAL)
    is_exact = p["actuator_dyntype"] == int(mujoco.mjtDyn.mjDYN_FILTEREXACT)
    following = act + (command - act) * where(is_exact, 1 - exp(-dt / lag), dt / lag)
    return following, where(p["actuator_actearly"], following, act)


def actuated(p: Fields, others: Effort, drive: Number, position: Number, velocity: Number) -> tuple[Effort, Number]:
    """With this actuator's effort added; and its force, gain u + b₀ + b₁ gear q + b₂ gear v."""
    gear = p["actuator_gear"][0]
    constant, spring, damper = (where(p["actuator_biastype"], each, 0.0) for each in p["actuator_biasprm"][:3])
    free = p["actuator_gainprm"][0] * drive + constant + spring * gear * position + damper * gear * velocity
    low, high = _limits(p["actuator_forcelimited"], p["actuator_forcerange"])
    force = clip(free, low, high)
    damping = where((free > low) & (free < high), -damper * gear * gear, 0.0)
    return Effort(others.torque + gear * force, others.damping + damping), force


def rest_length(length: Number, slack: Array) -> Number:
    """Of a tendon's spring, which does not pull between these two lengths."""
    return clip(length, *slack)


def motors_torque(p: Fields, effort: Effort) -> Number:
    return _within(effort.torque, p["jnt_actfrclimited"], p["jnt_actfrcrange"])


def times(a: Number, b: Number) -> Number:
    return a * b


def total(a: Number, b: Number) -> Number:
    return a + b


def difference(a: Number, b: Number) -> Number:
    return a - b


def joint(
    p: Fields,
    effort: Effort,
    applied: Number,
    bias: Number,
    position: Number,
    velocity: Number,
    inverse_inertia: Number,
    dt: Number,
    implicit_dampers: bool,
    implicit_actuators: bool,
) -> Joint:
    """`inverse_inertia` is `dof_invweight0`."""
    least, most = _limits(p["jnt_actfrclimited"], p["jnt_actfrcrange"])
    motors = clip(effort.torque, least, most)
    is_free = (effort.torque > least) & (effort.torque < most)
    passive = -p["jnt_stiffness"] * (position - p["qpos_spring"]) - p["dof_damping"] * velocity
    damping = (p["dof_damping"] if implicit_dampers else 0.0) + where(is_free & implicit_actuators, effort.damping, 0.0)
    friction = _row(p["dof_solref"], p["dof_solimp"], 0.0, velocity, inverse_inertia, dt)

    low, high = _limits(p["jnt_limited"], p["jnt_range"])
    is_lower = position - low < high - position
    gap = where(is_lower, position - low, high - position) - p["jnt_margin"]
    away = where(gap < 0, where(is_lower, 1.0, -1.0), 0.0)
    depth = where(gap < 0, -gap, 0.0)
    stop = _row(p["jnt_solref"], p["jnt_solimp"], depth, away * velocity, inverse_inertia, dt)
    return Joint(
        torque=motors + passive + applied - bias,
        armature=p["dof_armature"],
        implicit_damping=dt * damping,
        friction=friction,
        frictionloss=p["dof_frictionloss"],
        stop=Row(stop.stiffness, away * stop.reference),
        away=away,
    )


def _row(solref: Array, solimp: Array, depth: Number, speed: Number, inverse_inertia: Number, dt: Number) -> Row:
    """With the impedance d at this depth, it is (d / ((1 - d) inverse_inertia), k d depth - b speed)."""
    shallow, deep, middle = (clip(solimp[k], mujoco.mjMINIMP, mujoco.mjMAXIMP) for k in (0, 1, 3))
    x = clip(depth * (1 / solimp[2]), None, 1.0)
    rise = where(x <= middle, x * x / middle, 1 - (1 - x) * (1 - x) / (1 - middle))
    impedance = shallow + rise * (deep - shallow)

    time = maximum(solref[0], 2 * dt)
    k = where(solref[0] > 0, 1 / (deep * time * solref[1]) ** 2, -solref[0] / deep**2)
    b = where(solref[1] > 0, 2 / (deep * time), -solref[1] / deep)
    return Row(impedance / ((1 - impedance) * inverse_inertia), k * impedance * depth - b * speed)


def _limits(is_limited: Number, ends: Array) -> tuple[Number, Number]:
    return where(is_limited, ends[0], -math.inf), where(is_limited, ends[1], math.inf)


def _within(x: Number, is_limited: Number, ends: Array) -> Number:
    return clip(x, *_limits(is_limited, ends))
