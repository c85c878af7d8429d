"""What every kind of parameter provides."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

import mujoco

from simtrue.model.catalogue.fields import count_of, element_of
from simtrue.model.catalogue.writing import Writer
from simtrue.model.source import Source

ANYWHERE = (-math.inf, math.inf)

# Default bounds only keep the search among values that can be simulated. They are wide, so that they do not bind.
COEFFICIENT_REACH = 1e6
"""A coefficient's upper bound, in typical sizes. Models often leave damping or armature out, and a rotor that no
motor drives can have thousands of times its link's inertia."""
_GAIN_FACTOR = 1000
"""A controller's gain in a model is often a guess that makes it stiff, or is in the firmware's units."""
_KNOWN_FACTOR = 20
"""A quantity that every model states, such as a mass, lies within this factor of the model's."""
_OFFSET_REACH = 10
"""An offset's bounds, in typical sizes to either side."""
_TYPICAL_DURATION = 0.02
"""Seconds: one period of a 50 Hz control loop."""
_LONGEST_DURATION = 0.2
"""Seconds. A longer delay or lag is bounded by `_DURATION_FACTOR` times the model's own."""
_DURATION_FACTOR = 5
_LEAST_POSITIVE = 1e-6
"""The share of the model's value below which a positive quantity counts as impossible."""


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
    """Whether the score test tries it when it is not being fitted."""
    starts: tuple[float, ...] = ()
    """Where to search from, the likeliest first, if not from the nominal."""
    has_many_minima: bool = False
    """See `intervals.other_minima`."""
    confines: tuple[str, ...] = ()
    """Properties of the same element that are undetermined whenever this one is."""
    binds_at: float | None = None
    """For a limit or a stop, which does nothing while it is far away: a value at which it would surely show."""
    at_least: float | None = None
    """What the logs show it to be at least, even where they do not determine it."""
    by_name: bool = False
    """Whether only its full name means it, and no pattern does. `auto` never chooses it."""
    in_place_of_nominal: float | None = None
    """What a fit takes for its first guess, where the logs rule out the model's own value."""

    @property
    def is_limit(self) -> bool:
        """Whether it is a limit or a stiffness: it acts through its reciprocal, and one of 0 would stop the robot."""
        return self.binds_at == self.limits[0]

    @property
    def guess(self) -> float:
        return self.nominal if self.in_place_of_nominal is None else self.in_place_of_nominal


def non_negative(unit: str, nominal: float, typical: float, suspect: bool = False) -> Property:
    """A coefficient that may be 0, such as a damping."""
    size = max(float(nominal), typical)
    bounds = (0.0, COEFFICIENT_REACH * size)
    return Property(unit, float(nominal), size, bounds, limits=(0.0, math.inf), suspect=suspect)


def positive(unit: str, nominal: float, suspect: bool = False) -> Property:
    """A quantity known to within a factor, such as a mass."""
    value = float(nominal)
    bounds = (value / _KNOWN_FACTOR, value * _KNOWN_FACTOR)
    return Property(unit, value, value, bounds, limits=(value * _LEAST_POSITIVE, math.inf), suspect=suspect)


def gain(unit: str, nominal: float) -> Property:
    """A setting of a controller, which is positive, and may be far from the model's."""
    about = positive(unit, nominal)
    return replace(about, bounds=(about.nominal / _GAIN_FACTOR, about.nominal * _GAIN_FACTOR))


def signed(unit: str, nominal: float, typical: float, suspect: bool = False, dead_zone: float = 0.0) -> Property:
    """An offset or a position."""
    value = float(nominal)
    bounds = (value - _OFFSET_REACH * typical, value + _OFFSET_REACH * typical)
    return Property(unit, value, typical, bounds, ANYWHERE, dead_zone, suspect)


def duration(nominal: float, suspect: bool = False, dead_zone: float = 0.0) -> Property:
    """A delay or a time constant."""
    value = float(nominal)
    bounds = (0.0, max(_LONGEST_DURATION, _DURATION_FACTOR * value))
    return Property("s", value, max(value, _TYPICAL_DURATION), bounds, (0.0, math.inf), dead_zone, suspect)


def units_of(linear: bool) -> tuple[str, str]:
    """The units of force and of length, along a slide or about a hinge."""
    return ("N", "m") if linear else ("N m", "rad")


def spelt_out(unit: str, linear: bool) -> str:
    """A unit in which F stands for the element's unit of force, and L for its unit of length."""
    force, length = units_of(linear)
    return unit.replace("F", force).replace("L", length)


class Kind:
    """The parameters `<name>.<element>.<property>`: how they are read, written into a model, and saved as XML.

    An element's properties are written together, as absolute values computed from the source model, so that
    writing never compounds.
    """

    name: str
    groups: ClassVar[dict[str, tuple[str, ...]]] = {}
    """Short names for several properties."""
    in_mjcf: ClassVar[bool] = True
    """False if no model has a place for these, so that the simulator must apply them."""
    opt_in: ClassVar[bool] = False
    """Whether a pattern must spell out the property. `joint.knee.*` then means the same in every release."""

    def elements(self, source: Source) -> dict[str, int]:
        """The ids of the named elements."""
        every = (element_of(source.model, self.name, i) for i in range(count_of(source.model, self.name)))
        return {element.name: element.id for element in every if element.name}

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

    def writer(self, source: Source, i: int) -> Writer:
        """What sets the element in a model."""
        raise NotImplementedError

    def save(self, spec: mujoco.MjSpec, model: mujoco.MjModel, source: Source, i: int, given: dict[str, float]) -> None:
        """Copy the element from `model`, which its writer has set, into the spec."""

    def not_saved(self, source: Source, i: int, given: dict[str, float]) -> dict[str, str]:
        """The properties that MJCF cannot hold at these values, each with the reason."""
        return {}
