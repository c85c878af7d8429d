"""Actuators: force = strength × clip(law) + offset, from a command that is delayed and then low-passed."""

from __future__ import annotations

import math
from collections.abc import Collection

import mujoco
import numpy as np

from simtrue.arrays import Values
from simtrue.model.catalogue import drives
from simtrue.model.catalogue.base import Fields, Kind, Property, duration, non_negative, positive, signed
from simtrue.model.catalogue.joint import typical_force
from simtrue.model.channels import actuator_name, is_linear
from simtrue.model.source import Source

FILTERS = (mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)
NO_LIMIT = 1e30
_NO_LAG = 1e-9
"""Stands for a time constant of 0, which MuJoCo divides by."""


def _is_affine(model: mujoco.MjModel, i: int) -> bool:
    biases = (mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE)
    return model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED and int(model.actuator_biastype[i]) in biases


def _bias(model: mujoco.MjModel, i: int) -> list[float]:
    used = model.actuator_biastype[i] != mujoco.mjtBias.mjBIAS_NONE
    return [float(term) * used for term in model.actuator_biasprm[i, :3]]


def _limited_joint(source: Source, i: int) -> int | None:
    joint = source.driven_joint(i)
    return joint if joint is not None and source.model.jnt_actfrclimited[joint] else None


def _shares_a_limit(source: Source, i: int) -> bool:
    joint = _limited_joint(source, i)
    return joint is not None and sum(source.driven_joint(a) == joint for a in range(source.model.nactuator)) > 1


class Actuator(Kind):
    name, object_type, count = "actuator", mujoco.mjtObj.mjOBJ_ACTUATOR, "nactuator"

    def elements(self, source: Source) -> dict[str, int]:
        return {actuator_name(source.model, i): i for i in range(source.model.nactuator)}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model, dynamics = source.model, int(source.model.actuator_dyntype[i])
        found = {"delay": duration(model.actuator_delay[i], suspect=True)} if model.actuator_ctrlnum[i] else {}
        force_unit, length_unit = ("N", "m") if is_linear(model, i) else ("N m", "rad")
        joint, gear = source.driven_joint(i), abs(source.gear(i))
        inertia = 1 / max(model.actuator_acc0[model.actuator_outadr[i]], 1e-9) * gear
        force = typical_force(source, inertia, is_linear(model, i), joint)
        if not _is_affine(model, i):
            found |= drives.properties(model, i, force_unit, length_unit, force / gear)
            scalable = drives.can_scale(model, i) and not _shares_a_limit(source, i)
            return found | ({"strength": positive("", 1.0)} if scalable else {})
        _, spring, damper = _bias(model, i)
        kp, kd = source.pd.get(i, (-spring, -damper))
        if kp > 0 or i in source.pd:
            found["kp"] = non_negative(f"{force_unit}/{length_unit}", kp, 0.0 if kp > 0 else force)
        if kp > 0 or kd > 0 or i in source.pd:
            found["kd"] = non_negative(f"{force_unit} s/{length_unit}", kd, kp / 50 if kp > 0 else force / 20)
        if not _shares_a_limit(source, i):
            found["strength"] = positive("", 1.0, suspect=True)
            found["offset"] = signed(force_unit, 0.0, force / gear / 10, suspect=True)
        if dynamics == mujoco.mjtDyn.mjDYN_NONE or dynamics in FILTERS:
            nominal = model.actuator_dynprm[i, 0] if dynamics in FILTERS else 0.0
            # Trying a new filter would add a state; to first order it is a delay, which is tried instead.
            found["lag"] = duration(nominal, suspect=dynamics in FILTERS, dead_zone=model.opt.timestep / 2)
        return found

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop in ("strength", "offset") and _shares_a_limit(source, i):
            return "it shares its joint's force limit with another actuator, and MJCF cannot scale one part of that"
        if prop in ("strength", "offset", "lag"):
            return "MJCF cannot hold that on this type of actuator"
        if prop in ("kp", "kd"):
            return "it is no servo; if it ran under a PD loop, say so in rig.pd"
        return "that needs a pid or dcmotor with this effect switched on" if prop in drives.NAMES else None

    def bodies(self, source: Source, i: int) -> list[int] | None:
        model, joint = source.model, source.driven_joint(i)
        joints = [] if joint is None else [joint]
        if model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_TENDON:
            joints = [j for j, _ in source.tendon_joints(model.actuator_trnid[i, 0])]
        return [int(model.jnt_bodyid[j]) for j in joints] or None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        actuator = spec.actuators[i]
        if "offset" in props and actuator.biastype == mujoco.mjtBias.mjBIAS_NONE:
            actuator.biastype, actuator.biasprm[:] = mujoco.mjtBias.mjBIAS_AFFINE, 0
        if "lag" in props and actuator.dyntype == mujoco.mjtDyn.mjDYN_NONE:
            states = [source.model.actuator_actnum[k] or spec.actuators[k].dyntype in FILTERS for k in range(i)]
            for key in spec.keys:  # the new state takes its place among a keyframe's activations
                if len(key.act):
                    command = key.ctrl[source.model.actuator_ctrladr[i]] if len(key.ctrl) else 0.0
                    key.act = np.insert(np.array(key.act), int(sum(states)), command)
            actuator.dyntype, actuator.dynprm[0] = mujoco.mjtDyn.mjDYN_FILTEREXACT, _NO_LAG
            actuator.actearly, actuator.actdim = True, -1  # without actearly, a filter adds a step of delay

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        """`delay` is left to whoever sends the commands: MuJoCo's own is at least one step."""
        model = source.model
        if "lag" in given:
            fields("actuator_dynprm")[:, i, 0] = np.maximum(given["lag"], _NO_LAG)
        if not set(given) - {"delay", "lag"} and i not in source.pd:
            return
        strength, offset = given.get("strength", np.ones(1)), given.get("offset", np.zeros(1))
        limit = model.actuator_forcerange[i] if model.actuator_forcelimited[i] else None
        if not _is_affine(model, i):
            drives.write(fields, model, i, given)
        else:
            gain, (constant, spring, damper) = model.actuator_gainprm[i, 0], _bias(model, i)
            if i in source.pd:  # the command arrives as kp × target + kd × velocity + feedforward, at the joint
                kp, kd, gear = given.get("kp", source.pd[i][0]), given.get("kd", source.pd[i][1]), source.gear(i)
                limit = _pd_limit(model, i)
                law = [gain / gear, constant, -gain * np.nan_to_num(kp) / gear**2, -gain * kd / gear**2]
            else:
                kp, kd = given.get("kp", -spring), given.get("kd", -damper)
                follows = kp / -spring if spring else kd / -damper if damper and gain == -damper else 1.0
                law = [gain * follows, constant, -kp, -kd]
            fields("actuator_gainprm")[:, i, 0] = strength * law[0]
            for slot in range(3):
                fields("actuator_biasprm")[:, i, slot] = strength * law[slot + 1] + (offset if slot == 0 else 0.0)
        if limit is not None:
            fields("actuator_forcerange")[:, i] = strength[:, None] * limit + offset[:, None]
        if (joint := _limited_joint(source, i)) is not None and ("strength" in given or "offset" in given):
            shift = source.gear(i) * offset[:, None]
            fields("jnt_actfrcrange")[:, joint] = strength[:, None] * model.jnt_actfrcrange[joint] + shift

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        actuator = spec.actuators[i]
        actuator.gainprm, actuator.biasprm = model.actuator_gainprm[i], model.actuator_biasprm[i]
        actuator.dynprm, actuator.forcerange = model.actuator_dynprm[i], model.actuator_forcerange[i]
        if (joint := _limited_joint(source, i)) is not None:
            spec.joints[joint].actfrcrange = model.jnt_actfrcrange[joint]
        if "delay" in given:
            steps = given["delay"] / model.opt.timestep
            actuator.delay = 0.0 if steps < 0.5 else max(given["delay"], model.opt.timestep)
            if actuator.delay:  # a delay past the buffer's end would raise no error, so leave room to randomize it
                actuator.nsample, actuator.interp = 2 * math.ceil(steps) + 2, 1

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        if i in source.pd:
            reason = "it belongs to the on-board PD loop, and model.xml keeps the plain motor"
            return {prop: reason for prop in given if prop in ("kp", "kd", "delay", "lag")}
        if 0.01 < given.get("delay", 0.0) / source.model.opt.timestep < 1:
            return {"delay": "MuJoCo's shortest delay is one step, so it is rounded to 0 or to one step"}
        return {}


def _pd_limit(model: mujoco.MjModel, i: int) -> np.ndarray:
    """The force range of a motor whose command is clipped to `ctrlrange`."""
    command, limit = model.actuator_ctrladr[i], np.array([-NO_LIMIT, NO_LIMIT])
    if model.actuator_ctrllimited[command]:
        limit = np.sort(model.actuator_gainprm[i, 0] * model.actuator_ctrlrange[command] + _bias(model, i)[0])
    return np.clip(limit, *model.actuator_forcerange[i]) if model.actuator_forcelimited[i] else limit
