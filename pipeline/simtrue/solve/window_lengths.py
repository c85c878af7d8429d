"""How long windows may be, and whether the system forgets its initial state within them."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import seconds
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.rollout.residuals import SETTLING
from simtrue.problem.setup import Setup
from simtrue.problem.windows import Window, cut, whole

BLOCKS = 16
"""The data is cut into at least this many windows, since their scatter is what gives the intervals."""
MAX_STEPS = 4096
"""In one window. It bounds a rollout's memory."""
SHORTEST = 0.1
_SHORTEST_ROWS = 12
"""Seconds, and samples, of the first windows. In so little time, even a model that is far off stays in phase."""
_BENT = 0.1
"""Under servos, they are made longer until the motion bends so much within them: to a tenth of a sine's period."""
_LEAST_FINAL = 0.25
_LEAST_FINAL_ROWS = 20
"""Likewise of the last windows. With fewer, the initial states would absorb most of what the data tells."""
GROWTH = 3
"""The factor from one length to the next."""
_NUDGE = 0.01
"""In widths of the states' prior: small enough to stay linear, and large enough to pass dry friction."""
_FORGOTTEN = 0.03
"""The share of its largest effect at which a nudge counts as gone."""
_MARGIN = 1.25
"""A nudge must be gone this much sooner than the window ends, and the memory is taken this much longer."""
_SHORTEST_MEMORY = 0.05


def fit_windows(experiment: Experiment, length: float) -> list[Window]:
    weights = experiment.conditions.weights
    return cut(whole(segment for segment in experiment.aligned.fit if weights[segment.log] > 0), length)


def lengths(experiment: Experiment, chosen: float | None = None) -> list[float]:
    """The schedule of window lengths, in seconds. It ends at the `chosen` one, if there is one."""
    longest = chosen or _longest(experiment)
    if experiment.unseen_heights:  # a window's start is spent on settling, so no short one would leave anything
        return [chosen or max(longest, 2.5 * SETTLING)]
    shortest = max(SHORTEST, _SHORTEST_ROWS * _period(experiment))
    while experiment.is_servoed and shortest < longest and _bend(experiment, shortest) < _BENT:
        shortest *= 2
    growths = max(round(float(np.log(longest / shortest) / np.log(GROWTH)) + 0.1), 0)
    return [*map(float, np.geomspace(shortest, longest, growths + 1)[:-1]), longest]


def _bend(experiment: Experiment, length: float) -> float:
    """How far the positions q stray from a straight line in so many seconds, as a share of their spread.

    That is RMS( q(t + length) - 2 q(t + length / 2) + q(t) ) / std(q). Where they hardly do, as in teleoperation, a
    robot that is heavy enough to coast through each window fits it as well as the true one.
    """
    bends, spreads = [], []
    for column, channel in enumerate(experiment.outputs.channels):
        if channel.field != "qpos":
            continue
        own = [segment.series(column) for segment in experiment.aligned.fit]
        own = [series for series in own if len(series.time) and np.ptp(series.time) > length]
        if own:
            samples = (series.held_at(np.arange(series.time[0], series.time[-1], length / 2)) for series in own)
            bends.append(np.mean(np.concatenate([np.diff(each, 2) for each in samples]) ** 2))
            spreads.append(experiment.outputs.spread[column] ** 2)
    return float(np.sqrt(np.sum(bends) / np.sum(spreads))) if np.sum(spreads) else np.inf


def _longest(experiment: Experiment) -> float:
    segments = experiment.aligned.fit
    durations = [segment.duration for segment in segments]
    usual = float(np.median(durations))
    longest = seconds(segments) / BLOCKS
    if len(segments) >= BLOCKS / 2 and seconds(segments) >= BLOCKS / 2 * usual:
        longest = max(longest, 1.5 * usual)  # recordings are the best blocks, so leave the usual one whole
    longest = min(longest, MAX_STEPS * experiment.plant.dt, max(durations))
    return max(longest, _LEAST_FINAL, _LEAST_FINAL_ROWS * _period(experiment))


def _period(experiment: Experiment) -> float:
    aligned = experiment.aligned
    periods = [aligned.sampling[name].period for name in aligned.channels]
    return max(float(np.median(periods)), experiment.plant.dt)


def memory(setup: Setup, point: Array) -> float | None:
    """The time after which a nudge to the initial state has died away; None if it outlasts the windows."""
    base = setup.trial(point)
    nudge = _NUDGE * np.random.default_rng(0).choice([-1.0, 1.0], base.offsets.shape)
    nudged = setup.trial(point, nudge)
    if base.failed.any() or nudged.failed.any():
        return None
    fade_times = []
    for pack, before, after in zip(setup.packs, base.residuals, nudged.residuals, strict=True):
        for window, elapsed, change in zip(pack.windows, pack.elapsed, np.abs(before - after), strict=True):
            effect = np.mean(change / np.maximum(change.max(axis=0), 1e-300), axis=1)
            last_felt = elapsed[effect > _FORGOTTEN * effect.max()].max(initial=0.0)
            fade_times.append(last_felt if last_felt < window.duration / _MARGIN else np.inf)
    usual = float(np.median(fade_times))
    return max(usual * _MARGIN, _SHORTEST_MEMORY) if np.isfinite(usual) else None
