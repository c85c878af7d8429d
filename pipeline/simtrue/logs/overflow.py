"""Readings that overflow their integer, or that are signed and were read as unsigned.

Either way a reading is right but for whole multiples of its word, W = 2ⁿ counts. It spans less than W, and leaps by
about W where it wraps. That is repaired only if the signal then runs on as smoothly as it does elsewhere.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs import joints, turns
from simtrue.logs.context import LogContext
from simtrue.logs.data import Series
from simtrue.logs.repair import FULL_TURN
from simtrue.logs.runs import Run
from simtrue.model.channels import Channel

_WORD_BITS = (8, 16, 24, 32)
_ENCODER_BITS = range(8, 33)
"""A position also wraps with its encoder, as one on the motor does at each turn of that."""
_LEAP = 0.5
"""Of the word. A larger step is a wrap."""
_LEAST_BITS_IF_ROUGH = 16
"""A coarse sensor's readings may span a smaller word by chance."""
_FEWEST_LEVELS = 20
"""A signal with fewer values may be a switch, and shows no count."""
_ROUGHNESS = 2
"""At a wrap, the second difference may be this many times the largest elsewhere."""
_GRID_TOLERANCE = 0.1
"""In counts. It allows for single precision, and for a few decimals."""
_MOST_DECIMALS = 4
"""Of a count, as where milliradians are logged as radians."""
_NEAR_LEVELS = 20
"""Counts. Neighbouring values further apart are not tested, since the error of the first guess grows with them."""
_CLEAR = 0.25
"""Of the word. What a reading should be must be known this well, to choose among its multiples."""
_SAME_AS_A_TURN = 0.01
_NEARLY_FULL = 0.97
_MOST_AT_ENDS = 0.01
"""The share of the samples at either extreme. With more, the sensor saturates."""


def without_overflow(log: LogContext, name: str, run: Run) -> Series:
    """A hinge whose word is a full turn is left to be unwrapped as an angle."""
    series, channel = run[name], log.source.channels[name]
    steps = np.diff(series.values, prepend=series.values[0])
    if np.abs(steps).max() <= _LEAP * np.ptp(series.values) or len(np.unique(series.values)) < _FEWEST_LEVELS:
        return series
    is_position = bool(channel.state and channel.state[0] == "qpos")
    for bits, count in _words(series.values, log.counts.get(name, 1.0), _ENCODER_BITS if is_position else _WORD_BITS):
        word = count * 2**bits
        wraps = np.where(np.abs(steps) > _LEAP * word, -np.sign(steps), 0.0)
        if not wraps.any() or (is_position and abs(word / FULL_TURN - 1) < _SAME_AS_A_TURN):
            continue
        mended = Series(series.time, series.values + word * np.cumsum(wraps))
        is_smooth = _runs_on_smoothly(mended.values, wraps != 0, count, word)
        words_off = _words_off(log, channel, mended, word, run) if is_smooth else None
        if words_off is not None:
            wording = "unwrapped {channels} at {count} of an integer of {detail}"
            log.report_repair(wording, int(np.count_nonzero(wraps)), "overflow", name, detail=f"{bits} bits", size=bits)
            return Series(series.time, mended.values - word * words_off)
        if is_smooth or (
            channel.state and bits in _WORD_BITS and bits >= _LEAST_BITS_IF_ROUGH and _fills(series.values, word)
        ):
            log.overflows[name] = bits
    return series


def _words(values: Array, raw_count: float, sizes: Sequence[int]) -> Iterator[tuple[int, float]]:
    """The bits and the count of each word that the values just fit: in a decimal place, or on their own grid."""
    spacings = np.diff(np.unique(values))
    near = spacings[spacings < _NEAR_LEVELS * spacings.min()]
    grids = [(raw_count / 10**decimals, spacings) for decimals in range(_MOST_DECIMALS + 1)]
    for count, tested_spacings in (*grids, (near.sum() / np.round(near / near.min()).sum(), near)):
        tested = tested_spacings / count
        is_on_grid = (np.abs(tested - np.round(tested)) < _GRID_TOLERANCE) & (tested > 1 - _GRID_TOLERANCE)
        if len(tested) < _FEWEST_LEVELS - 1 or not is_on_grid.all():
            continue
        counts = np.ptp(values) / count
        bits = round(np.log2(counts))
        if bits in sizes and counts < 2**bits * (1 + _GRID_TOLERANCE / _NEAR_LEVELS):
            yield bits, float(count)
            return


def _runs_on_smoothly(values: Array, wraps: Array, count: float, word: float) -> bool:
    bends = np.abs(np.diff(values, 2))
    at_wrap = wraps[1:-1] | wraps[2:]
    is_as_elsewhere = bends[at_wrap].max() <= _ROUGHNESS * bends[~at_wrap].max(initial=count)
    return bool(is_as_elsewhere and bends.max() < _CLEAR * word)


def _fills(values: Array, word: float) -> bool:
    """Whether they reach both ends of the word, without piling up there as those of a saturated sensor do."""
    at_ends = np.mean((values == values.min()) | (values == values.max()))
    return bool(np.ptp(values) > _NEARLY_FULL * word and at_ends < _MOST_AT_ENDS + 2 / len(values))


def _words_off(log: LogContext, channel: Channel, mended: Series, word: float, run: Run) -> int | None:
    """By how many words the unwrapped reading is too high; None if nothing tells.

    Where no other signal or stop does, a position's count is taken to start near zero. Any other reading must both
    start near zero and centre on it.
    """
    start = mended.values[0] / word
    if channel.state and channel.state[0] == "qpos":
        joint = joints.joint_at(log.source.model, channel.state[1])
        if servo := turns.servo_target(log.source, joint, run):
            return round(float(np.median(mended.values - servo[1].held_at(mended.time)) / word))
        if joints.travel_of(log.source, joint) < word + np.ptp(mended.values):
            middle = (mended.values.min() + mended.values.max()) / 2
            return round(float(middle - log.source.model.jnt_range[joint].mean()) / word)
        return round(float(start))
    position = run.get(channel.name.replace("qvel.", "qpos.", 1)) if channel.field == "qvel" else None
    if position and len(position.time) >= _FEWEST_LEVELS:
        rates = ndimage.median_filter(np.gradient(position.values, position.time), 5)
        excess = [np.median(mended.values - np.interp(mended.time, position.time, rates)) / word]
    else:
        excess = [np.median(mended.values) / word, start]
    whole = round(float(excess[0]))
    return whole if abs(excess[0] - whole) < _CLEAR and round(float(excess[-1])) == whole else None


def findings_of(logs: Sequence[LogContext]) -> list[Finding]:
    """A warning of the overflows that could not be repaired."""
    bits = {name: size for log in logs for name, size in log.overflows.items()}
    if not bits:
        return []
    names = [log.name for log in logs if log.overflows]
    message = (
        f"In {listed(names, 3)}, {listed(bits)} leaps from one end of a {max(bits.values())}-bit integer to the other. "
        "It overflows, or is signed and was read as unsigned, and the log does not tell its true values. Log it in a "
        "wider, signed integer, or remove its column."
    )
    return [Finding("integer_overflow", (*bits, *names), message)]
