"""Forces that act on a machine and are not logged. Each kind has a mean square of about 1 before it is sized."""

from __future__ import annotations

from collections.abc import Sequence
from math import sin

import numpy as np
from scipy.signal import lfilter

from .machine import PERIOD

KINDS = ("gauss_markov", "ripple", "steps", "gusts")


def gauss_markov(ticks: int, random: np.random.Generator) -> np.ndarray:
    """First order, with a correlation time of 0.3 s."""
    kept = np.exp(-PERIOD / 0.3)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=ticks))


def steps(ticks: int, random: np.random.Generator) -> np.ndarray:
    """A new level every 0.3 to 1.5 s."""
    ends = np.cumsum(random.uniform(0.3, 1.5, ticks))
    levels = random.normal(size=ticks)
    return levels[np.searchsorted(ends, np.arange(ticks) * PERIOD)]


def gusts(ticks: int, random: np.random.Generator) -> np.ndarray:
    """Bumps of 1 − cos, 0.15 to 0.85 s long. They come twice a second on average, and may overlap."""
    time, total = np.arange(ticks) * PERIOD, np.zeros(ticks)
    for start in random.uniform(0, time[-1], round(2 * time[-1])):
        progress = np.clip((time - start) / random.uniform(0.15, 0.85), 0, 1)
        total += random.normal() * (1 - np.cos(2 * np.pi * progress))
    return total / np.sqrt(1.5)  # a bump's mean square; on average, one is under way


_OVER_TIME = {"gauss_markov": gauss_markov, "steps": steps, "gusts": gusts}


class Forces:
    """Those of one run. A ripple belongs to the machine, so it is the same in every run of a seed."""

    def __init__(self, kind: str, sizes: np.ndarray, ticks: int, seed: int = 0, run: int = 0) -> None:
        self.kind = kind
        series = np.zeros((ticks, len(sizes)))
        if kind not in ("none", "ripple"):
            random = np.random.default_rng([seed, run, 2])
            for column, size in enumerate(sizes):
                series[:, column] = size * _OVER_TIME[kind](ticks, random)
        self.series = series.tolist()

        random = np.random.default_rng([seed, 0, 3])
        pitches = random.uniform(0.75, 1.25, len(sizes))
        phases = random.uniform(0, 2 * np.pi, (len(sizes), 2))
        self.ripples = np.column_stack([sizes / np.sqrt((1 + 0.5**2) / 2), pitches, phases]).tolist()

    def at(self, tick: int, angles: Sequence[float]) -> list[float]:
        if self.kind != "ripple":
            return self.series[tick]
        forces = []
        for angle, (size, pitch, first, second) in zip(angles, self.ripples, strict=True):
            forces.append(size * (sin(pitch * angle + first) + 0.5 * sin(2 * pitch * angle + second)))
        return forces
