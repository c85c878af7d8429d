"""What every kind of parameter provides."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import mujoco

from simtrue.arrays import Array, Values
from simtrue.model.source import Source

Fields = Callable[[str], Array]
"""A model field by name, writable, with a leading axis of simulations: `Batch.expand`, or a view of one model."""

ANYWHERE = (-math.inf, math.inf)


@dataclass(frozen=True)
class Property:
    unit: str
    nominal: float
    typical: float
    """A size that would be ordinary for this element, also where the nominal is 0."""
    bounds: tuple[float, float]
    """Used where the settings give none."""
    limits: tuple[float, float] = ANYWHERE
    """What is physically possible."""
    dead_zone: float = 0.0
    """MuJoCo treats values nearer to 0 than this as 0, so a finite difference must step past it."""
    suspect: bool = False
    """Whether the diagnosis tries it when it is not being fitted."""


def non_negative(unit: str, nominal: float, typical: float, suspect: bool = False) -> Property:
    """A coefficient that may be 0, such as a damping."""
    size = max(float(nominal), typical)
    return Property(unit, float(nominal), size, (0.0, 1000 * size), (0.0, math.inf), suspect=suspect)


def positive(unit: str, nominal: float, suspect: bool = False) -> Property:
    """A quantity known to within a factor, such as a mass."""
    value = float(nominal)
    return Property(unit, value, value, (value / 20, value * 20), (value * 1e-6, math.inf), suspect=suspect)


def signed(unit: str, nominal: float, typical: float, suspect: bool = False, dead_zone: float = 0.0) -> Property:
    """An offset or a position."""
    value = float(nominal)
    return Property(unit, value, typical, (value - 10 * typical, value + 10 * typical), ANYWHERE, dead_zone, suspect)


def duration(nominal: float, suspect: bool = False, dead_zone: float = 0.0) -> Property:
    """A delay or a time constant."""
    value = float(nominal)
    return Property("s", value, max(value, 0.02), (0.0, max(0.2, 5 * value)), (0.0, math.inf), dead_zone, suspect)


class Kind:
    """The parameters `<name>.<element>.<property>`: how they are read, written into a batch, and saved as XML.

    An element's properties are written together, as absolute values computed from the source model, so that
    writing never compounds.
    """

    name: ClassVar[str]
    object_type: ClassVar[Any]
    count: ClassVar[str]
    """The `MjModel` attribute that counts the elements."""
    groups: ClassVar[dict[str, tuple[str, ...]]] = {}
    """Short names for several properties."""

    def elements(self, source: Source) -> dict[str, int]:
        """The ids of the named elements."""
        ids = range(getattr(source.model, self.count))
        return {name: i for i in ids if (name := mujoco.mj_id2name(source.model, self.object_type, i))}

    def properties(self, source: Source, i: int) -> dict[str, Property]:
        raise NotImplementedError

    def why_not(self, source: Source, i: int, prop: str) -> str | None:
        """The reason that this element lacks a property which others of its kind have."""
        return None

    def bodies(self, source: Source, i: int) -> list[int] | None:
        """The bodies whose motion the element acts on directly; None if it may be any."""
        return None

    def prepare(self, spec: mujoco.MjSpec, source: Source, i: int, props: Collection[str]) -> None:
        """Change the spec's structure so that it can hold these properties, without changing how it moves."""

    def write(self, fields: Fields, source: Source, i: int, given: Values) -> None:
        """Set the element in every simulation. Properties that are not given take the source's values."""

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        """Copy the element from `model`, which `write` has set, into the spec."""

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        """The properties that MJCF cannot hold at these values, each with the reason."""
        return {}
