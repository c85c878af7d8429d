"""How long windows may be."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.observe import SETTLING
from simtrue.identify.problem import Problem
from simtrue.identify.setup import Setup
from simtrue.logs.data import seconds

BLOCKS = 16
"""The data is cut into at least this many windows, since their scatter is what gives the intervals."""
MAX_STEPS = 4096
SHORTEST = 0.1
"""Seconds. In so little time, even a model that is far off stays in phase with the log."""


def lengths(setup: Setup) -> list[float]:
    """Window lengths in seconds, each about three times the last."""
    if chosen := setup.job.settings.identify.window:
        longest = chosen
    else:
        segments = setup.aligned.fit
        usual = float(np.median([segment.duration for segment in segments]))
        longest = seconds(segments) / BLOCKS
        if len(segments) >= BLOCKS / 2 and seconds(segments) >= BLOCKS / 2 * usual:  # recordings are the best blocks
            longest = max(longest, 1.5 * usual)
        longest = min(longest, MAX_STEPS * setup.plant.dt, max(segment.duration for segment in segments))
        longest = max(longest, 0.25, 20 * _period(setup))
    if setup.unseen_heights:
        return [chosen or max(longest, 2.5 * SETTLING)]
    shortest = max(SHORTEST, 12 * _period(setup))
    count = max(round(float(np.log(longest / shortest) / np.log(3)) + 0.1), 0)
    return [*map(float, np.geomspace(shortest, longest, count + 1)[:-1]), longest]


def _period(setup: Setup) -> float:
    periods = [setup.aligned.sampling[name].period for name in setup.aligned.channels]
    return max(float(np.median(periods)), setup.plant.dt)


def is_held(setup: Setup) -> bool:
    """Whether a servo holds every joint, so that errors cannot pile up however long a window is."""
    source = setup.source
    model = source.model
    held = {source.servo_joint(i) for i in range(model.nactuator)}
    return held >= set(range(model.njnt)) and not setup.controller


def memory(problem: Problem, point: Array) -> float | None:
    """The time after which a nudge to the initial state has died away; None if it outlasts the windows."""
    base = problem.trial(point)
    nudge = 0.01 * np.random.default_rng(0).choice([-1.0, 1.0], base.offsets.shape)
    nudged, fades = problem.trial(point, nudge), []
    if base.failed.any() or nudged.failed.any():
        return None
    for one, a, b in zip(problem.packs, base.errors, nudged.errors, strict=True):
        for window, elapsed, change in zip(one.windows, one.elapsed, np.abs(a - b), strict=True):
            relative = np.mean(change / np.maximum(change.max(axis=0), 1e-300), axis=1)
            felt = elapsed[relative > 0.03 * relative.max()].max(initial=0.0)
            fades.append(felt if felt < 0.8 * window.duration else np.inf)
    return max(float(np.median(fades)) * 1.25, 0.05) if np.isfinite(np.median(fades)) else None
