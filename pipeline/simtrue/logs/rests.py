"""Where the robot rests. A standstill says little of its dynamics, and any model predicts it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs import joints, repair
from simtrue.logs.data import Logs, Segment, Series, seconds
from simtrue.model.channels import Channel

_REST = 5.0
"""Seconds. A shorter pause, as after a step, is part of the motion. As much is kept of each longer one,
and less is not worth leaving out."""
_RESTS_PER_SEGMENT = 4
"""In a short segment, a pause counts if it lasts this fraction of it."""
_BLOCKS_PER_REST = 21
"""A rest's ends are found to within one of these."""
_NOISES = 12
"""White noise spans under this many standard deviations, over any number of samples that a rest has."""
_FLICKER = 2.5
"""Steps of a sensor. Its last digit may flicker to either side."""
_LEAST_TRAVEL = 0.2
"""Of the coarsest count of an encoder: 2 mrad or 0.2 mm. A robot at rest may shake or settle by as much."""
_LEAST_SHARE = 0.01
"""The same for what is no position, as a share of its range."""
_MOSTLY = 0.5
"""Rest that fills more of a log outweighs its motion in every mean."""


def is_moving(time: Array, readings: Mapping[Channel, Series]) -> Array:
    """At each time. The positions tell, or where there are none, the other readings."""
    sampled = {channel: series for channel, series in readings.items() if len(series.time) > 1}
    positions = {channel: series for channel, series in sampled.items() if _is_position(channel)}
    return _changes(time, [(series, _stillness(channel, series)) for channel, series in (positions or sampled).items()])


def moving_rows(segment: Segment, channels: Sequence[Channel]) -> Array:
    return is_moving(segment.time, {channel: segment.series(column) for column, channel in enumerate(channels)})


def _is_position(channel: Channel) -> bool:
    return bool(channel.state and channel.state[0] == "qpos")


def _stillness(channel: Channel, series: Series) -> float:
    """The range within which the reading of a robot at rest stays."""
    if not _is_position(channel):
        return _stillness_of(series.values)
    steps = np.abs(np.diff(series.values))
    count = joints.coarsest_count(channel)
    quantum = steps[steps > 0].min(initial=count)
    return float(max(_NOISES * repair.white_noise(series.values), _FLICKER * quantum, _LEAST_TRAVEL * count))


def _stillness_of(values: Array) -> float:
    return float(max(_NOISES * repair.white_noise(values), _LEAST_SHARE * np.ptp(values)))


def _changes(time: Array, signals: Sequence[tuple[Series, float]]) -> Array:
    """At each time, whether it lies in no stretch of a rest's length over which each signal stays within its range."""
    if len(time) < 2:
        return np.zeros(len(time), bool)
    block = min(_REST, np.ptp(time) / _RESTS_PER_SEGMENT) / _BLOCKS_PER_REST
    blocks = ((time - time[0]) / block).astype(int)
    edges = time[0] + block * np.arange(blocks[-1] + 1)
    is_still = np.ones(len(edges), bool)
    for series, stillness in signals:
        firsts = np.maximum(np.searchsorted(series.time, edges, side="right") - 1, 0)
        highs = ndimage.maximum_filter1d(np.maximum.reduceat(series.values, firsts), _BLOCKS_PER_REST)
        lows = ndimage.minimum_filter1d(np.minimum.reduceat(series.values, firsts), _BLOCKS_PER_REST)
        is_still &= highs - lows <= stillness
        if not is_still.any():
            break
    return np.asarray(~ndimage.maximum_filter1d(is_still, _BLOCKS_PER_REST)[blocks])


def without_long_rests(logs: Logs, channels: Sequence[Channel]) -> tuple[Logs, list[Finding]]:
    """Of a log that is mostly rest, only the motion and the moments around it stay. Says what was left out.

    Where a command changes it is no rest, even if nothing moves: that bounds the friction.
    """
    moving = {log: [moving_rows(segment, channels) for segment in segments] for log, segments in logs.items()}
    if not any(rows.any() for own in moving.values() for rows in own):
        return logs, []
    kept = dict(logs)
    for log, segments in logs.items():
        if segments and np.concatenate(moving[log]).mean() < 1 - _MOSTLY:
            kept[log] = [part for each in zip(segments, moving[log], strict=True) for part in _around_motion(*each)]
    lost = {log: lost for log in logs if (lost := seconds(logs[log]) - seconds(kept[log])) > 0}
    if not lost:
        return logs, []
    message = (
        f"The robot rests for most of {listed(lost, 3)}, so {sum(lost.values()):.0f} s in which nothing changes are "
        "left out."
    )
    return kept, [Finding("at_rest", tuple(lost), message)]


def _around_motion(segment: Segment, moving: Array) -> list[Segment]:
    """A segment in which nothing changes keeps its beginning, which still shows a pose and the sensors' noise."""
    time = segment.time
    held = [Series(time, command.held_at(time)) for command in segment.commands.values()]
    active = time[moving | _changes(time, [(series, _stillness_of(series.values)) for series in held])]
    first, end = np.searchsorted(active, [time - _REST / 2, time + _REST / 2])
    is_kept = end > first if len(active) else time <= time[0] + _REST
    return segment.parts(is_kept) if segment.duration * np.mean(~is_kept) > _REST else [segment]
