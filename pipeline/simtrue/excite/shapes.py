"""The shapes of commands: (time, actuator), within ±1. `count` is the number of actuators."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simtrue.arrays import Array

Band = tuple[float, float]
"""The lowest and the highest frequency, Hz."""

_RAMP_SECONDS = 1.0
_RAMPS_PER_SIGNAL = 10
"""A signal fades in and out, so that it does not jolt the robot. Each ramp takes at most a tenth of it."""
_STAGGER = 0.381966
"""The phase from one actuator to the next, in cycles. The golden angle spreads any number of them evenly."""
_TONES = 6
"""Per actuator of a plain multisine. With few tones, each is large within the same peak."""
_REGISTER_BITS = (4, 24)
"""The shortest and the longest shift register. A sequence has 2ⁿ - 1 entries, all of which are kept in memory."""
_SWEEP_SPEEDS = 4
"""Dry and viscous friction look alike at one speed, and a line through several tells them apart."""
_SWEEP_SHARPNESS = 0.999
"""Just below 1, which rounds the corners of the triangle wave."""


MANOEUVRE_PERIOD = 4.0
"""Seconds for two dashes, some slow reversals and a hold. A hold of a second shows whether a joint creeps."""
MANOEUVRE = (0.0, -2.3, 0.0)
"""The usual genes. Rocking by a tenth of the reach crosses any backlash or dead band, at a tenth of a dash's speed."""
_POSES = (0.5, -1.0, 0.0, 1.0, -0.5, 1.0, 0.0, -1.0)
_ROCKS = 2
_LONGEST_DASH = 0.3
"""Of a cycle, so that time is left to rock and to hold."""


def raised_cosine(time: Array, ramp_seconds: float) -> Array:
    """(time, 1): an envelope that rises as (1 - cos(π t / ramp)) / 2, stays at 1, and falls alike at the end."""
    from_nearer_end = np.minimum(time, time[-1] - time)
    risen = np.clip(from_nearer_end / ramp_seconds, 0, 1)
    return np.asarray((1 - np.cos(np.pi * risen))[:, None] / 2)


def soft_envelope(time: Array) -> Array:
    """(time, 1): the soft start and stop of every generated signal."""
    return raised_cosine(time, min(_RAMP_SECONDS, time[-1] / _RAMPS_PER_SIGNAL))


def chirp(time: Array, count: int, band: Band, _random: np.random.Generator) -> Array:
    """An exponential sweep, at the frequency low × exp(growth t). Staggered phases keep joints from moving as one."""
    low, high = band
    growth = np.log(high / low) / time[-1]
    cycles = low * np.expm1(growth * time) / growth
    return np.asarray(np.sin(2 * np.pi * _staggered(cycles, count)))


def prbs(time: Array, count: int, band: Band, random: np.random.Generator) -> Array:
    """A pseudo-random binary sequence of maximum length, which each actuator enters at another place.

    A bit lasts half a cycle of the band's top frequency, and the sequence is long enough not to repeat.
    """
    from scipy.signal import max_len_seq

    bit_index = (time * 2 * band[1]).astype(int)
    length_needed = bit_index[-1] + 2 * count + 2
    register_bits = int(np.clip(np.ceil(np.log2(length_needed)), *_REGISTER_BITS))
    bits, _ = max_len_seq(register_bits)
    sequence = 2.0 * bits - 1
    entry_points = random.integers(len(sequence)) + np.arange(count) * (len(sequence) // count)
    return np.asarray(sequence[(bit_index[:, None] + entry_points) % len(sequence)])


def multisine(time: Array, count: int, band: Band, random: np.random.Generator) -> Array:
    """Tones at random phases, whose amplitudes fall as 1 / √frequency.

    All actuators' tones interleave on one logarithmic grid over the band. Each actuator thus has frequencies of its
    own, so that their effects can be told apart.
    """
    low, high = band
    turns = random.permuted(np.tile(np.arange(count), (_TONES, 1)), axis=1).T  # (actuator, tone)
    place_in_band = (np.arange(_TONES) + turns / count) / (_TONES - 1 / count)
    hertz = low * (high / low) ** place_in_band
    phases = random.random((count, _TONES))
    amplitudes = np.geomspace(1, np.sqrt(low / high), _TONES)
    return mix(sines(time, hertz, phases), amplitudes)


def sweep(time: Array, count: int, band: Band, _random: np.random.Generator) -> Array:
    """Back and forth at constant speeds: a triangle wave from half the band's lowest frequency, doubling by stages."""
    stage = np.minimum(_SWEEP_SPEEDS * time // time[-1], _SWEEP_SPEEDS - 1)
    hertz = band[0] * 2.0 ** (stage - 1)
    cycles = np.cumsum(hertz * np.gradient(time))
    sine = np.sin(2 * np.pi * _staggered(cycles, count))
    return np.asarray(np.arcsin(_SWEEP_SHARPNESS * sine) / np.arcsin(_SWEEP_SHARPNESS))


def drives(time: Array, count: int, band: Band, random: np.random.Generator) -> Array:
    """Slow reversals, dashes at full speed and holds far from the centre, in turn: what a drive's effects need."""
    genes = np.tile(MANOEUVRE, (count, 1))
    genes[:, -1] = random.random() + np.arange(count) * _STAGGER
    return manoeuvres(time, band, genes)


def manoeuvres(time: Array, band: Band, genes: Array) -> Array:
    """(time, actuator). Each cycle dashes to one side, rocks there, dashes to the other side, and holds.

    An actuator's genes are the logarithms of a dash's duration, in half periods of the band's middle frequency, and of
    the rocking's size, and then its phase. The poses change from cycle to cycle, so that each manoeuvre comes under
    several loads.
    """
    cycles = time[:, None] / MANOEUVRE_PERIOD + genes[:, 2]
    dash = np.minimum(np.exp(genes[:, 0]) / (2 * np.sqrt(band[0] * band[1])) / MANOEUVRE_PERIOD, _LONGEST_DASH)
    half_cycle = np.floor(2 * cycles).astype(int)
    since = cycles - half_cycle / 2
    arrived = (1 - np.cos(np.pi * np.minimum(since / dash, 1))) / 2
    poses = np.array(_POSES)
    before = poses[(half_cycle - 1) % len(poses)]
    pose = before + (poses[half_cycle % len(poses)] - before) * arrived

    at_pose = np.clip((since - dash) / (0.5 - dash), 0, 1)
    rocking = (
        np.exp(genes[:, 1]) * np.sin(2 * np.pi * _ROCKS * at_pose) * np.sin(np.pi * at_pose) * (half_cycle % 2 == 0)
    )
    shape = pose + rocking
    return np.asarray(shape / np.abs(shape).max(axis=0))


def sines(time: Array, hertz: Array, phases: Array) -> Array:
    """(time, actuator, tone): sin 2π(f t + φ). The frequencies f and the phases φ are (actuator, tone)."""
    return np.asarray(np.sin(2 * np.pi * (hertz * time[:, None, None] + phases)))


def mix(tones: Array, amplitudes: Array) -> Array:
    """(time, actuator): the weighted sum of each actuator's tones, scaled to a peak of 1."""
    total = np.sum(tones * amplitudes, axis=2)
    return np.asarray(total / np.abs(total).max(axis=0))


def _staggered(cycles: Array, count: int) -> Array:
    return np.asarray(cycles[:, None] + np.arange(count) * _STAGGER)


SHAPES: dict[str, Callable[[Array, int, Band, np.random.Generator], Array]] = {
    "chirp": chirp,
    "prbs": prbs,
    "multisine": multisine,
    "sweep": sweep,
    "drives": drives,
}
