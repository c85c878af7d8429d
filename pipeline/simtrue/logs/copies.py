"""Logs that repeat each other, in whole or in part. Each sample counts once.

A copy may have another name, time origin, cut, rate or precision. A few moving stretches of each segment are looked up
by value among the samples of all others, which gives the shifts in time to try. At such a shift, a copy agrees to
within its rounding wherever the two overlap. Another run of the same commands does not, since it has noise of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.findings import Finding
from simtrue.logs.data import Logs, Segment, Series, seconds

Rounding = Callable[[str, int], float]
"""For a log and a column of its segments: the step, in SI, to which that was rounded when it was saved."""

_PROBE_SAMPLES = 16
"""Of a stretch that is looked up. They are enough to tell one moment of a motion from the others."""
_SEARCH_TOLERANCE = 2e-3
"""Of a channel's range. A copy that is rounded to three digits still lies this near."""
_LEAST_PROBE_TRAVEL = 5
"""In those tolerances. Standstills are alike in any log."""
_MOST_MISSES = 2
"""The nearest matches of a stretch are tried in turn. If a few are mere lookalikes, so are those further off."""
_ROUNDING_ERROR = 0.6
"""In steps: the half by which rounding moves a value, and a margin. Two runs that differ do so by a whole step."""
_SINGLE_PRECISION = 1e-6
"""Of the largest value. It covers a copy in 32 bits, or with seven digits."""
_AGREEING_SHARE = 0.99
"""Of the samples. Where the stamps were rounded too, a few are paired with their neighbours."""
_FEWEST_CHANGES = 24
"""A whole segment that changes less often could repeat another by chance."""
_FEWEST_CHANGES_IN_PART = 100
"""The same where only their ends overlap, since every shift is then another chance."""
_MOST_HELD_OUT_COPIED = 0.25
"""Of a held-out log. With more of it fitted, it is not the test that the user takes it for."""
_MOST_DIGITS = 6
_LARGEST_VALUES = 32
"""This many end in the same decimal place only if they were rounded there."""


@dataclass(frozen=True)
class _Repeat:
    """A stretch of a segment that an earlier one holds too."""

    original: str
    start: float
    end: float


def counted_once(
    logs: Logs, held_out: Mapping[str, bool], columns: Sequence[int], rounding: Rounding
) -> tuple[Logs, list[Finding]]:
    """The logs without what repeats, and a note on that. A fitted log is kept before a held-out one, then the longer.

    `held_out` says of each log to compare whether all of it is held out. `columns` are the channels to compare.
    """
    order = sorted(held_out, key=lambda log: (held_out[log], -sum(len(each.time) for each in logs[log])))
    if len(order) < 2:
        return logs, []
    segments = [segment for log in order for segment in logs[log]]
    kept: Logs = logs | {log: [] for log in order}
    originals: dict[str, str] = {}
    for segment, repeats in zip(segments, _repeats(segments, columns, rounding), strict=True):
        is_new = np.ones(len(segment.time), bool)
        for repeat in repeats:
            is_new &= (segment.time < repeat.start) | (segment.time > repeat.end)
            originals.setdefault(segment.log, originals.get(repeat.original, repeat.original))
        kept[segment.log] += segment.parts(is_new) if repeats else [segment]

    for log, original in originals.items():
        copied = 1 - seconds(kept[log]) / seconds(logs[log])
        if held_out[log] and not held_out[original] and copied > _MOST_HELD_OUT_COPIED:
            raise InputError(
                f"The held-out log {log} repeats data that is fitted, from {original}. "
                "It would prove nothing. Remove the copy, or hold out both."
            )
    return kept, [_note(originals, kept)] if originals else []


def _note(originals: Mapping[str, str], kept: Logs) -> Finding:
    pairs = (f"{'part of ' * bool(kept[log])}{log} repeats {original}" for log, original in originals.items())
    message = (
        f"Some logs hold the same recording: {listed(pairs)}. The repeats are left out, so that it counts once. "
        "Remove the copies."
    )
    return Finding("copied_logs", tuple(dict.fromkeys([*originals, *originals.values()])), message)


def decimal_step(values: Array) -> float:
    """The last decimal place of the largest values, or 0 if they have many digits. No smaller value is coarser."""
    largest = np.unique(np.abs(values[np.isfinite(values)]))[-_LARGEST_VALUES:]
    if not largest.any():
        return 0.0
    leading = 10 ** np.floor(np.log10(largest[-1]))
    largest = largest[largest >= leading] if np.sum(largest >= leading) > 2 else largest
    for step in leading / 10.0 ** np.arange(_MOST_DIGITS):
        if (np.abs(largest - step * np.round(largest / step)) <= np.finfo(np.float32).eps * largest).all():
            return float(step)
    return 0.0


def _repeats(segments: Sequence[Segment], columns: Sequence[int], rounding: Rounding) -> list[list[_Repeat]]:
    """For each segment, its stretches that an earlier one holds."""
    indexes = cache(lambda column: _Index(segments, column))
    found: list[list[_Repeat]] = [[] for _ in segments]
    for own, segment in enumerate(segments):
        column = max(columns, key=lambda column: _travel(segment.series(column).values))
        for probe in _probes(segment.series(column)):
            misses = 0
            for other, shift in indexes(column).matches(*probe):
                first, later = sorted((own, other))
                if misses == _MOST_MISSES or _is_covered(segment, found[own]):
                    break
                if segments[other].log == segment.log or _is_covered(segments[later], found[later]):
                    continue
                repeat = _repeat(segments[later], segments[first], shift if later == own else -shift, columns, rounding)
                found[later] += [repeat] if repeat else []
                misses += not repeat
    return found


def _is_covered(segment: Segment, repeats: Sequence[_Repeat]) -> bool:
    return any(repeat.start <= segment.time[0] and repeat.end >= segment.time[-1] for repeat in repeats)


def _travel(values: Array) -> float:
    return float(np.ptp(values)) if len(values) else 0.0


def _probes(series: Series) -> Iterator[tuple[Series, float]]:
    """Its first, middle and last stretch that moves, each with the tolerance. An overlap holds one of the ends."""
    count = len(series.time) // _PROBE_SAMPLES
    tolerance = _SEARCH_TOLERANCE * _travel(series.values)
    stretches = series.values[: count * _PROBE_SAMPLES].reshape(count, _PROBE_SAMPLES)
    travels = np.ptp(stretches, axis=1)
    moving = np.flatnonzero(travels > min(_LEAST_PROBE_TRAVEL * tolerance, travels.max(initial=0.0) / 2))
    for first in np.unique(moving[[0, len(moving) // 2, -1]]) * _PROBE_SAMPLES if len(moving) else ():
        yield series.select(slice(first, first + _PROBE_SAMPLES)), tolerance


class _Index:
    """One channel of all the segments, end to end in time, and in order of value."""

    def __init__(self, segments: Sequence[Segment], column: int) -> None:
        every = [segment.series(column) for segment in segments]
        spacing = 1 + max(segment.time[-1] for segment in segments) - min(segment.time[0] for segment in segments)
        self._origins = spacing * np.arange(len(segments))
        self._ends = np.cumsum([len(series.time) for series in every])
        self._time = np.concatenate([series.time + origin for series, origin in zip(every, self._origins, strict=True)])
        self._values = np.concatenate([series.values for series in every])
        self._order = np.argsort(self._values)
        self._sorted = self._values[self._order]

    def matches(self, probe: Series, tolerance: float) -> Iterator[tuple[int, float]]:
        """Each segment that has such a stretch, and what to add to the probe's times to get there; the best first."""
        lows, highs = np.searchsorted(self._sorted, [probe.values - tolerance, probe.values + tolerance])
        anchor = int(np.argmin(highs - lows))
        rows = np.sort(self._order[lows[anchor] : highs[anchor]])
        offsets = probe.time - probe.time[anchor]
        for samples in ([0, -1], slice(None)):  # the ends alone rule out most
            there = self._values[_nearest(self._time, self._time[rows, None] + offsets[samples])]
            distances = np.abs(there - probe.values[samples]).max(axis=1)
            rows, distances = rows[distances <= tolerance], distances[distances <= tolerance]
        for row in rows[np.argsort(distances, kind="stable")]:
            segment = int(np.searchsorted(self._ends, row, side="right"))
            yield segment, float(self._time[row] - self._origins[segment] - probe.time[anchor])


def _nearest(stamps: Array, times: Array) -> Array:
    after = np.clip(np.searchsorted(stamps, times), 1, len(stamps) - 1)
    return np.asarray(after - (times - stamps[after - 1] < stamps[after] - times))


def _repeat(
    copy: Segment, original: Segment, shift: float, columns: Sequence[int], rounding: Rounding
) -> _Repeat | None:
    """Where `copy`, at its times plus `shift`, lies within `original`; if every channel that both have agrees there."""
    margin = max(segment.duration / len(segment.time) for segment in (copy, original)) / 2
    repeat = _Repeat(original.log, original.time[0] - shift - margin, original.time[-1] - shift + margin)
    start, end = max(repeat.start, copy.time[0] - margin), min(repeat.end, copy.time[-1] + margin)
    changes = 0
    for column in columns:
        own, other = copy.series(column), original.series(column)
        pair = (own, Series(other.time - shift, other.values))
        inside = (series.select((series.time >= start) & (series.time <= end)) for series in pair)
        sparser, denser = sorted(inside, key=lambda series: len(series.time))
        if len(sparser.time) < 2:
            continue
        errors = np.abs(sparser.values - denser.values[_nearest(denser.time, sparser.time)])
        error = np.sort(errors)[int(_AGREEING_SHARE * len(errors))] - _SINGLE_PRECISION * np.abs(sparser.values).max()
        if error > 0 and error > _ROUNDING_ERROR * max(rounding(copy.log, column), rounding(original.log, column)):
            return None
        changes = max(changes, int(np.count_nonzero(np.diff(sparser.values))))
    is_whole = end - start >= min(copy.duration, original.duration)
    return repeat if changes >= (_FEWEST_CHANGES if is_whole else _FEWEST_CHANGES_IN_PART) else None
