"""Joints and tendons: the passive forces, and the encoder's bias."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from simtrue.arrays import Values
from simtrue.model.catalogue.base import Kind, Property, non_negative, signed
from simtrue.model.catalogue.fields import element_of
from simtrue.model.catalogue.writing import Element, Target, Writer, shift
from simtrue.model.channels import actuator_name
from simtrue.model.source import Source

_PASSIVE = ("damping", "armature", "frictionloss")

# Typical sizes only scale the search and the weak prior, so they need be right only within a factor of several.
_BRISK_LINEAR = 5.0
"""m/s²."""
_BRISK_ANGULAR = 20.0
"""rad/s²."""
_WORKING_FORCE = 10
"""A motor usually works at its force limit over this."""
_FAR_OFF = 10
"""A typical force stands unless the motor's effort is this many times more, as with a gearbox behind a light link."""
_FRICTION_RATIO = 20
"""Dry friction, and damping at unit speed, are the typical force over this."""
_STIFFNESS_RATIO = 4
"""A spring at unit deflection gives the typical force over this."""
_LINK_TO_ROTOR = 10
"""A rotor's inertia is the link's over this, unless the motor is strong enough to suggest more."""
_FORCE_TO_ROTOR = 400
_TYPICAL_ANGLE = 0.5
"""rad."""
_SIZE_TO_TRAVEL = 4
"""A slide's typical travel is the robot's size over this."""
_TRAVEL_TO_BIAS = 5


def typical_force(source: Source, inertia: float, linear: bool, joint: int | None = None) -> float:
    """A force that moves this inertia briskly, or that at which the joint's motor usually works if that is more.

    Where that is far below the motor's effort, the effort takes its place.
    """
    model = source.model
    forces = [inertia * (_BRISK_LINEAR if linear else _BRISK_ANGULAR)]
    effort = 0.0
    for actuator in range(model.nactuator):
        if joint is not None and (share := _share_driven(source, actuator, joint)):
            limit = abs(source.gear(actuator)) * np.abs(model.actuator_forcerange[actuator]).max()
            forces.append(share * limit / _WORKING_FORCE)
            effort = max(effort, share * _effort(source, actuator))
    return effort if effort > _FAR_OFF * max(forces) else float(max(forces))


def _share_driven(source: Source, actuator: int, joint: int) -> float:
    """Of an actuator's force, what reaches a joint: all of it, its coefficient in a fixed tendon, or none."""
    model = source.model
    if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_TENDON:
        return float(source.driven_joint(actuator) == joint)
    tendon = model.actuator_trnid[actuator, 0]
    path = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    is_own = (model.wrap_type[path] == mujoco.mjtWrap.mjWRAP_JOINT) & (model.wrap_objid[path] == joint)
    return float(np.abs(model.wrap_prm[path][is_own]).sum())


def _effort(source: Source, actuator: int) -> float:
    """At its joint: the RMS force in the logs, or else the usual share of any limit on it; 0 if neither is known."""
    force = source.forces.get(actuator_name(source.model, actuator), source.force_limit(actuator) / _WORKING_FORCE)
    return abs(source.gear(actuator)) * force if math.isfinite(force) else 0.0


def _could_not_have_moved(source: Source, joint: int, typical: float) -> bool:
    """Whether it moved in the logs, though the model's friction is far beyond its motor's effort and its typical force.

    Some URDFs have such placeholders. A fit that starts there finds no gradient, since the joint stays stuck.
    """
    model = source.model
    actuator = source.sole_actuators.get(joint)
    motion = source.motions.get(model.joint(joint).name)
    if actuator is None or actuator_name(model, actuator) not in source.forces or not motion:
        return False
    _, travel = typical_travel(source, model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE)
    moved = motion.high - motion.low > travel / _FAR_OFF
    friction = model.dof_frictionloss[model.jnt_dofadr[joint]]
    return bool(moved and friction > _FAR_OFF * max(typical, _effort(source, actuator)))


def dry_friction_size(force: float) -> float:
    return force / _FRICTION_RATIO


def _passive_properties(linear: bool, inertia: float, force: float, nominal: dict[str, float]) -> dict[str, Property]:
    typical_armature = max(inertia / _LINK_TO_ROTOR, force / _FORCE_TO_ROTOR)
    table = {  # the unit on a slide, the unit on a hinge, the typical size
        "damping": ("N s/m", "N m s/rad", force / _FRICTION_RATIO),
        "armature": ("kg", "kg m^2", typical_armature),
        "frictionloss": ("N", "N m", dry_friction_size(force)),
        "stiffness": ("N/m", "N m/rad", force / _STIFFNESS_RATIO),
    }
    return {
        prop: non_negative(on_slide if linear else on_hinge, nominal[prop], typical, suspect=True)
        for prop, (on_slide, on_hinge, typical) in table.items()
    }


def typical_travel(source: Source, linear: bool) -> tuple[str, float]:
    """Its unit and its size."""
    return ("m", source.size / _SIZE_TO_TRAVEL) if linear else ("rad", _TYPICAL_ANGLE)


class Anchor(NamedTuple):
    """A pair of limits or rest lengths, which keeps its physical place when a joint's zero moves."""

    field: str
    element: Element
    nominal: list[float]
    coefficient: float
    """How far it moves per unit of the joint's position."""


def write_joint(
    target: Target, given: Values, joint: Element, dofs: int, zero: float, springref: float, anchors: list[Anchor]
) -> None:
    for prop in _PASSIVE:
        if prop in given:
            for dof in range(dofs):
                target.set(f"dof_{prop}", joint, (dof,), given[prop])
    if "stiffness" in given:
        target.set("jnt_stiffness", joint, (0,), given["stiffness"])
    if "encoder_bias" in given:
        _move_zero(target, joint, zero, given["encoder_bias"], anchors)
    if "encoder_bias" in given or "springref" in given:
        rest = given.get("springref", springref) + given.get("encoder_bias", 0.0)
        target.set("qpos_spring", joint, (0,), rest)


def _move_zero(target: Target, joint: Element, zero: float, bias: Any, anchors: list[Anchor]) -> None:
    """Make `qpos` the encoder's reading, which is the true position plus the bias."""
    change = zero + bias - target.get("qpos0", joint, (0,), zero)
    shift(target, "qpos0", joint, (0,), zero, change)
    for anchor in anchors:
        for side, nominal in enumerate(anchor.nominal):
            shift(target, anchor.field, anchor.element, (0, side), nominal, anchor.coefficient * change)


class Joint(Kind):
    name = "joint"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model = source.model
        if model.jnt_type[i] == mujoco.mjtJoint.mjJNT_FREE:
            return {}
        dof = model.jnt_dofadr[i]
        linear = model.jnt_type[i] == mujoco.mjtJoint.mjJNT_SLIDE
        inertia = float(model.dof_M0[dof])
        nominal = {prop: getattr(model, f"dof_{prop}")[dof] for prop in _PASSIVE}
        nominal["stiffness"] = model.jnt_stiffness[i]
        force = typical_force(source, inertia, linear, i)
        properties = _passive_properties(linear, inertia, force, nominal)
        if _could_not_have_moved(source, i, force):
            usual = _passive_properties(linear, inertia, force, dict.fromkeys(nominal, 0.0))
            for prop in ("damping", "frictionloss"):
                size = usual[prop].typical
                properties[prop] = replace(properties[prop], typical=size, in_place_of_nominal=size)
        if source.is_scalar(i):
            unit, travel = typical_travel(source, linear)
            properties["springref"] = signed(unit, model.qpos_spring[model.jnt_qposadr[i]], travel)
            properties["encoder_bias"] = signed(unit, 0.0, travel / _TRAVEL_TO_BIAS, suspect=True)
        return properties

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        kind = mujoco.mjtJoint(source.model.jnt_type[i]).name.removeprefix("mjJNT_").lower()
        return f"a {kind} joint has none" if prop in (*_PASSIVE, "stiffness", "springref", "encoder_bias") else None

    def bodies(self, source: Source, i: int) -> list[int]:
        return [int(source.model.jnt_bodyid[i])]

    def writer(self, source: Source, i: int) -> Writer:
        model = source.model
        address = model.jnt_qposadr[i]
        dofs = source.dofs(i)
        constants = {
            "joint": element_of(model, "joint", i),
            "dofs": dofs.stop - dofs.start,
            "zero": float(model.qpos0[address]),
            "springref": float(model.qpos_spring[address]),
            "anchors": _anchors(source, i),
        }
        return Writer(write_joint, constants)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        joint = spec.joints[i]
        dof = model.jnt_dofadr[i]
        joint.damping[0] = model.dof_damping[dof]
        joint.stiffness[0] = model.jnt_stiffness[i]
        joint.armature = model.dof_armature[dof]
        joint.frictionloss = model.dof_frictionloss[dof]

        address = model.jnt_qposadr[i]
        in_degrees = joint.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
        to_xml_unit = 180 / math.pi if in_degrees else 1.0
        if "encoder_bias" in given or "springref" in given:
            joint.springref = model.qpos_spring[address] * to_xml_unit
        if "encoder_bias" not in given:
            return
        joint.ref = model.qpos0[address] * to_xml_unit
        if model.jnt_limited[i]:
            joint.range = model.jnt_range[i] * to_xml_unit
        for key in spec.keys:
            key.qpos = model.key_qpos[key.id]
        for tendon, _ in _tendons_over(source, i):
            spec.tendons[tendon].springlength = model.tendon_lengthspring[tendon]
            if model.tendon_limited[tendon]:
                spec.tendons[tendon].range = model.tendon_range[tendon]


def _tendons_over(source: Source, joint: int) -> list[tuple[int, float]]:
    """The fixed tendons that the joint is a part of, each with the joint's coefficient."""
    return [
        (tendon, coefficient)
        for tendon in range(source.model.ntendon)
        for member, coefficient in source.tendon_joints(tendon)
        if member == joint
    ]


def _anchors(source: Source, joint: int) -> list[Anchor]:
    model = source.model

    def anchor(field: str, kind: str, i: int, coefficient: float) -> Anchor:
        return Anchor(field, element_of(model, kind, i), getattr(model, field)[i].tolist(), coefficient)

    anchors = [anchor("jnt_range", "joint", joint, 1.0)] if model.jnt_limited[joint] else []
    for tendon, coefficient in _tendons_over(source, joint):
        anchors.append(anchor("tendon_lengthspring", "tendon", tendon, coefficient))
        if model.tendon_limited[tendon]:
            anchors.append(anchor("tendon_range", "tendon", tendon, coefficient))
    return anchors


def write_tendon(
    target: Target, given: Values, tendon: Element, band: list[float], joints: list[tuple[Element, float, float]]
) -> None:
    """`band` is the pair of lengths between which the spring is slack. Each joint has a coefficient and a zero."""
    for prop in (*_PASSIVE, "stiffness"):
        if prop in given:
            target.set(f"tendon_{prop}", tendon, (0,), given[prop])
    if "springref" in given:
        centre = given["springref"]
        for joint, coefficient, zero in joints:  # joints are written first, and their zeros may have moved
            centre = centre + coefficient * (target.get("qpos0", joint, (0,), zero) - zero)
        for side, length in enumerate(band):
            target.set("tendon_lengthspring", tendon, (0, side), centre + length - sum(band) / 2)


class Tendon(Kind):
    name = "tendon"

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model = source.model
        joints = [joint for joint, _ in source.tendon_joints(i)]
        linear = not joints or model.jnt_type[joints[0]] == mujoco.mjtJoint.mjJNT_SLIDE
        inertia = 1 / max(float(model.tendon_invweight0[i]), 1e-9)
        nominal = {prop: getattr(model, f"tendon_{prop}")[i] for prop in (*_PASSIVE, "stiffness")}
        properties = _passive_properties(linear, inertia, typical_force(source, inertia, linear), nominal)
        unit, travel = typical_travel(source, linear)
        properties["springref"] = signed(unit, model.tendon_lengthspring[i].mean(), travel)
        return properties

    def bodies(self, source: Source, i: int) -> list[int] | None:
        return [int(source.model.jnt_bodyid[joint]) for joint, _ in source.tendon_joints(i)] or None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        spec.tendons[i].springlength = source.model.tendon_lengthspring[i]

    def writer(self, source: Source, i: int) -> Writer:
        model = source.model
        joints = [
            (element_of(model, "joint", joint), coefficient, float(model.qpos0[model.jnt_qposadr[joint]]))
            for joint, coefficient in source.tendon_joints(i)
        ]
        band = model.tendon_lengthspring[i].tolist()
        return Writer(write_tendon, {"tendon": element_of(model, "tendon", i), "band": band, "joints": joints})

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        tendon = spec.tendons[i]
        tendon.damping[0] = model.tendon_damping[i]
        tendon.stiffness[0] = model.tendon_stiffness[i]
        tendon.armature = model.tendon_armature[i]
        tendon.frictionloss = model.tendon_frictionloss[i]
        tendon.springlength = model.tendon_lengthspring[i]
