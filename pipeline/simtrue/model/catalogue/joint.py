"""Joints and tendons: the passive forces, and the encoder's bias."""

from __future__ import annotations

import math
from collections.abc import Collection

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.catalogue.base import Fields, Kind, Property, non_negative, signed
from simtrue.model.channels import SCALAR_JOINTS
from simtrue.model.source import Source

_PASSIVE = ("damping", "armature", "frictionloss")


def typical_force(source: Source, inertia: float, linear: bool, joint: int | None = None) -> float:
    """A force that moves this inertia briskly, or a tenth of the joint's motor's limit if that is more."""
    model = source.model
    limits = [
        abs(source.gear(i)) * np.abs(model.actuator_forcerange[i]).max()
        for i in range(model.nactuator)
        if joint is not None and source.driven_joint(i) == joint
    ]
    return float(max([inertia * (5.0 if linear else 20.0), *(limit / 10 for limit in limits)]))


def _passive(linear: bool, inertia: float, force: float, nominal: dict[str, float]) -> dict[str, Property]:
    damping, armature, friction, stiffness = (
        ("N s/m", "kg", "N", "N/m") if linear else ("N m s/rad", "kg m^2", "N m", "N m/rad")
    )
    return {
        "damping": non_negative(damping, nominal["damping"], force / 20, suspect=True),
        "armature": non_negative(armature, nominal["armature"], max(inertia / 10, force / 400), suspect=True),
        "frictionloss": non_negative(friction, nominal["frictionloss"], force / 20, suspect=True),
        "stiffness": non_negative(stiffness, nominal["stiffness"], force / 4, suspect=True),
    }


class Joint(Kind):
    name, object_type, count = "joint", mujoco.mjtObj.mjOBJ_JOINT, "njnt"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model, dof = source.model, source.model.jnt_dofadr[i]
        if model.jnt_type[i] == mujoco.mjtJoint.mjJNT_FREE:
            return {}
        linear, inertia = model.jnt_type[i] == mujoco.mjtJoint.mjJNT_SLIDE, float(model.dof_M0[dof])
        nominal = {prop: getattr(model, f"dof_{prop}")[dof] for prop in _PASSIVE}
        force = typical_force(source, inertia, linear, i)
        found = _passive(linear, inertia, force, nominal | {"stiffness": model.jnt_stiffness[i]})
        if int(model.jnt_type[i]) in SCALAR_JOINTS:
            unit, size = ("m", source.size / 4) if linear else ("rad", 0.5)
            found["springref"] = signed(unit, model.qpos_spring[model.jnt_qposadr[i]], size)
            found["encoder_bias"] = signed(unit, 0.0, size / 5, suspect=True)
        return found

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        kind = mujoco.mjtJoint(source.model.jnt_type[i]).name.removeprefix("mjJNT_").lower()
        return f"a {kind} joint has none" if prop in (*_PASSIVE, "stiffness", "springref", "encoder_bias") else None

    def bodies(self, source: Source, i: int) -> list[int]:
        return [int(source.model.jnt_bodyid[i])]

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        model, address = source.model, source.model.jnt_qposadr[i]
        for prop in _PASSIVE:
            if prop in given:
                fields(f"dof_{prop}")[:, source.dofs(i)] = given[prop][:, None]
        if "stiffness" in given:
            fields("jnt_stiffness")[:, i] = given["stiffness"]
        if "encoder_bias" in given:
            _move_zero(fields, source, i, model.qpos0[address] + given["encoder_bias"] - fields("qpos0")[:, address])
        if "encoder_bias" in given or "springref" in given:
            rest = given.get("springref", model.qpos_spring[address])
            fields("qpos_spring")[:, address] = rest + given.get("encoder_bias", 0.0)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        joint, dof, address = spec.joints[i], model.jnt_dofadr[i], model.jnt_qposadr[i]
        joint.damping[0], joint.stiffness[0] = model.dof_damping[dof], model.jnt_stiffness[i]
        joint.armature, joint.frictionloss = model.dof_armature[dof], model.dof_frictionloss[dof]
        unit = 180 / math.pi if joint.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE else 1.0
        if "encoder_bias" in given or "springref" in given:
            joint.springref = model.qpos_spring[address] * unit
        if "encoder_bias" in given:
            joint.ref = model.qpos0[address] * unit
            if model.jnt_limited[i]:
                joint.range = model.jnt_range[i] * unit
            for key in spec.keys:
                key.qpos = model.key_qpos[key.id]
            for t, _ in _tendons_over(source, i):
                spec.tendons[t].springlength = model.tendon_lengthspring[t]
                if model.tendon_limited[t]:
                    spec.tendons[t].range = model.tendon_range[t]


def _tendons_over(source: Source, joint: int) -> list[tuple[int, float]]:
    return [(t, coef) for t in range(source.model.ntendon) for j, coef in source.tendon_joints(t) if j == joint]


def _move_zero(fields: Fields, source: Source, joint: int, shift: Array) -> None:
    """Make `qpos` the encoder's reading, while stops, tendons and keyframes keep their physical place."""
    model, address = source.model, source.model.jnt_qposadr[joint]
    fields("qpos0")[:, address] += shift
    if model.jnt_limited[joint]:
        fields("jnt_range")[:, joint] += shift[:, None]
    if model.nkey:
        fields("key_qpos")[:, :, address] += shift[:, None]
    for t, coef in _tendons_over(source, joint):
        fields("tendon_lengthspring")[:, t] += coef * shift[:, None]
        if model.tendon_limited[t]:
            fields("tendon_range")[:, t] += coef * shift[:, None]


class Tendon(Kind):
    name, object_type, count = "tendon", mujoco.mjtObj.mjOBJ_TENDON, "ntendon"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model, joints = source.model, source.tendon_joints(i)
        linear = not joints or model.jnt_type[joints[0][0]] == mujoco.mjtJoint.mjJNT_SLIDE
        inertia = 1 / max(float(model.tendon_invweight0[i]), 1e-9)
        nominal = {prop: getattr(model, f"tendon_{prop}")[i] for prop in (*_PASSIVE, "stiffness")}
        found = _passive(linear, inertia, typical_force(source, inertia, linear), nominal)
        unit, size = ("m", source.size / 4) if linear else ("rad", 0.5)
        return found | {"springref": signed(unit, model.tendon_lengthspring[i].mean(), size)}

    def bodies(self, source: Source, i: int) -> list[int] | None:
        return [int(source.model.jnt_bodyid[joint]) for joint, _ in source.tendon_joints(i)] or None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        spec.tendons[i].springlength = source.model.tendon_lengthspring[i]

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        model = source.model
        for prop in (*_PASSIVE, "stiffness"):
            if prop in given:
                fields(f"tendon_{prop}")[:, i] = given[prop]
        if "springref" in given:
            centre = given["springref"]
            for joint, coef in source.tendon_joints(i):  # joints are written first, and their zeros may have moved
                address = model.jnt_qposadr[joint]
                centre = centre + coef * (fields("qpos0")[:, address] - model.qpos0[address])
            band = model.tendon_lengthspring[i]
            fields("tendon_lengthspring")[:, i] = centre[:, None] + band - band.mean()

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        tendon = spec.tendons[i]
        tendon.damping[0], tendon.stiffness[0] = model.tendon_damping[i], model.tendon_stiffness[i]
        tendon.armature, tendon.frictionloss = model.tendon_armature[i], model.tendon_frictionloss[i]
        tendon.springlength = model.tendon_lengthspring[i]
