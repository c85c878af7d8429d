"""What a set of episodes says about a policy, with 95% intervals."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from simtrue.arrays import Array
from simtrue.trainers.evaluate.episodes import Episodes


@dataclass(frozen=True)
class Figure:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Score:
    mean_return: Figure
    worst_return: Figure
    """The mean of the worst 10%."""
    failure_rate: Figure
    settling_time: Figure
    """The median; infinite if half of the episodes never settle."""


def score(episodes: Episodes) -> Score:
    """Intervals are bootstrapped, but the failure rate's is Clopper and Pearson's, which also holds at no failures."""
    count, failures = len(episodes.failed), int(episodes.failed.sum())
    low = betaincinv(failures, count - failures + 1, 0.025) if failures else 0.0
    high = betaincinv(failures + 1, count - failures, 0.975) if failures < count else 1.0
    return Score(
        _resampled(episodes.returns, lambda x: x.mean(axis=-1)),
        _resampled(episodes.returns, worst_tenth),
        Figure(failures / count, float(low), float(high)),
        _resampled(episodes.settling, lambda x: np.sort(x)[..., count // 2]),
    )


def worst_tenth(returns: Array) -> Array:
    return np.asarray(np.sort(returns)[..., : math.ceil(returns.shape[-1] / 10)].mean(axis=-1))


def _resampled(values: Array, statistic: Callable[[Array], Array]) -> Figure:
    again = np.sort(statistic(np.random.default_rng(0).choice(values, (1000, len(values)))))
    return Figure(float(statistic(values)), float(again[24]), float(again[975]))
