"""Every parameter that a model has, by name. Fitting, sampling and export all go through this package.

To add a kind of parameter, write a `Kind` and list it in `KINDS`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import mujoco

from simtrue import patterns
from simtrue.arrays import Values
from simtrue.errors import suggest
from simtrue.model.catalogue.actuator import Actuator
from simtrue.model.catalogue.base import Kind, Property
from simtrue.model.catalogue.body import Body, Site
from simtrue.model.catalogue.contact import Geom, Pair
from simtrue.model.catalogue.fields import Fields, ModelTarget
from simtrue.model.catalogue.joint import Joint, Tendon
from simtrue.model.catalogue.mounting import ImuMount, Mount, Stops
from simtrue.model.catalogue.signal import Signal
from simtrue.model.catalogue.writing import Writer
from simtrue.model.source import Source
from simtrue.names import ParameterName

KINDS: tuple[Kind, ...] = (
    Joint(),
    Stops(),
    Tendon(),
    Actuator(),
    Body(),
    Mount(),
    Site(),
    ImuMount(),
    Geom(),
    Pair(),
    Signal(),
)
"""In the order of writing: a stop or a tendon follows its joints' zeros, and a pair overrides its geoms."""


@dataclass(frozen=True)
class Entry:
    kind: Kind
    name: ParameterName
    id: int
    """Of its element."""
    about: Property

    @property
    def element(self) -> str:
        return self.name.element

    @property
    def prop(self) -> str:
        return self.name.prop


class Catalogue:
    def __init__(self, source: Source, kinds: Sequence[Kind] = KINDS) -> None:
        self.source = source
        self.kinds = tuple(kinds)
        self._writers: dict[tuple[Kind, int], Writer] = {}

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for kind in self.kinds:
            for element, i in kind.elements(self.source).items():
                for prop, about in kind.properties(self.source, i).items():
                    name = ParameterName.of(kind.name, element, prop)
                    entries[name] = Entry(kind, name, i, about)
        return entries

    def aliases(self, name: str) -> list[ParameterName]:
        """The name, and the short names of the groups that it belongs to."""
        entry = self.entries[name]
        aliases = [entry.name]
        for group, props in entry.kind.groups.items():
            if entry.prop in props and all(entry.name.sibling(prop) in self.entries for prop in props):
                aliases.append(entry.name.sibling(group))
        return aliases

    def matching(self, pattern: str) -> set[str]:
        """The parameters that a pattern or a name stands for."""
        aliases = patterns.select(pattern, self._by_alias) if "*" in pattern else [pattern]
        matches = [entry for alias in aliases for entry in self._by_alias.get(alias, ())]
        matches = [entry for entry in matches if not (entry.about.by_name and "*" in pattern)]
        spelt_out = ParameterName(pattern).prop
        return {
            entry.name
            for entry in matches
            if not entry.kind.opt_in or entry.prop in entry.kind.groups.get(spelt_out, (spelt_out,))
        }

    @cached_property
    def _by_alias(self) -> dict[str, list[Entry]]:
        by_alias: dict[str, list[Entry]] = {}
        for name, entry in self.entries.items():
            for alias in self.aliases(name):
                by_alias.setdefault(alias, []).append(entry)
        return by_alias

    def explain_absence(self, pattern: str) -> str:
        """Why no parameter goes by this name or pattern, and what to write instead."""
        name = ParameterName(pattern)
        kind = next((kind for kind in self.kinds if kind.name == name.kind), None)
        if kind is None:
            valid = [*dict.fromkeys(kind.name for kind in self.kinds), "custom"]
            return f"'{name.kind}' is no kind of parameter. {suggest(name.kind, valid)}"

        elements = kind.elements(self.source)
        is_pattern = "*" in name.element
        if name.element in elements:
            alike = (other for other in self.kinds if other.name == name.kind)
            reasons = (other.why_not(self.source, elements[name.element], name.prop) for other in alike)
            if reason := next(filter(None, reasons), None):
                return f"{name.kind} '{name.element}' has no {name.prop}: {reason}."
        elif not is_pattern:
            return f"the model has no {name.kind} '{name.element}'. {suggest(name.element, elements)}"

        props = set()
        for entry in self.entries.values():
            is_meant = not entry.about.by_name if is_pattern else entry.element == name.element
            if entry.name.kind == name.kind and is_meant:
                props |= {alias.prop for alias in self.aliases(entry.name)}
        if name.prop in props:
            return f"no {name.kind} named like '{name.element}' has a {name.prop}. {suggest(name.element, elements)}"
        return f"no such {name.kind} has a property '{name.prop}'. {suggest(name.prop, props)}"

    def by_element(self, names: Iterable[str]) -> Iterator[tuple[Kind, int, dict[str, str]]]:
        """The model's parameters among `names`, as {property: name} per element, in the order of writing."""
        grouped: dict[tuple[int, int], dict[str, str]] = {}
        for name in names:
            if entry := self.entries.get(name):
                rank = self.kinds.index(entry.kind)
                grouped.setdefault((rank, entry.id), {})[entry.prop] = name
        for (rank, i), props in sorted(grouped.items()):
            yield self.kinds[rank], i, props

    def prepare(self, spec: mujoco.MjSpec, names: Iterable[str]) -> None:
        for kind, i, props in self.by_element(names):
            kind.prepare(spec, self.source, i, props)

    def writers(self, names: Iterable[str]) -> Iterator[tuple[Writer, dict[str, str]]]:
        """For each element that a model can hold: its writer, and {property: name} of those among `names`."""
        for kind, i, props in self.by_element(names):
            if not kind.in_mjcf:
                continue
            if (kind, i) not in self._writers:
                self._writers[kind, i] = kind.writer(self.source, i)
            yield self._writers[kind, i], props

    def write(self, fields: Fields, values: Values) -> None:
        """Set the values in every simulation of a model that has the source's elements."""
        target = ModelTarget(fields, self.source.model)
        for writer, props in self.writers(values):
            writer.write(target, {prop: values[name] for prop, name in props.items()})
