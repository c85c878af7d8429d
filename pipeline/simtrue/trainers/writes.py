"""Which entries of a MuJoCo model each parameter sets, and how, by the names of their elements.

These are traced from the catalogue, so they hold for any scene that has the robot in it, and can be written as code.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from simtrue import inertia
from simtrue.arrays import Array
from simtrue.model.catalogue import Catalogue
from simtrue.trainers.polynomial import Polynomial

KINDS = {
    "joint": (mujoco.mjtObj.mjOBJ_JOINT, "njnt"),
    "body": (mujoco.mjtObj.mjOBJ_BODY, "nbody"),
    "geom": (mujoco.mjtObj.mjOBJ_GEOM, "ngeom"),
    "site": (mujoco.mjtObj.mjOBJ_SITE, "nsite"),
    "pair": (mujoco.mjtObj.mjOBJ_PAIR, "npair"),
    "tendon": (mujoco.mjtObj.mjOBJ_TENDON, "ntendon"),
    "actuator": (mujoco.mjtObj.mjOBJ_ACTUATOR, "nactuator"),
}
_PREPARED = ("actuator_biastype", "geom_priority", "geom_condim", "geom_friction", "geom_solref", "geom_solimp")
"""What `Catalogue.prepare` may change, as far as a compiled model can follow."""


@dataclass(frozen=True)
class Element:
    kind: str
    id: int
    """In the source model."""
    name: str
    """Empty if it has none."""

    @property
    def label(self) -> str:
        """Its name, or the one that it is lent in the models that simtrue hands out."""
        return self.name or f"simtrue_{self.kind}_{self.id}"


@dataclass(frozen=True)
class Write:
    field: str
    element: Element
    index: tuple[int, ...]
    """The first counts from the element's first row of the field."""
    value: Polynomial


@dataclass(frozen=True)
class Writes:
    structure: list[Write]
    """Constants that the source model needs for the rest to take effect. The identified model has them."""
    values: list[Write]
    inertias: dict[str, list[str]]
    """Bodies whose inertia tensor is drawn, each with the names of its six moments."""

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(write.value.names for write in self.values), *self.inertias.values())


def first_rows(model: mujoco.MjModel, field: str) -> Array | None:
    """For a field that has rows per degree of freedom or per position, each joint's first."""
    return model.jnt_dofadr if field.startswith("dof_") else model.jnt_qposadr if field.startswith("qpos") else None


def trace(catalogue: Catalogue, prepared: mujoco.MjModel, names: Iterable[str]) -> Writes:
    source, fields, names = catalogue.source.model, dict[str, Array](), list(names)
    inertias = {
        entry.element: [f"body.{entry.element}.{prop}" for prop in inertia.MOMENTS]
        for entry in (catalogue.entries[name] for name in names)
        if entry.kind.name == "body" and entry.prop == "ixx"
    }
    moments = {name for six in inertias.values() for name in six}

    def field(name: str) -> Array:
        return fields.setdefault(name, getattr(prepared, name).astype(object)[None])

    catalogue.write(field, {name: np.array([Polynomial.of(name)]) for name in names if name not in moments})
    values = [
        _write(source, name, place, value)
        for name, array in fields.items()
        for place, value in np.ndenumerate(array[0])
        if isinstance(value, Polynomial) and value.names and name != "key_qpos"
    ]
    structure = [
        _write(source, name, tuple(place), Polynomial.of(getattr(prepared, name)[tuple(place)]))
        for name in _PREPARED
        for place in np.argwhere(getattr(prepared, name) != getattr(source, name)).tolist()
    ]
    return Writes(
        structure, [w for w in values if w.field != "body_inertia" or w.element.name not in inertias], inertias
    )


def _write(model: mujoco.MjModel, field: str, place: tuple[int, ...], value: Polynomial) -> Write:
    firsts, prefix = first_rows(model, field), field.partition("_")[0]
    i = place[0] if firsts is None else int(np.searchsorted(firsts, place[0], side="right")) - 1
    kind = prefix if prefix in KINDS else "joint"
    element = Element(kind, i, mujoco.mj_id2name(model, KINDS[kind][0], i) or "")
    return Write(field, element, (0 if firsts is None else place[0] - int(firsts[i]), *place[1:]), value)
