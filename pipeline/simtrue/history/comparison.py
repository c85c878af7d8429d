"""The page of fits side by side: of several robots, of one robot over time, and of a fleet's units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simtrue import patterns
from simtrue.errors import InputError, suggest
from simtrue.history.changes import estimates
from simtrue.history.columns import Column, Fit, label, verdict
from simtrue.history.table import Table, unit_of
from simtrue.report.template import fill

_TITLE = "simtrue comparison"
_HEAD_BYTES = 512
"""A page's title lies within these."""

_Point = dict[str, Any]
"""One estimate, as the page's script draws it."""


def names(shown: Sequence[Column], pattern: str) -> list[str]:
    """The parameters that match the pattern, among those that any of the columns has."""
    fitted = list(dict.fromkeys(name for column in shown for name in column.entries))
    selected = patterns.select(pattern, fitted)
    if fitted and not selected:
        raise InputError(f"No fitted parameter is '{pattern}'. {suggest(pattern, fitted)}")
    return selected


def page(table: Table, history: Sequence[Fit], skipped: Sequence[str] = ()) -> str:
    """The HTML. Each parameter has a row of the table, a plot across the columns, and a plot of its history."""
    shown = table.columns
    lines = _lines_over_time(history)
    plots = [
        {"name": name, "unit": unit_of(name, shown), "across": _across(name, shown), "lines": lines.get(name, {})}
        for name in table.parameters
    ]
    return fill("compare", title=_TITLE, table=table, skipped=skipped, data=plots)


def is_page(path: Path) -> bool:
    """Whether it is a file that holds what `page` gave."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"<title>{_TITLE}</title>".encode() in file.read(_HEAD_BYTES)


def _across(name: str, shown: Sequence[Column]) -> list[_Point]:
    return [_point(column.title, column.entries[name], column.verdict) for column in shown if name in column.entries]


def _lines_over_time(history: Sequence[Fit]) -> dict[str, dict[str, list[_Point]]]:
    """By parameter, a line for each robot and for each unit of a fleet."""
    lines: dict[str, dict[str, list[_Point]]] = {}
    for fit in sorted(history, key=lambda fit: fit.time):
        for unit, name, entry in estimates(fit.manifest):
            line = lines.setdefault(name, {}).setdefault(label(fit.manifest, unit), [])
            line.append(_point(fit.time, entry, verdict(fit.manifest.accepted)))
    return lines


def _point(x: str, entry: Mapping[str, Any], outcome: str) -> _Point:
    numbers = {key: entry.get(key) for key in ("value", "interval", "range")}
    return {"x": x, "verdict": outcome, **numbers}
