"""The entries of `parameters` and `conditions`, resolved against a model."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import inertia, patterns
from simtrue.errors import InputError, suggest
from simtrue.model.catalogue import Catalogue
from simtrue.model.catalogue.base import ANYWHERE, Property
from simtrue.model.catalogue.signal import MEASURED
from simtrue.names import ParameterName
from simtrue.settings import Parameter, Robot
from simtrue.settings.schema import Condition

_PRACTICALLY_ZERO = 1e-5
"""A positive lower limit up to this only keeps a value off 0, so a stated range may still begin at 0."""


@dataclass(frozen=True, init=False)
class Resolved:
    """One scalar parameter, with the entry that governs it."""

    name: ParameterName
    pattern: str
    """The entry's key under `parameters`."""
    entry: Parameter
    about: Property
    """What the model says of it."""
    least: float
    """What like joints or a stable step allow. Unlike `bounds`, that leaves its coordinate's scale alone."""

    def __init__(self, name: str, pattern: str, entry: Parameter, about: Property, least: float = -math.inf) -> None:
        """Takes a plain string for the name, and parses it."""
        object.__setattr__(self, "name", ParameterName(name))
        object.__setattr__(self, "pattern", pattern)
        object.__setattr__(self, "entry", entry)
        object.__setattr__(self, "about", about)
        object.__setattr__(self, "least", least)

    @property
    def prop(self) -> str:
        return self.name.prop

    @property
    def is_moment(self) -> bool:
        """Whether it is one of a body's six moments of inertia."""
        return self.name.is_a("body", *inertia.MOMENTS)

    @property
    def stated_bounds(self) -> tuple[float, float] | None:
        """The user's bounds, as absolute values."""
        if self.entry.scale_bounds and self._takes_scale_bounds:
            low, high = sorted(factor * self.about.nominal for factor in self.entry.scale_bounds)
            return low, high
        return self.entry.bounds

    @property
    def bounds(self) -> tuple[float, float]:
        """The stated bounds or else the default ones, within what is physically possible."""
        low, high = self.stated_bounds or self._default_bounds
        lowest, highest = self.about.limits
        return max(low, lowest), min(high, highest)

    @property
    def known_value(self) -> float:
        """The value of a parameter that is not fitted: the stated one, the model's, or the middle of its range."""
        for stated in (self.entry.fixed, self.entry.measured):
            if stated is not None:
                return stated
        low, high = self.entry.span or ANYWHERE
        if low <= self.about.nominal <= high:
            return self.about.nominal
        return (low + high) / 2

    @property
    def _takes_scale_bounds(self) -> bool:
        """In an entry for a body's whole inertia, `scale_bounds` is for the mass alone."""
        is_inertia_entry = self.pattern.endswith("inertia")
        is_centre_of_mass = self.name.is_a("body", *inertia.CENTRE_OF_MASS)
        return not self.is_moment and not (is_inertia_entry and is_centre_of_mass)

    @property
    def _default_bounds(self) -> tuple[float, float]:
        """The catalogue's, widened to hold from 0 to twice the user's start and the mean of their prior."""
        low, high = self.about.bounds
        prior_mean = self.entry.prior.mean if self.entry.prior and not self.entry.pooled else None
        for guess in (self.entry.start, prior_mean):
            if guess is not None:
                low = min(low, guess - abs(guess))
                high = max(high, guess + abs(guess))
        return low, high


def resolve(settings: Robot, catalogue: Catalogue) -> dict[str, Resolved]:
    """Every parameter that has an entry: the model's in the catalogue's order, then the custom ones."""
    parameters = _model_parameters(settings, catalogue)
    for name, entry in settings.parameters.items():
        if ParameterName(name).is_custom:
            parameters[name] = _custom_parameter(name, entry, settings)
    for key in settings.conditions:
        for name, (own_name, pattern) in fitted_in(settings, catalogue, key).items():
            entry = settings.conditions[key].fitted[pattern]
            parameters[own_name] = Resolved(own_name, f"{key}: {pattern}", entry, catalogue.entries[name].about)
    for name in settings.plugins.parameters:
        if name not in parameters or not ParameterName(name).is_custom:
            raise InputError(f"params.yaml, plugins.parameters: list '{name}' under parameters too, as custom.<name>.")
    for parameter in parameters.values():
        _validate(parameter, parameters)
    return parameters


def fitted_in(settings: Robot, catalogue: Catalogue, key: str) -> dict[str, tuple[str, str]]:
    """For each parameter that has an entry under one condition: the name of its value there, and the entry's pattern.

    That name is a custom one, as in custom.loaded.body.tool0.mass, so that no model gets the value.
    """
    governing = _governing_patterns(list(settings.conditions[key].fitted), catalogue, f"conditions.{key}")
    if moment := next((name for name in map(ParameterName, governing) if name.is_a("body", *inertia.MOMENTS)), None):
        raise InputError(f"params.yaml, conditions.{key}: {moment} cannot be fitted there. List 'mass' and 'com'.")
    labels = {each: re.sub(r"[\W_]+", "_", each).strip("_") or "all" for each in sorted(settings.conditions)}
    alike = [each for each, label in labels.items() if label == labels[key]]
    label = labels[key] + (f"_{alike.index(key) + 1}" if len(alike) > 1 else "")
    return {name: (f"custom.{label}.{name}", pattern) for name, pattern in governing.items()}


def conditions_by_log(
    settings: Robot, catalogue: Catalogue, logs: Iterable[str], files: Container[str]
) -> dict[str, tuple[Condition, dict[str, float]]]:
    """Each log's condition, with its parameter values by full name."""
    logs = list(logs)
    log_names = []
    for log in logs:
        log_names += patterns.log_names(log, files)

    by_key = {}
    for key, condition in settings.conditions.items():
        if not patterns.select(key, log_names):
            raise InputError(f"params.yaml, conditions: no log is named '{key}'. {suggest(key, log_names)}")
        by_key[key] = (condition, _condition_values(settings, catalogue, key))

    by_log = {}
    for log in logs:
        governing = condition_key(settings, log, files)
        by_log[log] = by_key[governing] if governing else (Condition(), {})
    return by_log


def condition_key(settings: Robot, log: str, files: Container[str]) -> str | None:
    """The key under `conditions` that governs a log."""
    names = patterns.log_names(log, files)
    matching = (pattern for pattern in settings.conditions if patterns.select(pattern, names))
    return patterns.most_specific(matching, log, "params.yaml, conditions")


def log_weight(settings: Robot, log: str, files: Container[str]) -> float:
    key = condition_key(settings, log, files)
    return 1.0 if key is None else settings.conditions[key].weight


def _condition_values(settings: Robot, catalogue: Catalogue, key: str) -> dict[str, float]:
    """The values that one condition states, by full name."""
    stated = settings.conditions[key].values
    values = {}
    model_patterns = []
    for pattern, value in stated.items():
        if ParameterName(pattern).is_custom and pattern in settings.parameters:
            values[pattern] = value
        else:
            model_patterns.append(pattern)
    for name, pattern in _governing_patterns(model_patterns, catalogue, f"conditions.{key}").items():
        value = stated[pattern]
        low, high = catalogue.entries[name].about.limits
        if value < min(low, 0) or value > high:  # 0 is always allowed: a payload that is absent has no mass
            raise InputError(f"params.yaml, conditions.{key}: {name} cannot be {value:g}. Correct it.")
        values[name] = max(value, low)
    return values


def _governing_patterns(stated: list[str], catalogue: Catalogue, section: str) -> dict[str, str]:
    """The most specific pattern of each parameter that any of them matches, in the catalogue's order."""
    where = f"params.yaml, {section}"
    names_by_pattern = {pattern: catalogue.matching(pattern) for pattern in stated}
    matched = set[str]().union(*names_by_pattern.values())
    governing = {}
    for name in catalogue.entries:
        if name not in matched:
            continue
        candidates = [pattern for pattern in stated if name in names_by_pattern[pattern]]
        if winner := patterns.most_specific(candidates, name, where):
            governing[name] = winner
    for pattern, names in names_by_pattern.items():
        if not names:
            raise InputError(f"{where}, '{pattern}': {catalogue.explain_absence(pattern)}")
    return governing


def _model_parameters(settings: Robot, catalogue: Catalogue) -> dict[str, Resolved]:
    stated = [pattern for pattern in settings.parameters if not ParameterName(pattern).is_custom]
    parameters = {}
    for name, pattern in _governing_patterns(stated, catalogue, "parameters").items():
        parameter = Resolved(name, pattern, settings.parameters[pattern], catalogue.entries[name].about)
        if parameter.entry.fitted and parameter.name.is_a("signal", *MEASURED):
            if pattern.endswith("*"):  # a wildcard means only the properties that can be fitted
                continue
            raise _entry_error(
                pattern, f"{parameter.prop} is always measured, not fitted. Remove the entry, or use 'randomize'"
            )
        parameters[name] = parameter
    return parameters


def _custom_parameter(name: str, entry: Parameter, settings: Robot) -> Resolved:
    """The model knows nothing of it, so its nominal value and its typical size come from its entry."""
    if "*" in name:
        raise _entry_error(name, "a custom parameter is no pattern. Write its name out")
    plugins = settings.plugins
    is_used = name in plugins.parameters or plugins.controller or plugins.transform
    if entry.fitted and not is_used:
        raise _entry_error(
            name, "nothing uses it, so it cannot be fitted. Name its plug-in, or give it 'randomize' or 'fixed'"
        )
    if entry.fitted and not entry.bounds and not entry.tie:
        raise _entry_error(name, "the model says nothing of its size. Give it 'bounds'")
    low, high = entry.bounds or entry.span or (0.0, 0.0)
    stated_values = [value for value in (entry.start, entry.fixed, entry.measured) if value is not None]
    nominal = stated_values[0] if stated_values else (low + high) / 2
    typical = (high - low) / 2 or 1.0
    return Resolved(name, name, entry, Property(entry.unit or "", nominal, typical, entry.bounds or ANYWHERE))


def _validate(parameter: Resolved, parameters: Mapping[str, Resolved]) -> None:
    name = parameter.name
    pattern = parameter.pattern
    entry = parameter.entry
    if entry.unit is not None and not name.is_custom:
        raise _entry_error(pattern, f"only a custom parameter takes a 'unit'. Remove it; {name} is in SI")
    if parameter.is_moment:
        _validate_moment(parameter, parameters)
        return
    if not np.isfinite(parameter.about.nominal):
        raise _entry_error(pattern, f"{name} has no value to start from. Give one under rig.pd")
    if entry.scale_bounds and parameter.stated_bounds and parameter.about.nominal == 0:
        raise _entry_error(pattern, f"{name} is 0 in the model, so 'scale_bounds' leaves no room. Use 'bounds'")
    _validate_stated_values(parameter)
    if entry.fitted:
        _validate_bounds(parameter)


def _validate_moment(moment: Resolved, parameters: Mapping[str, Resolved]) -> None:
    name = moment.name
    six = [parameters.get(name.sibling(prop)) for prop in inertia.MOMENTS]
    share_one_entry = all(other is not None and other.pattern == moment.pattern for other in six)
    stated_keys = moment.entry.model_dump(exclude_defaults=True).keys()
    if not share_one_entry or stated_keys - {"scale_bounds", "reason"}:
        raise _entry_error(
            moment.pattern,
            "a body's moments are fitted together, so that it stays physical. "
            f"Write {name.sibling('inertia')}: {{}}, with at most 'scale_bounds' for its mass; "
            f"{name.sibling('mass')} and {name.sibling('com_x')} can have entries of their own",
        )


def _validate_stated_values(parameter: Resolved) -> None:
    """Each must be physically possible."""
    entry = parameter.entry
    low, high = parameter.about.limits
    may_be_zero = entry.span and 0 < low <= _PRACTICALLY_ZERO
    for value in (entry.fixed, entry.measured, *(entry.span or ())):
        if value is None or (value == 0 and may_be_zero):
            continue
        if not low <= value <= high:
            raise _entry_error(
                parameter.pattern,
                f"{parameter.name} cannot be {value:g}; its limits are {low:g} and {high:g}. Correct it",
            )


def _validate_bounds(parameter: Resolved) -> None:
    low, high = parameter.bounds
    if not low < high:
        raise _entry_error(parameter.pattern, f"the bounds hold no value that {parameter.name} can take. Correct them")
    start = parameter.entry.start
    if start is not None and not low <= start <= high:
        raise _entry_error(parameter.pattern, f"'start' lies outside the bounds, {low:g} to {high:g}. Move it inside")


def _entry_error(pattern: str, message: str) -> InputError:
    return InputError(f"params.yaml, parameters, '{pattern}': {message}.")
