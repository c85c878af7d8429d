"""A sensor's noise, told from the error of a model that is wrong.

The residuals' variogram finds white and low-passed noise, but a model's error can be as jagged, and a large smooth
one hides the noise altogether. Noise is in the readings themselves, and at all times, while a model's error comes and
goes with the motion. So the level of the fourth differences in the quieter stretches, of the readings or of the
residuals, bounds the noise from above and from below. Nor is anything noise that the simulated signal predicts, since
that follows the commands.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simtrue.arrays import Array
from simtrue.residuals import Anatomy, dissect

_ORDER = 4
"""Of the differences. They then keep under a fiftieth of any motion that has ten samples to a period."""
_WEIGHTS = np.array([1, -4, 6, -4, 1])
_WHITE_GAIN = np.linalg.norm(_WEIGHTS)
"""Fourth differences of white noise are √70 times its size."""
_TAPS = 4
"""Samples of the simulated signal that may predict a residual: enough for its value, slope and curvature to."""
_SAMPLES_PER_TAP = 50
"""With fewer, the prediction would take a part of the noise with it."""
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
    residuals = _without_spikes(_not_predicted(residuals, readings))
    anatomy = dissect(residuals, period)
    rounding = quantum / np.sqrt(12)
    differences = _differences(residuals)
    if len(differences) < _STRETCH:
        return SensorNoise(max(anatomy.noise, rounding), anatomy.noise_time)

    quiet = min(_quiet_level(differences), _quiet_level(_differences(readings)))
    is_steady = quiet >= _STEADY * max(np.sqrt(np.mean(differences**2)), _differences_of_noise(anatomy, period))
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


def _not_predicted(residuals: Sequence[Array], readings: Sequence[Array]) -> Sequence[Array]:
    """The residuals, less their regression on the latest samples of the simulated signal."""
    pooled = np.concatenate(residuals)
    if len(pooled) < _TAPS * _SAMPLES_PER_TAP:
        return residuals
    simulated = [reading + residual for reading, residual in zip(readings, residuals, strict=True)]
    latest = np.vstack([sliding_window_view(np.pad(own, (_TAPS - 1, 0), mode="edge"), _TAPS) for own in simulated])
    latest -= latest.mean(axis=0)
    rest = pooled - latest @ np.linalg.lstsq(latest, pooled)[0]
    return np.split(rest, np.cumsum([len(window) for window in residuals])[:-1])


def _differences_of_noise(anatomy: Anatomy, period: float) -> float:
    """The RMS that the differences have if the anatomy's low-passed part is really of the first order.

    With the weights w, and a = exp(-period / time), its variance is multiplied by Σᵢⱼ wᵢ wⱼ a^|i - j|. The error of a
    model in a slow log looks much the same at short lags, but has passed through the robot's inertia, and is smoother.
    """
    if not anatomy.noise_time:
        return 0.0
    lags = np.arange(len(_WEIGHTS))
    correlation = np.exp(-period / anatomy.noise_time * np.abs(lags[:, None] - lags))
    return float(np.sqrt((anatomy.noise**2 - anatomy.white**2) * (_WEIGHTS @ correlation @ _WEIGHTS)))


def _without_spikes(residuals: Sequence[Array]) -> list[Array]:
    limit = _SPIKE * np.quantile(np.abs(np.concatenate(residuals)), _USUAL_QUANTILE) / _USUAL_IN_SIGMAS
    return [window[np.abs(window - _running_median(window)) <= limit] for window in residuals]


def _running_median(window: Array) -> Array:
    padded = np.pad(window, _SPIKE_WIDTH, mode="reflect")
    return np.sort(sliding_window_view(padded, 2 * _SPIKE_WIDTH + 1))[:, _SPIKE_WIDTH]


def _differences(windows: Sequence[Array]) -> Array:
    return np.concatenate([np.diff(window, _ORDER) for window in windows])


def _quiet_level(differences: Array) -> float:
    """What their RMS would be if all were like the quieter stretches."""
    stretches = differences[: len(differences) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
    return float(np.quantile(np.sqrt(np.mean(stretches**2, axis=1)), _QUIET_QUANTILE) / _QUIET_OF_STEADY)
