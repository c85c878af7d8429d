"""Aligned logs: what the `align` stage hands to the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.logs.walks.walk import Walk
from simtrue.model.source import Motion

MIN_SAMPLES = 5
"""A segment has at least this many rows. Anything shorter is dropped."""


@dataclass(frozen=True)
class Series:
    """One channel's samples, at its own stamps."""

    time: Array
    """Seconds since the log began, ascending."""
    values: Array

    def select(self, rows: Array | slice) -> Series:
        return Series(self.time[rows], self.values[rows])

    def held_at(self, times: Array) -> Array:
        """The latest value at each time; the first one before that."""
        return np.asarray(self.values[np.maximum(np.searchsorted(self.time, times, side="right") - 1, 0)])


@dataclass(frozen=True)
class Segment:
    """A stretch of one log without a gap."""

    log: str
    time: Array
    """The stamps at which anything was measured, in seconds since the log began."""
    measured: Array
    """One row per stamp and one column per channel; NaN where a channel was not sampled."""
    commands: dict[str, Series]
    """Under a zero-order hold. They reach back before `time`, so that delays have a past to draw on."""
    walk: Walk | None = None
    """If the robot was on its feet. It spans at least the segment."""

    @property
    def duration(self) -> float:
        return float(self.time[-1] - self.time[0])

    def series(self, column: int) -> Series:
        """The samples of one measured channel."""
        values = self.measured[:, column]
        return Series(self.time, values).select(np.isfinite(values))

    def part(self, rows: slice) -> Segment:
        return replace(self, time=self.time[rows], measured=self.measured[rows])

    def parts(self, mask: Array, fewest: int = MIN_SAMPLES) -> list[Segment]:
        """Each run of rows in the mask that is long enough."""
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        return [self.part(slice(first, end)) for first, end in edges if end - first >= fewest]

    @cached_property
    def clocks(self) -> dict[str, str]:
        """For each command, the first command that has the same stamps."""
        clock_of: dict[str, str] = {}
        for name, command in self.commands.items():
            known_clocks = set(clock_of.values())
            same_stamps = (clock for clock in known_clocks if np.array_equal(self.commands[clock].time, command.time))
            clock_of[name] = next(same_stamps, name)
        return clock_of


Logs = dict[str, list[Segment]]
"""Each log's segments, by its name."""


@dataclass(frozen=True)
class Sampling:
    """How a channel was logged, measured on the data that is fitted."""

    period: float
    """The median time between samples, s."""
    jitter: float
    """The standard deviation of a stamp, s."""
    dropout: float
    """The share of samples that are missing."""
    quantum: float
    """The step between possible values; 0 if there is none."""


@dataclass(frozen=True)
class Aligned:
    """All of a robot's logs, ready to fit."""

    logs: tuple[str, ...]
    channels: tuple[str, ...]
    """The columns of every segment's `measured`."""
    weights: Array
    """What each channel's squared residuals are multiplied by."""
    columns: dict[str, str]
    """The log's column behind each channel, commands too."""
    fit: tuple[Segment, ...]
    holdout: tuple[Segment, ...]
    sampling: dict[str, Sampling]
    findings: tuple[Finding, ...]
    forces: dict[str, float] = field(default_factory=dict)
    """Each actuator's RMS force in the fit data. A fleet's units keep that of the whole, and so share their scales."""
    motions: dict[str, Motion] = field(default_factory=dict)
    """Likewise, what each joint did."""
    contacts_off: tuple[tuple[str, str], ...] = ()
    """The pairs of bodies whose contacts the fit data contradicts."""
    is_free: bool = False
    """Whether the stretches in which the robot touches something were left out of the fit data."""
    grips: dict[str, float] = field(default_factory=dict)
    """By the name of a foot's geom, or of the ground's: the least friction that the walks allow."""
    feedback: dict[str, float] = field(default_factory=dict)
    """The commands that answer to the motion: see `logs.feedback`."""
    rig_changes: str = "{}"
    """As JSON: how the rig of these segments differs from the robot's own."""
    others: tuple[Aligned, ...] = ()
    """The logs on other rigs, walks last. Apart from `logs`, `columns` and `findings`, each kind has its own fields."""
    is_balance: bool = False
    """Whether the channels are those of `walks.balance`."""
    voltage: float = 0.0
    """The mean of `input.battery` in the fit data, or 0. Every kind and every unit of a fleet has the same."""
    entries: dict[str, str] = field(default_factory=dict)
    """As JSON: how each channel is read from its column, so that advice can build on that."""

    @property
    def kinds(self) -> tuple[Aligned, ...]:
        """This one and the others, each alone."""
        return (replace(self, others=()), *self.others)

    def each(self, change: Callable[[Aligned], Aligned]) -> Aligned:
        """With every kind changed."""
        first, *others = map(change, self.kinds)
        return replace(first, others=tuple(others))

    @property
    def walk(self) -> Walk | None:
        """The first, if the segments are walks."""
        return next((segment.walk for segment in (*self.fit, *self.holdout)), None)

    @property
    def signals(self) -> tuple[str, ...]:
        """The logged channels whose bias, gain and delay act on a fit."""
        if not self.is_balance or not self.walk:
            return self.channels
        read = ("force.", f"sensor.{self.walk.accelerometer}.", f"sensor.{self.walk.gyro}.")
        return tuple(name for name in self.columns if name.startswith(read))

    @property
    def samples(self) -> Array:
        """(channel,): how many the fit data has."""
        return np.sum([np.isfinite(segment.measured).sum(axis=0) for segment in self.fit], axis=0)


def seconds(segments: Iterable[Segment]) -> float:
    """Their total duration."""
    return sum(segment.duration for segment in segments)
