"""One fixed value among a joint's real readings, as when a second node publishes zeros on the same topic."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.logs import joints
from simtrue.logs.context import LogContext

_MIN_LEAPS = 5
"""Spikes do not land on exactly the same value this often."""
_LEAP_STEPS = 2
"""A leap is larger than this many of the steps around it. A bounce off a stop is no larger than one."""
_LEAP_NOISES = 5
"""It is also larger than this many times the signal's roughness, so that the noise's tail is none."""
_ROUGHNESS_QUANTILE = 0.9
"""Of the distances from the mean of the two neighbours."""
_BRIEF_PERIODS = 3
"""Real readings this many of their periods apart ran on around the value. Further apart, the joint may have rested."""
_MIN_BRIEF_SHARE = 0.8
"""Of the leaps. A joint that is sampled slowly also leaps to a stop, but mostly stays there."""
_MIN_LEVELS = 3
"""With fewer other values than this, it cannot be told which of them are the real ones."""


@dataclass(frozen=True)
class _Placeholders:
    """Rows that hold a channel's placeholder."""

    certain: Array
    """The joint was clearly elsewhere."""
    suspect: Array
    """Those, and all others but where the joint rested at that very value."""


def without_placeholders(
    log: LogContext, time: Array, values: Mapping[str, Array], measured: list[str]
) -> dict[str, Array]:
    """The columns, with NaN for each placeholder.

    Only a position proves one, since it cannot leap. Other readings lose those rows if they too hold one value there.
    """
    cleaned = dict(values)
    if not log.settings.remove_spikes:
        return cleaned
    readings = [name for name in measured if name in values]
    for position in readings:
        channel = log.source.channels[position]
        if channel.quaternion or not channel.state or channel.state[0] != "qpos":
            continue
        found = _find(time, cleaned[position], joints.coarsest_count(channel))
        if found is None:
            continue
        for name in readings:
            rows = _rows_of_one_value(cleaned[name], found)
            if len(rows):
                cleaned[name] = cleaned[name].copy()
                cleaned[name][rows] = np.nan
                log.report_repair(
                    "dropped {count} of {channels} with one fixed value among the real readings. "
                    "A second publisher may be on the same topic: stop it when you record",
                    len(rows),
                    "sample",
                    name,
                )
    return cleaned


def _rows_of_one_value(column: Array, found: _Placeholders) -> Array:
    """The suspect rows that hold the value which the column has in every certain row, unless it has no other."""
    held = column[found.certain]
    held = held[np.isfinite(held)]
    if len(held) < _MIN_LEAPS or np.ptp(held) or np.ptp(column[np.isfinite(column)]) == 0:
        return found.suspect[:0]
    return np.asarray(found.suspect[column[found.suspect] == held[0]])


def _find(time: Array, column: Array, count: float) -> _Placeholders | None:
    """`count` is the coarsest step that the sensor may have."""
    rows = np.flatnonzero(np.isfinite(time) & np.isfinite(column))
    rows = rows[np.argsort(time[rows], kind="stable")]
    if len(rows) < 2 * _MIN_LEAPS:
        return None
    value = _most_leapt_to(column[rows])
    is_value = column[rows] == value
    real = column[rows[~is_value]]
    real_time = time[rows[~is_value]]
    if is_value.sum() < _MIN_LEAPS or len(np.unique(real)) < _MIN_LEVELS:
        return None

    following = np.cumsum(~is_value)[is_value]  # for each sample of the value, the next real one
    earlier, before, after, later = (np.clip(following + shift, 0, len(real) - 1) for shift in (-2, -1, 0, 1))
    nearby_step = np.abs(np.diff(real[[earlier, before, after, later]], axis=0)).max(axis=0)
    roughness = np.quantile(np.abs(np.diff(real, 2)) / 2, _ROUGHNESS_QUANTILE)
    distance = np.minimum(np.abs(real[before] - value), np.abs(real[after] - value))
    is_leap = distance > np.maximum(_LEAP_STEPS * nearby_step, max(_LEAP_NOISES * roughness, count))
    mean_period = np.ptp(real_time) / (len(real) - 1)
    is_brief = (before < after) & (real_time[after] - real_time[before] <= _BRIEF_PERIODS * mean_period)

    is_certain = is_leap & is_brief
    brief_leaps = len(np.unique(following[is_certain]))
    if brief_leaps < max(_MIN_LEAPS, _MIN_BRIEF_SHARE * len(np.unique(following[is_leap]))):
        return None
    return _Placeholders(certain=rows[is_value][is_certain], suspect=rows[is_value][is_leap | is_brief])


def _most_leapt_to(values: Array) -> float:
    """The value with the largest sum of the steps onto it and off it."""
    levels, level_of_sample = np.unique(values, return_inverse=True)
    steps = np.abs(np.diff(values))
    travel = np.bincount(level_of_sample, weights=np.append(steps, 0) + np.append(0, steps))
    is_recurrent = np.bincount(level_of_sample) >= _MIN_LEAPS
    return float(levels[np.argmax(travel * is_recurrent)])
