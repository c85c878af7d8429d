"""How a robot differs from its drawing: its stops, its base's or IMU's tilt, and a controller that carries its weight.

MJCF holds them all. A pattern must spell them out.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar

import mujoco
import numpy as np

from simtrue import rotations
from simtrue.arrays import Array, Values
from simtrue.model.catalogue.base import Property, signed
from simtrue.model.catalogue.body import Body, Site, stated_orientation
from simtrue.model.catalogue.fields import element_of
from simtrue.model.catalogue.joint import Joint, typical_travel
from simtrue.model.catalogue.writing import Element, Target, Writer
from simtrue.model.channels import IMU_SENSORS
from simtrue.model.source import Source
from simtrue.model.structure import HARD_STEPS

STOPS = ("range_low", "range_high")
TILTS = ("tilt_x", "tilt_y")
SITE_TILTS = (*TILTS, "tilt_z")
_NO_STOP = 1e4
"""In rad or m: the other end of the range, for a joint that had none."""
_INSIDE = 0.005
"""The search starts this share of the recorded travel inside its end: a stop that is never met has no gradient."""
_HARD_IMPEDANCE = 0.99
_DEFAULT_SOLREF = (0.02, 1.0)
_TYPICAL_TILT = 0.05
"""rad."""
_TILT_REACH = 0.8
_GRAVCOMP_REACH = 3.0
"""A controller whose own model is too heavy cancels more than the weight."""


def write_stops(target: Target, given: Values, joint: Element, zero: float) -> None:
    """The values are physical. The joint was written first, and an encoder's bias may have moved its zero."""
    bias = target.get("qpos0", joint, (0,), zero) - zero
    for side, prop in enumerate(STOPS):
        if prop in given:
            target.set("jnt_range", joint, (0, side), given[prop] + bias)


class Stops(Joint):
    opt_in = True

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        if not source.is_scalar(i):
            return {}
        model = source.model
        unit, travel = typical_travel(source, model.jnt_type[i] == mujoco.mjtJoint.mjJNT_SLIDE)
        motion = source.motions.get(model.joint(i).name)
        ends = (motion.low, motion.high) if motion else (-math.pi, math.pi)
        properties = {}
        for side, outward in enumerate((-1, 1)):
            nominal = model.jnt_range[i, side] if model.jnt_limited[i] else ends[side] + outward * travel
            start = ends[side] - outward * _INSIDE * (ends[1] - ends[0]) if motion else nominal
            about = signed(unit, nominal, max(travel, abs(nominal - start)))
            properties[STOPS[side]] = replace(about, starts=(float(start),), binds_at=float(ends[side]))
        return properties

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        return "only a hinge or a slide has two stops" if prop in STOPS else None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        """MuJoCo's default stop gives way by degrees, so one that the model says nothing about is made hard."""
        joint = spec.joints[i]
        if not source.model.jnt_limited[i] and joint.limited != mujoco.mjtLimited.mjLIMITED_TRUE:
            joint.limited = mujoco.mjtLimited.mjLIMITED_TRUE
            joint.range = [-_NO_STOP, _NO_STOP]
        if tuple(source.model.jnt_solref[i]) == _DEFAULT_SOLREF:
            joint.solref_limit = [HARD_STEPS * spec.option.timestep, 1.0]
            joint.solimp_limit[:2] = _HARD_IMPEDANCE

    def writer(self, source: Source, i: int) -> Writer:
        model = source.model
        zero = float(model.qpos0[model.jnt_qposadr[i]])
        return Writer(write_stops, {"joint": element_of(model, "joint", i), "zero": zero})

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        joint = spec.joints[i]
        in_degrees = joint.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
        joint.range = np.degrees(model.jnt_range[i]) if in_degrees else model.jnt_range[i]


def write_mount(target: Target, given: Values, body: Element, quat: list[float]) -> None:
    if "gravcomp" in given:
        target.set("body_gravcomp", body, (0,), given["gravcomp"])
    write_tilt(target, given, body, quat)


def write_tilt(target: Target, given: Values, element: Element, quat: list[float]) -> None:
    """The tilt is a rotation vector in the parent's axes. Its quaternion (d, a, b, c) multiplies the element's."""
    if not any(prop in given for prop in SITE_TILTS):
        return
    about = [given.get(prop, 0.0) for prop in SITE_TILTS]
    half_angle = np.sqrt(sum(angle**2 for angle in about)) / 2
    d = np.cos(half_angle)
    a, b, c = (angle * np.sinc(half_angle / np.pi) / 2 for angle in about)
    w, x, y, z = quat
    product = (
        d * w - a * x - b * y - c * z,
        d * x + a * w + b * z - c * y,
        d * y + b * w + c * x - a * z,
        d * z + c * w + a * y - b * x,
    )
    for entry, value in enumerate(product):
        target.set(f"{element.kind}_quat", element, (0, entry), value)


class Mount(Body):
    opt_in = True
    groups: ClassVar = {"tilt": TILTS}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model = source.model
        properties = {}
        if model.body_weldid[i] and model.body_mass[i] > 0:
            nominal = float(model.body_gravcomp[i])
            properties["gravcomp"] = Property("", nominal, 0.7, (0.0, _GRAVCOMP_REACH), (0.0, math.inf))
        floats = model.body_jntnum[i] and model.jnt_type[model.body_jntadr[i]] == mujoco.mjtJoint.mjJNT_FREE
        carries_joints = model.body_dofnum[model.body_rootid == i].any()
        if model.body_parentid[i] == 0 and carries_joints and not floats and model.body_mocapid[i] < 0:
            about = Property("rad", 0.0, _TYPICAL_TILT, (-_TILT_REACH, _TILT_REACH))
            properties |= dict.fromkeys(TILTS, about)
        return properties

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop == "gravcomp":
            return "the body has no mass, or cannot move"
        return "only a robot's base has one, and only if it is fixed" if prop in (*TILTS, "tilt") else None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        """Nothing: MuJoCo derives what these need in `mj_setConst`."""

    def writer(self, source: Source, i: int) -> Writer:
        model = source.model
        return Writer(write_mount, {"body": element_of(model, "body", i), "quat": model.body_quat[i].tolist()})

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        body = spec.bodies[i]
        body.gravcomp = model.body_gravcomp[i]
        if any(prop in given for prop in TILTS):
            _save_turn(body, source.model.body_quat[i], model.body_quat[i])


class ImuMount(Site):
    """An IMU is never quite square to its body."""

    opt_in = True
    groups: ClassVar = {"tilt": SITE_TILTS}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model = source.model
        is_own = (model.sensor_objtype == mujoco.mjtObj.mjOBJ_SITE) & (model.sensor_objid == i)
        if not np.isin(model.sensor_type[is_own], np.array(IMU_SENSORS, int)).any():
            return {}
        return dict.fromkeys(SITE_TILTS, Property("rad", 0.0, _TYPICAL_TILT, (-_TILT_REACH, _TILT_REACH)))

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        return "only the site of an IMU has one" if prop in (*SITE_TILTS, "tilt") else None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        """Nothing: MuJoCo derives what this needs in `mj_setConst`."""

    def writer(self, source: Source, i: int) -> Writer:
        model = source.model
        return Writer(write_tilt, {"element": element_of(model, "site", i), "quat": model.site_quat[i].tolist()})

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        _save_turn(spec.sites[i], source.model.site_quat[i], model.site_quat[i])


def _save_turn(element: Any, before: Array, after: Array) -> None:
    """In the element's own axes, the turn is the same inside any <frame>."""
    turn = rotations.multiply(rotations.inverse(before), after)
    element.quat = rotations.multiply(stated_orientation(element), turn)
    element.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
