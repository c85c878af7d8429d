"""Multisines of three tones, which suit any actuator.

The two fast tones swell into bursts, which tell damping and inertia. Between them the slow tone keeps the joint
creeping, which tells dry friction.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.excite import shapes
from simtrue.excite.sizing import FIRST_SIZE

_BURST_PERIOD = 2.5
"""Seconds."""


class Tones:
    """Genes, per actuator: the logarithms of three frequencies, their weights and the bursts' sharpness; 3 phases."""

    period = _BURST_PERIOD
    steps = np.repeat([0.25, 0.7, 0.1], [3, 4, 3])

    def __init__(self, count: int, band: shapes.Band) -> None:
        self._count, self._band = count, band

    def starts(self, tries: int, random: np.random.Generator) -> Array:
        """A main tone anywhere in the band, one that beats against it to vary the speed, and a slow one."""
        low, high = np.log(self._band)
        main = np.linspace(low, high, tries)[:, None, None] + random.normal(0, 0.05, (tries, self._count, 1))
        tones = np.concatenate([main, main - 0.2, np.full_like(main, low)], axis=2)
        steady, bursts = [0, -0.7, -2.0, -3.0], [0, -2.0, -0.7, 1.8]
        rest = np.broadcast_to(np.resize([steady, bursts], (tries, 1, 4)), (tries, self._count, 4))
        return np.concatenate([tones, rest, random.random(tones.shape)], axis=2)

    def shape(self, time: Array, genes: Array) -> Array:
        harmonics = np.round(np.exp(genes[:, :3]) * 2 * _BURST_PERIOD)  # so every burst comes equally near the limits
        hertz = np.clip(harmonics / (2 * _BURST_PERIOD), *self._band)
        waves = np.sin(2 * np.pi * (hertz * time[:, None, None] + genes[:, 7:]))
        waves[..., :2] *= np.exp(-np.exp(genes[:, 6:7]) * np.cos(np.pi * time / _BURST_PERIOD)[:, None, None] ** 2)
        return np.asarray(FIRST_SIZE * shapes.mixed(waves, np.exp(genes[:, 3:6])) * shapes.soft(time))
