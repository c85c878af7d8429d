"""Putting a log's rows in order of time. A run is the part of a log between two restarts of its clock."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs.bursts import restamped
from simtrue.logs.context import LogContext
from simtrue.logs.data import Series
from simtrue.logs.placeholders import without_placeholders

Run = dict[str, Series]
"""Each channel's samples, in order of time."""

_RESTART_JUMP_PERIODS = 20
"""A clock that jumps back by less than this many periods has only delivered some rows late."""
_RESTART_SAMPLES = 20
"""A jump is judged by this many samples after it, and needs as many before it."""
_RESTART_SPAN_PERIODS = 200
"""The samples after a restart run on steadily. Spread over more periods than this, they are stragglers."""
_RESTART_OVERLAP = 10
"""Earlier samples that must lie in the time that is given again. With fewer, the rows fill a hole and can be sorted."""


@dataclass(frozen=True)
class _Sorted:
    series: Series
    out_of_order: int = 0
    repeated: int = 0


def split_into_runs(log: LogContext, time: Array, values: Mapping[str, Array], measured: list[str]) -> list[Run]:
    """Cut where the clock restarts, then sort each channel and drop its unusable and repeated samples.

    Placeholders and bursts are mended first, since either may share its stamp with a real reading.
    """
    _report_unusable(log, time, values)
    restarts = _restart_rows(time, values[_densest_channel(log, values)])

    runs: list[Run] = []
    out_of_order = 0
    repeated = 0
    for first, end in itertools.pairwise([0, *restarts, len(time)]):
        part = {name: column[first:end] for name, column in values.items()}
        part = without_placeholders(log, time[first:end], part, measured)
        stamps = restamped(log, time[first:end], part, measured)
        channels = {name: _sort(stamps[name], column) for name, column in part.items()}
        run = {name: channel.series for name, channel in channels.items()}
        _require_every_channel(log, run)
        runs.append(run)
        out_of_order += max(channel.out_of_order for channel in channels.values())
        repeated += max(channel.repeated for channel in channels.values())

    if out_of_order:
        log.report_repair("sorted {count} that came out of order", out_of_order, "row")
    if repeated:
        log.report_repair("dropped {count} with a repeated time, keeping the last of each", repeated, "row")
    if restarts:
        log.report_repair("split the log at {count} of the clock", len(restarts), "restart")
    return runs


def duration(run: Run) -> float:
    """That of its longest channel. Others may be on another clock."""
    return max(float(series.time[-1] - series.time[0]) for series in run.values())


def _report_unusable(log: LogContext, time: Array, values: Mapping[str, Array]) -> None:
    untimed = int((~np.isfinite(time)).sum())
    if untimed:
        log.report_repair("dropped {count} without a time", untimed, "row")
    for name, column in values.items():
        infinite = int(np.isinf(column).sum())
        if infinite:
            log.report_repair("dropped {count} of {channels}", infinite, "infinite value", name)


def _densest_channel(log: LogContext, values: Mapping[str, Array]) -> str:
    """The channel with the most samples. In a tie a measured one wins, as two recordings may share their commands."""

    def rank(name: str) -> tuple[int, bool]:
        channel = log.source.channels.get(name)
        is_measured = channel is not None and not channel.is_command
        return int(np.isfinite(values[name]).sum()), is_measured

    return max(values, key=rank)


def _require_every_channel(log: LogContext, run: Run) -> None:
    for name, series in run.items():
        if not len(series.time):
            raise InputError(
                f"{log.label}: the clock restarts, and {name} is absent from one part. Save one file per recording."
            )


def _restart_rows(time: Array, column: Array) -> list[int]:
    """The rows at which the clock starts again, judged by one channel, which is NaN where it was not sampled.

    A clock has restarted where it jumps back by many periods and then runs on over times that it has already
    given, with other values. Sorting across that would mix two recordings.
    """
    rows = np.flatnonzero(np.isfinite(time) & np.isfinite(column))
    stamps = time[rows]
    steps = np.diff(stamps)
    period = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf

    restarts = []
    run_start = 0
    for jump in np.flatnonzero(steps < -_RESTART_JUMP_PERIODS * period) + 1:
        before = slice(run_start, jump)
        after = slice(jump, jump + _RESTART_SAMPLES)
        if len(stamps[before]) < _RESTART_SAMPLES or not _runs_on_steadily(stamps[after], period):
            continue
        if _records_anew(stamps[before], column[rows[before]], stamps[after], column[rows[after]]):
            restarts.append(_row_of_jump(time, rows[jump - 1], rows[jump]))
            run_start = int(jump)
    return restarts


def _runs_on_steadily(stamps: Array, period: float) -> bool:
    if len(stamps) < _RESTART_SAMPLES or (np.diff(stamps) < 0).any():
        return False
    return bool(np.ptp(stamps) <= _RESTART_SPAN_PERIODS * period)


def _records_anew(old_stamps: Array, old_values: Array, new_stamps: Array, new_values: Array) -> bool:
    """Whether the new samples cover time that the old ones did, without being copies of them."""
    overlap = (old_stamps >= new_stamps[0]) & (old_stamps <= new_stamps[-1])
    if overlap.sum() < _RESTART_OVERLAP:
        return False
    is_copy = np.isin(new_values, old_values[overlap]).all() and np.isin(new_stamps, old_stamps).all()
    return not is_copy


def _row_of_jump(time: Array, last_old_row: int, first_new_row: int) -> int:
    """Other channels' rows may lie between the two. The new run begins after the largest step back among them."""
    steps = np.diff(time[last_old_row : first_new_row + 1])
    return int(last_old_row + 1 + np.nanargmin(steps))


def _sort(time: Array, values: Array) -> _Sorted:
    """One channel's finite samples in order of time. Of several at one stamp, the last is kept."""
    sampled = np.isfinite(values) & np.isfinite(time)
    if not sampled.all():  # otherwise channels share the one array of stamps
        time = time[sampled]
        values = values[sampled]
    if (np.diff(time) > 0).all():
        return _Sorted(Series(time, values))
    order = np.argsort(time, kind="stable")
    is_last_at_stamp = np.append(np.diff(time[order]) > 0, True)
    return _Sorted(
        series=Series(time, values).select(order[is_last_at_stamp]),
        out_of_order=int((np.diff(time) < 0).sum()),
        repeated=int((~is_last_at_stamp).sum()),
    )
