"""Looking for other minima once a search has ended: a better one to search again from, or rivals to report."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.posterior.posterior import Posterior
from simtrue.problem.setup import Setup, setup_of
from simtrue.problem.space import Space
from simtrue.problem.windows import cut, spanning
from simtrue.solve.estimate import Rival
from simtrue.solve.initial_states import fit_initial_states
from simtrue.solve.multistart import multistart
from simtrue.solve.scan import Scan, has_a_past, ladders
from simtrue.solve.solution import Solution

WINDOW = 0.5
"""Seconds: long enough for a wrong value to show, and short enough for a rough one to stay in phase."""
_SAMPLE = (3.0, 6)
"""Seconds in all, and the fewest windows."""
_MOST_STARTS = 3
_LINEAR = ("armature", "damping", "frictionloss", "mass")
_CLOSE = 0.1
"""The equations of motion are linear in those, so they have a false minimum only where the simulation has lost the
motion. It has not while every channel's error is below this share of its spread."""
_STANDARD_ERRORS = 6
_LEAST_CHANGE = 0.1
"""Two minima differ if some value does by three half-widths of its interval, and by this share."""
_HELD_BY_DATA = 0.1
"""The most of a coordinate's variance that the prior may account for. Along a flat valley it accounts for all."""


@dataclass(frozen=True)
class Others:
    better: Array | None = None
    """A point that fits the sample clearly better than the estimate does."""
    rivals: tuple[Rival, ...] = ()


def look_elsewhere(setup: Setup, solution: Solution, shortest_window: float) -> Others:
    """Refit a sample from where a scan suggests another minimum.

    A fit whose residuals are white noise cannot be bettered. It can still have a rival, where commands repeat within
    a delay's bounds, so only its delays are scanned.
    """
    point = solution.trial.point
    is_off = not solution.stop.converged or setup.leaves_more_than_noise(solution.trial)
    along = [ladder for ladder in ladders(setup.space) if is_off or ladder.prop == "delay"]
    if not along or (all(ladder.prop in _LINEAR for ladder in along) and _is_close(setup, solution)):
        return Others()
    scan = scan_of(setup, point, shortest_window)
    starts = scan.dips(point, along)
    if is_off:
        starts.insert(0, scan.sweep(setup.space.start))
    starts = [start for start in starts[: 2 * _MOST_STARTS] if not scan.slopes_down(start, point)][:_MOST_STARTS]

    # A goal under a slew limit has no gradient once it has arrived, so a wrong guess of it traps the values.
    may_be_trapped = is_off and setup.predictor.has_hidden_states
    if not starts and not may_be_trapped:
        return Others()
    progress.say("identify: trying other starts")
    own, *others = multistart(scan, [point, *starts])
    if others and others[0].score < own.score - scan.margin:
        return Others(others[0].point)
    if may_be_trapped and own.score < _score_with_states_fitted(scan, scan.setup, point) - scan.margin:
        return Others(own.point)

    rivals: list[Rival] = []
    for end in others:
        if solution.equations is None or end.score > own.score + scan.margin:
            break
        posterior = Posterior.around(setup.space, point, solution.equations)
        known = [point, *(rival.point for rival in rivals)]
        is_new = all(differing(setup.space, posterior, end.point, other) for other in known)
        if is_new and scan.has_ridge_between(end.point, point):
            rivals.append(Rival(end.point, float(np.exp(2 * (end.score - own.score)))))
    return Others(rivals=tuple(rivals))


def is_better(setup: Setup, solution: Solution, other: Setup, other_solution: Solution) -> bool:
    """Whether the other fit beats the first on the first's windows."""
    scan = Scan(setup)
    point = other_solution.trial.point
    if [window.rows for window in other.windows] == [window.rows for window in setup.windows]:
        score = scan.score(other_solution.trial)
    else:
        fresh = setup_of(setup.experiment, setup.windows, point, None, other.memory, other.stride)
        score = _score_with_states_fitted(scan, fresh, point)
    return score < scan.score(solution.trial) - scan.margin


def differing(space: Space, posterior: Posterior, point: Array, other: Array) -> list[int]:
    """The coordinates that the data determines and in which two points differ, the largest difference first."""
    variance = np.diag(posterior.covariance)
    is_determined = np.diag(posterior.left_open_by_prior) < _HELD_BY_DATA * variance
    distance = np.abs(other - point)
    size = np.maximum(np.abs(space.magnitudes(point)), np.abs(space.magnitudes(other)))
    errors = distance / np.sqrt(np.abs(variance))
    differs = is_determined & (errors > _STANDARD_ERRORS) & (distance > _LEAST_CHANGE * size)
    return sorted(map(int, np.flatnonzero(differs)), key=lambda j: -errors[j])


def scan_of(setup: Setup, point: Array, shortest_window: float) -> Scan:
    """Over a sample of the setup's windows."""
    windows = cut(setup.windows, max(WINDOW, shortest_window))
    windows = list(compress(windows, has_a_past(setup.space, windows)))
    return Scan(setup_of(setup.experiment, spanning(windows, *_SAMPLE), point))


def _is_close(setup: Setup, solution: Solution) -> bool:
    sums, counts = solution.trial.squares(setup.scored)
    spread = setup.experiment.outputs.spread
    return solution.stop.converged and bool(np.all(sums <= counts * (_CLOSE * spread) ** 2))


def _score_with_states_fitted(scan: Scan, setup: Setup, point: Array) -> float:
    trial = setup.trial(point)
    return scan.score(fit_initial_states(setup, trial, setup.noise(trial)))
