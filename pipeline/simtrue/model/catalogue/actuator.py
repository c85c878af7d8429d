"""Actuators: force = strength × clip(law) + offset, from a command that is delayed and then low-passed."""

from __future__ import annotations

import math
from collections.abc import Collection

import mujoco
import numpy as np

from simtrue.model.catalogue import drives
from simtrue.model.catalogue.actuator_laws import NO_LAG, AffineLaw, ForceLimits, write_pd_motor, write_servo
from simtrue.model.catalogue.base import Kind, Property, duration, non_negative, positive, signed, units_of
from simtrue.model.catalogue.fields import element_of
from simtrue.model.catalogue.joint import typical_force
from simtrue.model.catalogue.writing import Writer
from simtrue.model.channels import actuator_name, is_linear
from simtrue.model.source import Source

FILTERS = (mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)
NO_LIMIT = 1e30
PD_PROPERTIES = ("kp", "kd", "delay", "lag")
"""Of a motor under `rig.pd`, these belong to the loop and not to the model."""
LINEAR_INTERPOLATION = 1
"""MuJoCo's code for `interp="linear"`."""

_KP_TO_KD = 50
"""1/s. A servo's typical kd is its kp over this."""
_FORCE_TO_KD = 20
"""Without a kp, it is the typical force over this, as for a joint's damping."""
_FORCE_TO_OFFSET = 10
_NEGLIGIBLE_DELAY = 0.01
"""Steps. Nobody need be told that a shorter delay became 0."""


def is_rounded(delay: float | np.ndarray, timestep: float) -> np.ndarray:
    """Whether a model cannot hold the delay: MuJoCo's shortest is one step."""
    steps = np.asarray(delay) / timestep
    return (steps > _NEGLIGIBLE_DELAY) & (steps < 1)


def history_length(delay: float, timestep: float) -> int:
    """Samples enough for twice the delay. One past the buffer's end would raise no error, so there is room to spare."""
    return 2 * math.ceil(delay / timestep) + 2


class Actuator(Kind):
    name = "actuator"

    def elements(self, source: Source) -> dict[str, int]:
        return {actuator_name(source.model, i): i for i in range(source.model.nactuator)}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model = source.model
        properties = {}
        if model.actuator_ctrlnum[i]:
            properties["delay"] = duration(model.actuator_delay[i], suspect=True)

        linear = is_linear(model, i)
        gear = abs(source.gear(i))
        inertia = 1 / max(model.actuator_acc0[model.actuator_outadr[i]], 1e-9) * gear
        force = typical_force(source, inertia, linear, source.driven_joint(i))
        if not is_affine(model, i):
            properties |= drives.properties(model, i, linear, force / gear)
            if drives.can_scale(model, i) and not _shares_a_limit(source, i):
                properties["strength"] = positive("", 1.0)
            return properties

        properties |= _gain_properties(source, i, linear, force)
        if not _shares_a_limit(source, i):
            force_unit, _ = units_of(linear)
            properties["strength"] = positive("", 1.0, suspect=True)
            properties["offset"] = signed(force_unit, 0.0, force / gear / _FORCE_TO_OFFSET, suspect=True)

        dynamics = int(model.actuator_dyntype[i])
        has_filter = dynamics in FILTERS
        if has_filter or dynamics == mujoco.mjtDyn.mjDYN_NONE:
            nominal = model.actuator_dynprm[i, 0] if has_filter else 0.0
            # Trying a new filter would add a state; to first order it is a delay, which is tried instead.
            properties["lag"] = duration(nominal, suspect=has_filter, dead_zone=model.opt.timestep / 2)
        return properties

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop in ("strength", "offset") and _shares_a_limit(source, i):
            return "it shares its joint's force limit with another actuator, and MJCF cannot scale one part of that"
        if prop in ("strength", "offset", "lag"):
            return "MJCF cannot hold that on this type of actuator"
        if prop in ("kp", "kd"):
            return "it is no servo; if it ran under a PD loop, say so in rig.pd"
        return "that needs a pid or dcmotor with this effect switched on" if prop in drives.NAMES else None

    def bodies(self, source: Source, i: int) -> list[int] | None:
        model = source.model
        if model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_TENDON:
            joints = [joint for joint, _ in source.tendon_joints(model.actuator_trnid[i, 0])]
        else:
            joint = source.driven_joint(i)
            joints = [] if joint is None else [joint]
        return [int(model.jnt_bodyid[joint]) for joint in joints] or None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        actuator = spec.actuators[i]
        if "offset" in props and actuator.biastype == mujoco.mjtBias.mjBIAS_NONE:
            actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
            actuator.biasprm[:] = 0
        if "lag" in props and actuator.dyntype == mujoco.mjtDyn.mjDYN_NONE:
            _add_filter(spec, source.model, i)

    def writer(self, source: Source, i: int) -> Writer:
        model = source.model
        actuator = element_of(model, "actuator", i)
        limits = force_limits(source, i)
        if not is_affine(model, i):
            return drives.writer(model, actuator, limits)
        constants = {"actuator": actuator, "law": affine_law(model, i), "limits": limits}
        if i in source.pd:
            kp, kd = source.pd[i]
            return Writer(write_pd_motor, constants | {"kp": kp, "kd": kd})
        return Writer(write_servo, constants)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        actuator = spec.actuators[i]
        actuator.gainprm = model.actuator_gainprm[i]
        actuator.biasprm = model.actuator_biasprm[i]
        actuator.dynprm = model.actuator_dynprm[i]
        actuator.forcerange = model.actuator_forcerange[i]
        joint = _limited_joint(source, i)
        if joint is not None:
            spec.joints[joint].actfrcrange = model.jnt_actfrcrange[joint]
        if "delay" in given:
            _save_delay(actuator, given["delay"], model.opt.timestep)

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        if i in source.pd:
            reason = "it belongs to the on-board PD loop, and model.xml keeps the plain motor"
            return {prop: reason for prop in given if prop in PD_PROPERTIES}
        if is_rounded(given.get("delay", 0.0), source.model.opt.timestep):
            return {"delay": "MuJoCo's shortest delay is one step, so it is rounded to 0 or to one step"}
        return {}


def is_affine(model: mujoco.MjModel, i: int) -> bool:
    biases = (mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE)
    return model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED and int(model.actuator_biastype[i]) in biases


def has_plain_law(source: Source, actuator: int | None) -> bool:
    """Whether its force is affine in its command, or in a low-pass of it. `MotorLaw` can then compute it."""
    if actuator is None or not is_affine(source.model, actuator):
        return False
    return int(source.model.actuator_dyntype[actuator]) in (mujoco.mjtDyn.mjDYN_NONE, *FILTERS)


def affine_law(model: mujoco.MjModel, i: int) -> AffineLaw:
    has_bias = model.actuator_biastype[i] != mujoco.mjtBias.mjBIAS_NONE
    bias = model.actuator_biasprm[i, :3].tolist() if has_bias else [0.0] * 3
    return AffineLaw(float(model.actuator_gainprm[i, 0]), *bias)


def _gain_properties(source: Source, i: int, linear: bool, force: float) -> dict[str, Property]:
    law = affine_law(source.model, i)
    kp, kd = source.pd.get(i, (-law.spring, -law.damper))
    force_unit, length_unit = units_of(linear)
    properties = {}
    if kp > 0 or i in source.pd:
        typical = 0.0 if kp > 0 else force
        properties["kp"] = non_negative(f"{force_unit}/{length_unit}", kp, typical, suspect=kp > 0)
    if kp > 0 or kd > 0 or i in source.pd:
        typical = kp / _KP_TO_KD if kp > 0 else force / _FORCE_TO_KD
        properties["kd"] = non_negative(f"{force_unit} s/{length_unit}", kd, typical)
    return properties


def _limited_joint(source: Source, i: int) -> int | None:
    """The actuator's joint, if that limits the force on it."""
    joint = source.driven_joint(i)
    return joint if joint is not None and source.model.jnt_actfrclimited[joint] else None


def _shares_a_limit(source: Source, i: int) -> bool:
    joint = _limited_joint(source, i)
    if joint is None:
        return False
    return sum(source.driven_joint(other) == joint for other in range(source.model.nactuator)) > 1


def force_limits(source: Source, i: int) -> ForceLimits:
    model = source.model
    if i in source.pd:
        own = _pd_limits(model, i).tolist()
    else:
        own = model.actuator_forcerange[i].tolist() if model.actuator_forcelimited[i] else None
    joint = _limited_joint(source, i)
    if joint is None:
        return ForceLimits(own, None, [], source.gear(i))
    return ForceLimits(own, element_of(model, "joint", joint), model.jnt_actfrcrange[joint].tolist(), source.gear(i))


def _pd_limits(model: mujoco.MjModel, i: int) -> np.ndarray:
    """The force range of a motor whose command is clipped to `ctrlrange`."""
    command = model.actuator_ctrladr[i]
    limits = np.array([-NO_LIMIT, NO_LIMIT])
    if model.actuator_ctrllimited[command]:
        law = affine_law(model, i)
        limits = np.sort(law.gain * model.actuator_ctrlrange[command] + law.constant)
    return np.clip(limits, *model.actuator_forcerange[i]) if model.actuator_forcelimited[i] else limits


def _add_filter(spec: mujoco.MjSpec, model: mujoco.MjModel, i: int) -> None:
    """Give the actuator a first-order filter with no lag yet, and give its state a place in each keyframe."""
    earlier_states = sum(int(model.actuator_actnum[k] or spec.actuators[k].dyntype in FILTERS) for k in range(i))
    for key in spec.keys:
        if len(key.act):
            command = key.ctrl[model.actuator_ctrladr[i]] if len(key.ctrl) else 0.0
            key.act = np.insert(np.array(key.act), earlier_states, command)
    actuator = spec.actuators[i]
    actuator.dyntype = mujoco.mjtDyn.mjDYN_FILTEREXACT
    actuator.dynprm[0] = NO_LAG
    actuator.actearly = True  # without it, a filter adds a step of delay
    actuator.actdim = -1


def _save_delay(actuator: mujoco.MjsActuator, delay: float, timestep: float) -> None:
    """Save the nearest delay that MuJoCo can hold."""
    if delay / timestep < 0.5:
        actuator.delay = 0.0
        return
    actuator.delay = max(delay, timestep)
    actuator.nsample = history_length(delay, timestep)
    actuator.interp = LINEAR_INTERPOLATION
