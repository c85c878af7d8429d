"""What is different about a robot since an earlier fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simtrue.manifest import Manifest


@dataclass(frozen=True)
class Change:
    unit: str
    """Empty for the robot itself, or for a fleet's typical unit."""
    parameter: str
    value: float
    message: str


def moved(new: Manifest, old: Manifest) -> list[Change]:
    """The estimates whose 95% intervals no longer overlap. Chance does that to about one parameter in 200."""
    before, found = {(unit, name): entry for unit, name, entry in estimates(old)}, []
    for unit, name, entry in estimates(new):
        if (was := before.get((unit, name))) and entry["interval"] and was["interval"]:
            (low, high), (old_low, old_high) = entry["interval"], was["interval"]
            if low > old_high or high < old_low:
                message = f"{_subject(unit, name)} moved from {was['value']:.4g} to {entry['value']:.4g}."
                found.append(Change(unit, name, entry["value"], message))
    return found


def outside(new: Manifest, trained: Manifest) -> list[Change]:
    """The determined values that lie outside the ranges which a policy was trained over."""
    found = []
    for unit, name, entry in estimates(new):
        span = trained.parameters.get(name, {}).get("range")
        if span and entry["interval"] and span[0] < span[1] and not span[0] <= entry["value"] <= span[1]:
            message = f"{_subject(unit, name)} is {entry['value']:.4g}, outside {span[0]:.4g} to {span[1]:.4g}."
            found.append(Change(unit, name, entry["value"], message))
    return found


def estimates(manifest: Manifest) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """The unit, name and entry of every fitted value."""
    yield from (("", name, entry) for name, entry in manifest.parameters.items() if entry["source"] == "estimated")
    for unit, own in manifest.get("fleet", {}).items():
        yield from ((unit, name, entry) for name, entry in own["parameters"].items())


def _subject(unit: str, name: str) -> str:
    return f"{name} of {unit}" if unit else name
