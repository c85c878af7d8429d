"""Bodies and sites: inertia, link lengths and sensor mounts."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, ClassVar

import mujoco
import numpy as np

from simtrue import inertia, rotations
from simtrue.arrays import Array, Values
from simtrue.model.catalogue.base import Fields, Kind, Property, positive, signed
from simtrue.model.source import UNNAMED, Source, write_inertial

COM, POS = ("com_x", "com_y", "com_z"), ("pos_x", "pos_y", "pos_z")
_SAME_FRAME = 1e-5
"""MuJoCo merges frames that lie within a micrometre of each other."""


def _positions(names: tuple[str, ...], nominal: Array, size: float, suspect: bool = False) -> dict[str, Property]:
    return {n: signed("m", x, size, suspect, _SAME_FRAME) for n, x in zip(names, nominal, strict=True)}


def _write_vector(fields: Fields, field: str, i: int, names: tuple[str, ...], given: Values) -> None:
    for axis, name in enumerate(names):
        if name in given:
            fields(field)[:, i, axis] = given[name]


def _save_position(element: Any, shift: Array, compiled_quat: Array) -> None:
    """Move a spec's element by `shift` in its parent's axes. Its own `pos` is in those of any `<frame>` around it."""
    if element.frame is not None:
        own, compiler = np.array(element.quat), element.compiler
        if element.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
            own = np.array(mujoco.MjSpec.resolve_orientation(compiler.degree, compiler.eulerseq, element.alt))
        shift = rotations.rotate(rotations.multiply(own / np.linalg.norm(own), rotations.inverse(compiled_quat)), shift)
    if np.isfinite(getattr(element, "fromto", [np.nan])[0]):
        element.fromto = element.fromto + np.tile(shift, 2)
    else:
        element.pos = element.pos + shift


def _moments(model: mujoco.MjModel, i: int) -> Array:
    axes = rotations.rotate(model.body_iquat[i], np.eye(3))
    return inertia.moments_of(axes.T @ np.diag(model.body_inertia[i]) @ axes)


def principal_axes(moments: Array) -> tuple[Array, Array]:
    """`body_inertia` and `body_iquat`, for each row of six moments."""
    distinct, which = np.unique(moments, axis=0, return_inverse=True)
    principal, axes = np.linalg.eigh(inertia.tensor(distinct))
    quats = np.empty((len(axes), 4))
    for quat, frame in zip(quats, axes * np.sign(np.linalg.det(axes))[:, None, None], strict=True):
        mujoco.mju_mat2Quat(quat, frame.ravel())
    return principal[which], quats[which]


class Body(Kind):
    name, object_type, count = "body", mujoco.mjtObj.mjOBJ_BODY, "nbody"
    groups: ClassVar = {"com": COM, "pos": POS, "inertia": inertia.TEN}

    def elements(self, source: Source) -> dict[str, int]:
        return {name: i for name, i in super().elements(source).items() if i and not name.startswith(UNNAMED)}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        model, found = source.model, {}
        mass, largest = model.body_mass[i], float(model.body_inertia[i].max())
        if mass > 0:
            moves = bool(model.body_weldid[i])
            reach = max(np.linalg.norm(model.body_ipos[i]) / 2, np.sqrt(largest / mass) / 2, source.size / 10)
            found = {"mass": positive("kg", mass, moves)} | _positions(COM, model.body_ipos[i], float(reach), moves)
            if largest > 0:
                for name, moment in zip(inertia.MOMENTS, _moments(model, i), strict=True):
                    low = 0.0 if name[1] == name[2] else -np.inf
                    found[name] = Property("kg m^2", float(moment), largest, (low, np.inf), (low, np.inf))
        floats = model.body_jntnum[i] and model.jnt_type[model.body_jntadr[i]] == mujoco.mjtJoint.mjJNT_FREE
        if not floats and model.body_mocapid[i] < 0:
            found |= _positions(POS, model.body_pos[i], source.size / 10)
        return found

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        if prop in (*inertia.TEN, "com", "inertia"):
            return "the body has no mass or no inertia in the model; give it a first guess"
        return "a floating body's position is its state" if prop in (*POS, "pos") else None

    def bodies(self, source: Source, i: int) -> list[int]:
        below = [i]
        for body in range(i + 1, source.model.nbody):
            if source.model.body_parentid[body] in below:
                below.append(body)
        return below

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        if set(props) - {"mass"}:  # MuJoCo's short cut for simple bodies would ignore the new values
            spec.bodies[i].simple = False

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        model = source.model
        _write_vector(fields, "body_ipos", i, COM, given)
        _write_vector(fields, "body_pos", i, POS, given)
        ratio = np.ones(1)
        if "mass" in given:
            ratio = given["mass"] / model.body_mass[i]
            fields("body_mass")[:, i] = given["mass"]
            fields("body_inertia")[:, i] = ratio[:, None] * model.body_inertia[i]
        if any(name in given for name in inertia.MOMENTS):
            columns = [given.get(n, ratio * x) for n, x in zip(inertia.MOMENTS, _moments(model, i), strict=True)]
            moments = np.stack(np.broadcast_arrays(*columns), axis=-1)
            fields("body_inertia")[:, i], fields("body_iquat")[:, i] = principal_axes(moments)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        if set(given) - set(POS):
            write_inertial(spec.bodies[i], model)
        if set(given) & set(POS):
            _save_position(spec.bodies[i], model.body_pos[i] - source.model.body_pos[i], model.body_quat[i])


class Site(Kind):
    name, object_type, count = "site", mujoco.mjtObj.mjOBJ_SITE, "nsite"
    groups: ClassVar = {"pos": POS}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        return _positions(POS, source.model.site_pos[i], source.size / 10)

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        _write_vector(fields, "site_pos", i, POS, given)

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        _save_position(spec.sites[i], model.site_pos[i] - source.model.site_pos[i], model.site_quat[i])
