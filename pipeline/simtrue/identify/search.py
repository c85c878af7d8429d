"""The `identify` stage: from a start that may be far off, through windows that grow, to the estimate."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.identify import horizon, inverse_dynamics, rough, simplify
from simtrue.identify.estimate import Blocks, Estimate, Iteration
from simtrue.identify.journal import Journal
from simtrue.identify.normal import Reduced
from simtrue.identify.problem import Problem, Trial
from simtrue.identify.setup import Setup
from simtrue.identify.solvers import SOLVERS, Effort, Solution, Stop, least_squares
from simtrue.identify.windows import Window, about, cut, spread_over, whole
from simtrue.job import Job
from simtrue.logs.data import Aligned

GROWTH = 2.0
"""Windows stop growing once tripling their length multiplies the error by more than this."""
_CLEARLY_BETTER = 1.1
"""The factor by which another start must beat the model's own. It may lead to a second minimum that fits about as
well, such as the other length at which a pendulum has the same period."""
MAX_BLOCKS = 128
LONG_DATA = 600.0
"""Seconds."""


def identify(job: Job, aligned: Aligned, checkpoints: Path | None = None, key: str = "") -> Estimate:
    """`checkpoints` is a folder in which a run with the same `key` can resume."""
    began = time.perf_counter()
    full, journal = Setup(job, aligned), Journal(checkpoints, key)
    for setup in simplify.candidates(full):
        search = _Search(setup, journal)
        problem, solution = search.run()
        if setup is full or simplify.holds(full, problem, solution.trial):
            break
    curvature = solution.curvature or problem.linearize(solution.trial, solution.noise).eliminate()[0]
    search.journal.discard()
    return Estimate(
        point=solution.trial.point,
        converged=solution.stop.converged,
        stop=str(solution.stop),
        solver=search.solver,
        rough=search.rough,
        blur=np.zeros(len(setup.space)) if solution.blur is None else solution.blur,
        window=search.length,
        stable=search.stable,
        memory=search.memory,
        stride=search.stride,
        contacts=bool(search.setup.plant.touching()),
        starts=problem.starts(solution.trial.offsets),
        noise=solution.noise,
        blocks=_blocks(problem.windows, curvature),
        history=tuple(search.history),
        steps=search.setup.meter.steps,
        seconds=time.perf_counter() - began,
    )


def fit_windows(setup: Setup, length: float) -> list[Window]:
    return cut(whole(segment for segment in setup.aligned.fit if setup.weight_of(segment.log) > 0), length)


class _Search:
    def __init__(self, setup: Setup, journal: Journal) -> None:
        self.setup, self.journal, self.settings = setup, journal, setup.job.settings.identify
        self.lengths = horizon.lengths(setup)
        self.length = self.lengths[-1]
        self.point, self.history = setup.space.start, list[Iteration]()
        self.memory: float | None = None
        self.stride, self.misfit = 1, False
        self.starts: dict[tuple[int, int], Array] = {}
        """The initial states that earlier phases fitted, by segment and row."""
        self.solver, self.rough, self.stable = "least_squares", False, False
        if not fit_windows(setup, self.length):
            raise InputError(
                "params.yaml: no data is left to fit. Lengthen identify.window, or give a log some weight."
            )

    def run(self) -> tuple[Problem, Solution]:
        longest = fit_windows(self.setup, self.length)
        pilot = self._problem(about(longest, 0.0, 20), "search") if self.setup.plant.touching() else None
        if len(self.setup.space) and pilot and self.settings.solver != "least_squares":
            self.rough = rough.is_rough(pilot, self._first_trial(pilot))
        if len(self.setup.space) and (self.rough or self.settings.solver == "cma"):
            self.solver = "cma"
            pilot = pilot or self._problem(about(longest, 8.0, 12), "search")
            found = self._solve("cma", pilot, rough=True)
            if self.rough:
                problem = self._problem(longest, "all data")
                return problem, rough.smoothed(pilot, problem, found, self.settings.seed)
        else:
            self._start()
        self._grow()
        if self.misfit:  # errors that no parameter can remove would lean on the slopes' faults, and shift the estimate
            self.stride = min(self.stride, 2)
        windows = fit_windows(self.setup, self.length)
        if len(windows) * self.length > LONG_DATA:  # each pass over all of it is dear, so start from very near
            self._solve(
                "least_squares", self._problem(spread_over(windows, len(windows) // 10), "a tenth"), rough=False
            )
        problem = self._problem(windows, "all data")
        return problem, self._solve("least_squares", problem, rough=False)

    def _start(self) -> None:
        """Fit a few short windows, in which no error has time to grow."""
        problem = self._problem(about(fit_windows(self.setup, self.lengths[0]), 2.5, 4), "short windows")
        starts = [self.point]
        if len(self.setup.space) and inverse_dynamics.applies(self.setup):
            progress.say("identify: a start from inverse dynamics")
            starts.append(inverse_dynamics.start(self.setup, self.point))
        ends = []
        for handicap, start in zip((1.0, _CLEARLY_BETTER), starts, strict=False):
            self.point = start
            self.stride = problem.jacobian.stride = problem.jacobian.longest_stride(self.point)
            trial = self._solve("least_squares", problem, rough=True).trial
            error = np.inf if trial.failed.any() else handicap * problem.nrmse(trial)
            ends.append((error, (self.point, self.stride, self.misfit, self.starts)))
        self.point, self.stride, self.misfit, self.starts = min(ends, key=lambda end: end[0])[1]

    def _grow(self) -> None:
        """Choose the longest windows that the system predicts, improving the point on the way."""
        longest = fit_windows(self.setup, self.length)
        probe = self._problem([window.head(2.0) for window in about(longest, 0.0, 2)], "")
        self.memory = horizon.memory(probe, self.point)
        self.stable = self.memory is not None or horizon.is_held(self.setup)
        if self.stable or len(self.lengths) == 1:
            pilot = about(cut(longest, 1.0), 6.0, 3)
            if sum(window.duration for window in pilot) * 4 <= sum(window.duration for window in longest):
                self._solve("least_squares", self._problem(pilot, "long windows"), rough=True)
            return
        self.stride = min(self.stride, probe.jacobian.longest_stride(self.point))
        spans, previous = about(longest, 16.0, 6), None
        for length in self.lengths:
            before = self.point, self.starts
            solution = self._solve("least_squares", self._problem(cut(spans, length), "growing"), rough=True, most=8)
            used = self.setup.aligned.weights > 0
            size = np.mean(np.log(solution.noise.sigma[used])) if solution.stop is not Stop.DIVERGED else np.inf
            if previous is not None and size - previous > np.log(GROWTH) * np.log(length / self.length) / np.log(3):
                self.point, self.starts = before
                return
            self.length, previous = length, size

    def _problem(self, windows: Sequence[Window], phase: str) -> Problem:
        starts = [self.starts.get((id(window.segment), window.first)) for window in windows]
        problem = Problem(self.setup, windows, self.point, starts, self.memory, self.stride)
        label = f"{phase}, {len(windows)} × {np.median([window.duration for window in windows]):.2g} s"

        def record(trial: Trial) -> None:
            self.history.append(Iteration(label, problem.nrmse(trial)))
            self.journal.keep_best(self.setup.space.at(trial.point))
            resumed = ", resumed from a checkpoint" if self.journal.replayed else ""
            progress.say(f"identify: step {len(self.history)}, {label}, error {self.history[-1].nrmse:.2%}{resumed}")

        problem.journal, problem.on_progress = self.journal, record
        return problem

    def _solve(self, solver: str, problem: Problem, rough: bool, most: int = 10**9) -> Solution:
        trial = self._first_trial(problem)
        if not self.history:
            problem.on_progress(trial)
        if solver == "cma" and not self.rough:
            trial = least_squares.settle(problem, trial, problem.noise(trial))
        effort = Effort(min(self.settings.max_iterations, most), rough, self.settings.seed)
        solution = SOLVERS[solver](problem, trial, effort)
        self.point, self.misfit = (
            solution.trial.point,
            bool(np.median(problem.noise(solution.trial, late=True).inflation) > 1.5),
        )
        places = [(id(window.segment), window.first) for window in problem.windows]
        self.starts = self.starts | dict(zip(places, problem.starts(solution.trial.offsets), strict=True))
        return solution

    def _first_trial(self, problem: Problem) -> Trial:
        """At the current point; or, if that diverges, at the best of some others inside the bounds."""
        trial, space = problem.trial(self.point), self.setup.space
        if not trial.failed.any():
            return trial
        random = np.random.default_rng(self.settings.seed)
        shares = random.random((32, len(space))) ** random.choice([1, 4, 12], (32, 1))  # stiff values diverge most
        points: Array = space.lower + shares * (np.minimum(space.upper, self.point + 3) - space.lower)
        points[0] = np.clip(0.0, space.lower, space.upper)
        costs = problem.population_costs(points, trial.offsets, problem.noise(trial)).sum(axis=1)
        return problem.trial(points[costs.argmin()]) if np.isfinite(costs.min()) else trial


def _blocks(windows: list[Window], curvature: Reduced) -> Blocks:
    """Join neighbouring windows of one log, so that the stored result does not grow with the data."""
    logs = [window.segment.log for window in windows]
    share = np.arange(len(windows)) * MAX_BLOCKS // len(windows)
    firsts = [w for w in range(len(windows)) if w == 0 or logs[w] != logs[w - 1] or share[w] != share[w - 1]]
    lasts = [w - 1 for w in (*firsts[1:], len(windows))]
    return Blocks(
        logs=tuple(logs[w] for w in firsts),
        start=np.array([windows[w].start for w in firsts]),
        end=np.array([windows[w].start + windows[w].duration for w in lasts]),
        curvature=Reduced(np.add.reduceat(curvature.hessians, firsts), np.add.reduceat(curvature.gradients, firsts)),
    )
