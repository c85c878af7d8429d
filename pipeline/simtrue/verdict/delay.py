"""The delay budget: the time from a command to its reading, and the phase that this costs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Aligned
from simtrue.logs.repair import period
from simtrue.manifest.schema import DelayBudget
from simtrue.model.catalogue import Catalogue
from simtrue.names import ParameterName

_POWER_SHARE = 0.95
"""The share of the velocity's power that lies below the bandwidth."""
_LEAST_SAMPLES = 32
"""Fewer give too coarse a spectrum to read a bandwidth from."""
_MOST_SAMPLES = 100_000
"""It bounds the time of the transform on a long log."""
_NOISE_OVER_MEDIAN = 20
"""Most bins of a spectrum hold only noise, so its median is the noise floor. Bins below this multiple are noise too."""
_LEAKAGE = 1e-4
"""A bin below this share of the peak is dropped even without noise, since differentiating would inflate it."""
_POSITION_UNITS = ("rad", "m")


def budget(
    aligned: Aligned, catalogue: Catalogue, actuators: Iterable[str], values: Mapping[str, float]
) -> DelayBudget | None:
    """For the slowest actuator and the slowest signal; None if no command was logged.

    A value under a zero-order hold is half a period old on average. At the motion's bandwidth ω, a delay or a hold T
    costs the phase ω T, and a first-order lag τ costs arctan(ω τ).
    """
    commands = [series for name, series in aligned.fit[0].commands.items() if name.startswith("ctrl.")]
    if not commands:
        return None
    command_period = max((period(series.time) for series in commands if len(series.time) > 1), default=0.0)
    sensor_period = max(sampling.period for sampling in aligned.sampling.values())
    actuator_delay, actuator_lag = _slowest("actuator", actuators, catalogue, values)
    sensor_delay, sensor_lag = _slowest("signal", aligned.channels, catalogue, values)
    parts = {
        "command hold": command_period / 2,
        "actuator delay": actuator_delay,
        "actuator lag": actuator_lag,
        "sensor delay": sensor_delay,
        "sensor lag": sensor_lag,
        "sensor hold": sensor_period / 2,
    }
    bandwidth = _bandwidth(aligned, catalogue)
    omega = 2 * np.pi * bandwidth
    phase = 0.0
    for part, duration in parts.items():
        phase += np.arctan(omega * duration) if part.endswith("lag") else omega * duration
    return DelayBudget(
        bandwidth_hz=bandwidth, parts=parts, total=sum(parts.values()), phase_deg=float(np.degrees(phase))
    )


def _slowest(
    kind: str, elements: Iterable[str], catalogue: Catalogue, values: Mapping[str, float]
) -> tuple[float, float]:
    """The delay and the lag of the element for which their sum is largest."""

    def value(element: str, prop: str) -> float:
        name = ParameterName.of(kind, element, prop)
        if name in values:
            return values[name]
        return catalogue.entries[name].about.nominal if name in catalogue.entries else 0.0

    return max(((value(element, "delay"), value(element, "lag")) for element in elements), key=sum)


def _bandwidth(aligned: Aligned, catalogue: Catalogue) -> float:
    """The median of the channels' bandwidths in the longest segment, Hz; 0 if nothing moves."""
    segment = max(aligned.fit, key=lambda segment: segment.duration)
    bandwidths = []
    for column, name in enumerate(aligned.channels):
        rows = np.flatnonzero(np.isfinite(segment.measured[:, column]))[:_MOST_SAMPLES]
        is_position = catalogue.source.channels[name].unit in _POSITION_UNITS
        bandwidth = _signal_bandwidth(segment.time[rows], segment.measured[rows, column], is_position)
        if bandwidth is not None:
            bandwidths.append(bandwidth)
    return float(np.median(bandwidths)) if bandwidths else 0.0


def _signal_bandwidth(time: Array, signal: Array, is_position: bool) -> float | None:
    """The frequency below which 95% of the power lies, by a Hann periodogram. A position counts as its velocity."""
    if len(time) < _LEAST_SAMPLES:
        return None
    grid = np.linspace(time[0], time[-1], len(time))
    resampled = np.interp(grid, time, signal)
    tapered = (resampled - resampled.mean()) * np.hanning(len(grid))
    power = np.abs(np.fft.rfft(tapered)) ** 2
    frequency = np.fft.rfftfreq(len(grid), grid[1] - grid[0])
    power[power < max(_NOISE_OVER_MEDIAN * np.median(power), _LEAKAGE * power.max())] = 0
    if is_position:
        power = power * frequency**2
    cumulative = np.cumsum(power)
    if cumulative[-1] > 0:
        return float(frequency[np.searchsorted(cumulative, _POWER_SHARE * cumulative[-1])])
    return None
