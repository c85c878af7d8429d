"""Multisines of three tones, which suit any actuator.

The two fast tones swell into bursts, which tell damping and inertia. Between them the slow tone keeps the joint
creeping, which tells dry friction.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.excite import shapes
from simtrue.excite.sizing import FIRST_AMPLITUDE

_BURST_PERIOD = 2.5
"""Seconds from one burst to the next."""
_REPEAT_PERIOD = 2 * _BURST_PERIOD
"""Tones are harmonics of this period, so that the signal repeats and later bursts come as near the limits."""

# An actuator's genes. Each slice of three is for the main tone, the one that beats against it, and the slow one.
_LOG_HERTZ = slice(0, 3)
_LOG_WEIGHTS = slice(3, 6)
_LOG_SHARPNESS = slice(6, 7)
_PHASES = slice(7, 10)
_FAST_TONES = slice(0, 2)

_STEADY = (0, -0.7, -2.0, -3.0)
_BURSTING = (0, -2.0, -0.7, 1.8)
"""The weights and the sharpness that first candidates take in turn: hardly any bursts, or sharp ones over a creep."""
_BEAT = 0.2
"""How far below the main tone the second starts, in the logarithm. It is near, so that the two beat slowly."""
_DETUNING = 0.05
"""The standard deviation of the logarithm of a first main tone, so that actuators do not all share one."""


class Tones:
    """The family of such signals, for `count` actuators."""

    period = _BURST_PERIOD
    steps = np.array([
        0.25, 0.25, 0.25,    # frequencies
        0.7, 0.7, 0.7, 0.7,  # weights and the sharpness
        0.1, 0.1, 0.1,       # phases
    ])  # fmt: skip

    def __init__(self, count: int, band: shapes.Band) -> None:
        self._count = count
        self._band = band

    def starts(self, candidates: int, random: np.random.Generator) -> Array:
        """(candidate, actuator, gene). The candidates' main tones are spread over the band."""
        log_low, log_high = np.log(self._band)
        detuning = random.normal(0, _DETUNING, (candidates, self._count, 1))
        main = np.linspace(log_low, log_high, candidates)[:, None, None] + detuning
        log_hertz = np.concatenate([main, main - _BEAT, np.full_like(main, log_low)], axis=2)
        in_turn = np.resize([_STEADY, _BURSTING], (candidates, 1, len(_STEADY)))
        weights_and_sharpness = np.repeat(in_turn, self._count, axis=1)
        phases = random.random(log_hertz.shape)
        return np.concatenate([log_hertz, weights_and_sharpness, phases], axis=2)

    def shape(self, time: Array, genes: Array) -> Array:
        """(time, actuator). The fast tones have the envelope exp(-sharpness cos²(π t / burst period))."""
        harmonics = np.round(np.exp(genes[:, _LOG_HERTZ]) * _REPEAT_PERIOD)
        hertz = np.clip(harmonics / _REPEAT_PERIOD, *self._band)
        tones = shapes.sines(time, hertz, genes[:, _PHASES])
        sharpness = np.exp(genes[:, _LOG_SHARPNESS])
        lull = np.cos(np.pi * time / _BURST_PERIOD)[:, None, None] ** 2
        tones[..., _FAST_TONES] *= np.exp(-sharpness * lull)
        mixed = shapes.mix(tones, np.exp(genes[:, _LOG_WEIGHTS]))
        return np.asarray(FIRST_AMPLITUDE * mixed * shapes.soft_envelope(time))
