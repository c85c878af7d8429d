"""Readings that were taken at a steady rate, but stamped on arrival, several at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.context import LogContext

_MIN_BURSTS = 10
"""Fewer show no rate."""
_RATE_SAMPLES = 100
"""The first guess of the period is taken over this many samples at a time, which is several bursts."""
_SAME_BURST_PERIODS = 0.4
"""Samples that arrive within this many periods of each other came together."""
_MIN_SHARE_IN_BURSTS = 0.1
"""Of the samples. Jitter alone brings a few close together."""
_LONGEST_BURST_INTERVAL = 1.0
"""Seconds. No link holds readings back for longer as a rule. Such groups are separate recordings."""
_TRUE_STAMPS_RATIO = 2.0
"""If a signal changes this much more between bursts than within them, it was really sampled at those stamps."""
_STANDARD_ERRORS = 3
"""The difference must also be this many standard errors. A resting joint's few steps fall anywhere."""
_LOST_BURST = 0.75
"""A burst that is late by this share of the usual interval follows one that was lost, or a pause."""
_BLOCK_BURSTS = 10
"""Among this many bursts, one is expected to have come with next to no delay."""
_MAX_BLOCK_DELAY = 1 / 3
"""In periods. If a block's promptest burst is later than this, the count of samples does not tell the time."""
_STEADY_BLOCKS = 0.75
"""The share of the blocks that must be that prompt. In a few, every burst is late by chance."""
_MOST_ROWS = 0.9
"""Channels that have this share of their rows in common came in the same messages."""


def restamped(log: LogContext, time: Array, values: Mapping[str, Array], measured: list[str]) -> dict[str, Array]:
    """For each channel, the time of each row: when it was measured, if it came in a burst, and else `time`.

    Commands move only with readings whose rows they share. By themselves, they may really be sent in bursts.
    """
    stamps = dict.fromkeys(values, time)
    is_sampled = {name: np.isfinite(column) & np.isfinite(time) for name, column in values.items()}
    for readings, in_message in _messages({name: is_sampled[name] for name in measured if name in values}):
        rows = np.flatnonzero(in_message)
        rows = rows[np.argsort(time[rows], kind="stable")]
        starts = _burst_starts(time[rows])
        if starts is None or any(_has_true_stamps(values[name][rows], time[rows], starts) for name in readings):
            continue
        mended = time.copy()
        mended[rows] = _steady_stamps(time[rows], starts)
        commands = [name for name in values if name not in measured and _same_rows(is_sampled[name], in_message)]
        stamps |= dict.fromkeys([*readings, *commands], mended)
        log.report_repair(
            "spread {count} of {channels} back over the time in which they were measured: "
            "they were stamped on arrival, up to {detail}",
            int((np.diff(starts, append=len(rows)) > 1).sum()),
            "burst",
            *readings,
            *commands,
            detail=f"{np.nanmax(time - mended):.3g} s late",
            size=float(np.nanmax(time - mended)),
        )
    return stamps


def _messages(is_sampled: dict[str, Array]) -> Iterator[tuple[list[str], Array]]:
    """Each group of channels that are logged in the same rows, with a mask of these rows."""
    counts = {name: int(mask.sum()) for name, mask in is_sampled.items()}
    left = sorted(filter(counts.__getitem__, counts), key=lambda name: -counts[name])
    while left:
        densest = is_sampled[left[0]]
        group = [name for name in left if (is_sampled[name] & densest).sum() >= _MOST_ROWS * counts[name]]
        left = [name for name in left if name not in group]
        yield group, np.logical_or.reduce([is_sampled[name] for name in group])


def _same_rows(first: Array, second: Array) -> bool:
    return bool((first & second).sum() >= _MOST_ROWS * (first | second).sum())


def _burst_starts(arrivals: Array) -> Array | None:
    """The first sample of each burst, or None if the samples came one by one."""
    span = min(_RATE_SAMPLES, len(arrivals) // 2)
    if span < _MIN_BURSTS:
        return None
    rough_period = np.median(arrivals[span:] - arrivals[:-span]) / span
    follows_at_once = np.diff(arrivals) < _SAME_BURST_PERIODS * rough_period
    starts = np.flatnonzero(np.append(True, ~follows_at_once))
    sizes = np.diff(starts, append=len(arrivals))
    if follows_at_once.mean() < _MIN_SHARE_IN_BURSTS or (sizes > 1).sum() < _MIN_BURSTS:
        return None
    return starts if np.median(np.diff(arrivals[starts])) <= _LONGEST_BURST_INTERVAL else None


def _has_true_stamps(values: Array, arrivals: Array, starts: Array) -> bool:
    """Whether the signal changes much less within bursts than between them. That also holds for copied rows."""
    steps = np.abs(np.diff(values))
    _, follows_loss = _period_and_losses(arrivals, starts)
    between = steps[starts[1:][~follows_loss] - 1]
    within = np.delete(steps, starts[1:] - 1)
    between = between[np.isfinite(between)]
    within = within[np.isfinite(within)]
    if not len(within) or not len(between):
        return False
    standard_error = np.sqrt(between.var() / len(between) + within.var() / len(within))
    least_excess = max((_TRUE_STAMPS_RATIO - 1) * within.mean(), _STANDARD_ERRORS * standard_error)
    return bool(between.mean() - within.mean() > least_excess)


def _period_and_losses(arrivals: Array, starts: Array) -> tuple[float, Array]:
    """The sensor's period, and for each burst but the first, whether samples are missing before it."""
    intervals = np.diff(arrivals[starts])
    sizes = np.diff(starts, append=len(arrivals))[1:]
    lateness = intervals - sizes * np.median(intervals / sizes)
    follows_loss = lateness > _LOST_BURST * np.median(intervals)
    return float(intervals[~follows_loss].sum() / sizes[~follows_loss].sum()), follows_loss


def _steady_stamps(arrivals: Array, starts: Array) -> Array:
    """When each sample was measured, given that the last of a burst is fresh but for a delay of 0 or more.

    With P the period, the sample k places before the end of a burst that arrives at T gets T − k P. Over a stretch
    in which nothing was lost, T is taken from the sensor's clock, and so freed of the link's jitter.
    """
    period, follows_loss = _period_and_losses(arrivals, starts)
    sizes = np.diff(starts, append=len(arrivals))
    lasts = starts + sizes - 1
    ends = arrivals[starts]
    for first, end in itertools.pairwise([0, *(np.flatnonzero(follows_loss) + 1), len(starts)]):
        ends[first:end] = _without_jitter(lasts[first:end], ends[first:end], period)
    spacings = np.minimum(period, np.diff(ends, prepend=-np.inf) / sizes)  # so that bursts never overlap
    places_before_end = np.repeat(lasts, sizes) - np.arange(len(arrivals))
    return np.asarray(np.repeat(ends, sizes) - places_before_end * np.repeat(spacings, sizes))


def _without_jitter(counts: Array, arrivals: Array, period: float) -> Array:
    """The line a + b × count that runs under the arrivals, through the promptest of each block of bursts.

    Where no line does, since single samples were lost or the rate wanders, the arrivals are returned as they are.
    """
    blocks = np.array_split(np.arange(len(counts)), max(len(counts) // _BLOCK_BURSTS, 1))
    if len(blocks) < 2:
        return arrivals
    delays = arrivals - np.polyval(np.polyfit(counts, arrivals, 1), counts)
    promptest = [block[np.argmin(delays[block])] for block in blocks]
    line = np.polyval(np.polyfit(counts[promptest], arrivals[promptest], 1), counts)
    line += (arrivals - line).min()
    is_steady = np.quantile((arrivals - line)[promptest], _STEADY_BLOCKS) <= _MAX_BLOCK_DELAY * period
    return np.asarray(line) if is_steady else arrivals
