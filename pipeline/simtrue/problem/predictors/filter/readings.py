"""A sensor's gain, bias, delay and lag, in a filter.

The filter's state jumps at each update, so its past is no signal that could be delayed. What is delayed is the sum of
the predicted rises. A late reading falls short of the present value by as much as that sum does.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.names import ParameterName
from simtrue.sim.live import gather
from simtrue.sim.readout import Readout


class Readings:
    def __init__(self, channels: Sequence[str], values: Values, interval: float) -> None:
        """Each of `values` is (simulation,)."""
        self._p = {prop: gather(values, "signal", channels, prop) for prop in ("delay", "lag", "bias")}
        self._p["gain"] = gather(values, "signal", channels, "gain", 1.0)
        self._interval = interval
        self._are_perfect = not any(ParameterName(name).is_signal for name in values)
        self._risen = np.zeros(self._p["delay"].shape)
        self._readout = Readout(self._risen, interval, float(self._p["delay"].max(initial=0.0)))

    def of(self, true: Array, rise: Array) -> Array:
        """For the next interval, from what `Intervals.advance` gives."""
        if self._are_perfect:
            return true
        p = self._p
        rise = rise.reshape(self._risen.shape)
        shortfall = self._risen - self._readout.late(p["delay"]) + np.minimum(p["delay"], 0) * rise / self._interval
        self._risen = self._risen + rise
        self._readout.feed(p, self._risen)
        return np.asarray(p["gain"] * (true.reshape(rise.shape) - shortfall) + p["bias"]).reshape(true.shape)
