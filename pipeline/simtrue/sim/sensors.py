"""What happens to a signal between the robot and its reading.

    reading(t) = gain × y(t - delay) + bias,    τ y' + y = x,    τ = lag.

The signal x is taken as linear between steps. The filter's shortfall e = x - y then obeys, exactly,

    e[n] = a e[n - 1] + (τ / dt) (1 - a) (x[n] - x[n - 1]),    a = exp(-dt / τ).

`read_at` applies this to whole trajectories, for a fit. `LiveSensors` applies it step by step, for a policy, and
adds the noise, rounding and dropouts that a fit finds in the log.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from simtrue import rotations
from simtrue.arrays import Array, Values
from simtrue.model.channels import Channel
from simtrue.names import ParameterName
from simtrue.sim.effects.lag import Lag
from simtrue.sim.live import JITTER_REACH, gather
from simtrue.sim.readout import Readout

_PROPERTIES = ("delay", "lag", "gain", "bias")


def read_at(channel: str, series: Array, times: Array, plain: Array, values: Values, dt: float) -> Array:
    """A channel's readings at `times`, which like the result is (simulation, row).

    `series` is the signal as (simulation, step), and `plain` is what a perfect sensor reads at those times.
    """
    given = {prop: values.get(ParameterName.of("signal", channel, prop)) for prop in _PROPERTIES}
    if all(value is None for value in given.values()):
        return plain
    delay, lag, bias = (np.zeros(len(series)) if (x := given[prop]) is None else x for prop in ("delay", "lag", "bias"))

    readings = plain.copy()
    late = np.flatnonzero((delay != 0) | (lag > 0))
    if len(late):
        filtered = low_pass(series[late], lag[late] / dt)
        readings[late] = _interpolated(filtered, (times[late] - delay[late, None]) / dt)
    if given["gain"] is not None:
        readings *= given["gain"][:, None]
    return np.asarray(readings + bias[:, None])


def _interpolated(series: Array, steps: Array) -> Array:
    """Each row at fractional steps of its own. Before the start, this extrapolates."""
    below = np.clip(np.floor(steps).astype(int), 0, series.shape[1] - 2)
    left = np.take_along_axis(series, below, axis=1)
    right = np.take_along_axis(series, below + 1, axis=1)
    return np.asarray(left + (steps - below) * (right - left))


def low_pass(series: Array, lags: Array) -> Array:
    """The first-order lag of each row, with time constants in steps. Each starts as on a steady ramp."""
    if not (lags > 0).any():
        return series
    from scipy.signal import lfilter  # slow to import, and few robots need it

    filtered = series.copy()
    for lag in np.unique(lags[lags > 0]):
        rows = lags == lag
        retention = Lag.retention(np, lag, 1.0)
        rise = np.diff(series[rows], axis=1)
        first_rise = rise[:, :1]
        shortfall, _ = lfilter([lag * (1 - retention)], [1, -retention], rise, axis=1, zi=retention * lag * first_rise)
        filtered[rows] -= np.concatenate([lag * first_rise, shortfall], axis=1)
    return filtered


class LiveSensors:
    """Arrays are (simulation, column). A column whose channel is None is read perfectly."""

    def __init__(self, channels: Sequence[Channel | None], first: Array, dt: float, draws: Sequence[Values]) -> None:
        """`draws` are all the parameter sets that the sensors will have. They start with the first."""
        self._names = [channel.name if channel else None for channel in channels]
        self._quaternions = _quaternion_columns(channels)
        self._shape: tuple[int, ...] = first.shape
        self._unit_noise: Array | None = None
        self._last_reading: Array | None = None
        tables = [self._tables(values) for values in draws]
        longest = max(np.max(p["delay"] + JITTER_REACH * p["jitter"], initial=0) for p in tables)
        self._readout = Readout(first, dt, longest)
        self._p = tables[0]

    def change_to(self, values: Values) -> None:
        self._p = self._tables(values)

    def feed(self, signal: Array) -> None:
        """Take the true values one step on."""
        self._readout.feed(self._p, signal)

    def read(self, elapsed: float, random: np.random.Generator) -> Array:
        """`elapsed` is the time since the last reading. A dropout repeats that one."""
        p = self._p
        size = self._shape[0]
        noise = p["noise"] * self._next_unit_noise(elapsed, random)
        delay = p["delay"] + p["jitter"] * random.standard_normal((size, 1))  # the channels travel in one packet
        late = self._readout.late(delay)
        dropped = random.random(late.shape) < p["dropout"]

        reading = p["gain"] * late + p["bias"] + noise
        for columns in self._quaternions:  # an orientation's noise is an angle about each axis
            turned = rotations.multiply(late[:, columns], rotations.exp(noise[:, columns[1:]]))
            reading[:, columns] = turned / np.maximum(np.linalg.norm(turned, axis=1, keepdims=True), 1e-12)
            dropped[:, columns] = dropped[:, columns[1:2]]
        counts = np.round(reading / np.maximum(p["quantum"], 1e-100))
        reading = np.where(p["quantum"] > 0, counts * p["quantum"], reading)
        if self._last_reading is not None:
            reading = np.where(dropped, self._last_reading, reading)
        self._last_reading = reading
        return np.array(reading)

    def _next_unit_noise(self, elapsed: float, random: np.random.Generator) -> Array:
        """An Ornstein–Uhlenbeck process of unit variance, with the time constant `noise_time`."""
        fresh = random.standard_normal(self._shape)
        if self._unit_noise is None:
            self._unit_noise = fresh
        else:
            retention = Lag.retention(np, self._p["noise_time"], elapsed)
            self._unit_noise = retention * self._unit_noise + np.sqrt(1 - retention**2) * fresh
        return self._unit_noise

    def _tables(self, values: Values) -> Mapping[str, Array]:
        props = ("delay", "lag", "bias", "noise", "noise_time", "quantum", "jitter", "dropout")
        p = {prop: gather(values, "signal", self._names, prop) for prop in props}
        p["gain"] = gather(values, "signal", self._names, "gain", 1.0)
        rounding_variance = p["quantum"] ** 2 / 12  # the measured noise includes it
        p["noise"] = np.sqrt(np.maximum(p["noise"] ** 2 - rounding_variance, 0))
        return p


def _quaternion_columns(channels: Sequence[Channel | None]) -> list[list[int]]:
    """The columns of w, x, y and z, for each orientation that has all four."""
    components: dict[str, list[tuple[int, int]]] = {}
    for column, channel in enumerate(channels):
        if channel and channel.quaternion:
            components.setdefault(channel.quaternion, []).append((channel.index, column))
    return [[column for _, column in sorted(parts)] for parts in components.values() if len(parts) == 4]
