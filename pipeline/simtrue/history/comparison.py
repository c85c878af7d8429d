"""Fits side by side: of several robots, of one robot over time, and of a fleet's units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simtrue import patterns
from simtrue.errors import InputError, suggest
from simtrue.history.changes import TYPICAL, estimates
from simtrue.manifest import Manifest
from simtrue.report.template import fill

_Point = dict[str, Any]
"""One estimate, as the page's script draws it."""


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
    grade: str | None
    """None for an accepted fit from before the grades."""
    nrmse: float | None
    entries: dict[str, Mapping[str, Any]]
    """Of the fitted parameters, by name."""


def columns(fits: Sequence[Fit]) -> list[Column]:
    """One per fit. The latest fit of a fleet is followed by its units."""
    shown = []
    for fit in fits:
        manifest = fit.manifest
        entries = {name: entry for unit, name, entry in estimates(manifest) if unit == TYPICAL}
        nrmse = manifest["evidence"]["nrmse"]
        shown.append(Column(fit.label, _verdict(manifest.accepted), manifest.grade, nrmse, entries))
        if fit is _latest(fits, manifest.robot):
            shown += _unit_columns(manifest)
    return shown


def _latest(fits: Sequence[Fit], robot: str) -> Fit:
    return max((fit for fit in fits if fit.manifest.robot == robot), key=lambda fit: fit.time)


def _unit_columns(manifest: Manifest) -> list[Column]:
    shown = []
    for name, unit in manifest.get("fleet", {}).items():
        verdict = _verdict(unit["accepted"])
        grade = unit.get("grade") if unit["accepted"] else "rejected"
        shown.append(Column(_label(manifest, name), verdict, grade, unit["nrmse"], unit["parameters"]))
    return shown


def names(shown: Sequence[Column], pattern: str) -> list[str]:
    """The parameters that match the pattern, among those that any of the columns has."""
    fitted = list(dict.fromkeys(name for column in shown for name in column.entries))
    selected = patterns.select(pattern, fitted)
    if fitted and not selected:
        raise InputError(f"No fitted parameter is '{pattern}'. {suggest(pattern, fitted)}")
    return selected


def cell(entry: Mapping[str, Any] | None) -> str:
    """The value, with the longer side of its interval."""
    if entry is None:
        return ""
    if not entry["interval"]:
        return f"{entry['value']:.4g} (undetermined)"
    half_width = max(abs(edge - entry["value"]) for edge in entry["interval"])
    return f"{entry['value']:.4g} ± {half_width:.2g}"


def page(shown: Sequence[Column], history: Sequence[Fit], parameters: Sequence[str]) -> str:
    """The HTML. Each parameter has a row of the table, a plot across the columns, and a plot of its history."""
    rows = {name: [cell(column.entries.get(name)) for column in shown] for name in parameters}
    lines = _lines_over_time(history)
    plots = [
        {"name": name, "unit": _unit_of(name, shown), "across": _across(name, shown), "lines": lines.get(name, {})}
        for name in rows
    ]
    return fill("compare", columns=shown, rows=rows, data=plots)


def _unit_of(name: str, shown: Sequence[Column]) -> str:
    """The physical unit, by the last column that states it. The entries of a fleet's members do not."""
    for column in reversed(shown):
        if "unit" in column.entries.get(name, {}):
            return str(column.entries[name]["unit"])
    return ""


def _across(name: str, shown: Sequence[Column]) -> list[_Point]:
    return [_point(column.label, column.entries[name], column.verdict) for column in shown if name in column.entries]


def _lines_over_time(history: Sequence[Fit]) -> dict[str, dict[str, list[_Point]]]:
    """By parameter, a line for each robot and for each unit of a fleet."""
    lines: dict[str, dict[str, list[_Point]]] = {}
    for fit in sorted(history, key=lambda fit: fit.time):
        for unit, name, entry in estimates(fit.manifest):
            line = lines.setdefault(name, {}).setdefault(_label(fit.manifest, unit), [])
            line.append(_point(fit.time, entry, _verdict(fit.manifest.accepted)))
    return lines


def _point(x: str, entry: Mapping[str, Any], verdict: str) -> _Point:
    numbers = {key: entry.get(key) for key in ("value", "interval", "range")}
    return {"x": x, "verdict": verdict, **numbers}


def _label(manifest: Manifest, unit: str) -> str:
    return manifest.robot if unit == TYPICAL else f"{manifest.robot}/{unit}"


def _verdict(accepted: bool) -> str:
    return "accepted" if accepted else "rejected"
