"""Fitting a few windows from several starts, by successive halving (Jamieson and Talwalkar, 2016).

Every start gets a few steps. The worse half then drops out, and the rest go on. What ends about as well as the best is
a rival to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from simtrue.arrays import Array
from simtrue.problem.problem import Problem
from simtrue.problem.setup import Setup, Trial, setup_of
from simtrue.solve import least_squares
from simtrue.solve.scan import Scan
from simtrue.solve.solution import Effort, Stop

_ROUNDS = (3, 7)
"""The iterations that each remaining start gets, round by round."""


@dataclass(frozen=True, eq=False)
class End:
    """Where a start has led."""

    setup: Setup
    trial: Trial
    score: float
    """By `Scan.score`."""
    is_finished: bool

    @property
    def point(self) -> Array:
        return self.trial.point


def multistart(scan: Scan, starts: Sequence[Array]) -> list[End]:
    """The end of the first start, which always stays in, and then those of the others that do, the best first."""
    ends = [_at_start(scan, start) for start in starts]
    for iterations in _ROUNDS:
        first, *others = (_continued(scan, end, iterations) for end in ends)
        ranked = sorted(others, key=lambda end: end.score)
        better_half = sorted(end.score for end in (first, *others))[len(others) // 2]
        ends = [first, *(end for end in ranked if end.score < better_half + scan.margin)]
    return ends


def best_start(scan: Scan, starts: Sequence[Array]) -> Array:
    """Where the first start leads, unless another leads to a clearly better minimum."""
    if len(starts) == 1:
        return starts[0]
    first, *others = multistart(scan, starts)
    if others and others[0].score < first.score - scan.margin:
        return others[0].point
    return first.point


def _at_start(scan: Scan, start: Array) -> End:
    """The states that no sensor shows are guessed anew, since they depend on the values."""
    setup = setup_of(scan.setup.experiment, scan.setup.windows, start).with_longest_stride(start)
    trial = setup.trial(start)
    return End(setup, trial, scan.score(trial), is_finished=bool(trial.failed.any()))


def _continued(scan: Scan, end: End, iterations: int) -> End:
    if end.is_finished:
        return end
    solution = least_squares.solve(Problem([end.setup]), end.trial, Effort(iterations, loose=True))
    return End(end.setup, solution.trial, scan.score(solution.trial), solution.stop is not Stop.BUDGET)
