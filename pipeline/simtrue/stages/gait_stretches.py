"""The stretches of a logged walk in which gaits are compared: those in which the joystick is steadiest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simtrue.arrays import Array
from simtrue.logs.data import Segment
from simtrue.trainers.evaluate.walks import JOYSTICK

SETTLING = 1.0
"""Seconds before a stretch in which the joystick should be steady too. A gait takes a few strides to follow it."""
SECONDS = 2.0
"""Three strides of a humanoid, which is the least that averages out the timing of its steps."""
_GRID = 0.05
"""Seconds between the starts that are tried."""
_DIGITS = 9
"""Of an unsteadiness, so that rounding errors do not rank commands that are held exactly."""


@dataclass(frozen=True)
class Stretch:
    segment: Segment
    start: float

    def logged(self) -> tuple[Array, Array]:
        """Seconds since the start, as (row,), and the readings, as (row, channel)."""
        first, end = self.segment.time.searchsorted([self.start, self.start + SECONDS])
        return self.segment.time[first:end] - self.start, self.segment.measured[first:end]


def held(segment: Segment, name: str, times: Array) -> Array:
    """A command at these times. Before its first stamp, it has its first value."""
    command = segment.commands[name]
    return np.asarray(command.values[np.maximum(command.time.searchsorted(times, side="right") - 1, 0)])


def steadiest_first(segments: Iterable[Segment]) -> Iterator[Stretch]:
    """Stretches of the segments that have a joystick. None overlaps another, or the settling before it."""
    candidates = []
    for segment in segments:
        if all(name in segment.commands for name in JOYSTICK):
            candidates += _candidates(segment)
    taken: list[Stretch] = []
    for _, stretch in sorted(candidates, key=lambda candidate: candidate[0]):
        distances = (abs(other.start - stretch.start) for other in taken if other.segment is stretch.segment)
        if min(distances, default=np.inf) > SETTLING + SECONDS - _GRID / 2:
            taken.append(stretch)
            yield stretch


def _candidates(segment: Segment) -> list[tuple[float, Stretch]]:
    """Each with its unsteadiness: the command's variance over its mean square, from the settling on.

    A joystick at rest counts as 1, the most there is, since standing says little of a gait.
    """
    joystick_begins = max(segment.commands[name].time[0] for name in JOYSTICK)
    first = max(segment.time[0] - SETTLING, joystick_begins)
    middles = np.arange(first + _GRID / 2, segment.time[-1], _GRID)
    length = round((SETTLING + SECONDS) / _GRID)
    if len(middles) < length:
        return []
    commands = np.array([held(segment, name, middles) for name in JOYSTICK])
    windows = sliding_window_view(commands, length, axis=1)
    variance = windows.var(axis=2).sum(axis=0)
    mean_square = np.mean(windows**2, axis=2).sum(axis=0)
    unsteadiness = np.divide(variance, mean_square, out=np.ones_like(variance), where=mean_square > 0).round(_DIGITS)
    return [(own, Stretch(segment, first + SETTLING + k * _GRID)) for k, own in enumerate(unsteadiness.tolist())]
