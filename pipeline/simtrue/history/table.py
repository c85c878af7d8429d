"""Columns of fits as a table, with what differs between them marked and first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simtrue import wording
from simtrue.history.changes import are_apart
from simtrue.history.columns import Column
from simtrue.predict.forecast import SHORTEST

_SAME_HORIZON = 1.05
"""Windows are cut to fill each recording, so one horizon comes out a little different on other logs."""


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    cells: list[str]
    marked: frozenset[int] = frozenset()
    """The columns whose value differs from that of the column before."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: list[Row]
    headline: str
    changes: dict[str, str]
    """By parameter, in words. Those of the current fit come first."""
    parameters: list[str]
    """In the order of the rows."""


def table_of(columns: Sequence[Column], parameters: Sequence[str]) -> Table:
    rows = [_row(name, columns) for name in parameters]
    current = {k for k, column in enumerate(columns) if column.is_current}
    rows.sort(key=lambda row: (not row.marked, not row.marked & current))
    changes = {row.label: _in_words(row, columns, current) for row in rows if row.marked}
    if len(columns) < 2:
        headline = "There is only one fit to show."
    elif not any(sum(name in column.entries for column in columns) > 1 for name in parameters):
        headline = "These fits have no parameter in common. Name one robot to compare its fits."
    elif changes:
        headline = f"{len(changes)} of {len(rows)} values differ by more than their 95% intervals allow."
    else:
        headline = f"None of the {len(rows)} values differs by more than its 95% intervals allow."
    return Table(columns, [*_heading(columns), *rows], headline, changes, [row.label for row in rows])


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
    ]


def _errors(columns: Sequence[Column]) -> list[Row]:
    """An error grows with the length of a forecast, so only those at one horizon compare."""
    horizons = [column.horizon for column in columns if column.horizon and column.nrmse is not None]
    scored = [column for column in columns if column.nrmse is not None]
    if len(horizons) == len(scored) and max(horizons, default=0) <= _SAME_HORIZON * min(horizons, default=0):
        over = f" over {wording.number(horizons[0], 2)} s" if horizons else ""
        pairs = [(column.nrmse, column.nrmse_nominal) for column in columns]
    elif all(column.short for column in scored):
        over = f" over {SHORTEST:g} s"
        pairs = [column.short or (None, None) for column in columns]
    else:
        cells = [f"{wording.percent(column.nrmse)} over {wording.number(column.horizon, 2)} s" for column in columns]
        return [Row("held-out error, not comparable", "", cells)]
    ours, nominal = ([wording.percent(pair[k]) for pair in pairs] for k in (0, 1))
    return [Row(f"held-out error{over}", "", ours), Row("the nominal model's", "", nominal)]


def _row(name: str, columns: Sequence[Column]) -> Row:
    entries = [column.entries.get(name) for column in columns]
    cells = [wording.estimate(entry["value"], entry["interval"]) if entry else "" for entry in entries]
    before = (_before(k, name, columns) for k in range(len(columns)))
    marked = (
        k for k, other in enumerate(before) if other and entries[k] and are_apart(entries[k], other.entries[name])
    )
    return Row(name, unit_of(name, columns), cells, frozenset(marked))


def _before(k: int, name: str, columns: Sequence[Column]) -> Column | None:
    """What a column is held against: a unit's fleet, or else the last accepted fit to its left that has the value."""
    fits = (column for column in reversed(columns[:k]) if not column.is_unit and name in column.entries)
    return next((fit for fit in fits if fit.verdict == "accepted" or columns[k].is_unit), None)


def _in_words(row: Row, columns: Sequence[Column], current: set[int]) -> str:
    k = max(row.marked & current or row.marked)
    other = _before(k, row.label, columns)
    assert other

    def said(column: Column) -> str:
        entry: Mapping[str, Any] = column.entries[row.label]
        return f"{wording.number(entry['value'], 3)} {row.unit}".strip() + f" in {column.title}"

    return f"is {said(columns[k])}, against {said(other)}."
