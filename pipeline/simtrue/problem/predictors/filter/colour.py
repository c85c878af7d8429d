"""What the innovations' own past still predicts of them.

Real forces are no Gauss-Markov processes: a gust is smoother, and a gear's ripple has a frequency. A controller knows
that part of the next innovation, and so its commands bring the bias back. So the innovations are regressed on all
channels' past, and only the rest counts. That is done anew for each candidate (variable projection), which makes the
intervals allow for a noise model that is itself unsure.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

_POLES = (0.0, 0.6, 0.0, 0.85, 0.7, 0.95, 0.9, 0.8, 0.5, 0.9, 0.0, 0.97, 0.7, 0.9, 0.8, 0.95)
"""Of the filters that the past is seen through, the most telling first. They reach from one sample to a hundred."""
_SAMPLES_PER_REGRESSOR = 25
_MOST_REGRESSORS = 72
"""With few samples or many channels, only the first poles are used."""
_RIDGE = 1e-6


def past_of(series: Array, poles: int) -> Array:
    """(pole, …, row): orthonormal filters of the past along the last axis, after Takenaka and Malmquist."""
    from scipy.signal import lfilter  # slow to import, and few robots need it

    passed = np.concatenate([np.zeros((*series.shape[:-1], 1)), series[..., :-1]], axis=-1)
    past = np.empty((min(poles, len(_POLES)), *series.shape))
    for k, pole in enumerate(_POLES[:poles]):
        low = lfilter([1.0], [1.0, -pole], passed) if pole else passed
        past[k] = np.sqrt(1 - pole**2) * low
        passed = -pole * low
        passed[..., 1:] += low[..., :-1]
    return past


def decoloured(innovations: Array, scored: Array) -> tuple[Array, Array]:
    """Of (window, row, channel): what is left, and each channel's number of regressors."""
    channels = np.flatnonzero(scored.any(axis=(0, 1)))
    series = np.ascontiguousarray(np.moveaxis(innovations * scored, -1, 0))
    past = past_of(series[channels], max(_MOST_REGRESSORS // max(len(channels), 1), 1)).reshape(-1, series[0].size)
    left = series.reshape(len(series), -1)
    counts = np.moveaxis(scored, -1, 0).reshape(left.shape)
    regressors = np.zeros(len(left), int)
    sampled_alike: dict[bytes, list[int]] = {}
    for channel in channels:
        sampled_alike.setdefault(counts[channel].tobytes(), []).append(int(channel))
    for alike in sampled_alike.values():
        rows = counts[alike[0]]
        regressors[alike] = used = min(rows.sum() // _SAMPLES_PER_REGRESSOR, len(past))
        own = past[:used] * rows
        gram = own @ own.T
        gram += (_RIDGE * np.trace(gram) / max(used, 1) + np.finfo(float).tiny) * np.eye(used)
        left[alike] -= np.linalg.solve(gram, own @ left[alike].T).T @ own
    return np.moveaxis(left.reshape(series.shape), 0, -1), regressors
