"""Whether a joint's torque answers to a column as to a target, and how much of it the law of `rig.pd` explains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from simtrue.arrays import Array
from simtrue.logs.targets.columns import Follower, Stretch, distance, held

NEARLY_ALL = 0.99
"""Of the torque's variance. What is left, a tenth of its spread, would be a force that the fit does not know."""
_NOISE_TIME = 0.02
_LOAD_TIME = 0.1
"""Seconds. Faster changes of a torque are mostly noise. Slower ones are load, which other terms may carry."""
_LEAST_CORRELATION = 0.3
"""About a tenth of the variance."""
_LEAST_MEMORY = 0.5
"""The correlation of an error with its next sample. Between two sensors, it is near 0."""
_GARBAGE = 10.0
"""Times the usual distance of a target from its joint."""
_LONGEST_DELAY = 0.05
_DELAYS = 26
"""Seconds, and the most that are tried."""
_WORTH_IT = 0.5
"""A delay or a velocity target is kept if it leaves less than this of the unexplained variance."""


@dataclass(frozen=True)
class Loop:
    """τ(t) = kp (target(t − delay) − q) + kd (velocity target(t − delay) − v)"""

    target: Follower
    velocity_target: Follower | None = None
    delay: float = 0.0
    kp: float = 0.0
    kd: float = 0.0
    share: float = 0.0
    """Of the torque's variance, that it explains."""


def without_garbage(stretches: Sequence[Stretch], column: Follower) -> Follower:
    """NaN where it is far further from the joint than usual, as when the controller is off."""
    usual = max(distance(held(column.by_log[each.log], each.time), each.position) for each in stretches)
    by_log = {log: replace(series, values=series.values.copy()) for log, series in column.by_log.items()}
    for stretch in stretches:
        series = by_log[stretch.log]
        is_within = (series.time >= stretch.time[0] - _LONGEST_DELAY) & (series.time <= stretch.time[-1])
        errors = series.values - np.interp(series.time, stretch.time, stretch.position)
        series.values[is_within & (np.abs(errors) > _GARBAGE * usual)] = np.nan
    return replace(column, by_log=by_log)


def is_target(stretches: Sequence[Stretch], column: Follower) -> bool:
    """Whether the torque answers to the error e = column − q, beyond what the joint's position and velocity explain.

    A copy or a second sensor leaves only noise in e, once its offset, gain and timing are taken out. What remains of
    a late one correlates with the torque as much as its rate does against it. A gear's twist is the torque itself.
    """
    rows, changes = [], []
    for stretch in stretches:
        error = _error(stretch, column)
        signals = np.column_stack([stretch.torque, error, np.gradient(error), stretch.position, stretch.velocity])
        rows.append(np.column_stack([signals, np.ones(len(signals))]))
        changes.append(_averaged(stretch, signals, _NOISE_TIME) - _averaged(stretch, signals, _LOAD_TIME))
    known, known_changes = _known(rows), _known(changes)
    if not len(known_changes):
        return False
    left = _unexplained(known[:, 1], known[:, 3:])
    is_copy = left.std() <= np.finfo(np.float32).eps * np.abs(known[:, 3]).max()
    if is_copy or _correlation(left[1:], left[:-1]) < _LEAST_MEMORY:
        return False
    if _share(known[:, 0], known[:, [1, 5]]) > NEARLY_ALL and not _is_damped(known[:, 0], known[:, 1], known[:, 4]):
        return False
    torque, error, rate = _unexplained(known_changes[:, :3], known_changes[:, 3:]).T
    return _correlation(torque, error) + min(_correlation(torque, rate), 0) > _LEAST_CORRELATION


def best_loop(stretches: Sequence[Stretch], target: Follower, velocities: Sequence[Follower]) -> Loop:
    """The simplest that explains most of what any does."""
    period = _period(stretches[0])
    step = period * np.ceil(_LONGEST_DELAY / _DELAYS / period)
    delays = np.arange(0, _LONGEST_DELAY + step / 2, step).tolist()
    best = _fitted(stretches, Loop(target))
    for velocity in (None, *velocities):
        loops = [_fitted(stretches, Loop(target, velocity, delay)) for delay in delays]
        for loop in (loops[0], max(loops, key=lambda loop: loop.share)):
            if 1 - loop.share < _WORTH_IT * (1 - best.share):
                best = loop
    return best


def share_with(stretches: Sequence[Stretch], loop: Loop, has_integral: bool) -> float:
    """Of a loop that also has the target's own rate, and perhaps ∫ e dt from an unknown start in each stretch."""
    rows = []
    for k, stretch in enumerate(stretches):
        signals = _signals(stretch, loop)
        error = signals[:, 1]
        more = [np.gradient(error + stretch.position, stretch.time)]
        if has_integral:
            more += [np.cumsum(np.nan_to_num(error) * np.gradient(stretch.time))]
            more += [np.full(len(error), k == other) for other in range(len(stretches))]
        rows.append(_averaged(stretch, np.column_stack([signals, *more]), _NOISE_TIME))
    known = _known(rows)
    return _share(known[:, 0], known[:, 1:])


def _fitted(stretches: Sequence[Stretch], loop: Loop) -> Loop:
    """By least squares, with gains that are not negative."""
    known = _known([_averaged(each, _signals(each, loop), _NOISE_TIME) for each in stretches])
    (kp, kd), misfit = scipy.optimize.nnls(known[:, 1:], known[:, 0])
    return replace(loop, kp=kp, kd=kd, share=max(1 - misfit**2 / len(known) / known[:, 0].var(), 0.0))


def _signals(stretch: Stretch, loop: Loop) -> Array:
    """(row, 3): the torque, and the errors of position and of velocity."""
    speed_error = -stretch.velocity
    if loop.velocity_target:
        speed_error = speed_error + held(loop.velocity_target.by_log[stretch.log], stretch.time - loop.delay)
    error = _error(stretch, loop.target, loop.delay)
    return np.column_stack([stretch.torque, error, speed_error])


def _error(stretch: Stretch, target: Follower, delay: float = 0.0) -> Array:
    return np.asarray(held(target.by_log[stretch.log], stretch.time - delay) - stretch.position)


def _is_damped(torque: Array, error: Array, velocity: Array) -> bool:
    spring = np.column_stack([error, np.ones_like(error)])
    return 1 - _share(torque, np.column_stack([spring, velocity])) < _WORTH_IT * (1 - _share(torque, spring))


def _period(stretch: Stretch) -> float:
    return float(np.median(np.diff(stretch.time)))


def _averaged(stretch: Stretch, signals: Array, seconds: float) -> Array:
    """A running mean of each column, which keeps any linear law. A NaN spreads only over its window."""
    rows = max(round(seconds / _period(stretch)), 1)
    return np.asarray(scipy.ndimage.convolve1d(signals, np.ones(rows) / rows, axis=0, mode="constant", cval=np.nan))


def _known(tables: Sequence[Array]) -> Array:
    rows = np.concatenate(tables)
    return np.asarray(rows[np.isfinite(rows).all(axis=1)])


def _unexplained(values: Array, regressors: Array) -> Array:
    return np.asarray(values - regressors @ np.linalg.lstsq(regressors, values)[0])


def _share(torque: Array, regressors: Array) -> float:
    return float(1 - np.mean(_unexplained(torque, regressors) ** 2) / torque.var()) if torque.var() else 0.0


def _correlation(first: Array, second: Array) -> float:
    size = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / size) if size else 0.0
