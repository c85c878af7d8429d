"""Bodies and sites: inertia, link lengths and sensor mounts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar

import mujoco
import numpy as np

from simtrue import inertia, rotations
from simtrue.arrays import Array, Values
from simtrue.inertia import MOMENTS
from simtrue.model.catalogue.base import Kind, Property, non_negative, positive, signed
from simtrue.model.catalogue.fields import element_of
from simtrue.model.catalogue.writing import Element, Target, Writer
from simtrue.model.exclusions import UNNAMED
from simtrue.model.inertials import write_inertial
from simtrue.model.source import Source

COM = ("com_x", "com_y", "com_z")
POS = ("pos_x", "pos_y", "pos_z")
_SAME_FRAME = 1e-5
"""MuJoCo merges frames that lie within a micrometre of each other."""
_SIZE_TO_OFFSET = 10
"""A position is typically off by the robot's size over this."""
_PAYLOAD_SHARE = 0.1
"""Of the robot's moving mass. Arms carry from a twentieth to a half of it."""


def write_body(
    target: Target, given: Values, body: Element, mass: float, principal_moments: list[float], moments: list[float]
) -> None:
    """Inertia scales with the mass, but for the moments that are given."""
    _write_vector(target, given, "body_ipos", body, COM)
    _write_vector(target, given, "body_pos", body, POS)
    mass_ratio: Any = 1.0
    if "mass" in given:
        mass_ratio = given["mass"] / (mass or 1.0)
        target.set("body_mass", body, (0,), given["mass"])
        for axis, moment in enumerate(principal_moments):
            target.set("body_inertia", body, (0, axis), mass_ratio * moment)
    if any(name in given for name in MOMENTS):
        columns = [given.get(name, mass_ratio * moment) for name, moment in zip(MOMENTS, moments, strict=True)]
        target.set_inertia(body, np.stack(np.broadcast_arrays(*columns), axis=-1))


def write_site(target: Target, given: Values, site: Element) -> None:
    _write_vector(target, given, "site_pos", site, POS)


def _write_vector(target: Target, given: Values, field: str, element: Element, props: tuple[str, ...]) -> None:
    for axis, prop in enumerate(props):
        if prop in given:
            target.set(field, element, (0, axis), given[prop])


class Body(Kind):
    name = "body"
    groups: ClassVar = {"com": COM, "pos": POS, "inertia": inertia.TEN}

    def elements(self, source: Source) -> dict[str, int]:
        """Without the world, and those that the rig lent a name."""
        return {name: i for name, i in super().elements(source).items() if i and not name.startswith(UNNAMED)}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model = source.model
        properties = _inertial_properties(source, i) if model.body_mass[i] > 0 else _payload(source, i)
        floats = model.body_jntnum[i] and model.jnt_type[model.body_jntadr[i]] == mujoco.mjtJoint.mjJNT_FREE
        if not floats and model.body_mocapid[i] < 0:
            properties |= _positions(POS, model.body_pos[i], source.size / _SIZE_TO_OFFSET)
        return properties

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop in (*inertia.TEN, "com", "inertia"):
            return "the body has no mass or no inertia in the model; give it a first guess"
        return "a floating body's position is its state" if prop in (*POS, "pos") else None

    def bodies(self, source: Source, i: int) -> list[int]:
        subtree = [i]
        for body in range(i + 1, source.model.nbody):
            if source.model.body_parentid[body] in subtree:
                subtree.append(body)
        return subtree

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        if not source.model.body_mass[i] and set(props) - set(POS):
            _make_room_for_payload(spec.bodies[i])
        if set(props) - {"mass"}:  # MuJoCo's short cut for simple bodies would ignore the new values
            spec.bodies[i].simple = False

    def writer(self, source: Source, i: int) -> Writer:
        model = source.model
        constants = {
            "body": element_of(model, "body", i),
            "mass": float(model.body_mass[i]),
            "principal_moments": model.body_inertia[i].tolist(),
            "moments": _moments(model, i).tolist(),
        }
        return Writer(write_body, constants)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        if set(given) - set(POS):
            write_inertial(spec.bodies[i], model)
        if set(given) & set(POS):
            _save_position(spec.bodies[i], model.body_pos[i] - source.model.body_pos[i], model.body_quat[i])


class Site(Kind):
    name = "site"
    groups: ClassVar = {"pos": POS}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        return _positions(POS, source.model.site_pos[i], source.size / _SIZE_TO_OFFSET)

    def writer(self, source: Source, i: int) -> Writer:
        return Writer(write_site, {"site": element_of(source.model, "site", i)})

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        _save_position(spec.sites[i], model.site_pos[i] - source.model.site_pos[i], model.site_quat[i])


def _positions(props: tuple[str, ...], nominal: Array, typical: float, suspect: bool = False) -> dict[str, Property]:
    return {prop: signed("m", x, typical, suspect, _SAME_FRAME) for prop, x in zip(props, nominal, strict=True)}


def _inertial_properties(source: Source, i: int) -> dict[str, Property]:
    model = source.model
    mass = model.body_mass[i]
    largest_moment = float(model.body_inertia[i].max())
    moves = bool(model.body_weldid[i])
    com_distance = np.linalg.norm(model.body_ipos[i])
    gyration_radius = np.sqrt(largest_moment / mass)
    typical_offset = float(max(com_distance / 2, gyration_radius / 2, source.size / _SIZE_TO_OFFSET))

    properties = {"mass": positive("kg", mass, suspect=moves)}
    properties |= _positions(COM, model.body_ipos[i], typical_offset, suspect=moves)
    if largest_moment > 0:
        for prop, moment in zip(MOMENTS, _moments(model, i), strict=True):
            on_diagonal = prop in MOMENTS[:3]
            limits = (0.0 if on_diagonal else -np.inf, np.inf)
            properties[prop] = Property("kg m^2", float(moment), largest_moment, limits, limits)
    return properties


def _payload(source: Source, i: int) -> dict[str, Property]:
    """A point mass, on a massless frame that is fixed to a link."""
    model = source.model
    if not model.body_weldid[i] or model.body_jntnum[i]:
        return {}
    typical = float(model.body_mass[model.body_weldid > 0].sum()) * _PAYLOAD_SHARE
    properties = {"mass": non_negative("kg", 0.0, typical)} | _positions(
        COM, np.zeros(3), source.size / _SIZE_TO_OFFSET
    )
    return {prop: replace(about, by_name=True) for prop, about in properties.items()}


def _make_room_for_payload(body: mujoco.MjsBody) -> None:
    """Without an inertial of its own, the compiler puts a body's centre of mass where the body is in its parent."""
    if not body.mass:
        body.explicitinertial = True
        body.ipos = np.zeros(3)
        body.simple = False


def _moments(model: mujoco.MjModel, i: int) -> Array:
    """The six moments in the body's axes: R diag(principal moments) Rᵀ."""
    axes = rotations.rotate(model.body_iquat[i], np.eye(3))
    return inertia.moments_of(axes.T @ np.diag(model.body_inertia[i]) @ axes)


def _save_position(element: Any, shift: Array, compiled_quat: Array) -> None:
    """Move a spec's element by `shift` in its parent's axes. Its own `pos` is in those of any `<frame>` around it."""
    if element.frame is not None:
        parent_to_frame = rotations.multiply(stated_orientation(element), rotations.inverse(compiled_quat))
        shift = rotations.rotate(parent_to_frame, shift)
    has_fromto = np.isfinite(getattr(element, "fromto", [np.nan])[0])
    if has_fromto:
        element.fromto = element.fromto + np.tile(shift, 2)
    else:
        element.pos = element.pos + shift


def stated_orientation(element: Any) -> Array:
    """As a unit quaternion, in whatever notation the XML has it."""
    quaternion = np.array(element.quat)
    if element.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
        compiler = element.compiler
        quaternion = np.array(mujoco.MjSpec.resolve_orientation(compiler.degree, compiler.eulerseq, element.alt))
    return np.asarray(quaternion / np.linalg.norm(quaternion))
