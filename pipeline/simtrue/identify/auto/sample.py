"""The part of the fit data that terms are compared on, and its folds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simtrue.logs.data import Aligned, Segment
from simtrue.model.selection import Stretch
from simtrue.problem.experiment import Experiment
from simtrue.problem.informative import most_informative
from simtrue.problem.windows import evenly_spaced
from simtrue.solve.window_lengths import fit_windows

PIECE = 2.0
"""Seconds: long enough for a held joint to creep, and short enough for many to make a batch."""
_STEPS = 12_000
_LEAST_SECONDS = 16.0
"""The sample has this many physics steps, and at least so many seconds. Every rollout of the search costs that."""
_SMALL = 3
"""With fewer degrees of freedom it has more steps, since a small batch costs as much as a larger one."""
_MOST_GROWTH = 2.0
_LONG_DATA = 8.0
"""Of data that is many times as long it takes an eighth, up to twice as much as otherwise."""
_WORTH_CUTTING = 1.25
"""Data is left whole unless it is this many times as long as is wanted."""
_UNKNOWN_PAST = 0.2
"""Seconds: the longest delay that is fitted by default."""
_LEAST_LEFT = 5
"""Only a segment that is this many times as long can spare them."""
_ENOUGH_STEPS = 48_000
_LONG_PIECE = 3.0
"""For the fit itself. At 500 Hz that makes 32 pieces, more than the jackknife has groups."""


def sample_of(experiment: Experiment) -> Aligned:
    """With fewer and shorter segments to fit, if there is much, and none held out."""
    aligned = replace(experiment.aligned, fit=after_known_commands(experiment.aligned.fit))
    pieces = fit_windows(replace(experiment, aligned=aligned), PIECE)
    total = sum(piece.duration for piece in pieces)
    usual = max(_STEPS * max(_SMALL / experiment.plant.model.nv, 1) * experiment.plant.dt, _LEAST_SECONDS)
    wanted = float(np.clip(total / _LONG_DATA, usual, _MOST_GROWTH * usual))
    if total <= _WORTH_CUTTING * wanted:
        return replace(aligned, holdout=())
    chosen = most_informative(experiment, pieces, math.ceil(len(pieces) * wanted / total))
    segments = [replace(piece.segment, time=piece.time, measured=piece.measured) for piece in chosen]
    return replace(aligned, fit=tuple(segments), holdout=())


def after_known_commands(segments: Sequence[Segment]) -> tuple[Segment, ...]:
    """A robot first follows commands from before its log began. With fine sensors, that error outweighs all others."""
    kept = []
    for segment in segments:
        is_after_unknown = segment.commands and segment.duration > _LEAST_LEFT * _UNKNOWN_PAST
        first = int(np.searchsorted(segment.time, segment.time[0] + _UNKNOWN_PAST)) if is_after_unknown else 0
        kept.append(replace(segment, time=segment.time[first:], measured=segment.measured[first:]))
    return tuple(kept)


def surplus_of(experiment: Experiment, seconds: float | None = None) -> tuple[Stretch, ...]:
    """What a fit can skip of long data, where its error is the model's. More of the same then tells no more."""
    pieces = fit_windows(experiment, _LONG_PIECE)
    total = sum(piece.duration for piece in pieces)
    wanted = seconds or _ENOUGH_STEPS * experiment.plant.dt
    if total <= _WORTH_CUTTING * wanted:
        return ()
    kept = evenly_spaced(pieces, math.ceil(len(pieces) * wanted / total))
    return tuple(Stretch(each.segment.log, each.start, float(each.time[-1])) for each in pieces if each not in kept)
