"""A sensor's noise, told from the error of a model that is wrong.

The residuals' variogram finds white and low-passed noise, but a model's error can be as jagged, and a large smooth
one hides the noise altogether. Noise is in the readings themselves, and at all times, while a model's error comes and
goes with the motion. So the level of the fourth differences in the quieter stretches, of the readings or of the
residuals, bounds the noise from above and from below.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.residuals import dissect

_ORDER = 4
"""Of the differences. They then keep under a fiftieth of any motion that has ten samples to a period."""
_WHITE_GAIN = np.sqrt(70)
"""Fourth differences of white noise are √C(8, 4) times its size."""
_STRETCH = 16
_QUIET_QUANTILE = 0.25
_QUIET_OF_STEADY = 0.77
"""Among stretches of that many differences of steady white noise, that quantile of their RMS is this share of all's."""
_STEADY = 0.7
"""Noise is taken as steady while its quiet level is this share of its overall one, which leaves room for chance."""
_SPIKE = 10
_USUAL_QUANTILE = 0.9
_USUAL_IN_SIGMAS = 1.645
"""A residual that stands that many sigmas from its neighbours is a spike. Sigma is from that quantile of all."""
_SPIKE_WIDTH = 2
"""Samples. What lasts longer is the robot's doing."""


@dataclass(frozen=True)
class SensorNoise:
    size: float
    """The standard deviation, rounding included."""
    time: float
    """The correlation time; 0 where it is white."""


def sensor_noise(residuals: Sequence[Array], readings: Sequence[Array], period: float, quantum: float) -> SensorNoise:
    """From one array per window."""
    residuals = _without_spikes(residuals)
    anatomy = dissect(residuals, period)
    rounding = quantum / np.sqrt(12)
    differences = _differences(residuals)
    if len(differences) < _STRETCH:
        return SensorNoise(max(anatomy.noise, rounding), anatomy.noise_time)

    quiet = min(_quiet_level(differences), _quiet_level(_differences(readings)))
    is_steady = quiet >= _STEADY * np.sqrt(np.mean(differences**2))
    white = max(min(quiet / _WHITE_GAIN, anatomy.rms), rounding)
    if is_steady and anatomy.noise >= _STEADY * white:
        return SensorNoise(max(anatomy.noise, rounding), anatomy.noise_time)
    return SensorNoise(float(white), 0.0)


def noise_in_readings(readings: Sequence[Array], quantum: float) -> SensorNoise:
    """Where nothing predicts them. In a slow log of fast motion, this holds some of the motion too."""
    differences = _differences(readings)
    white = _quiet_level(differences) / _WHITE_GAIN if len(differences) >= _STRETCH else 0.0
    return SensorNoise(float(max(white, quantum / np.sqrt(12))), 0.0)


def rms_without_spikes(residuals: Sequence[Array]) -> float:
    return float(np.sqrt(np.mean(np.concatenate(_without_spikes(residuals)) ** 2)))


def _without_spikes(residuals: Sequence[Array]) -> list[Array]:
    limit = _SPIKE * np.quantile(np.abs(np.concatenate(residuals)), _USUAL_QUANTILE) / _USUAL_IN_SIGMAS
    return [window[np.abs(window - _running_median(window)) <= limit] for window in residuals]


def _running_median(window: Array) -> Array:
    padded = np.pad(window, _SPIKE_WIDTH, mode="reflect")
    return np.sort(np.lib.stride_tricks.sliding_window_view(padded, 2 * _SPIKE_WIDTH + 1))[:, _SPIKE_WIDTH]


def _differences(windows: Sequence[Array]) -> Array:
    return np.concatenate([np.diff(window, _ORDER) for window in windows])


def _quiet_level(differences: Array) -> float:
    """What their RMS would be if all were like the quieter stretches."""
    stretches = differences[: len(differences) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
    return float(np.quantile(np.sqrt(np.mean(stretches**2, axis=1)), _QUIET_QUANTILE) / _QUIET_OF_STEADY)
