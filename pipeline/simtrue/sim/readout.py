"""A sensor's lag, delay, gain and bias, step by step. `sensors` has the law. The twin copies this."""

from collections.abc import Mapping

import numpy as np

from simtrue.arrays import Array
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.delay import Delay
from simtrue.sim.effects.lag import Lag


class Readout:
    """Arrays are (simulation, column), and so is each entry of `p`."""

    def __init__(self, first: Array, dt: float, longest_delay: float) -> None:
        self._dt = dt
        self._lag: Array | None = None
        self._signal = np.array(first, float)
        self._shortfall = np.zeros(first.shape)
        self._history = Delay(longest_delay).initial_state(np, {}, Signals(command=self._signal), dt)

    def feed(self, p: Mapping[str, Array], signal: Array) -> None:
        """Take the true values one step on."""
        if p["lag"] is not self._lag:
            self._lag = p["lag"]
            self._retention = Lag.retention(np, self._lag, self._dt)
            self._per_rise = self._lag / self._dt * (1 - self._retention)
        self._shortfall = self._retention * self._shortfall + self._per_rise * (signal - self._signal)
        self._signal = np.array(signal, float)
        self._history = Delay.remember(np, self._history, signal - self._shortfall)

    def late(self, delay: Array) -> Array:
        """The filtered signal of that long ago."""
        return np.asarray(Delay.recall(np, self._history, delay, self._dt))
