"""Statistics of one channel's errors, given as one array per window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array


@dataclass(frozen=True)
class Anatomy:
    rms: float
    bias: float
    bias_error: float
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
    """Half the mean squared change over k samples is w + b k + c k²: white, low-passed and smooth parts in turn."""
    every = np.concatenate(errors)
    bias, variance = float(every.mean()), float(every.var())
    parts = np.array([part.mean() for part in np.array_split(every, min(8, len(every)))])
    bias_error = float(parts.std(ddof=1) / np.sqrt(len(parts))) if len(parts) > 1 else 0.0
    lags = np.arange(1, 5)
    changes = [np.concatenate([error[k:] - error[:-k] for error in errors]) for k in lags]
    if variance == 0 or len(changes[-1]) < 10:
        return Anatomy(float(np.sqrt(np.mean(every**2))), bias, bias_error, 0.0, variance**0.5, 0.0, 0.0, 0.0, 0.0)
    variogram = np.array([np.mean(change**2) / 2 for change in changes])
    _, slope, floor = np.polyfit(lags, variogram, 2)
    white = float(np.clip(floor, 0, min(variogram[0], variance)))
    if variogram[-1] < variogram[0] * (1 + 4 / np.sqrt(len(changes[0]))):  # flat, to within chance
        white, slope = min(float(variogram.mean()), variance), 0.0
    correlated = variance - white
    samples = _decay([error - bias for error in errors], correlated) if correlated > 0.05 * variance else 0.0
    coloured = min(float(slope * samples), correlated) if slope * samples > correlated / 2 else 0.0
    return Anatomy(
        rms=float(np.sqrt(variance + bias**2)),
        bias=bias,
        bias_error=bias_error,
        white=white**0.5,
        correlated=correlated**0.5,
        correlation_time=samples * period,
        autocorrelation=float(1 - variogram[0] / variance),
        noise=(white + coloured) ** 0.5,
        noise_time=samples * period if coloured > white else 0.0,
    )


def _decay(errors: Sequence[Array], correlated: float) -> float:
    """The lag, in samples, at which the covariance has fallen to 1/e of the correlated part."""
    longest = max(len(error) for error in errors)
    power = sum(np.abs(np.fft.rfft(error, 2 * longest)) ** 2 for error in errors)
    pairs = sum(np.maximum(len(error) - np.arange(longest), 0) for error in errors)
    covariance = np.fft.irfft(np.asarray(power))[:longest] / np.maximum(pairs, 1)
    covariance[0] = correlated
    below = np.flatnonzero(covariance < correlated / np.e)
    if not len(below):
        return float(longest)
    before, after = covariance[below[0] - 1 : below[0] + 1]
    return float(below[0] - 1 + (before - correlated / np.e) / (before - after))
