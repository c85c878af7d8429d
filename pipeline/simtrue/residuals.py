"""Statistics of one channel's residuals, given as one array per window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array

_BATCHES = 8
"""For the bias's standard error. Few batches are long, so that their means are nearly independent."""
_LAGS = (1, 2, 3, 4)
"""Of the variogram, in samples: one more than a parabola needs, and short enough for one to hold."""
_MIN_PAIRS = 10
"""With fewer pairs of samples at the longest lag, the variogram is mostly chance."""
_FLAT_WITHIN = 4
"""A variogram from n pairs is flat if it rises by a share of less than this over √n, as white noise may by chance."""
_CHANCE_SLOPE = 7.5
"""White noise gives the parabola a slope with the standard error 2.5 w / √n, and this is three of those. Times the
long correlation time of a smooth error, such a slope would make that error pass for noise."""
_MIN_CORRELATED_SHARE = 0.05
"""A correlated part with less of the variance is too small to have its time constant measured."""


@dataclass(frozen=True)
class Anatomy:
    """The parts of a channel's residuals. Sizes are standard deviations in its unit, and times are in seconds."""

    rms: float
    bias: float
    bias_error: float
    """The standard error of `bias`."""
    white: float
    """The white-noise floor."""
    correlated: float
    """The size of all that is neither bias nor white."""
    correlation_time: float
    autocorrelation: float
    """Between neighbouring samples."""
    noise: float
    """The white part, and the part that is as jagged as low-passed noise. A model's error is smooth."""
    noise_time: float
    """The correlation time of `noise`; 0 where it is white."""


def dissect(errors: Sequence[Array], period: float) -> Anatomy:
    """Split residuals e into bias, white noise, low-passed noise and a smooth rest. `period` is between samples.

    At short lags k, the variogram γ(k) = mean((e[i + k] - e[i])²) / 2 is about w + b k + c k². White noise gives
    the constant w, which is its variance. First-order noise of variance σ² and correlation time τ gives the slope
    b = σ² / τ. A smooth error gives only c.
    """
    pooled = np.concatenate(errors)
    bias = float(pooled.mean())
    bias_error = _standard_error(pooled)
    variance = float(pooled.var())
    differences = [_differences(errors, lag) for lag in _LAGS]
    if variance == 0 or len(differences[-1]) < _MIN_PAIRS:
        return Anatomy(
            rms=float(np.sqrt(np.mean(pooled**2))),
            bias=bias,
            bias_error=bias_error,
            white=0.0,
            correlated=variance**0.5,
            correlation_time=0.0,
            autocorrelation=0.0,
            noise=0.0,
            noise_time=0.0,
        )

    variogram = np.array([np.mean(difference**2) / 2 for difference in differences])
    white_variance, slope = _fit_variogram(variogram, variance, pairs=len(differences[0]))
    correlated_variance = variance - white_variance
    correlation_lag = 0.0
    if correlated_variance > _MIN_CORRELATED_SHARE * variance:
        correlation_lag = _correlation_lag([error - bias for error in errors], correlated_variance)
    coloured_variance = _coloured_variance(slope, correlation_lag, correlated_variance)
    correlation_time = correlation_lag * period
    return Anatomy(
        rms=float(np.sqrt(variance + bias**2)),
        bias=bias,
        bias_error=bias_error,
        white=white_variance**0.5,
        correlated=correlated_variance**0.5,
        correlation_time=correlation_time,
        autocorrelation=float(1 - variogram[0] / variance),
        noise=(white_variance + coloured_variance) ** 0.5,
        noise_time=correlation_time if coloured_variance > white_variance else 0.0,
    )


def _standard_error(samples: Array) -> float:
    """Of the mean, by the method of batch means, which allows for correlation in time."""
    batches = np.array_split(samples, min(_BATCHES, len(samples)))
    if len(batches) < 2:
        return 0.0
    means = np.array([batch.mean() for batch in batches])
    return float(means.std(ddof=1) / np.sqrt(len(means)))


def _differences(errors: Sequence[Array], lag: int) -> Array:
    """e[i + lag] - e[i], within each window."""
    return np.concatenate([error[lag:] - error[:-lag] for error in errors])


def _fit_variogram(variogram: Array, variance: float, pairs: int) -> tuple[float, float]:
    """The constant w and the slope b. The constant can exceed neither γ(1) nor the whole variance."""
    is_flat = variogram[-1] < variogram[0] * (1 + _FLAT_WITHIN / np.sqrt(pairs))
    if is_flat:
        return min(float(variogram.mean()), variance), 0.0
    _, slope, constant = np.polyfit(_LAGS, variogram, 2)
    white_variance = float(np.clip(constant, 0, min(variogram[0], variance)))
    is_chance = slope < _CHANCE_SLOPE * white_variance / np.sqrt(pairs)
    return white_variance, 0.0 if is_chance else float(slope)


def _coloured_variance(slope: float, correlation_lag: float, correlated_variance: float) -> float:
    """σ² = b τ of the low-passed noise. It counts only if it explains most of the correlated part."""
    implied = slope * correlation_lag
    return min(implied, correlated_variance) if implied > correlated_variance / 2 else 0.0


def _correlation_lag(errors: Sequence[Array], correlated_variance: float) -> float:
    """The lag, in samples and interpolated, at which the autocovariance has fallen to 1/e of the correlated part."""
    autocovariance = _autocovariance(errors)
    autocovariance[0] = correlated_variance  # without the white noise, which shows only here
    threshold = correlated_variance / np.e
    lags_below = np.flatnonzero(autocovariance < threshold)
    if not len(lags_below):
        return float(len(autocovariance))
    last_above = lags_below[0] - 1
    before = autocovariance[last_above]
    after = autocovariance[last_above + 1]
    return float(last_above + (before - threshold) / (before - after))


def _autocovariance(errors: Sequence[Array]) -> Array:
    """mean(e[i] e[i + k]) over all windows, for each lag k, by an FFT that is padded so that nothing wraps round."""
    longest = max(len(error) for error in errors)
    power = sum(np.abs(np.fft.rfft(error, 2 * longest)) ** 2 for error in errors)
    pairs = sum(np.maximum(len(error) - np.arange(longest), 0) for error in errors)
    return np.asarray(np.fft.irfft(np.asarray(power))[:longest] / np.maximum(pairs, 1))
