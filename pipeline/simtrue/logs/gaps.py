"""Cutting a run into segments wherever its readings or its commands break off. A gap is never bridged."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs.context import LogContext
from simtrue.logs.data import MIN_SAMPLES, Segment, Series
from simtrue.logs.repair import period
from simtrue.logs.runs import Run

MAX_STEPS = 50_000_000
"""Physics steps in one log: over a day at 500 Hz."""
SLOWEST_PERIOD = 0.9
"""Seconds between samples beyond which the time's unit must be wrong."""

_MIN_SEGMENT_STEPS = 2
"""Physics steps. A shorter stretch has no motion to simulate."""
_COMMAND_HISTORY = 2.0
"""Seconds of commands that a segment keeps from before its start, for delays and lags to draw on."""

_GAP_PERIODS = 5
"""Without `align.gap`, readings must pause for this many periods. A few dropped samples are no gap."""
_SHORTEST_GAP = 0.05
"""Seconds. However fast a log is, a shorter pause of its readings is no gap."""
_COMMAND_GAP_PERIODS = 10
"""The same for commands, which get more time, since the zero-order hold carries them over a short pause."""
_SHORTEST_COMMAND_GAP = 0.1
"""Seconds. However fast commands come, a shorter pause is no gap."""

_STREAM_MIN_SAMPLES = 50
"""Fewer commands than this do not show whether they are a steady stream."""
_ON_TIME_PERIODS = 1.5
"""A command is on time if none was skipped before it: halfway between one period and two."""
_STREAM_ON_TIME_SHARE = 0.95
"""In a steady stream, more than this share of the commands is on time."""
_STREAM_MAX_PAUSED_SHARE = 0.2
"""Commands that pause for more of the time than this are sent in bursts, and were not lost."""

_THIN_SAMPLES_PER_STEP = 1.5
"""Readings are thinned from this rate on. At about one per physics step, jitter alone would cost samples."""
_STEP_ROUNDING = 1e-6
"""In physics steps. It keeps a stamp on a step's boundary from being rounded into the step before."""


class Span(NamedTuple):
    """A stretch of a log's time, s."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start


def cut_at_gaps(log: LogContext, commands: Run, readings: Run, measured: list[str]) -> list[Segment]:
    """The run's segments. `measured` names their tables' columns, of which `readings` may lack some."""
    timestep = log.source.model.opt.timestep
    fastest_period = min(period(series.time) for series in readings.values())
    _require_seconds(log, fastest_period)
    time, table = _on_common_stamps(readings, measured, timestep)
    is_commanded = _after_first_commands(log, time, commands)
    gaps = _find_gaps(log, time, max(fastest_period, timestep), commands)

    segments = []
    dropped = 0
    for stretch in _between(gaps):
        first = np.searchsorted(time, stretch.start)
        end = np.searchsorted(time, stretch.end, side="right")
        rows = first + np.flatnonzero(is_commanded[first:end])
        stamps = time[rows]
        if len(stamps) < MIN_SAMPLES or stamps[-1] - stamps[0] < _MIN_SEGMENT_STEPS * timestep:
            dropped += len(stamps)
            continue
        covering = {
            name: _covering(series, stamps[0] - _COMMAND_HISTORY, stamps[-1]) for name, series in commands.items()
        }
        segments.append(Segment(log.name, stamps, table[rows], covering))

    if dropped:
        log.report_repair("dropped {count} in stretches too short to use", dropped, "sample")
    if sum(segment.duration for segment in segments) / timestep > MAX_STEPS:
        raise InputError(f"{log.label} would take more than {MAX_STEPS:,} steps. Check time.unit, or shorten it.")
    return segments


def _require_seconds(log: LogContext, sample_period: float) -> None:
    if np.isfinite(sample_period) and sample_period > SLOWEST_PERIOD:
        raise InputError(
            f"{log.label}: the samples are {sample_period:.4g} s apart, so the time is probably not in seconds. "
            "Give its unit in params.yaml, as time: {unit: ms}; or us, ns."
        )


def _on_common_stamps(readings: Run, measured: list[str], timestep: float) -> tuple[Array, Array]:
    """Every stamp of any reading, and a table (stamps, measured) with NaN where a channel was not sampled."""
    thinned = {name: _thinned(series, timestep) for name, series in readings.items()}
    time = np.unique(np.concatenate([series.time for series in thinned.values()]))
    table = np.full((len(time), len(measured)), np.nan)
    for name, series in thinned.items():
        table[np.searchsorted(time, series.time), measured.index(name)] = series.values
    return time, table


def _thinned(series: Series, timestep: float) -> Series:
    """At most one sample per physics step: the simulation knows nothing finer."""
    if period(series.time) > timestep / _THIN_SAMPLES_PER_STEP:
        return series
    steps = np.floor(series.time / timestep + _STEP_ROUNDING)
    _, first_in_step = np.unique(steps, return_index=True)
    return series.select(first_in_step)


def _after_first_commands(log: LogContext, time: Array, commands: Run) -> Array:
    """A mask of the stamps at which every command is known, to within half a physics step."""
    all_known_from = max((series.time[0] for series in commands.values()), default=0.0)
    is_commanded = time >= all_known_from - log.source.model.opt.timestep / 2
    skipped = int((~is_commanded).sum())
    if skipped:
        log.report_repair("skipped {count} before the first command", skipped, "sample")
    return np.asarray(is_commanded)


def _find_gaps(log: LogContext, time: Array, sample_period: float, commands: Run) -> list[Span]:
    """The gaps of the readings and of every command, in order and without overlap."""
    gaps = _pauses(time, log.settings.gap or max(_GAP_PERIODS * sample_period, _SHORTEST_GAP))
    for series in commands.values():
        gaps += _command_gaps(series.time, time[-1], log.settings.gap)
    gaps = _merged(gaps)
    if gaps:
        longest = max(gaps, key=lambda gap: gap.duration)
        detail = f"{longest.duration:.3g} s at {longest.start:.3f} s"
        log.report_repair(
            "cut at {count}, the longest of {detail}", len(gaps), "gap", detail=detail, size=longest.duration
        )
    return gaps


def _pauses(time: Array, longer_than: float) -> list[Span]:
    return [Span(float(time[row]), float(time[row + 1])) for row in np.flatnonzero(np.diff(time) > longer_than)]


def _command_gaps(time: Array, log_end: float, shortest_gap: float | None) -> list[Span]:
    """Where a steady stream of commands broke off. Commands that are logged only when they change have no gaps."""
    if log_end > time[-1]:
        time = np.append(time, log_end)  # so that a stream which stops early shows a gap
    command_period = period(time)
    pauses = _pauses(time, shortest_gap or max(_COMMAND_GAP_PERIODS * command_period, _SHORTEST_COMMAND_GAP))
    if not _is_steady_stream(time, command_period, pauses):
        return []
    return [Span(pause.start + command_period, pause.end) for pause in pauses]  # the last one holds for its period


def _is_steady_stream(time: Array, command_period: float, pauses: list[Span]) -> bool:
    if len(time) <= _STREAM_MIN_SAMPLES:
        return False
    on_time_share = np.mean(np.diff(time) < _ON_TIME_PERIODS * command_period)
    paused = sum(pause.duration for pause in pauses)
    return bool(on_time_share > _STREAM_ON_TIME_SHARE and paused < _STREAM_MAX_PAUSED_SHARE * np.ptp(time))


def _merged(gaps: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for gap in sorted(gaps):
        if merged and gap.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(gap.end, merged[-1].end))
        else:
            merged.append(gap)
    return merged


def _between(gaps: list[Span]) -> list[Span]:
    """The stretches before, between and after the gaps."""
    starts = [-np.inf, *(gap.end for gap in gaps)]
    ends = [*(gap.start for gap in gaps), np.inf]
    return [Span(start, end) for start, end in zip(starts, ends, strict=True)]


def _covering(command: Series, start: float, end: float) -> Series:
    """The commands from the one in force at `start` to the first one after `end`."""
    in_force_at_start = max(int(np.searchsorted(command.time, start, side="right")) - 1, 0)
    first_after_end = int(np.searchsorted(command.time, end, side="right"))
    last = max(first_after_end, in_force_at_start)
    return command.select(slice(in_force_at_start, last + 1))
