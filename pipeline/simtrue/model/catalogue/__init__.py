"""Every parameter that a model has, by name. Fitting, sampling and export all go through this package.

To add a kind of parameter, write a `Kind` and list it in `KINDS`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import mujoco

from simtrue import patterns
from simtrue.arrays import Values
from simtrue.errors import suggest
from simtrue.model.catalogue.actuator import Actuator
from simtrue.model.catalogue.base import Fields, Kind, Property
from simtrue.model.catalogue.body import Body, Site
from simtrue.model.catalogue.contact import Geom, Pair
from simtrue.model.catalogue.joint import Joint, Tendon
from simtrue.model.catalogue.signal import Signal
from simtrue.model.source import Source

KINDS: tuple[Kind, ...] = (Joint(), Tendon(), Actuator(), Body(), Site(), Geom(), Pair(), Signal())
"""In the order of writing: a tendon follows its joints' zeros, and a pair overrides its geoms."""


@dataclass(frozen=True)
class Entry:
    kind: Kind
    element: str
    id: int
    prop: str
    about: Property


class Catalogue:
    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def entries(self) -> dict[str, Entry]:
        source = self.source
        return {
            f"{kind.name}.{element}.{prop}": Entry(kind, element, i, prop, about)
            for kind in KINDS
            for element, i in kind.elements(source).items()
            for prop, about in kind.properties(source, i).items()
        }

    def aliases(self, name: str) -> list[str]:
        """The name, and the short names of the groups that it belongs to."""
        entry = self.entries[name]
        stem = name.removesuffix(entry.prop)
        groups = entry.kind.groups.items()
        whole = (g for g, props in groups if entry.prop in props and all(stem + p in self.entries for p in props))
        return [name, *(stem + group for group in whole)]

    def matching(self, pattern: str) -> set[str]:
        """The parameters that a pattern or a name stands for."""
        aliases = patterns.select(pattern, self._by_alias) if "*" in pattern else [pattern]
        return {name for alias in aliases for name in self._by_alias.get(alias, ())}

    @cached_property
    def _by_alias(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, entry in self.entries.items():
            for alias in self.aliases(name) if entry.kind.groups else [name]:
                found.setdefault(alias, []).append(name)
        return found

    def explain_absence(self, name: str) -> str:
        """Why no parameter goes by this name or pattern, and what to write instead."""
        kind_name, _, rest = name.partition(".")
        element, _, prop = rest.rpartition(".")
        kind = next((kind for kind in KINDS if kind.name == kind_name), None)
        if kind is None:
            return f"'{kind_name}' is no kind of parameter. {suggest(kind_name, [*(k.name for k in KINDS), 'custom'])}"
        elements = kind.elements(self.source)
        if element in elements and (reason := kind.why_not(self.source, elements[element], prop)):
            return f"{kind.name} '{element}' has no {prop}: {reason}."
        if element not in elements and "*" not in element:
            return f"the model has no {kind.name} '{element}'. {suggest(element, elements)}"
        own = [n for n, e in self.entries.items() if e.kind is kind and ("*" in element or e.element == element)]
        props = {alias.rpartition(".")[2] for n in own for alias in self.aliases(n)}
        if prop in props:
            return f"no {kind.name} named like '{element}' has a {prop}. {suggest(element, elements)}"
        return f"no such {kind.name} has a property '{prop}'. {suggest(prop, props)}"

    def by_element(self, names: Iterable[str]) -> Iterator[tuple[Kind, int, dict[str, str]]]:
        """The model's parameters among `names`, as {property: name} per element, in the order of writing."""
        grouped: dict[tuple[int, int], dict[str, str]] = {}
        for name in names:
            if entry := self.entries.get(name):
                grouped.setdefault((KINDS.index(entry.kind), entry.id), {})[entry.prop] = name
        for (rank, i), props in sorted(grouped.items()):
            yield KINDS[rank], i, props

    def prepare(self, spec: mujoco.MjSpec, names: Iterable[str]) -> None:
        for kind, i, props in self.by_element(names):
            kind.prepare(spec, self.source, i, props)

    def write(self, fields: Fields, values: Values) -> None:
        for kind, i, props in self.by_element(values):
            kind.write(fields, self.source, i, {prop: values[name] for prop, name in props.items()})
