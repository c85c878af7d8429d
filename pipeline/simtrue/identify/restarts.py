"""Other starts, for a cost with several minima. They are tried on a few seconds of the data."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.identify import rivals, window_lengths
from simtrue.identify.estimate import Rival
from simtrue.identify.scan import Scan, has_a_past, ladders
from simtrue.identify.solvers import Effort, Solution, least_squares
from simtrue.identify.solvers.initial_states import fit_initial_states
from simtrue.shooting.problem import Problem, problem_of
from simtrue.shooting.windows import cut, spanning

_SAMPLE = (3.0, 6)
"""Seconds in all, and the fewest windows."""
_WINDOW = 0.5
"""Seconds: long enough for a wrong value to show, and short enough for a rough one to stay in phase."""
_MOST_STARTS = 3
_ITERATIONS = 10
_MISLED = 2.0
"""The factor in error by which a scan must beat CMA-ES. Between nearby values, impacts make less than that."""
_LINEAR = ("armature", "damping", "frictionloss", "mass")
_CLOSE = 0.1
"""The equations of motion are linear in those, so they have a false minimum only where the simulation has lost the
motion. It has not while every channel's error is below this share of its spread."""


@dataclass(frozen=True)
class Others:
    better: Array | None = None
    """A point that fits the sample clearly better than the estimate does."""
    rivals: tuple[Rival, ...] = ()


def look_elsewhere(problem: Problem, solution: Solution) -> Others:
    """Refit from where a scan suggests another minimum.

    A fit whose residuals are white noise cannot be bettered. It can still have a rival, where commands repeat within
    a delay's bounds, so only its delays are scanned.
    """
    point = solution.trial.point
    is_off = not solution.stop.converged or problem.leaves_more_than_noise(solution.trial)
    along = [ladder for ladder in ladders(problem.space) if is_off or ladder.prop == "delay"]
    if not along or (all(ladder.prop in _LINEAR for ladder in along) and _is_close(problem, solution)):
        return Others()
    scan = _scan_of(problem, point)
    if is_off and len(problem.states.unseen) and (freed := _with_fresh_states(scan, point)) is not None:
        return Others(freed)
    starts = scan.dips(point, along)
    if is_off:
        starts.insert(0, scan.sweep(problem.space.start))
    starts = [start for start in starts[: 2 * _MOST_STARTS] if not scan.slopes_down(start, point)][:_MOST_STARTS]
    if not starts:
        return Others()

    progress.say("identify: trying other starts")
    _, own_score = _refitted(scan, point)
    ends = sorted((_refitted(scan, start) for start in starts), key=lambda end: end[1])
    best, best_score = ends[0]
    found: list[Rival] = []
    for end, score in ends:
        known = [point, *(rival.point for rival in found)]
        is_new = all(rivals.differing(problem.space, solution.equations, end, other) for other in known)
        if abs(score - own_score) < scan.margin and is_new and scan.has_ridge_between(end, point):
            found.append(Rival(end, float(np.exp(2 * (score - own_score)))))
    return Others(best if best_score < own_score - scan.margin else None, tuple(found))


def overruling(problem: Problem, point: Array) -> Array | None:
    """A point of the scan that forecasts clearly better than CMA-ES's `point`, if there is one.

    With initial states straight from a noisy log, a contact chatters. The cost can then favour values that calm it,
    although they miss the motion altogether.
    """
    scan = _scan_of(problem, point)
    swept = scan.sweep(problem.space.start)
    theirs, ours = scan.scores(np.array([swept, point]))
    return swept if theirs < ours - np.log(_MISLED) else None


def is_better(problem: Problem, solution: Solution, other: Problem, other_solution: Solution) -> bool:
    """Whether the other fit beats the first on the first's windows."""
    scan = Scan(problem)
    trial = other_solution.trial
    if _places(other) != _places(problem):
        fresh = problem_of(problem.experiment, problem.windows, trial.point, None, other.memory, other.stride)
        trial = fresh.trial(trial.point)
        trial = fit_initial_states(fresh, trial, fresh.noise(trial))
    return scan.score(trial) < scan.score(solution.trial) - scan.margin


def _places(problem: Problem) -> list[tuple[int, int]]:
    return [(window.first, window.end) for window in problem.windows]


def _is_close(problem: Problem, solution: Solution) -> bool:
    sums, counts = solution.trial.squares(problem.scored)
    spread = problem.experiment.outputs.spread
    return solution.stop.converged and bool(np.all(sums <= counts * (_CLOSE * spread) ** 2))


def _scan_of(problem: Problem, point: Array) -> Scan:
    experiment = problem.experiment
    length = max(_WINDOW, window_lengths.lengths(experiment)[0])
    windows = cut(problem.windows, length)
    windows = list(compress(windows, has_a_past(problem.space, windows)))
    return Scan(problem_of(experiment, spanning(windows, *_SAMPLE), point))


def _with_fresh_states(scan: Scan, point: Array) -> Array | None:
    """Where the estimate moves once the states that no sensor shows are guessed at it, if that is clearly better.

    They were guessed at earlier values. A goal under a slew limit has no gradient once it has arrived, so a wrong
    guess stays, and holds the values in a false minimum.
    """
    problem = scan.problem
    trial = problem.trial(point)
    held = fit_initial_states(problem, trial, problem.noise(trial))
    end, score = _refitted(scan, point)
    return end if score < scan.score(held) - scan.margin else None


def _refitted(scan: Scan, start: Array) -> tuple[Array, float]:
    """The minimum that a start leads to, and its score."""
    problem = problem_of(scan.problem.experiment, scan.problem.windows, start).with_longest_stride(start)
    trial = least_squares.solve(problem, problem.trial(start), Effort(_ITERATIONS, loose=True)).trial
    return trial.point, scan.score(trial)
