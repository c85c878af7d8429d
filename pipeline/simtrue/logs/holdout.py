"""Setting data aside for the verdict."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import numpy as np

from simtrue import patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.logs.data import Segment
from simtrue.logs.segments import MIN_SAMPLES

_RUN = 24
"""This many equal values in a row, of a signal that moves, do not happen twice by chance."""


def split(
    logs: dict[str, list[Segment]], holdout: float | tuple[str, ...], files: Container[str]
) -> tuple[tuple[Segment, ...], tuple[Segment, ...]]:
    """The segments to fit, and those held out."""
    fit: list[Segment] = []
    held: list[Segment] = []
    for pattern in holdout if isinstance(holdout, tuple) else ():
        if not any(patterns.matches(pattern, name) for log in logs for name in patterns.log_names(log, files)):
            raise InputError(f"params.yaml, holdout: no log is named '{pattern}'. {suggest(pattern, logs)}")
    for name, segments in logs.items():
        if isinstance(holdout, tuple):
            (
                held if any(patterns.matches(p, n) for p in holdout for n in patterns.log_names(name, files)) else fit
            ).extend(segments)
            continue
        left = (1 - holdout) * sum(segment.duration for segment in segments)
        for segment in segments:
            row = int(np.searchsorted(segment.time, segment.time[0] + left + 1e-9))
            left -= segment.duration
            for part, rows in ((fit, slice(row)), (held, slice(row, None))):
                if len(segment.time[rows]) >= MIN_SAMPLES:
                    part.append(replace(segment, time=segment.time[rows], measured=segment.measured[rows]))
    if not fit:
        raise InputError("params.yaml, holdout: nothing is left to fit. Hold out less, or record more.")
    _refuse_copies(fit, held)
    return tuple(fit), tuple(held)


def _refuse_copies(fit: list[Segment], held: list[Segment]) -> None:
    """Compare runs of values, so that a copy is found under any name, time origin, cut or precision."""
    if not held or len({segment.log for segment in fit + held}) == 1:
        return
    column = int(np.argmax([len(np.unique(values[np.isfinite(values)])) for values in held[0].measured.T]))
    marks = [_marks(segment.measured[:, column]) for segment in fit]
    owners = np.repeat([segment.log for segment in fit], [len(own) for own in marks])
    fitted = np.concatenate(marks)
    for segment in held:
        own = _marks(segment.measured[:, column])
        copied = np.isin(fitted, own) & (owners != segment.log)
        if len(np.unique(fitted[copied])) > 0.25 * len(own):
            raise InputError(
                f"The held-out part of the log {segment.log} repeats data that is fitted, from {owners[copied][0]}. "
                "It would prove nothing. Remove the copy, or hold out both."
            )


def _marks(values: Array) -> Array:
    bits = values[np.isfinite(values)].astype(np.float32).view(np.uint32).astype(np.uint64)
    if len(bits) < _RUN:
        return bits[:0]
    runs = np.lib.stride_tricks.sliding_window_view(bits, _RUN)
    mixer = np.random.default_rng(0).integers(1, 2**63, _RUN, dtype=np.uint64)
    return np.unique((runs @ mixer)[(runs[:, 1:] != runs[:, :-1]).mean(axis=1) > 0.5])
