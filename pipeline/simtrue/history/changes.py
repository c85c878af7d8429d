"""What is different about a robot since an earlier fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simtrue.manifest import Manifest
from simtrue.wording import number, span

TYPICAL = ""
"""In place of a unit's name: the robot itself, or a fleet's typical unit."""


@dataclass(frozen=True)
class Change:
    unit: str
    """A fleet's unit, or `TYPICAL`."""
    parameter: str
    value: float
    message: str


def moved(new: Manifest, old: Manifest) -> list[Change]:
    """The estimates whose 95% intervals no longer overlap.

    With equal intervals, that takes a difference of 1.96 √2 of its own standard errors, which chance gives to about
    one parameter in 200.
    """
    old_entries = {(unit, name): entry for unit, name, entry in estimates(old)}
    changes = []
    for unit, name, entry in estimates(new):
        old_entry = old_entries.get((unit, name))
        if old_entry and are_apart(entry, old_entry):
            message = f"{_subject(unit, name)} moved from {number(old_entry['value'])} to {number(entry['value'])}."
            changes.append(Change(unit, name, entry["value"], message))
    return changes


def are_apart(entry: Any, other: Any) -> bool:
    """Whether both have an interval, and those do not overlap."""
    if not entry["interval"] or not other["interval"]:
        return False
    return bool(entry["interval"][0] > other["interval"][1] or entry["interval"][1] < other["interval"][0])


def outside(new: Manifest, trained: Manifest) -> list[Change]:
    """The determined values that lie outside the ranges which a policy was trained over.

    A value that was not randomized was trained at one point: its own, or the model's if the fit did not list it. It
    has left that point if its interval has.
    """
    changes = []
    for unit, name, entry in estimates(new):
        if not entry["interval"]:
            continue
        nominal = new.parameters[name]["nominal"]
        low, high = trained.parameters.get(name, {}).get("range") or (nominal, nominal)
        if low < high:
            has_left = not low <= entry["value"] <= high
            where = f"outside {span((low, high))}"
        else:
            has_left = not entry["interval"][0] <= low <= entry["interval"][1]
            where = f"and was held at {number(low)}"
        if has_left:
            message = f"{_subject(unit, name)} is {number(entry['value'])}, {where}."
            changes.append(Change(unit, name, entry["value"], message))
    return changes


def estimates(manifest: Manifest) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """The unit, name and entry of every fitted value."""
    for name, entry in manifest.parameters.items():
        if entry["source"] == "estimated":
            yield TYPICAL, name, entry
    for unit, unit_fit in manifest["fleet"].items():
        for name, entry in unit_fit["parameters"].items():
            yield unit, name, entry


def _subject(unit: str, name: str) -> str:
    return name if unit == TYPICAL else f"{name} of {unit}"
