"""The numbers of `drives.MotorLaw` for one joint, from the model."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.model.catalogue.actuator import FILTERS, affine_law, force_limits, has_plain_law
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source
from simtrue.names import ParameterName
from simtrue.sim.effects.base import NO_LIMIT
from simtrue.sim.effects.chain import Setting

Named = dict[str, tuple[str, float]]
"""By setting: the parameter that gives it, and its value in the model."""

_OPAQUE = {
    **dict.fromkeys(("gain", "gain_per_kp", "gain_per_kd", "feedback_gain", "constant", "kp", "kd", "offset"), 0.0),
    **{"strength": 1.0, "gear": 1.0, "low": -NO_LIMIT, "high": NO_LIMIT, "is_opaque": 1.0},
    **{"least_command": -NO_LIMIT, "most_command": NO_LIMIT, "lag": 0.0, "lag_is_exact": 1.0, "lag_is_late": 0.0},
}


def motor_settings(source: Source, joint: int) -> tuple[dict[str, Setting], Named]:
    """Its constants, and those settings that are parameters."""
    model = source.model
    name = model.joint(joint).name
    dof = model.jnt_dofadr[joint]
    named = {
        prop: (str(ParameterName.of("joint", name, prop)), float(getattr(model, f"dof_{prop}")[dof]))
        for prop in ("frictionloss", "damping", "armature")
    }
    i = source.sole_actuators.get(joint)
    if i is None or not has_plain_law(source, i):
        return dict(_OPAQUE), named
    constants, of_law = law_settings(source, i, at_joint=True)
    return constants, named | of_law


def law_settings(source: Source, i: int, at_joint: bool) -> tuple[dict[str, Setting], Named]:
    """For an actuator that `has_plain_law`: at its joint, or else in its own length and force."""
    model = source.model
    gear = source.gear(i) if at_joint else 1.0
    law = affine_law(model, i)
    named = {}
    kp, kd = source.pd.get(i, (-law.spring, -law.damper))
    for prop, value in {"kp": np.nan_to_num(kp), "kd": kd, "strength": 1.0, "offset": 0.0}.items():
        named[prop] = (str(ParameterName.of("actuator", actuator_name(model, i), prop)), float(value))

    low, high = _torque_limits(source, i, gear)
    constants = _OPAQUE | _gains(source, i, gear) | {"gear": gear, "low": low, "high": high, "is_opaque": 0.0}
    constants["constant"] = gear * law.constant
    of_command, lag = command_settings(source, i)
    return dict(constants | of_command), named | lag


def command_settings(source: Source, i: int, place: int = 0) -> tuple[dict[str, float], Named]:
    """How one of an actuator's inputs is clipped and low-passed: the constants, and the parameter."""
    model = source.model
    has_filter = int(model.actuator_dyntype[i]) in FILTERS
    control = model.actuator_ctrladr[i] + place
    is_clipped = model.actuator_ctrllimited[control] and i not in source.pd
    least, most = model.actuator_ctrlrange[control].tolist() if is_clipped else (-NO_LIMIT, NO_LIMIT)
    constants = {
        "least_command": least,
        "most_command": most,
        "lag_is_exact": float(model.actuator_dyntype[i] != mujoco.mjtDyn.mjDYN_FILTER),
        "lag_is_late": float(has_filter and not model.actuator_actearly[i]),
    }
    lag = float(model.actuator_dynprm[i, 0]) if has_filter else 0.0
    return constants, {"lag": (str(ParameterName.of("actuator", actuator_name(model, i), "lag")), lag)}


def torque_per_effort(source: Source, i: int) -> float:
    """A servo's torque at its joint, per unit of its effort kp × error, with the error in the joint's unit."""
    return abs(_gains(source, i, source.gear(i))["feedback_gain"])


def most_effort(source: Source, i: int) -> float:
    """The effort at which it reaches its force limit."""
    return max(map(abs, _torque_limits(source, i, source.gear(i)))) / torque_per_effort(source, i)


def _gains(source: Source, i: int, gear: float) -> dict[str, float]:
    """As `write_servo` and `write_pd_motor` have them, behind that gear."""
    law = affine_law(source.model, i)
    if i in source.pd:
        return {"gain_per_kp": law.gain, "feedback_gain": law.gain}
    if law.spring:
        return {"gain_per_kp": gear * law.gain / -law.spring, "feedback_gain": gear**2}
    if law.damper and law.gain == -law.damper:
        return {"gain_per_kd": gear, "feedback_gain": gear**2}
    return {"gain": gear * law.gain, "feedback_gain": gear**2}


def _torque_limits(source: Source, i: int, gear: float) -> tuple[float, float]:
    limits = force_limits(source, i)
    torques = np.sort(gear * np.array(limits.own)) if limits.own else np.array([-np.inf, np.inf])
    low, high = np.clip(torques, *(limits.at_joint or (-NO_LIMIT, NO_LIMIT))).tolist()
    return low, high
