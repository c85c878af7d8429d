"""Columns of fits as a table, with what differs between them marked and first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simtrue import wording
from simtrue.errors import listed
from simtrue.history import differences
from simtrue.history.columns import Column, by_design
from simtrue.problem.predictors.base import SHORTEST_HORIZON

_SAME_HORIZON = 1.05
"""Windows are cut to fill each recording, so one horizon comes out a little different on other logs."""


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    cells: list[str]
    marked: frozenset[int] = frozenset()
    """The columns whose value differs from that of an earlier one."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    heading: list[Row]
    """How good each fit is."""
    rows: list[Row]
    """The values."""
    headline: str
    changes: dict[str, str]
    """By parameter, in words. Those of the current fit come first."""
    caveats: list[str]
    """What could not be compared, and why."""
    parameters: list[str]
    """In the order of the rows."""


def table_of(columns: Sequence[Column], parameters: Sequence[str]) -> Table:
    rows = [_row(name, columns) for name in parameters]
    current = {k for k, column in enumerate(columns) if column.is_current}
    rows.sort(key=lambda row: (not row.marked, not row.marked & current))
    changes = {row.label: _in_words(row, columns, current) for row in rows if row.marked}
    designs = [[columns[k] for k in group] for group in by_design(columns) if len(group) > 1]
    comparable = [name for name in parameters if any(name in each.entries for design in designs for each in design)]
    not_compared: dict[str, list[str]] = {}
    for name in (name for name in comparable if name not in changes):
        own = (design for design in designs if any(name in column.entries for column in design))
        if reason := next(filter(None, (differences.why_not_compared(name, design) for design in own)), ""):
            not_compared.setdefault(reason, []).append(name)
    unknown = sum(map(len, not_compared.values()))
    return Table(
        columns=columns,
        heading=_heading(columns),
        rows=rows,
        headline=_headline(columns, len(comparable), len(changes), unknown),
        changes=changes,
        caveats=[*_added(designs, parameters), *_caveats(columns, not_compared)],
        parameters=[row.label for row in rows],
    )


def _added(designs: Sequence[Sequence[Column]], parameters: Sequence[str]) -> Iterator[str]:
    """A value that one fit has and the one before it lacks also moves the others, which made up for it."""
    for design in designs:
        for before, after in itertools.pairwise(column for column in design if not column.is_unit):
            for verb, has, lacks in (("adds", after, before), ("drops", before, after)):
                if names := [name for name in parameters if name in has.entries and name not in lacks.entries]:
                    yield f"Against {before.title}, {after.title} {verb} {listed(names)}."


def _apart(name: str, columns: Sequence[Column]) -> dict[int, Column]:
    """As `differences.apart`, within each design."""
    found = ((group, differences.apart(name, [columns[k] for k in group])) for group in by_design(columns))
    return {group[k]: other for group, own in found for k, other in own.items()}


def _headline(columns: Sequence[Column], total: int, differing: int, unknown: int) -> str:
    """Each value differs, agrees, or could not be compared."""
    if len(columns) < 2:
        return "There is only one fit to show."
    if len(by_design(columns)) == len(columns):
        return "These robots have different models, so their values are not compared. Name one to compare its fits."
    agreeing = total - differing - unknown
    sentences = []
    if differing:
        sentences.append(f"{differing} of {total} values differ by more than their 95% intervals allow.")
    if unknown:
        sentences.append(f"{unknown} of {total} values could not be compared.")
    if agreeing:
        among = "" if all(column.is_accepted for column in columns) else ", among the accepted fits"
        sentences.append(f"{agreeing} of {total} values agree within their 95% intervals{among}.")
    return " ".join(sentences)


def _caveats(columns: Sequence[Column], not_compared: Mapping[str, list[str]]) -> list[str]:
    """`not_compared` has the parameters by reason."""
    if len(columns) < 2:
        return []
    caveats = [f"Not compared ({reason}): {listed(names)}." for reason, names in not_compared.items()]
    if rejected := [column.title for column in columns if not column.is_accepted]:
        caveats.append(f"Rejected: {listed(rejected)}. A rejected fit's values are no evidence about the robot.")
    return caveats


def unit_of(name: str, columns: Sequence[Column]) -> str:
    """By the last column that states it. The entries of a fleet's members do not."""
    stated = (column.entries.get(name, {}).get("unit") for column in reversed(columns))
    return next((str(unit) for unit in stated if unit is not None), "")


def _heading(columns: Sequence[Column]) -> list[Row]:
    return [
        Row("date, UTC", "", [column.date for column in columns]),
        Row("verdict", "", [column.verdict for column in columns]),
        Row("grade", "", [column.grade or wording.ABSENT for column in columns]),
        *_errors(columns),
        Row("held-out samples in the 90% band", "", [wording.percent(column.coverage) for column in columns]),
    ]


def _errors(columns: Sequence[Column]) -> list[Row]:
    """An error grows with the length of a forecast, so only those at one horizon compare."""
    if tests := [column.feedback_test for column in columns if column.feedback_test]:
        what = "torques" if tests[0]["method"] == "torque" else "forecasts from a filter's state"
        ours, nominal = (
            [wording.percent((column.feedback_test or {}).get(key)) for column in columns]
            for key in ("nrmse", "nrmse_nominal")
        )
        return [Row(f"held-out error of {what}", "", ours), Row("the nominal model's", "", nominal)]
    horizons = [column.horizon for column in columns if column.horizon and column.nrmse is not None]
    scored = [column for column in columns if column.nrmse is not None]
    if len(horizons) == len(scored) and max(horizons, default=0) <= _SAME_HORIZON * min(horizons, default=0):
        over = _over(horizons[0]) if horizons else ""
        pairs = [(column.nrmse, column.nrmse_nominal) for column in columns]
    elif all(column.nrmse_short is not None for column in scored):
        over = f" over {SHORTEST_HORIZON:g} s"
        pairs = [(column.nrmse_short, column.nrmse_nominal_short) for column in columns]
    else:
        cells = [wording.percent(column.nrmse) + _over(column.horizon) for column in columns]
        return [Row("held-out error, not comparable", "", cells)]
    ours, nominal = ([wording.percent(pair[k]) for pair in pairs] for k in (0, 1))
    return [Row(f"held-out error{over}", "", ours), Row("the nominal model's", "", nominal)]


def _over(horizon: float | None) -> str:
    return f" over {wording.number(horizon, 2)} s" if horizon else ""


def _row(name: str, columns: Sequence[Column]) -> Row:
    entries = [column.entries.get(name) for column in columns]
    cells = [wording.estimate(entry["value"], entry["interval"]) if entry else "" for entry in entries]
    return Row(name, unit_of(name, columns), cells, frozenset(_apart(name, columns)))


def _in_words(row: Row, columns: Sequence[Column], current: set[int]) -> str:
    k = max(row.marked & current or row.marked)
    other = _apart(row.label, columns)[k]

    def said(column: Column) -> str:
        entry: Mapping[str, Any] = column.entries[row.label]
        value = f"{wording.number(entry['value'], 3)} {row.unit}".strip()
        return f"{value} in {column.title}" if column.is_accepted else f"{value} in the rejected {column.title}"

    return f"is {said(columns[k])}, against {said(other)}."
