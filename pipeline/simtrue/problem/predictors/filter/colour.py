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


import os
CROSS=[int(x) for x in os.environ.get("CROSS","").split(",") if x]
def decoloured(innovations: Array, scored: Array) -> tuple[Array, Array]:
    series = np.ascontiguousarray(np.moveaxis(innovations * scored, -1, 0))
    counts = np.moveaxis(scored, -1, 0).reshape(len(series), -1)
    past = past_of(series).reshape(len(_POLES), len(series), -1)
    flat = series.reshape(len(series), -1).copy()
    used=np.flatnonzero(counts.any(axis=1))
    for c in used:
        X=np.vstack([past[:,c],*(past[CROSS,o] for o in used if o!=c)])*counts[c]
        gram=X@X.T; gram+=(_RIDGE*gram[0,0]+1e-300)*np.eye(len(X))
        flat[c]-=np.linalg.solve(gram,X@flat[c])@X
    return np.moveaxis(flat.reshape(series.shape), 0, -1), None
