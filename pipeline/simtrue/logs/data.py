"""Aligned logs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding


@dataclass(frozen=True)
class Series:
    time: Array
    """Seconds since the log began, ascending."""
    values: Array


@dataclass(frozen=True)
class Segment:
    """A stretch of one log without a gap."""

    log: str
    time: Array
    """The stamps at which anything was measured, in seconds since the log began."""
    measured: Array
    """One row per stamp and one column per channel; NaN where a channel was not sampled."""
    commands: dict[str, Series]
    """Each value holds until the next. They reach back before `time`, so that delays have a past to draw on."""

    @property
    def duration(self) -> float:
        return float(self.time[-1] - self.time[0])

    @cached_property
    def clocks(self) -> dict[str, str]:
        """For each command, the first that has the same stamps."""
        found: dict[str, str] = {}
        for name, command in self.commands.items():
            alike = (other for other in set(found.values()) if np.array_equal(self.commands[other].time, command.time))
            found[name] = next(alike, name)
        return found


@dataclass(frozen=True)
class Sampling:
    """How a channel was logged, measured on the data that is fitted."""

    period: float
    jitter: float
    """The standard deviation of a stamp, s."""
    dropout: float
    """The share of samples that are missing."""
    quantum: float
    """The step between possible values; 0 if there is none."""


@dataclass(frozen=True)
class Aligned:
    logs: tuple[str, ...]
    channels: tuple[str, ...]
    """The columns of every segment's `measured`."""
    weights: Array
    columns: dict[str, str]
    """The log's column behind each channel, commands too."""
    fit: tuple[Segment, ...]
    holdout: tuple[Segment, ...]
    sampling: dict[str, Sampling]
    findings: tuple[Finding, ...]


def seconds(segments: tuple[Segment, ...]) -> float:
    return sum(segment.duration for segment in segments)
