"""One log's channels as repaired segments without gaps."""

from __future__ import annotations

from collections.abc import Mapping

from simtrue.arrays import Array
from simtrue.logs import cleaning, clocks, gaps, holdout, rests, runs
from simtrue.logs.context import LogContext
from simtrue.logs.data import Segment

_PAUSE_BETWEEN_RUNS = 1.0
"""Seconds. After a restart of the clock, the stamps resume this long after the last, so that runs never overlap."""
_LEAST_SHARE_FOR_CLOCK = 0.5
"""Of a run. One that is mostly held out has a clock of its own too, and gives up this much to its estimate."""


def segments_of(
    log: LogContext,
    time: Array,
    values: Mapping[str, Array],
    measured: list[str],
    time_offsets: Mapping[str, float | str],
) -> list[Segment]:
    """The log's segments. Each repair is reported to `log`.

    `values` has a column per channel, as long as `time`, with NaN where the channel was not sampled. `measured` names
    the columns of each segment's table; every other channel is a command.
    """
    segments: list[Segment] = []
    run_start = 0.0
    logged_runs = runs.split_into_runs(log, time, values, measured)
    is_estimated = "auto" in time_offsets.values()
    seconds_to_fit = _seconds_before_cut(log, logged_runs, measured, log.fitted_share) if is_estimated else 0.0
    for logged in logged_runs:
        run = cleaning.clean_readings(log, logged, measured)
        least = _seconds_before_cut(log, [logged], measured, _LEAST_SHARE_FOR_CLOCK) if is_estimated else 0.0
        run = clocks.on_one_clock(log, run, logged, run_start, time_offsets, max(seconds_to_fit, least))
        seconds_to_fit -= runs.duration(logged)
        run_start = max(series.time[-1] for series in run.values()) + _PAUSE_BETWEEN_RUNS

        commands = {name: series for name, series in run.items() if name not in measured}
        readings = {name: run.pop(name) for name in measured if name in run}
        readings = cleaning.clean_quaternions(log, readings)
        segments += gaps.cut_at_gaps(log, commands, readings, measured)
    return segments


def _seconds_before_cut(log: LogContext, logged: list[runs.Run], measured: list[str], share: float) -> float:
    """Where the holdout will cut these runs, as far as that can be told before they are on one clock."""
    times = [max((series.time for series in run.values()), key=lambda time: time[-1] - time[0]) for run in logged]
    readings = [{log.source.channels[name]: run[name] for name in measured if name in run} for run in logged]
    return holdout.seconds_before_cut(times, list(map(rests.is_moving, times, readings)), share)
