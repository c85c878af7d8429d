"""Whether a joint's random torque should grow with its speed, or with its motor's torque.

Independent sources add their squares to a band's half-width. With h₀ that of the parameters alone, and hₖ that with
source k at a trial size, the sources at √aₖ times those sizes give

    h(t)² = h₀(t)² + Σₖ aₖ (hₖ(t)² - h₀(t)²).

The aₖ are those with the least interval score, which is proper for a 90% band (Gneiting and Raftery, 2007). With e as
the distance of a reading from the band's middle, it is the mean of

    h + 10 max(e - h, 0).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.predict.bands import Band

_MISSED = 0.1
_GRID = np.array([0.0, *np.geomspace(1 / 64, 16, 6)])
"""Of each aₖ: the sizes go from an eighth to four times the trial's."""
_PER_SOURCE = 0.03
"""In the logarithm of the score: what a source that grows must gain. A few dozen windows cannot show less."""
_SAMPLES = 2000


def factors_of_sources(without: Band, trials: Sequence[Band], channels: Array) -> Array:
    """(source,): √aₖ, for the joint that these `channels` read. The first source is the one that does not grow."""
    choices = np.array(list(itertools.product(_GRID[1:], *[_GRID] * (len(trials) - 1))))
    columns = np.flatnonzero(channels & np.isfinite(without.inside)).tolist()
    log_scores = [np.log(_interval_scores(without, trials, column, choices)) for column in columns]
    penalties = _PER_SOURCE * np.count_nonzero(choices[:, 1:], axis=1)
    return np.sqrt(choices[np.argmin(np.mean(log_scores, axis=0) + penalties)]) if columns else np.eye(len(trials))[0]


def _interval_scores(without: Band, trials: Sequence[Band], column: int, choices: Array) -> Array:
    """(choice,)"""
    ends = np.array([band.ends(column) for band in (without, *trials)])
    ends = ends[..., :: 1 + ends.shape[-1] // _SAMPLES]
    base, *squares = ((ends[:, 1] - ends[:, 0]) / 2) ** 2
    half_widths = np.sqrt(base + choices @ np.maximum(np.array(squares) - base, 0))
    errors = np.abs(ends[0].mean(axis=0))
    return np.asarray(
        np.mean(half_widths + np.maximum(errors - half_widths, 0) / _MISSED, axis=1) + np.finfo(float).tiny
    )
