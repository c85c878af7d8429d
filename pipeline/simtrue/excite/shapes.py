"""The shapes of commands: (time, actuator), within ±1, with a soft start and stop."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simtrue.arrays import Array

Band = tuple[float, float]
TONES = 6


def soft(time: Array) -> Array:
    """A raised cosine over the first and the last second, or over a tenth of a short signal."""
    share = np.clip(np.minimum(time, time[-1] - time) / min(1.0, time[-1] / 10), 0, 1)
    return np.asarray((1 - np.cos(np.pi * share))[:, None] / 2)


def chirp(time: Array, count: int, band: Band, _random: np.random.Generator) -> Array:
    """An exponential sweep. Staggered phases keep the joints from moving as one."""
    growth = np.log(band[1] / band[0]) / time[-1]
    cycles = band[0] * np.expm1(growth * time) / growth
    return np.asarray(np.sin(2 * np.pi * (cycles[:, None] + np.arange(count) * 0.381966)))


def prbs(time: Array, count: int, band: Band, random: np.random.Generator) -> Array:
    """A maximum-length sequence, which each actuator enters at another place."""
    from scipy.signal import max_len_seq

    bit = (time * 2 * band[1]).astype(int)
    sequence = 2.0 * max_len_seq(int(np.clip(np.ceil(np.log2(bit[-1] + 2 * count + 2)), 4, 24)))[0] - 1
    entry = random.integers(len(sequence)) + np.arange(count) * (len(sequence) // count)
    return np.asarray(sequence[(bit[:, None] + entry) % len(sequence)])


def tones(time: Array, count: int, band: Band, random: np.random.Generator) -> Array:
    """(time, actuator, tone). Each actuator has frequencies of its own, so that their effects can be told apart."""
    places = (np.arange(TONES) + random.permuted(np.tile(np.arange(count), (TONES, 1)), axis=1).T / count) / (
        TONES - 1 / count
    )
    hertz = band[0] * (band[1] / band[0]) ** places
    return np.asarray(np.sin(2 * np.pi * (hertz * time[:, None, None] + random.random((count, TONES)))))


def mixed(waves: Array, sizes: Array) -> Array:
    total = np.sum(waves * sizes, axis=2)
    return np.asarray(total / np.abs(total).max(axis=0))


def multisine(time: Array, count: int, band: Band, random: np.random.Generator) -> Array:
    return mixed(tones(time, count, band, random), np.geomspace(1, np.sqrt(band[0] / band[1]), TONES))


def sweep(time: Array, count: int, band: Band, _random: np.random.Generator) -> Array:
    """Back and forth at four constant speeds, which separates dry from viscous friction."""
    hertz = band[0] * 2.0 ** (np.minimum(4 * time // time[-1], 3) - 1)
    cycles = np.cumsum(hertz * np.gradient(time))[:, None] + np.arange(count) * 0.381966
    return np.asarray(np.arcsin(0.999 * np.sin(2 * np.pi * cycles)) / np.arcsin(0.999))


SHAPES: dict[str, Callable[[Array, int, Band, np.random.Generator], Array]] = {
    "chirp": chirp, "prbs": prbs, "multisine": multisine, "sweep": sweep,
}  # fmt: skip
