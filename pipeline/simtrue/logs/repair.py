"""Finding and mending the defects of one sampled signal. Nothing here knows the model."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

FULL_TURN = 2 * np.pi
_FOURTH_DIFFERENCE_MEDIAN = 0.6745 * np.sqrt(70)
"""The median size of the fourth difference of white noise of unit variance."""

_SPIKE_MIN_SAMPLES = 20
"""Fewer samples say too little about a signal's usual steps and noise to call one a spike."""
_SPIKE_STEPS = 5
"""A spike is larger than this many of the signal's fast steps, so that quick motion is none."""
_FAST_STEP_QUANTILE = 0.99
"""A fast step is among the largest, but is not the one jump that a signal may hold."""
_SPIKE_NOISES = 10
"""A spike is larger than this many times the noise, so that the noise's tail is none."""
_NOISE_QUANTILE = 0.9
"""Of the distances from the running median. Many are exactly 0, so their own median would understate the noise."""
_SPIKE_QUANTA = 3
"""A spike is larger than this many of the sensor's steps, so that a flickering last digit is none."""
_POSITION_SPIKE_SHARE = 0.02
"""A position's spike is larger than this share of its range."""
_VELOCITY_SPIKE_SHARE = 1.0
"""A velocity's spike is larger than its whole range, since an impact really does make a velocity leap."""

_STALE_MIN_CHANGES = 30
"""A signal that changes less often than this says too little about its sensor's rate."""
_STALE_MAX_CHANGING_SHARE = 0.95
"""A signal that changes at more than this share of its samples is read as fast as it is logged."""
_SINGLE_STEP_QUANTILE = 0.02
"""The smallest changes are taken as one step of the sensor."""
_SINGLE_STEP = 1.5
"""A change below this many steps is one step: halfway between one and two."""
_LARGE_CHANGE_STEPS = 2.5
"""A change of three steps or more is no creeping."""
_STALE_MIN_LARGE_CHANGES = 20
"""Fewer large changes are too few to count the waits before them."""
_STALE_MIN_WAITING_SHARE = 0.15
"""The share of the pairs of large changes that must have a repeat between them. A few do where a motion turns."""
_LONGEST_WAIT_QUANTILE = 0.95
"""The longest usual wait for a new reading. The very longest are standstills."""

_WRAPPED_MAX_TURNS = 1.01
"""A wrapped angle spans one turn, and a little noise. One that spans more was logged unwrapped."""
_WRAP_JUMP = 1.5 * np.pi
"""A step of more than three quarters of a turn is a wrap."""
_CLEAN_JUMP = 0.5
"""Radians. No joint with stops moves further in one sample. A log in degrees has steps of every size."""


def period(time: Array) -> float:
    """The median time between samples; infinite for a single sample."""
    return float(np.median(np.diff(time))) if len(time) > 1 else np.inf


def white_noise(values: Array) -> float:
    """The standard deviation, from the fourth differences, which keep little of any motion. NaNs are skipped."""
    differences = np.abs(np.diff(values, 4))
    differences = differences[np.isfinite(differences)]
    return float(np.median(differences) / _FOURTH_DIFFERENCE_MEDIAN) if len(differences) else 0.0


def spikes(values: Array, is_position: bool, coarsest_count: float) -> Array:
    """A mask of the samples that leap away from their neighbours and straight back, as no mass can.

    A sample x is a spike where |x − m| exceeds a threshold, with m the running median of five samples. The threshold
    is the largest of what motion, noise and quantization could explain, and a share of the signal's range.

    A joint at rest shows too few values to tell its sensor's step, which may then be as large as `coarsest_count`.
    """
    if len(values) < _SPIKE_MIN_SAMPLES:
        return np.zeros(len(values), bool)
    median = _running_median_of_five(values)
    deviation = np.abs(values - median)

    fast_step = np.quantile(np.abs(np.diff(median)), _FAST_STEP_QUANTILE)
    noise = np.quantile(deviation, _NOISE_QUANTILE)
    level_spacings = np.diff(np.unique(values))
    quantum = level_spacings.min() if len(level_spacings) > 1 else 0.0
    share_of_range = _POSITION_SPIKE_SHARE if is_position else _VELOCITY_SPIKE_SHARE
    threshold = max(
        _SPIKE_STEPS * fast_step,
        _SPIKE_NOISES * noise,
        _SPIKE_QUANTA * quantum,
        coarsest_count if is_position or not quantum else 0.0,
        share_of_range * np.ptp(median),
    )
    return np.asarray(deviation > threshold)


def _running_median_of_five(values: Array) -> Array:
    """Each end is padded with samples from further in, so that a spike at an end is not counted twice."""
    padded = np.concatenate([values[2:4][::-1], values, values[-4:-2][::-1]])
    return np.asarray(np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1))


def stale_repeats(values: Array) -> Array:
    """A mask of the samples that only repeat the sensor's last reading, because the logger ran faster than the sensor.

    A coarse sensor also repeats itself: while it creeps or sticks, and then its last change was small; or by chance,
    and then a single step is twice as likely as none. Here, repeats lie between two large changes, and outnumber the
    single steps. Through a standstill, one sample per reading is kept.
    """
    none_stale = np.zeros(len(values), bool)
    steps = np.abs(np.diff(values))
    changes = np.flatnonzero(steps > 0)
    if len(changes) < _STALE_MIN_CHANGES or len(changes) > _STALE_MAX_CHANGING_SHARE * len(steps):
        return none_stale

    single_step = np.quantile(steps[changes], _SINGLE_STEP_QUANTILE)
    is_large = steps[changes] > _LARGE_CHANGE_STEPS * single_step
    waits = np.diff(changes)[is_large[:-1] & is_large[1:]]  # in samples, from one large change to the next
    if len(waits) < _STALE_MIN_LARGE_CHANGES or np.mean(waits > 1) < _STALE_MIN_WAITING_SHARE:
        return none_stale

    next_steps = steps[changes[:-1][is_large[:-1]] + 1]
    if (next_steps == 0).sum() <= ((next_steps > 0) & (next_steps < _SINGLE_STEP * single_step)).sum():
        return none_stale

    rows = np.arange(len(values))
    is_new = np.append(True, steps > 0)
    samples_since_change = rows - np.maximum.accumulate(np.where(is_new, rows, 0))
    samples_per_reading = int(np.quantile(waits, _LONGEST_WAIT_QUANTILE)) + 1
    return np.asarray(samples_since_change % samples_per_reading != 0)


def unwrapped(angles: Array, is_limited: bool = False) -> tuple[Array, int]:
    """A continuous angle from an encoder that wraps at a full turn, and how often it wrapped.

    A joint with stops cannot leap by a turn, so its clean jumps of one are undone whatever the angles span.
    """
    steps = np.diff(angles, prepend=angles[0])
    sizes = np.abs(steps)
    jumps_cleanly = is_limited and (np.minimum(sizes, np.abs(sizes - FULL_TURN)) < _CLEAN_JUMP).all()
    if np.ptp(angles) > FULL_TURN * _WRAPPED_MAX_TURNS and not jumps_cleanly:
        return angles, 0
    turns = np.where(np.abs(steps) > _WRAP_JUMP, -np.sign(steps), 0.0)
    return angles + FULL_TURN * np.cumsum(turns), int(np.count_nonzero(turns))


def one_hemisphere(quats: Array) -> Array:
    """Quaternions, (samples, 4), normalized and with signs such that q[k] · q[k+1] ≥ 0. q and −q are one rotation."""
    flips = np.sum(quats[1:] * quats[:-1], axis=1) < 0
    signs = np.cumprod(np.concatenate([[1.0], np.where(flips, -1.0, 1.0)]))
    scales = signs / np.linalg.norm(quats, axis=1)
    return np.asarray(quats * scales[:, None])
