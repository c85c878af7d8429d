"""Leaving out the times at which a drone is on the ground, whose force is not logged and would pass for thrust."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.findings import Finding
from simtrue.job import Job
from simtrue.logs.context import LogContext
from simtrue.logs.data import Logs, Segment
from simtrue.logs.flights.craft import CELL, Craft, command_of, craft_of, track_of
from simtrue.logs.flights.resting import resting
from simtrue.logs.rigs import logs_by_rig
from simtrue.model.rig import rigged
from simtrue.settings import RigChanges

_MARGIN = 1.0
"""Seconds to each side, in which the craft tips, bounces or rides on its own downwash."""


def airborne(
    job: Job, logs: Logs, contexts: Sequence[LogContext], channels: Sequence[str]
) -> tuple[Logs, list[Finding]]:
    """The logs as they are, unless rotors carry the robot on their rig."""
    if not craft_of(contexts[0].source):
        return logs, []
    labels = {log.name: log.label for log in contexts}
    flights = dict(logs)
    lost: list[Segment] = []
    for changes, names in logs_by_rig(job, logs).items():
        _, source = rigged(job.bundle.lean, RigChanges.model_validate_json(changes).applied_to(job.settings.rig))
        craft = craft_of(source)
        for name in names:
            if craft and all(command_of(craft, rotor) in logs[name][0].commands for rotor in craft.lifts):
                flights[name], on_the_ground = _split_log(craft, channels, logs[name])
                lost += on_the_ground
                if not flights[name]:
                    raise _never_flies(craft, name, labels)
    return flights, [_finding(lost)] if lost else []


def _split_log(craft: Craft, channels: Sequence[str], segments: list[Segment]) -> tuple[list[Segment], list[Segment]]:
    """The parts in the air, and the others."""
    tracks = [track_of(craft, channels, segment) for segment in segments]
    masks = resting(tracks, craft.source.size)
    rests = np.concatenate([track.time[mask] for track, mask in zip(tracks, masks, strict=True)])
    if not len(rests):
        return segments, []
    flown, lost = [], []
    for segment in segments:
        is_near = _distance(segment.time, rests) < _MARGIN + CELL / 2
        flown += segment.parts(~is_near)
        lost += segment.parts(is_near, fewest=1)
    return flown, lost


def _distance(times: Array, others: Array) -> Array:
    """From each of `times` to the nearest of `others`, which ascend."""
    padded = np.concatenate([[-np.inf], others, [np.inf]])
    after = np.searchsorted(padded, times)
    return np.asarray(np.minimum(times - padded[after - 1], padded[after] - times))


def _never_flies(craft: Craft, log: str, labels: Mapping[str, str]) -> InputError:
    body = craft.source.model.body(craft.body).name
    return InputError(
        f"{labels[log]}: in the log {log}, the rotors never carry the robot for more than a moment, so there is no "
        "flight to fit. Remove the log. If it is from a stand, write in params.yaml, "
        f"conditions: {{{log}: {{rig: {{fix: [{body}]}}}}}}. If it did fly, check how signals scales ctrl.*."
    )


def _finding(lost: Sequence[Segment]) -> Finding:
    times = listed([f"{part.time[0]:.1f} to {part.time[-1]:.1f} s of {part.log}" for part in lost])
    message = (
        f"The robot is on the ground, takes off or lands at {times}. The ground's force would pass for thrust, "
        "so those times are neither fitted nor judged."
    )
    return Finding("on_the_ground", tuple(dict.fromkeys(part.log for part in lost)), message)
