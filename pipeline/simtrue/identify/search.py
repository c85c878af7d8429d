"""The search: from a start that may be far off, through windows that grow, to the estimate on all the data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.identify import contacts, inverse_dynamics, nonsmooth, restarts, stalls, sticking, walking, window_lengths
from simtrue.identify.checkpoints import Checkpoints
from simtrue.identify.estimate import Iteration, Rival
from simtrue.identify.solvers import SOLVERS, Effort, Solution, Stop
from simtrue.identify.solvers.initial_states import fit_initial_states
from simtrue.identify.solvers.secant_steps import past_ripples
from simtrue.identify.starts import first_trial, stable_start
from simtrue.identify.window_lengths import fit_windows
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.problem import Problem, Trial, problem_of
from simtrue.shooting.windows import Window, cut, evenly_spaced, spanning

ERROR_GROWTH = 2.0
"""Windows stop growing once tripling their length multiplies the error by more than this."""
LONG_DATA = 600.0
"""Seconds. Each pass over so much is dear, so the search first converges on a tenth of it."""
_CLEARLY_BETTER = 1.1
"""The factor by which another start must beat the model's own. It may lead to a second minimum that fits about as
well, such as the other length at which a pendulum has the same period."""
_REFIT_TOLERANCE = 0.005
"""Of the cost. Where the model is wrong, a few dozen windows tell that cost only to within several percent."""
_MISFIT_STRIDE = 2
"""The longest where the model is wrong: residuals that no parameter removes would lean on the Jacobian's faults."""

# The samples of the data that the early phases work on, as seconds in all and the fewest windows. Those phases only
# find a start for the last, which sees all the data.
_FIRST_SAMPLE = (2.5, 4)
_STABLE_SAMPLE = (6.0, 3)
_GROWING_SAMPLE = (16.0, 6)
_CMA_SAMPLE = (8.0, 12)
_CONTACT_WINDOWS = 20
_GROWING_ITERATIONS = 8
_RESTARTS = 3
"""Each puts right at least one value that was in a false minimum."""
_MEMORY_PROBE = 2.0
"""Seconds within which an initial state must be forgotten, for that to save anything."""


@dataclass(frozen=True)
class _Position:
    """What one phase hands to the next."""

    point: Array
    stride: int = 1
    misfit: bool = False
    """Whether the residuals are correlated, as those of a wrong model are."""
    is_white: bool = False
    """Whether they are known to be white on every channel."""
    starts: dict[tuple[int, int], Array] = field(default_factory=dict)
    """The initial states fitted so far, by `_place_of` their windows."""


class Search:
    def __init__(
        self,
        experiment: Experiment,
        checkpoints: Checkpoints,
        start: Array | None = None,
        is_near: bool = False,
        is_fitted: bool = False,
    ) -> None:
        """A `start` that `is_near` the estimate needs no short windows, on which an effect could wander off.

        One that `is_fitted` to much of the data already has been through this search, and is only polished.
        """
        self._is_fitted = is_fitted
        self._is_near = is_near
        self._experiment = experiment
        self._checkpoints = checkpoints
        self._settings = experiment.job.settings.identify
        self._lengths = window_lengths.lengths(experiment)
        self._at = _Position(experiment.space.start if start is None else start)
        self._memory: float | None = None
        self.length = self._lengths[-1]
        self.solver = "least_squares"
        self.nonsmooth = False
        self.stable = False
        self.history: list[Iteration] = []
        self.rivals: tuple[Rival, ...] = ()
        if not fit_windows(experiment, self.length):
            raise InputError(
                "params.yaml: no data is left to fit. Lengthen identify.window, or give a log some weight."
            )

    def run(self) -> tuple[Problem, Solution]:
        experiment = self._experiment
        longest = fit_windows(experiment, self.length)
        has_parameters = len(experiment.space) > 0
        if has_parameters and self._settings.solver == "auto" and (walked := self._as_walking()):
            return walked
        pilot = self._problem(evenly_spaced(longest, _CONTACT_WINDOWS)) if experiment.plant.contact_pairs else None
        if has_parameters and pilot and self._settings.solver != "least_squares" and contacts.may_mostly_touch(pilot):
            self.nonsmooth = nonsmooth.is_nonsmooth(pilot, first_trial(pilot, self._at.point, self._settings.seed))

        if has_parameters and (self.nonsmooth or self._settings.solver == "cma"):
            self.solver = "cma"
            pilot = pilot or self._problem(spanning(longest, *_CMA_SAMPLE))
            found = self._solve(pilot, "search", solver="cma")
            better = restarts.overruling(pilot, found.trial.point) if self._settings.solver == "auto" else None
            if better is not None:
                self.solver = "least_squares"
                self.nonsmooth = False
                self._at = _Position(better)
                self._start()
            elif self.nonsmooth:
                problem = self._problem(longest)
                solution = nonsmooth.smoothed(pilot, problem, found, self._settings.seed)
                self._record(problem, "all data", solution.trial)
                return problem, solution
        else:
            self._start()
        self._grow()
        self._choose_friction()
        problem, solution = self._restart(*self._finish())
        return problem, replace(solution, stop=stalls.stop_of(problem, solution))

    def _as_walking(self) -> tuple[Problem, Solution] | None:
        if not self._experiment.unseen_heights:
            return None
        length = self._settings.window or min(self.length, walking.LONGEST_WINDOW)
        windows = fit_windows(self._experiment, length)
        if not walking.steps_about(self._problem(spanning(windows, *_FIRST_SAMPLE)), self._at.point):
            return None
        self.length = length
        self.solver = "ensemble"
        self.nonsmooth = True

        def record(problem: Problem, trial: Trial) -> None:
            self._record(problem, "walking", trial)

        return walking.solve(self._experiment, windows, self._at.point, self._settings.seed, record)

    def _restart(self, problem: Problem, solution: Solution) -> tuple[Problem, Solution]:
        """Search again from any start that leads to a clearly better minimum, and note those that are as good."""
        for _ in range(_RESTARTS):
            others = restarts.look_elsewhere(problem, solution)
            self.rivals = others.rivals
            if others.better is None or self._is_fitted:
                break
            before = self._at, self._memory, self.length, self.stable
            self._at = _Position(others.better, problem.jacobian.longest_stride(others.better))
            self.length = self._lengths[-1]
            self._grow()
            again = self._finish()
            if not restarts.is_better(problem, solution, *again):
                self._at, self._memory, self.length, self.stable = before
                self._record(problem, "all data", solution.trial)
                break
            problem, solution = again
            self.rivals = ()
        return problem, solution

    def _start(self) -> None:
        """Fit a few short windows, in which no error has time to grow."""
        experiment = self._experiment
        problem = self._problem(spanning(fit_windows(experiment, self._lengths[0]), *_FIRST_SAMPLE))
        if self._is_near:
            self._at = replace(self._at, stride=problem.jacobian.longest_stride(self._at.point))
            return
        starts = [(stable_start(problem, self._at.point), 1.0)]
        if len(experiment.space) and inverse_dynamics.applies(experiment):
            progress.say("identify: a start from inverse dynamics")
            starts.append((inverse_dynamics.start(experiment, self._at.point), _CLEARLY_BETTER))

        ends = []
        for point, handicap in starts:
            problem = problem.with_longest_stride(point)
            self._at = replace(self._at, point=point, stride=problem.stride)
            trial = self._solve(problem, "short windows").trial
            error = np.inf if trial.failed.any() else handicap * problem.nrmse(trial)
            ends.append((error, self._at))
        _, self._at = min(ends, key=lambda end: end[0])

    def _grow(self) -> None:
        """Choose the longest windows that the system predicts, improving the point on the way."""
        experiment = self._experiment
        longest = fit_windows(experiment, self.length)
        probe = self._problem([window.head(_MEMORY_PROBE) for window in evenly_spaced(longest, 2)])
        self._memory = window_lengths.memory(probe, self._at.point)
        self.stable = self._memory is not None or window_lengths.is_servoed(experiment)
        if self.stable or len(self._lengths) == 1:
            sample = spanning(cut(longest, 1.0), *_STABLE_SAMPLE)
            if not self._is_fitted and 4 * _duration(sample) <= _duration(longest):  # or else it saves nothing
                self._solve(self._problem(sample), "long windows")
            return

        self._limit_stride(probe.jacobian.longest_stride(self._at.point))
        spans = spanning(longest, *_GROWING_SAMPLE)
        previous_error = None
        for length in self._lengths:
            before = self._at
            solution = self._solve(self._problem(cut(spans, length)), "growing", iterations=_GROWING_ITERATIONS)
            log_error = float(np.mean(np.log(solution.noise.sigma[experiment.aligned.weights > 0])))
            if solution.stop is Stop.DIVERGED:
                log_error = np.inf
            allowed = np.log(ERROR_GROWTH) * np.log(length / self.length) / np.log(window_lengths.GROWTH)
            if previous_error is not None and log_error - previous_error > allowed:
                self._at = replace(before, misfit=self._at.misfit)
                return
            self.length = length
            previous_error = log_error

    def _choose_friction(self) -> None:
        """Where the model leaves more than noise, let friction stick or creep, whichever follows the data better."""
        if self._settings.friction != "auto" or self._at.is_white or not sticking.is_open(self._experiment):
            return
        windows = spanning(cut(fit_windows(self._experiment, self.length), sticking.WINDOW), *sticking.SAMPLE)
        if other := sticking.better_the_other_way(self._problem(windows), self._at.point):
            self._experiment, point = other
            self._at = replace(self._at, point=point)

    def _finish(self) -> tuple[Problem, Solution]:
        if self._at.misfit:
            self._limit_stride(_MISFIT_STRIDE)
        windows = fit_windows(self._experiment, self.length)
        if len(windows) * self.length > LONG_DATA:
            self._solve(self._problem(evenly_spaced(windows, len(windows) // 10)), "a tenth", loose=False)
        problem = self._problem(windows)
        solution = self._solve(problem, "all data", loose=False)
        may_be_rugged = self._experiment.plant.effects and solution.stop is Stop.FLAT and not self._at.is_white
        if (
            may_be_rugged
            and not self._is_fitted
            and len(problem.space)
            and (lower := past_ripples(problem, solution.trial, solution.noise))
        ):
            self._at = replace(self._at, point=lower.point)
            problem = self._problem(windows)
            solution = self._solve(problem, "all data", loose=False)
        return problem, solution

    def _limit_stride(self, longest: int) -> None:
        self._at = replace(self._at, stride=min(self._at.stride, longest))

    def _problem(self, windows: Sequence[Window]) -> Problem:
        at = self._at
        starts = [at.starts.get(_place_of(window)) for window in windows]
        return problem_of(self._experiment, windows, at.point, starts, self._memory, at.stride, self._checkpoints)

    def _solve(
        self,
        problem: Problem,
        phase: str,
        solver: str = "least_squares",
        loose: bool = True,
        iterations: int | None = None,
    ) -> Solution:
        """Solve from the present position, and move there."""
        settings = self._settings
        record = functools.partial(self._record, problem, phase)
        trial = first_trial(problem, self._at.point, settings.seed)
        if not self.history:
            record(trial)
        if solver == "cma" and not self.nonsmooth:
            trial = fit_initial_states(problem, trial, problem.noise(trial))
        most = min(settings.max_iterations, iterations or settings.max_iterations)
        effort = Effort(most, loose, settings.seed, record, tolerance=_REFIT_TOLERANCE * self._is_fitted)
        solution = SOLVERS[solver](problem, trial, effort)

        starts = dict(zip(map(_place_of, problem.windows), problem.starts(solution.trial.offsets), strict=True))
        noise = problem.noise(solution.trial, late=True)
        self._at = _Position(
            solution.trial.point, self._at.stride, noise.mostly_correlated, noise.is_white, self._at.starts | starts
        )
        return solution

    def _record(self, problem: Problem, phase: str, trial: Trial) -> None:
        usual_length = np.median([window.duration for window in problem.windows])
        iteration = Iteration(f"{phase}, {len(problem.windows)} × {usual_length:.2g} s", problem.nrmse(trial))
        self.history.append(iteration)
        self._checkpoints.keep_best(problem.space.at(trial.point))
        resumed = ", resumed from a checkpoint" if self._checkpoints.replayed else ""
        progress.say(f"identify: step {len(self.history)}, {iteration.phase}, error {iteration.nrmse:.2%}{resumed}")


def _place_of(window: Window) -> tuple[int, int]:
    return id(window.segment), window.first


def _duration(windows: Sequence[Window]) -> float:
    return sum(window.duration for window in windows)
