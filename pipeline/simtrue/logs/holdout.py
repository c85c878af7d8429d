"""Setting data aside for the verdict."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.logs.data import MIN_SAMPLES, Segment

Logs = dict[str, list[Segment]]
"""Each log's segments, by its name."""
Spans = Iterable[tuple[float, float]]
"""Stretches of a log, in seconds since it began."""

_TIME_ROUNDING = 1e-9
"""Seconds. A sample exactly at the cut is fitted, however its stamp was rounded."""
_HASHED_SAMPLES = 24
"""The same values this many times in a row, of a signal that moves, do not happen twice by chance."""
_MIN_MOVING_SHARE = 0.5
"""A stretch is compared only if more than this share of its samples change. Standstills are alike in any log."""
_MAX_COPIED_SHARE = 0.25
"""A held-out segment is a copy if more than this share of its stretches is also fitted."""


def fitted_share(log: str, holdout: float | tuple[str, ...], files: Container[str]) -> float:
    if not isinstance(holdout, tuple):
        return 1 - holdout
    names = patterns.log_names(log, files)
    return 0.0 if any(patterns.select(pattern, names) for pattern in holdout) else 1.0


def split(
    logs: Logs, holdout: float | tuple[str, ...], files: Container[str], used: Mapping[str, Spans]
) -> tuple[tuple[Segment, ...], tuple[Segment, ...]]:
    """The segments to fit, and those held out.

    `holdout` is the share of each log's tail, or patterns of whole logs. `files` names the logs' files, by which a
    pattern may also select their episodes. `used` has each log's stretches that something was estimated from
    already. They would prove nothing, so they are not held out.
    """
    if isinstance(holdout, tuple):
        fit, held_out = _hold_out_logs(logs, holdout, files)
    else:
        fit, held_out = _hold_out_tails(logs, holdout)
    if not fit:
        raise InputError("params.yaml, holdout: nothing is left to fit. Hold out less, or record more.")
    _refuse_copies(fit, held_out)
    unused = (_after(segment, used[segment.log]) for segment in held_out)
    return tuple(fit), tuple(segment for segment in unused if len(segment.time) >= MIN_SAMPLES)


def _after(segment: Segment, spans: Spans) -> Segment:
    ends = [end for start, end in spans if start <= segment.time[-1]]
    if not ends:
        return segment
    return _part(segment, slice(int(np.searchsorted(segment.time, max(ends), side="right")), None))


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


def _hold_out_tails(logs: Logs, share: float) -> tuple[list[Segment], list[Segment]]:
    fit: list[Segment] = []
    held_out: list[Segment] = []
    for segments in logs.values():
        seconds_to_fit = (1 - share) * sum(segment.duration for segment in segments)
        for segment in segments:
            cut = int(np.searchsorted(segment.time, segment.time[0] + seconds_to_fit + _TIME_ROUNDING))
            if cut >= MIN_SAMPLES:
                fit.append(_part(segment, slice(cut)))
            if len(segment.time) - cut >= MIN_SAMPLES:
                held_out.append(_part(segment, slice(cut, None)))
            seconds_to_fit -= segment.duration
    return fit, held_out


def _part(segment: Segment, rows: slice) -> Segment:
    return replace(segment, time=segment.time[rows], measured=segment.measured[rows])


def _refuse_copies(fit: list[Segment], held_out: list[Segment]) -> None:
    """Compare stretches of values, so that a copy is found under any name, time origin, cut or precision."""
    logs = {segment.log for segment in fit + held_out}
    if not held_out or len(logs) == 1:
        return
    column = _most_varied_column(held_out[0])
    hashes_by_segment = [_stretch_hashes(segment.measured[:, column]) for segment in fit]
    fit_hashes = np.concatenate(hashes_by_segment)
    log_of_hash = np.repeat([segment.log for segment in fit], [len(hashes) for hashes in hashes_by_segment])

    for segment in held_out:
        hashes = _stretch_hashes(segment.measured[:, column])
        is_copied = np.isin(fit_hashes, hashes) & (log_of_hash != segment.log)
        if len(np.unique(fit_hashes[is_copied])) > _MAX_COPIED_SHARE * len(hashes):
            original = log_of_hash[is_copied][0]
            raise InputError(
                f"The held-out part of the log {segment.log} repeats data that is fitted, from {original}. "
                "It would prove nothing. Remove the copy, or hold out both."
            )


def _most_varied_column(segment: Segment) -> int:
    distinct_values = [len(np.unique(values[np.isfinite(values)])) for values in segment.measured.T]
    return int(np.argmax(distinct_values))


def _stretch_hashes(values: Array) -> Array:
    """The distinct hashes of every stretch of consecutive samples in which the signal moves.

    With b the samples' bits in single precision and c fixed random numbers, a hash is Σ c[i] b[i] mod 2⁶⁴.
    """
    bits = values[np.isfinite(values)].astype(np.float32).view(np.uint32).astype(np.uint64)
    if len(bits) < _HASHED_SAMPLES:
        return bits[:0]
    stretches = np.lib.stride_tricks.sliding_window_view(bits, _HASHED_SAMPLES)
    coefficients = np.random.default_rng(0).integers(1, 2**63, _HASHED_SAMPLES, dtype=np.uint64)
    hashes = stretches @ coefficients
    moving_share = (stretches[:, 1:] != stretches[:, :-1]).mean(axis=1)
    return np.unique(hashes[moving_share > _MIN_MOVING_SHARE])
