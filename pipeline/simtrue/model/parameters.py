"""The entries of `parameters` and `conditions`, resolved against a model."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import inertia, patterns
from simtrue.errors import InputError, suggest
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.base import ANYWHERE, Property
from simtrue.model.catalogue.signal import MEASURED
from simtrue.settings import Parameter, Robot
from simtrue.settings.schema import Condition

CUSTOM = "custom."


@dataclass(frozen=True)
class Resolved:
    """One scalar parameter, with the entry that governs it."""

    name: str
    pattern: str
    entry: Parameter
    about: Property

    @property
    def prop(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_moment(self) -> bool:
        return self.name.startswith("body.") and self.prop in inertia.MOMENTS

    @property
    def stated_bounds(self) -> tuple[float, float] | None:
        if self.entry.scale_bounds and not self.is_moment and not self._placed_by_inertia:
            low, high = sorted(factor * self.about.nominal for factor in self.entry.scale_bounds)
            return low, high
        return self.entry.bounds

    @property
    def _placed_by_inertia(self) -> bool:
        return self.pattern.endswith("inertia") and self.prop.startswith("com_")

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.stated_bounds or self.about.bounds
        if not self.stated_bounds:
            mean = self.entry.prior.mean if self.entry.prior else None
            hints = [x for x in (self.entry.start, mean) if x is not None]
            low, high = min([low, *(x - abs(x) for x in hints)]), max([high, *(x + abs(x) for x in hints)])
        return max(low, self.about.limits[0]), min(high, self.about.limits[1])

    @property
    def known_value(self) -> float:
        """The value of a parameter that is not fitted."""
        for stated in (self.entry.fixed, self.entry.measured):
            if stated is not None:
                return stated
        low, high = self.entry.span or ANYWHERE
        return self.about.nominal if low <= self.about.nominal <= high else (low + high) / 2


def resolve(settings: Robot, catalogue: Catalogue) -> dict[str, Resolved]:
    entries = settings.parameters
    found = {}
    for name, pattern in _match([p for p in entries if not p.startswith(CUSTOM)], catalogue, "parameters").items():
        resolved = Resolved(name, pattern, entries[pattern], catalogue.entries[name].about)
        if name.startswith("signal.") and resolved.prop in MEASURED and resolved.entry.fitted:
            if pattern.endswith("*"):
                continue
            raise _bad(pattern, f"{resolved.prop} is always measured, not fitted. Remove the entry, or use 'randomize'")
        found[name] = resolved
    found |= {name: _custom(name, entry, settings) for name, entry in entries.items() if name.startswith(CUSTOM)}
    for name in settings.plugins.parameters:
        if name not in found or not name.startswith(CUSTOM):
            raise InputError(f"params.yaml, plugins.parameters: list '{name}' under parameters too, as custom.<name>.")
    for resolved in found.values():
        _validate(resolved, found)
    return found


def conditions_by_log(
    settings: Robot, catalogue: Catalogue, logs: Iterable[str], files: Container[str]
) -> dict[str, tuple[Condition, dict[str, float]]]:
    """Each log's condition, with its parameter values by full name."""
    aliases, resolved = {log: patterns.log_names(log, files) for log in logs}, {}
    names = [name for own in aliases.values() for name in own]
    for pattern, condition in settings.conditions.items():
        if not any(patterns.matches(pattern, name) for name in names):
            raise InputError(f"params.yaml, conditions: no log is named '{pattern}'. {suggest(pattern, names)}")
        own = {
            name: x for name, x in condition.values.items() if name.startswith(CUSTOM) and name in settings.parameters
        }
        matched = _match([p for p in condition.values if p not in own], catalogue, f"conditions.{pattern}")
        for name, key in matched.items():
            value, (low, high) = condition.values[key], catalogue.entries[name].about.limits
            if value < min(low, 0) or (value < 0 <= low) or value > high:
                raise InputError(f"params.yaml, conditions.{pattern}: {name} cannot be {value:g}. Correct it.")
            own[name] = max(value, low)  # a payload that is absent has a mass of 0
        resolved[pattern] = (condition, own)
    winners = {log: condition_key(settings, log, files) for log in aliases}
    return {name: resolved[pattern] if pattern else (Condition(), {}) for name, pattern in winners.items()}


def condition_key(settings: Robot, log: str, files: Container[str]) -> str | None:
    """The key under `conditions` that governs a log."""
    names = patterns.log_names(log, files)
    matching = (pattern for pattern in settings.conditions if patterns.select(pattern, names))
    return patterns.most_specific(matching, log, "params.yaml, conditions")


def _match(wanted: list[str], catalogue: Catalogue, section: str) -> dict[str, str]:
    """The governing pattern of each parameter that some pattern matches."""
    governed, used = {}, set()
    found = {pattern: catalogue.matching(pattern) for pattern in wanted}
    for name in filter(set().union(*found.values()).__contains__, catalogue.entries):
        matching = [pattern for pattern in wanted if name in found[pattern]]
        used.update(matching)
        if pattern := patterns.most_specific(matching, name, f"params.yaml, {section}"):
            governed[name] = pattern
    for pattern in wanted:
        if pattern not in used:
            raise InputError(f"params.yaml, {section}, '{pattern}': {catalogue.explain_absence(pattern)}")
    return governed


def _bad(pattern: str, message: str) -> InputError:
    return InputError(f"params.yaml, parameters, '{pattern}': {message}.")


def _custom(name: str, entry: Parameter, settings: Robot) -> Resolved:
    if "*" in name:
        raise _bad(name, "a custom parameter is no pattern. Write its name out")
    plugins = settings.plugins
    if entry.fitted and not (name in plugins.parameters or plugins.controller or plugins.transform):
        raise _bad(name, "nothing uses it, so it cannot be fitted. Name its plug-in, or give it 'randomize' or 'fixed'")
    if entry.fitted and not entry.bounds and not entry.tie:
        raise _bad(name, "the model says nothing of its size. Give it 'bounds'")
    low, high = entry.bounds or entry.span or (0.0, 0.0)
    nominal = next(x for x in (entry.start, entry.fixed, entry.measured, (low + high) / 2) if x is not None)
    return Resolved(
        name, name, entry, Property(entry.unit or "", nominal, (high - low) / 2 or 1.0, entry.bounds or ANYWHERE)
    )


def _validate(resolved: Resolved, every: Mapping[str, Resolved]) -> None:
    name, pattern, entry, about = resolved.name, resolved.pattern, resolved.entry, resolved.about
    if entry.unit is not None and not name.startswith(CUSTOM):
        raise _bad(pattern, f"only a custom parameter takes a 'unit'. Remove it; {name} is in SI")
    if resolved.is_moment:
        stem = name.removesuffix(resolved.prop)
        together = all(stem + p in every and every[stem + p].pattern == pattern for p in inertia.MOMENTS)
        if not together or entry.model_dump(exclude_defaults=True).keys() - {"scale_bounds", "reason"}:
            raise _bad(
                pattern,
                f"a body's moments are fitted together, so that it stays physical. Write {stem}inertia: {{}}, with at "
                f"most 'scale_bounds' for its mass; {stem}mass and {stem}com_x can have entries of their own",
            )
        return
    if not np.isfinite(about.nominal):
        raise _bad(pattern, f"{name} has no value to start from. Give one under rig.pd")
    if entry.scale_bounds and resolved.stated_bounds and about.nominal == 0:
        raise _bad(pattern, f"{name} is 0 in the model, so 'scale_bounds' leaves no room. Use 'bounds'")
    low, high = about.limits
    for value in (entry.fixed, entry.measured, *(entry.span or ())):
        if value is not None and not low <= value <= high and not (value == 0 and 0 < low <= 1e-5 and entry.span):
            raise _bad(pattern, f"{name} cannot be {value:g}; its limits are {low:g} and {high:g}. Correct it")
    if entry.fitted:
        low, high = resolved.bounds
        if not low < high:
            raise _bad(pattern, f"the bounds hold no value that {name} can take. Correct them")
        if entry.start is not None and not low <= entry.start <= high:
            raise _bad(pattern, f"'start' lies outside the bounds, {low:g} to {high:g}. Move it inside")
