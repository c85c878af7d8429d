"""Fits side by side: of several robots, of one robot over time, and of a fleet's units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simtrue import patterns
from simtrue.errors import InputError, suggest
from simtrue.history.changes import estimates
from simtrue.manifest import Manifest
from simtrue.report.template import fill


@dataclass(frozen=True)
class Fit:
    label: str
    time: str
    """ISO 8601."""
    manifest: Manifest


@dataclass(frozen=True)
class Column:
    label: str
    verdict: str
    nrmse: float | None
    entries: dict[str, Mapping[str, Any]]


def columns(fits: Sequence[Fit]) -> list[Column]:
    """One per fit. A fleet that stands alone, or beside other robots, is followed by its units."""
    found = []
    for fit in fits:
        manifest = fit.manifest
        own = {name: entry for unit, name, entry in estimates(manifest) if not unit}
        found.append(Column(fit.label, _verdict(manifest.accepted), manifest["evidence"]["nrmse"], own))
        if fit is max((other for other in fits if other.manifest.robot == manifest.robot), key=lambda f: f.time):
            for name, unit in manifest.get("fleet", {}).items():
                found.append(
                    Column(f"{manifest.robot}/{name}", _verdict(unit["accepted"]), unit["nrmse"], unit["parameters"])
                )
    return found


def names(shown: Sequence[Column], pattern: str) -> list[str]:
    every = list(dict.fromkeys(name for column in shown for name in column.entries))
    if every and not patterns.select(pattern, every):
        raise InputError(f"No fitted parameter is '{pattern}'. {suggest(pattern, every)}")
    return patterns.select(pattern, every)


def cell(entry: Mapping[str, Any] | None) -> str:
    if entry is None:
        return ""
    if not entry["interval"]:
        return f"{entry['value']:.4g} (undetermined)"
    return f"{entry['value']:.4g} ± {max(abs(edge - entry['value']) for edge in entry['interval']):.2g}"


def page(shown: Sequence[Column], history: Sequence[Fit], parameters: Sequence[str]) -> str:
    """`history` is drawn against time, with a line per robot and unit."""

    def point(x: str, entry: Mapping[str, Any], verdict: str) -> dict[str, Any]:
        return {"x": x, "verdict": verdict} | {key: entry.get(key) for key in ("value", "interval", "range")}

    data: dict[str, dict[str, Any]] = {
        name: {"name": name, "unit": "", "across": [], "lines": {}} for name in parameters
    }
    for column in shown:
        for name in data.keys() & column.entries.keys():
            data[name]["across"].append(point(column.label, column.entries[name], column.verdict))
            data[name]["unit"] = column.entries[name].get("unit", data[name]["unit"])
    for fit in sorted(history, key=lambda fit: fit.time):
        for unit, name, entry in estimates(fit.manifest):
            if name in data:
                line = data[name]["lines"].setdefault(fit.manifest.robot + f"/{unit}" * bool(unit), [])
                line.append(point(fit.time, entry, _verdict(fit.manifest.accepted)))
    rows = {name: [cell(column.entries.get(name)) for column in shown] for name in parameters}
    return fill("compare", columns=shown, rows=rows, data=list(data.values()))


def _verdict(accepted: bool) -> str:
    return "accepted" if accepted else "rejected"
