"""What the machines share: their interface, the integrator, and the references that they track."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from .forces import Forces

GRAVITY = 9.81
PERIOD = 0.005
"""Of the controllers and the logs, in seconds."""
SUBSTEPS = 4
"""Runge–Kutta steps in a period. They work on plain floats, which are faster than NumPy at these sizes."""
OPTION = '<option timestep="0.0025" integrator="implicitfast"/>'


class Machine(ABC):
    truth: dict[str, float]
    guess: dict[str, float]
    """The same names, as model.xml has them."""
    inertias: tuple[str, ...]
    """The names that replaying the commands biases."""
    force_sizes: np.ndarray
    """The root mean square of each unlogged force."""

    @abstractmethod
    def rates(self, state: Sequence[float], command: Sequence[float], force: Sequence[float]) -> Sequence[float]:
        """The state's derivative."""

    @abstractmethod
    def ripple_angles(self, state: Sequence[float]) -> Sequence[float]:
        """For each unlogged force, the phase of a ripple."""

    @abstractmethod
    def record(self, ticks: int, forces: Forces, random: np.random.Generator) -> pd.DataFrame:
        """One run under the controller."""

    @abstractmethod
    def mjcf(self, values: dict[str, float]) -> str:
        """The machine in MuJoCo, without what the options add."""

    @abstractmethod
    def settings(self) -> dict:
        """The machine's own keys of params.yaml."""

    def optional_parameters(self) -> dict[str, dict]:
        return {}

    def advance(self, state: Sequence[float], command: Sequence[float], forces: Forces, tick: int) -> Sequence[float]:
        """The state one period later."""
        for _ in range(SUBSTEPS):
            force = forces.at(tick, self.ripple_angles(state))
            state = runge_kutta(self.rates, state, PERIOD / SUBSTEPS, command, force)
        return state


def runge_kutta(rates: Callable, state: Sequence[float], step: float, *held: Sequence[float]) -> list[float]:
    half, sixth = step / 2, step / 6
    first = rates(state, *held)
    second = rates([x + half * k for x, k in zip(state, first, strict=True)], *held)
    third = rates([x + half * k for x, k in zip(state, second, strict=True)], *held)
    fourth = rates([x + step * k for x, k in zip(state, third, strict=True)], *held)
    slopes = zip(state, first, second, third, fourth, strict=True)
    return [x + sixth * (a + 2 * (b + c) + d) for x, a, b, c, d in slopes]


def around(typical: float, random: np.random.Generator) -> float:
    """A true value, within 25% of the typical one."""
    return typical * 1.25 ** random.uniform(-1, 1)


def misjudged(value: float, random: np.random.Generator) -> float:
    """A first guess, 15 to 40% off."""
    return value * (1 + float(random.choice([-1, 1])) * random.uniform(0.15, 0.4))


def reference(ticks: int, band: tuple[float, float], slope: float, random: np.random.Generator) -> np.ndarray:
    """Eight tones across `band`, in Hz, with amplitudes ∝ frequency^−slope. It fades in, to a mean square of 1."""
    time = np.arange(ticks) * PERIOD
    hertz = np.geomspace(*band, 8) * random.uniform(0.88, 1.12, 8)
    amplitudes = hertz**-slope
    wave = np.sin(2 * np.pi * (hertz * time[:, None] + random.random(8))) @ amplitudes
    fade = np.sin(np.pi / 2 * np.minimum(time / 1.5, 1)) ** 2
    return fade * wave / np.sqrt(np.sum(amplitudes**2) / 2)


def derivative(signal: np.ndarray) -> np.ndarray:
    return np.gradient(signal, PERIOD, axis=0)


def table(names: Sequence[str], rows: Sequence[Sequence[float]]) -> pd.DataFrame:
    log = pd.DataFrame(np.array(rows), columns=list(names))
    log.insert(0, "time", np.arange(len(log)) * PERIOD)
    return log
