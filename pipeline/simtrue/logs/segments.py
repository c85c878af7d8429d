"""One log's channels as repaired segments without gaps."""

from __future__ import annotations

from collections.abc import Mapping

from simtrue.arrays import Array
from simtrue.logs import cleaning, clocks, gaps, runs
from simtrue.logs.context import LogContext
from simtrue.logs.data import Segment

_PAUSE_BETWEEN_RUNS = 1.0
"""Seconds. After a restart of the clock, the stamps resume this long after the last, so that runs never overlap."""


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
    seconds_to_fit = log.fitted_share * sum(map(runs.duration, logged_runs))
    for logged in logged_runs:
        run = cleaning.clean_readings(log, logged, measured)
        run = clocks.on_one_clock(log, run, logged, run_start, time_offsets, seconds_to_fit)
        seconds_to_fit -= runs.duration(logged)
        run_start = max(series.time[-1] for series in run.values()) + _PAUSE_BETWEEN_RUNS

        commands = {name: series for name, series in run.items() if name not in measured}
        readings = {name: run.pop(name) for name in measured if name in run}
        readings = cleaning.clean_quaternions(log, readings)
        segments += gaps.cut_at_gaps(log, commands, readings, measured)
    return segments
