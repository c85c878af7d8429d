"""Channels that were stamped by different clocks.

A joint's velocity and its servo's command show the same motion as its position. The shift at which they match it
best estimates the offset between their clocks.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue.errors import InputError, listed
from simtrue.logs import joints
from simtrue.logs.context import ClockOffset, LogContext
from simtrue.logs.correlation import MAX_POINTS, best_shift
from simtrue.logs.data import Series
from simtrue.logs.repair import period
from simtrue.logs.runs import Run
from simtrue.model.channels import Channel
from simtrue.model.source import Source

_MIN_SAMPLES = 50
"""Shorter signals correlate by chance."""
_MIN_VELOCITY_CORRELATION = 0.8
"""Below this, a velocity does not show its position's motion, and their shift means nothing."""
_MIN_COMMAND_CORRELATION = 0.6
"""The same for a command. It is lower, because the servo's response is only roughly known before the fit."""
_RESOLUTION_PERIODS = 2
"""An offset within this many periods of the slower signal could come from the sampling alone."""
_SLOWEST_SENSOR = 0.05
"""Seconds. A filter or a bus may put a velocity and a position this far apart. That is a sensor's delay."""
_MAX_MISMATCH_LEFT = 0.5
"""Undoing a clock's offset leaves less than this share of 1 − correlation. A servo that trails through a long lag, a
slew limit or play is no pure shift: in simulation, shifting it left 0.6 or more."""
_SLOWEST_SERVO = 0.3
"""Seconds. A position that trails the model's by more is put down to the clocks."""
_LARGEST_SERVO_LEAD = _SLOWEST_SERVO / 3
"""Seconds. So is one that leads the model's by more than this."""
_DIFFERENCE_HALF_WIDTH = 0.01
"""Seconds either side over which a position is differenced, so that its noise does not swamp the rate."""


@dataclass(frozen=True)
class _Offset:
    channel: str
    position: str
    """The channel that it was compared with."""
    seconds: float
    """To add to the channel's stamps."""
    resolution: float
    """Seconds, by the sampling."""
    is_significant: bool
    """Whether it is more than the sampling, a sensor's delay or a servo's response could explain."""


def on_one_clock(
    log: LogContext,
    run: Run,
    logged: Run,
    run_start: float,
    time_offsets: Mapping[str, float | str],
    usable: float,
) -> Run:
    """The run from `run_start` on, with each channel moved by its `time_offset`.

    Channels with `time_offset: auto` share one estimate, from the run's first `usable` seconds. An offset elsewhere is
    reported, and left. `logged` is the run before it was cleaned: channels that were logged at the same stamps have
    one clock.
    """
    run = {name: _shifted(series, run_start + _given_seconds(time_offsets[name])) for name, series in run.items()}
    automatic = [name for name in run if time_offsets[name] == "auto"]
    offsets = _estimate_offsets(log.source, run, logged, time_offsets)
    if automatic:
        head = {name: series.select(series.time <= series.time[0] + usable) for name, series in run.items()}
        in_head = _estimate_offsets(log.source, head, logged, time_offsets)
        seconds = _shared_offset(log, automatic, in_head)
        positions = [head[offset.position].time for offset in in_head if offset.channel in automatic]
        log.clock_spans.extend((float(time[0]), float(time[-1])) for time in positions)
        run |= {name: _shifted(run[name], seconds) for name in automatic}
        wording = "moved the stamps of {channels} by {detail}, as the signals suggest"
        log.report_repair(wording, 1, "run", *automatic, detail=f"{seconds:+.4f} s", size=abs(seconds))

    channels = log.source.channels
    uncorrected = [offset for offset in offsets if offset.channel not in automatic]
    for of_commands in (False, True):
        alike = [offset for offset in uncorrected if channels[offset.channel].is_command == of_commands]
        _warn_if_most_are_off(log, alike, of_commands)
    return run


def _given_seconds(time_offset: float | str) -> float:
    return time_offset if isinstance(time_offset, float) else 0.0


def _shifted(series: Series, seconds: float) -> Series:
    return Series(series.time + seconds, series.values) if seconds else series


def _shared_offset(log: LogContext, names: list[str], offsets: list[_Offset]) -> float:
    estimates = [offset.seconds for offset in offsets if offset.channel in names]
    if not estimates:
        raise InputError(
            f"{log.label}: the clock of {listed(names)} cannot be estimated. 'time_offset: auto' needs a "
            "velocity or a servo's command that matches its joint's position, in the part of the log that is not "
            "held out. Give it in seconds."
        )
    return float(np.median(estimates))


def _warn_if_most_are_off(log: LogContext, offsets: list[_Offset], of_commands: bool) -> None:
    """Channels of one kind are taken to share a clock, so a minority that is off has some other cause."""
    significant = [offset for offset in offsets if offset.is_significant]
    if len(significant) <= len(offsets) / 2:
        return
    log.clock_offsets.append(
        ClockOffset(
            log=log.name,
            channels=tuple(offset.channel for offset in significant),
            position=significant[0].position,
            seconds=float(np.median([offset.seconds for offset in significant])),
            resolution=max(offset.resolution for offset in significant),
            of_commands=of_commands,
        )
    )


def _estimate_offsets(source: Source, run: Run, logged: Run, time_offsets: Mapping[str, float | str]) -> list[_Offset]:
    """For each velocity and servo command, against its joint's position: if asked for, or if their stamps differ."""
    position_at = _positions_by_address(source, run)
    offsets = []
    for name, series in run.items():
        channel = source.channels.get(name)
        if channel is None:
            continue
        joint = _joint_shown_by(source, channel)
        if joint is None or not source.is_scalar(joint):
            continue
        position = position_at.get(source.model.jnt_qposadr[joint])
        if position is None or min(len(series.time), len(run[position].time)) < _MIN_SAMPLES:
            continue
        moved_alike = time_offsets[name] != "auto" and time_offsets[name] == time_offsets[position]
        if moved_alike and _share_stamps(logged[name], logged[position]):
            continue
        if channel.is_command:
            offset = _command_offset(source, run, name, position, joint)
        else:
            offset = _velocity_offset(run, name, position)
        if offset:
            offsets.append(offset)
    return offsets


def _share_stamps(first: Series, second: Series) -> bool:
    """Whether every stamp of the sparser signal is also one of the denser."""
    sparser, denser = sorted((first.time, second.time), key=len)
    nearest = np.minimum(np.searchsorted(denser, sparser), len(denser) - 1)
    return np.array_equal(denser[nearest], sparser)


def _positions_by_address(source: Source, run: Run) -> dict[int, str]:
    """The run's channel for each entry of `qpos` that it has."""
    positions = {}
    for name in run:
        channel = source.channels.get(name)
        if channel and channel.state and channel.state[0] == "qpos":
            positions[channel.state[1]] = name
    return positions


def _joint_shown_by(source: Source, channel: Channel) -> int | None:
    """The joint of a velocity, or of a servo's command."""
    if channel.state and channel.state[0] == "qvel":
        return int(source.model.dof_jntid[channel.state[1]])
    if joints.is_main_command(channel):
        return source.servo_joint(channel.owner)
    return None


def _velocity_offset(run: Run, velocity: str, position: str) -> _Offset | None:
    resolution = _resolution(run[velocity], run[position])
    delay = max(_SLOWEST_SENSOR, resolution)
    shift = best_shift(_central_difference(run[position]), run[velocity])
    if shift.correlation > _MIN_VELOCITY_CORRELATION:
        return _Offset(velocity, position, -shift.seconds, resolution, is_significant=abs(shift.seconds) > delay)
    return None


def _command_offset(source: Source, run: Run, command: str, position: str, joint: int) -> _Offset | None:
    predicted = _predicted_position(source, source.channels[command].owner, joint, run[command])
    resolution = _resolution(run[command], run[position])
    largest_lead = max(_LARGEST_SERVO_LEAD, resolution)
    shift = best_shift(run[position], predicted, plausible=(-_SLOWEST_SERVO, largest_lead))
    if shift.correlation > _MIN_COMMAND_CORRELATION:
        servo_explains_it = -_SLOWEST_SERVO < shift.seconds < largest_lead
        is_pure_shift = 1 - shift.correlation < _MAX_MISMATCH_LEFT * (1 - shift.plausible_correlation)
        return _Offset(command, position, -shift.seconds, resolution, is_pure_shift and not servo_explains_it)
    return None


def _resolution(first: Series, second: Series) -> float:
    return _RESOLUTION_PERIODS * max(period(first.time), period(second.time))


def _central_difference(position: Series) -> Series:
    """(x[i+k] − x[i−k]) / (t[i+k] − t[i−k]), stamped halfway between the two."""
    widest = len(position.time) // 4  # leaves half of a brief stretch's samples
    half_width = max(1, min(round(_DIFFERENCE_HALF_WIDTH / period(position.time)), widest))
    earlier = position.select(slice(None, -2 * half_width))
    later = position.select(slice(2 * half_width, None))
    rate = (later.values - earlier.values) / (later.time - earlier.time)
    return Series((later.time + earlier.time) / 2, rate)


def _predicted_position(source: Source, actuator: int, joint: int, command: Series) -> Series:
    """Roughly the position that the command would give, so that the servo's own lag is not taken for the clock's.

    The centred command is filtered by the servo's frequency response H: x = F⁻¹(H · F(u)). It is padded to twice its
    length, so that its end does not wrap round to its start.
    """
    points = min(2 * len(command.time), MAX_POINTS)
    grid = np.linspace(command.time[0], command.time[-1], points)
    centred = np.interp(grid, command.time, command.values - command.values.mean())
    padded_length = 2 * points
    frequencies = np.fft.rfftfreq(padded_length, grid[1] - grid[0])
    response = source.servo_response(actuator, joint, frequencies)
    filtered = np.fft.irfft(np.fft.rfft(centred, padded_length) * response)
    return Series(grid, filtered[:points])
