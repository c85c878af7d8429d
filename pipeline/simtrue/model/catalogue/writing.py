"""How parameter values reach a model's fields.

Each kind of parameter has a writer: a function of the values, and of plain numbers that describe the element. Writers
need only NumPy, so an export copies their source, and a trainer's model is set by the code that set the fit's.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from simtrue.arrays import Array, Values

Index = tuple[int, ...]
"""An entry of a field. The first number counts from the element's first row, as for the axes of a ball joint."""


class Element(NamedTuple):
    kind: str
    id: int
    """In the source model."""
    name: str
    """Empty if it has none."""

    @property
    def label(self) -> str:
        """Its name, or the one that it is lent in the models that simtrue hands out."""
        return self.name or f"simtrue_{self.kind}_{self.id}"


class Target(Protocol):
    """What a writer writes to. A value is an array with one entry per simulation, or one number for all."""

    def get(self, field: str, element: Element, index: Index, nominal: float) -> Any:
        """The entry as it stands. `nominal` is what the source model has there."""

    def set(self, field: str, element: Element, index: Index, value: Any) -> None: ...

    def set_inertia(self, body: Element, moments: Array) -> None:
        """From (simulation, 6): ixx, iyy, izz, ixy, ixz and iyz."""


def shift(target: Target, field: str, element: Element, index: Index, nominal: float, amount: Any) -> None:
    target.set(field, element, index, target.get(field, element, index, nominal) + amount)


class Writer(NamedTuple):
    function: Callable[..., None]
    constants: dict[str, Any]
    """Its keyword arguments: numbers, elements, and lists of them."""

    def write(self, target: Target, given: Values) -> None:
        """`given` is keyed by property. One that is left out takes the source model's value."""
        self.function(target, given, **self.constants)


class Assignments:
    """A target that notes what is written. Its values are absolute, so they hold whatever a model held before."""

    def __init__(self) -> None:
        self.values: dict[tuple[str, Element, Index], Array] = {}
        self.inertias: dict[Element, Array] = {}

    def get(self, field: str, element: Element, index: Index, nominal: float) -> Any:
        return self.values.get((field, element, index), nominal)

    def set(self, field: str, element: Element, index: Index, value: Any) -> None:
        if np.ndim(value):  # a plain number depends on no parameter, so the model has it already
            self.values[field, element, index] = value

    def set_inertia(self, body: Element, moments: Array) -> None:
        self.inertias[body] = moments
        for axis in range(3):
            self.values.pop(("body_inertia", body, (0, axis)), None)


def assignments(writers: list[tuple[Writer, Mapping[str, str]]], values: Values) -> Assignments:
    """Run each writer on its element's values. Its mapping gives the parameter's name for each property."""
    target = Assignments()
    for writer, names in writers:
        writer.write(target, {prop: np.atleast_1d(values[name]) for prop, name in names.items()})
    return target
