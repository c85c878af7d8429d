"""What a set of episodes says about a policy, with 95% intervals."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from simtrue.arrays import Array
from simtrue.trainers.evaluate.episodes import Episodes

_CONFIDENCE = 0.95
_RESAMPLES = 1000
"""For the bootstrap. It leaves 25 in each tail, which is enough to place the ends."""
_FALSE_ALARMS = 0.01
_MORE_FAILURES = 0.05
_LESS_RETURN = 0.1
"""Differences smaller than these shares are no reason to change a policy, however sure they are."""


@dataclass(frozen=True)
class Figure:
    """A statistic, and the ends of its interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Score:
    episodes: int
    mean_return: Figure
    worst_return: Figure
    """The mean of the worst 10%."""
    failure_rate: Figure
    settling_time: Figure | None
    """The median; infinite if half of the episodes never settle."""
    tracking_error: Figure | None
    """The mean of the episodes' RMS. These two are None where the task has no such thing."""


def score(episodes: Episodes) -> Score:
    return Score(
        episodes=len(episodes.returns),
        mean_return=_bootstrapped(episodes.returns, _mean),
        worst_return=_bootstrapped(episodes.returns, worst_tenth),
        failure_rate=binomial_rate(int(episodes.failed.sum()), len(episodes.failed)),
        settling_time=None if episodes.settling is None else _bootstrapped(episodes.settling, _upper_median),
        tracking_error=None if episodes.errors is None else _bootstrapped(episodes.errors, _mean),
    )


def is_clearly_worse(episodes: Episodes, control: Episodes, tests: int = 1) -> bool:
    """By a paired t test on failures and on returns, as one of so many `tests`."""
    count = len(control.returns)
    critical = _critical(tests, count)

    def is_clear(loss: Array, least: float) -> bool:
        standard_error = loss.std(ddof=1) / math.sqrt(count)
        return bool(loss.mean() > max(least, critical * standard_error))

    more_failures = episodes.failed.astype(float) - control.failed
    lost_return = control.returns - episodes.returns
    usual_return = np.abs(control.returns).mean()
    return is_clear(more_failures, _MORE_FAILURES) or is_clear(lost_return, _LESS_RETURN * usual_return)


def could_prove_worse(episodes: Episodes, control: Episodes, tests: int, in_the_end: int) -> bool:
    """Whether so many pairs in all could yet be `is_clearly_worse`, if the loss is at its upper 95% bound.

    With the critical value t, n pairs prove a mean loss above t σ / √n, and a rate of new failures above t² / (n + t²).
    """
    count = len(control.returns)
    critical = _critical(tests, in_the_end)
    new_failures = int(np.sum(episodes.failed & ~control.failed))
    most_failures = special.betaincinv(new_failures + 1, count - new_failures, _CONFIDENCE)
    if not most_failures <= max(_MORE_FAILURES, critical**2 / (in_the_end + critical**2)):  # it is NaN if all are new
        return True
    loss = control.returns - episodes.returns
    scatter = loss.std(ddof=1)
    most_loss = loss.mean() + special.stdtrit(count - 1, _CONFIDENCE) * scatter / math.sqrt(count)
    least = _LESS_RETURN * np.abs(control.returns).mean()
    return bool(most_loss > max(least, critical * scatter / math.sqrt(in_the_end)))


def _critical(tests: int, pairs: int) -> float:
    """Failures and returns each count as a test."""
    return float(-special.stdtrit(pairs - 1, _FALSE_ALARMS / tests / 2))


def worst_tenth(returns: Array) -> Array:
    """The mean of the lowest 10% along the last axis: the conditional value at risk."""
    count = math.ceil(returns.shape[-1] / 10)
    return _mean(np.sort(returns)[..., :count])


def _mean(values: Array) -> Array:
    return np.asarray(values.mean(axis=-1))


def _upper_median(values: Array) -> Array:
    """Along the last axis. It is always one of the values, some of which may be infinite."""
    return np.sort(values)[..., values.shape[-1] // 2]


def binomial_rate(events: int, trials: int) -> Figure:
    """With Clopper and Pearson's exact interval. Unlike a bootstrap, it also holds where there was no event."""
    low, high = stats.binomtest(events, trials).proportion_ci(_CONFIDENCE, method="exact")
    return Figure(events / trials, float(low), float(high))


def _bootstrapped(values: Array, statistic: Callable[[Array], Array]) -> Figure:
    """With the percentile bootstrap's interval. `statistic` reduces the last axis.

    `scipy.stats.bootstrap` is slower, and subtracts the infinite times of episodes that never settle.
    """
    resamples = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values)))
    ordered = np.sort(statistic(resamples))
    in_tail = round((1 - _CONFIDENCE) / 2 * _RESAMPLES)
    return Figure(float(statistic(values)), float(ordered[in_tail - 1]), float(ordered[-in_tail]))
