"""Repairs to one channel's stamps and values."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Series


def count(n: int, noun: str) -> str:
    return f"{n} {noun}" + "s" * (n != 1)


def period(time: Array) -> float:
    return float(np.median(np.diff(time))) if len(time) > 1 else np.inf


def restarts(time: Array, values: Array) -> list[int]:
    """The rows at which the clock starts again, judged by one channel, which is NaN where it was not sampled.

    A clock has restarted where it jumps back by many periods and then runs on over times that it has already
    given, with other values. Sorting across that would mix two recordings.
    """
    rows = np.flatnonzero(np.isfinite(time) & np.isfinite(values))
    own, steps, cuts = time[rows], np.diff(time[rows]), [0]
    typical = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
    for k in np.flatnonzero(steps < -20 * typical) + 1:
        before, after = own[cuts[-1] : k], own[k : k + 20]
        if len(before) < 20 or len(after) < 20 or (np.diff(after) < 0).any() or np.ptp(after) > 200 * typical:
            continue
        inside = (before >= after[0]) & (before <= after[-1])
        same_values = np.isin(values[rows[k : k + 20]], values[rows[cuts[-1] : k]][inside]).all()
        if inside.sum() >= 10 and not (same_values and np.isin(after, before).all()):
            cuts.append(int(k))
    return [int(rows[k - 1] + 1 + np.nanargmin(np.diff(time[rows[k - 1] : rows[k] + 1]))) for k in cuts[1:]]


def in_order(time: Array, values: Array) -> tuple[Series, int, int]:
    """One channel's samples, sorted and without repeats; how many were out of order; and how many were repeats."""
    if not (sampled := np.isfinite(values) & np.isfinite(time)).all():
        time, values = time[sampled], values[sampled]
    if (np.diff(time) > 0).all():
        return Series(time, values), 0, 0
    order = np.argsort(time, kind="stable")
    last = np.append(np.diff(time[order]) > 0, True)
    return Series(time[order][last], values[order][last]), int((np.diff(time) < 0).sum()), int((~last).sum())


def spikes(values: Array, is_position: bool) -> Array:
    """Samples that leap away from their neighbours and straight back, as no mass can."""
    if len(values) < 20:
        return np.zeros(len(values), bool)
    padded = np.concatenate([values[2:4][::-1], values, values[-4:-2][::-1]])
    local = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)
    spread, usual = np.ptp(local), np.quantile(np.abs(np.diff(local)), 0.99)
    noise = np.quantile(np.abs(values - local), 0.9)
    steps = np.diff(np.unique(values))
    least = 3 * steps.min() if len(steps) > 1 else 0.0
    return np.asarray(np.abs(values - local) > max(5 * usual, 10 * noise, least, spread * (0.02 if is_position else 1)))


def repeats(values: Array) -> Array:
    """Samples that only repeat the sensor's last reading, because the logger ran faster than the sensor.

    A coarse sensor also repeats itself, but only while it creeps: its next change is then a single step. Here,
    large changes follow repeats. Through a standstill, one sample per reading is kept.
    """
    steps, stale = np.abs(np.diff(values)), np.zeros(len(values), bool)
    changes = np.flatnonzero(steps > 0)
    if len(changes) < 30 or len(changes) > 0.95 * len(steps):
        return stale
    large = steps[changes[1:]] > 2.5 * np.quantile(steps[changes], 0.02)
    waits = np.diff(changes)[large]
    if len(waits) < 20 or np.mean(waits > 1) < 0.15:
        return stale
    age = np.arange(len(values)) - np.maximum.accumulate(
        np.where(np.append(True, steps > 0), np.arange(len(values)), 0)
    )
    return np.asarray(age % (int(np.quantile(waits, 0.95)) + 1) != 0)


def unwrapped(angles: Array) -> tuple[Array, int]:
    """A continuous angle from an encoder that wraps at a full turn, and how often it wrapped."""
    if np.ptp(angles) > 2 * np.pi * 1.01:
        return angles, 0
    steps = np.diff(angles, prepend=angles[0])
    turns = np.where(np.abs(steps) > 1.5 * np.pi, -np.sign(steps), 0.0)
    return angles + 2 * np.pi * np.cumsum(turns), int(np.count_nonzero(turns))


def one_hemisphere(quats: Array) -> Array:
    """Unit quaternions whose signs never flip from one sample to the next."""
    flips = np.sum(quats[1:] * quats[:-1], axis=1) < 0
    signs = np.cumprod(np.concatenate([[1.0], np.where(flips, -1.0, 1.0)]))
    return np.asarray(quats * (signs / np.linalg.norm(quats, axis=1))[:, None])


def holes(time: Array, longest: float) -> list[tuple[float, float]]:
    return [(float(time[i]), float(time[i + 1])) for i in np.flatnonzero(np.diff(time) > longest)]


def command_holes(command: Series, gap: float | None) -> list[tuple[float, float]]:
    """Where a steady stream of commands broke off. Commands that are logged only when they change have no holes."""
    usual = period(command.time)
    found = holes(command.time, gap or max(10 * usual, 0.1))
    lost = sum(end - start for start, end in found)
    steady = len(command.time) > 50 and np.mean(np.diff(command.time) < 1.5 * usual) > 0.95
    return [(start + usual, end) for start, end in found] if steady and lost < 0.2 * np.ptp(command.time) else []
