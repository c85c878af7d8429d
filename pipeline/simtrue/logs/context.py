"""The log that is being aligned, and the record of what was done to it and seen in it."""

from __future__ import annotations

from dataclasses import dataclass, field

from simtrue.model.source import Source
from simtrue.settings.schema import Align


@dataclass(frozen=True)
class Repair:
    """One repair of one log. Those with the same `wording` and `noun` have one cause, and make one finding."""

    log: str
    wording: str
    """What was done. `{count}`, `{channels}` and `{detail}` are filled in for all such repairs together."""
    number: int
    noun: str
    """What `number` counts."""
    channels: tuple[str, ...]
    detail: str
    size: float
    """The `detail` of the largest repair is the one that is quoted."""


@dataclass(frozen=True)
class ClockOffset:
    """Channels of one log that seem to be on another clock than the positions, and were left there."""

    log: str
    channels: tuple[str, ...]
    position: str
    """One of the channels that they were compared with."""
    seconds: float
    """To add to their stamps."""
    resolution: float
    """Seconds. Estimates that differ by less are of the same offset."""
    of_commands: bool


@dataclass(frozen=True)
class Turns:
    """By how many full turns a limited hinge reads too high in one run; 0 where it reads right."""

    log: str
    channel: str
    number: int
    command: str | None = None
    """Its servo's command, if that is off by as much."""


@dataclass(frozen=True)
class LogContext:
    name: str
    label: str
    """The log's file, as an error names it."""
    source: Source
    settings: Align
    fitted_share: float = 1.0
    """Of its duration. The rest is held out."""
    counts: dict[str, float] = field(default_factory=dict)
    """By measured channel: what a step of 1 in its column stands for, in SI."""
    clock_spans: list[tuple[float, float]] = field(default_factory=list)
    """The stretches from which a clock's offset was estimated, in seconds since the log began. None is held out."""
    repairs: list[Repair] = field(default_factory=list)
    clock_offsets: list[ClockOffset] = field(default_factory=list)
    turns: list[Turns] = field(default_factory=list)
    overflows: dict[str, int] = field(default_factory=dict)
    """The channels that overflow beyond repair, with the bits of their integers."""

    def report_repair(
        self, wording: str, number: int, noun: str, *channels: str, detail: str = "", size: float = 0.0
    ) -> None:
        self.repairs.append(Repair(self.name, wording, number, noun, channels, detail, size))
