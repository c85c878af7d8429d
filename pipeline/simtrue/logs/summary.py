"""What was done to the logs and seen in them, as one finding per cause."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.context import ClockOffset, LogContext, Repair
from simtrue.wording import counted

_SHOWN_LOGS = 3
"""Logs that a message names. Its subjects list them all."""


def findings_of(logs: Sequence[LogContext]) -> list[Finding]:
    """The warnings, and then the repairs."""
    offsets_by_kind: dict[bool, list[ClockOffset]] = {}
    repairs_by_cause: dict[tuple[str, str], list[Repair]] = {}
    for log in logs:
        for offset in log.clock_offsets:
            offsets_by_kind.setdefault(offset.of_commands, []).append(offset)
        for repair in log.repairs:
            repairs_by_cause.setdefault((repair.wording, repair.noun), []).append(repair)
    return [*map(clock_offset, offsets_by_kind.values()), *map(_repaired, repairs_by_cause.values())]


def _repaired(repairs: list[Repair]) -> Finding:
    logs = _distinct(repair.log for repair in repairs)
    channels = _distinct(channel for repair in repairs for channel in repair.channels)
    largest = max(repairs, key=lambda repair: repair.size)
    what_was_done = largest.wording.format(
        count=counted(sum(repair.number for repair in repairs), largest.noun),
        channels=listed(channels),
        detail=largest.detail if len(logs) == 1 else f"{largest.detail} in {largest.log}",
    )
    return Finding("repaired", (*logs, *channels), f"In {listed(logs, _SHOWN_LOGS)}, {what_was_done}.")


def clock_offset(offsets: Sequence[ClockOffset]) -> Finding:
    """A `time_offset` holds for every log, so a number is advised only where the logs agree on it."""
    logs = _distinct(offset.log for offset in offsets)
    channels = _distinct(channel for offset in offsets for channel in offset.channels)
    seconds = [offset.seconds for offset in offsets]
    if np.ptp(seconds) <= max(offset.resolution for offset in offsets):
        cure = f"time_offset: {np.median(seconds):.4f}, or time_offset: auto, under signals"
    else:
        cure = f"time_offset: auto under signals, since the offset runs from {min(seconds):.4f} to {max(seconds):.4f} s"
    message = (
        f"In {listed(logs, _SHOWN_LOGS)}, {listed(channels)} and {offsets[0].position} seem to be on different "
        f"clocks. If so, give the former {cure}."
    )
    return Finding("clock_offset", (*logs, *channels), message)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
