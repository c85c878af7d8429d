"""Which entries of a MuJoCo model a robot's parameters set. Elements go by name, so this holds in any scene."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Values
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.fields import element_of
from simtrue.model.catalogue.writing import Assignments, Element, Index, Writer, assignments

_PREPARED = {
    "actuator": ("actuator_biastype",),
    "geom": ("geom_priority", "geom_condim", "geom_friction", "geom_solref", "geom_solimp"),
    "joint": ("jnt_limited", "jnt_range", "jnt_solref", "jnt_solimp", "dof_solref", "dof_solimp"),
    "tendon": ("tendon_solref_fri", "tendon_solimp_fri"),
}
"""The fields that `Catalogue.prepare` or friction that sticks may change, as far as a compiled model can follow."""


@dataclass(frozen=True)
class Place:
    """A field of an element that a parameter sets."""

    parameter: str
    field: str
    element: Element


@dataclass(frozen=True)
class Writes:
    writers: list[tuple[Writer, dict[str, str]]]
    """Per element: its writer, and the parameter's name for each property."""
    structure: dict[tuple[str, Element, Index], float]
    """Constants that the source model needs for the rest to take effect. The identified model has them."""

    def of(self, values: Values, without: Container[str] = ()) -> Assignments:
        """What these values set, leaving out the parameters `without`."""
        writers: list[tuple[Writer, Mapping[str, str]]] = [
            (writer, {prop: name for prop, name in names.items() if name not in without})
            for writer, names in self.writers
        ]
        return assignments(writers, values)

    @cached_property
    def places(self) -> list[Place]:
        places = []
        for writer, names in self.writers:
            for prop, name in names.items():
                alone = assignments([(writer, {prop: name})], {name: np.ones(1)})
                places += [Place(name, field, element) for field, element, _ in alone.values]
                places += [Place(name, field, body) for body in alone.inertias for field in _INERTIA_FIELDS]
        return list(dict.fromkeys(places))

    @cached_property
    def names(self) -> frozenset[str]:
        """The parameters that set anything."""
        return frozenset(place.parameter for place in self.places)

    @cached_property
    def fields(self) -> frozenset[str]:
        return frozenset(place.field for place in self.places)


_INERTIA_FIELDS = ("body_inertia", "body_iquat")


def writes_of(catalogue: Catalogue, prepared: mujoco.MjModel, names: Iterable[str]) -> Writes:
    """`prepared` is the source model after `Catalogue.prepare` for these names."""
    source = catalogue.source.model
    structure = {}
    for kind, fields in _PREPARED.items():
        for field in fields:
            after = getattr(prepared, field)
            for i, *rest in np.argwhere(after != getattr(source, field)).tolist():
                owner = source.dof_jntid[i] if field.startswith("dof_") else i
                row = int(i - source.jnt_dofadr[owner]) if field.startswith("dof_") else 0
                structure[field, element_of(source, kind, owner), (row, *rest)] = float(after[i, *rest])
    return Writes(list(catalogue.writers(names)), structure)
