"""What the innovations' own past still predicts of them.

Real forces are no Gauss-Markov processes: a gust is smoother, and a gear's ripple has a frequency. A controller knows
that part of the next innovation, and so its commands bring the bias back. So each channel's innovations are regressed
on their past, and only the rest counts. That is done anew for each candidate (variable projection), which makes the
intervals allow for a noise model that is itself unsure.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

_POLES = (0.0, 0.0, 0.0, 0.5, 0.5, 0.7, 0.8, 0.85, 0.9, 0.95)
"""Of the filters that the past is seen through: the last three samples, and then ever longer spans, up to a hundred."""
_SAMPLES_PER_POLE = 30
"""With fewer, a channel gets only the first of them."""
_RIDGE = 1e-6


def past_of(series: Array) -> Array:
    """(pole, …, row): orthonormal filters of the past along the last axis, after Takenaka and Malmquist."""
    from scipy.signal import lfilter  # slow to import, and few robots need it

    passed = np.concatenate([np.zeros((*series.shape[:-1], 1)), series[..., :-1]], axis=-1)
    past = np.empty((len(_POLES), *series.shape))
    for k, pole in enumerate(_POLES):
        low = lfilter([1.0], [1.0, -pole], passed) if pole else passed
        past[k] = np.sqrt(1 - pole**2) * low
        passed = -pole * low
        passed[..., 1:] += low[..., :-1]
    return past


def decoloured(innovations: Array, scored: Array) -> tuple[Array, Array]:
    """Of (window, row, channel): what is left, and each channel's number of regressors."""
    series = np.ascontiguousarray(np.moveaxis(innovations * scored, -1, 0))
    counts = np.moveaxis(scored, -1, 0).reshape(len(series), 1, -1)
    is_used = np.arange(len(_POLES)) < counts.sum(axis=-1) // _SAMPLES_PER_POLE
    past = np.moveaxis(past_of(series), 0, 1).reshape(len(series), len(_POLES), -1) * (counts & is_used[..., None])
    flat = series.reshape(len(series), 1, -1)
    gram = past @ past.mT
    gram += (_RIDGE * gram[:, :1, :1] + np.finfo(float).tiny) * np.eye(len(_POLES))
    left = flat - np.linalg.solve(gram, past @ flat.mT).mT @ past
    return np.moveaxis(left.reshape(series.shape), 0, -1), is_used.sum(axis=1)
