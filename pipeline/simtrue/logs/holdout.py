"""Setting data aside for the verdict."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.logs.data import MIN_SAMPLES, Logs, Segment
from simtrue.logs.rests import moving_rows
from simtrue.model.channels import Channel

Spans = Iterable[tuple[float, float]]
"""Stretches of a log, in seconds since it began."""

_TIME_ROUNDING = 1e-9
"""Seconds. A sample exactly at the cut is fitted, however its stamp was rounded."""
_FAIR = 2
"""A cut by the clock stands while each side has its share of the motion, to within this factor."""


def fitted_share(log: str, holdout: float | tuple[str, ...], files: Container[str]) -> float:
    if not isinstance(holdout, tuple):
        return 1 - holdout
    names = patterns.log_names(log, files)
    return 0.0 if any(patterns.select(pattern, names) for pattern in holdout) else 1.0


def split(
    logs: Logs,
    holdout: float | tuple[str, ...],
    files: Container[str],
    used: Mapping[str, Spans],
    channels: Sequence[Channel],
) -> tuple[tuple[Segment, ...], tuple[Segment, ...]]:
    """The segments to fit, and those held out.

    `holdout` is the share of each log's motion, at its end, or patterns of whole logs. `files` names the logs' files,
    by which a pattern may also select their episodes. `used` has each log's stretches that something was estimated
    from already. They would prove nothing, so they are not held out.
    """
    if isinstance(holdout, tuple):
        fit, held_out = _hold_out_logs(logs, holdout, files)
        _refuse_resting(fit, held_out, channels)
    else:
        fit, held_out = _hold_out_tails(logs, holdout, channels)
    if not fit:
        raise InputError("params.yaml, holdout: nothing is left to fit. Hold out less, or record more.")
    unused = (_after(segment, used[segment.log]) for segment in held_out)
    return tuple(fit), tuple(segment for segment in unused if len(segment.time) >= MIN_SAMPLES)


def _after(segment: Segment, spans: Spans) -> Segment:
    ends = [end for start, end in spans if start <= segment.time[-1]]
    if not ends:
        return segment
    return segment.part(slice(int(np.searchsorted(segment.time, max(ends), side="right")), None))


def _hold_out_logs(
    logs: Logs, log_patterns: tuple[str, ...], files: Container[str]
) -> tuple[list[Segment], list[Segment]]:
    selected: set[str] = set()
    for pattern in log_patterns:
        matching = [log for log in logs if patterns.select(pattern, patterns.log_names(log, files))]
        if not matching:
            raise InputError(f"params.yaml, holdout: no log is named '{pattern}'. {suggest(pattern, logs)}")
        selected.update(matching)

    fit: list[Segment] = []
    held_out: list[Segment] = []
    for log, segments in logs.items():
        if log in selected:
            held_out += segments
        else:
            fit += segments
    return fit, held_out


def _hold_out_tails(logs: Logs, share: float, channels: Sequence[Channel]) -> tuple[list[Segment], list[Segment]]:
    """A log that only rests tests nothing, so it is all fitted, unless no log moves."""
    moving = {log: [moving_rows(segment, channels) for segment in segments] for log, segments in logs.items()}
    moves = {log for log, own in moving.items() if any(rows.any() for rows in own)}
    fit: list[Segment] = []
    held_out: list[Segment] = []
    for log, segments in logs.items():
        fitted = 1 - share if log in moves or not moves else 1.0
        seconds_to_fit = seconds_before_cut([segment.time for segment in segments], moving[log], fitted)
        for segment in segments:
            cut = int(np.searchsorted(segment.time, segment.time[0] + seconds_to_fit + _TIME_ROUNDING))
            if cut >= MIN_SAMPLES:
                fit.append(segment.part(slice(cut)))
            if len(segment.time) - cut >= MIN_SAMPLES:
                held_out.append(segment.part(slice(cut, None)))
            seconds_to_fit -= segment.duration
    return fit, held_out


def seconds_before_cut(times: Sequence[Array], moving: Sequence[Array], share: float) -> float:
    """How much of these stretches, end to end, comes before the cut that leaves this share of their motion before it.

    `moving` has a flag for each stamp. Where the robot moves throughout, or nearly, it is that share of their duration.
    """
    by_clock = share * sum(float(time[-1] - time[0]) for time in times)
    if not 0 < share < 1 or not any(rows[1:].any() for rows in moving):
        return by_clock
    steps = np.concatenate([np.diff(time) for time in times])
    elapsed = np.cumsum(steps)
    moved = np.cumsum(steps * np.concatenate([rows[1:] for rows in moving]))
    before = np.interp(by_clock, elapsed, moved) / moved[-1]
    if all(1 / _FAIR < ratio < _FAIR for ratio in (before / share, (1 - before) / (1 - share))):
        return by_clock
    return float(elapsed[np.searchsorted(moved, share * moved[-1])])


def _refuse_resting(fit: Sequence[Segment], held_out: Sequence[Segment], channels: Sequence[Channel]) -> None:
    """Where the patterns put all the motion on one side."""
    fit_moves, held_out_moves = (any(moving_rows(each, channels).any() for each in side) for side in (fit, held_out))
    if not fit or not held_out or fit_moves == held_out_moves:
        return
    side, segments = ("held out", held_out) if fit_moves else ("fitted", fit)
    logs = dict.fromkeys(segment.log for segment in segments)
    raise InputError(
        f"params.yaml, holdout: the robot only rests in what is {side}, {listed(logs)}. "
        "Leave motion on both sides, as `holdout: 0.3` does."
    )
