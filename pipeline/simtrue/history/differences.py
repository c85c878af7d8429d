"""What the columns of a comparison show about one parameter: that it differs, that it agrees, or neither."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from simtrue.errors import listed
from simtrue.history.changes import are_apart
from simtrue.history.columns import Column


def apart(name: str, columns: Sequence[Column]) -> dict[int, Column]:
    """The columns that differ, by position, each with the earlier one that it differs from.

    They are those that differ from their predecessor. Where none does, any two may still: a value can drift by steps
    that each stay within the intervals. So the result is empty only if no two intervals are disjoint.
    """
    fitted = [k for k, column in enumerate(columns) if name in column.entries]
    steps = {}
    for k in fitted:
        before = _predecessor(k, name, columns)
        if before and are_apart(columns[k].entries[name], before.entries[name]):
            steps[k] = before
    if steps:
        return steps
    for later, earlier in itertools.combinations(reversed(fitted), 2):
        if are_apart(columns[later].entries[name], columns[earlier].entries[name]):
            return {later: columns[earlier]}
    return {}


def why_not_compared(name: str, columns: Sequence[Column]) -> str:
    """Empty if there are two accepted fits or more, and each has an interval for it. Only those can show agreement."""
    accepted = [column for column in columns if column.is_accepted]
    if len(accepted) < 2:
        return "fewer than two of the fits were accepted"
    lacking = [column.title for column in accepted if name not in column.entries]
    if lacking:
        return f"not fitted in {listed(lacking)}"
    undetermined = [column.title for column in accepted if not column.entries[name]["interval"]]
    if undetermined:
        return f"no interval in {listed(undetermined)}"
    return ""


def _predecessor(k: int, name: str, columns: Sequence[Column]) -> Column | None:
    """A unit's fleet, or else the last accepted fit to the left that has the value."""
    for column in reversed(columns[:k]):
        if not column.is_unit and name in column.entries and (column.is_accepted or columns[k].is_unit):
            return column
    return None
