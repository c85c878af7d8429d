"""The search: from a start that may be far off, through windows that grow, to the estimate on all the data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.problem import chatter
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.problem import Problem
from simtrue.problem.setup import Setup, Trial, regression_of, setup_of
from simtrue.problem.windows import Window, cut, evenly_spaced, spanning
from simtrue.settings.schema import Identify
from simtrue.solve import (
    cma_es,
    contacts,
    least_squares,
    limits,
    nonsmooth,
    rivals,
    stalls,
    sticking,
    window_lengths,
)
from simtrue.solve.checkpoints import Checkpoints
from simtrue.solve.estimate import Iteration, Rival
from simtrue.solve.initial_states import fit_initial_states
from simtrue.solve.multistart import best_start
from simtrue.solve.scan import Scan
from simtrue.solve.solution import Effort, Solution, Stop
from simtrue.solve.window_lengths import fit_windows

SOLVERS = {"least_squares": least_squares.solve, "cma": cma_es.solve}
ERROR_GROWTH = 2.0
"""Windows stop growing once tripling their length multiplies the error by more than this."""
LONG_DATA = 600.0
"""Seconds. Each pass over so much is dear, so the search first converges on a tenth of it."""
MISFIT_STRIDE = 2
"""The longest where the model is wrong: residuals that no parameter removes would lean on the Jacobian's faults."""

# The samples of the data that the early phases work on, as seconds in all and the fewest windows. Those phases only
# find a start for the last, which sees all the data.
_FIRST_SAMPLE = (2.5, 4)
_STABLE_SAMPLE = (6.0, 3)
_GROWING_SAMPLE = (16.0, 6)
_CMA_SAMPLE = (8.0, 12)
_FRICTION_SAMPLE = (12.0, 6)
_REGRESSION_SAMPLES = 120
_REGRESSION_ITERATIONS = 4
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
        options: Identify,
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
        self._options = options
        self._lengths = window_lengths.lengths(experiment, options.window)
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

    def run(self) -> tuple[Setup, Solution]:
        experiment = self._experiment
        longest = fit_windows(experiment, self.length)
        has_parameters = len(experiment.space) > 0
        pilot = self._setup(evenly_spaced(longest, _CONTACT_WINDOWS)) if experiment.plant.contact_pairs else None
        if has_parameters and pilot and self._options.solver != "least_squares" and contacts.may_mostly_touch(pilot):
            self.nonsmooth = nonsmooth.is_nonsmooth(pilot, self._first_trial(pilot))

        if has_parameters and (self.nonsmooth or self._options.solver == "cma"):
            self.solver = "cma"
            pilot = pilot or self._setup(spanning(longest, *_CMA_SAMPLE))
            found = self._solve(pilot, "search", solver="cma")
            if self.nonsmooth:
                setup = self._setup(longest)
                solution = nonsmooth.smoothed(pilot, setup, found, self._options.seed)
                self._record(setup, "all data", solution.trial)
                return setup, solution
        else:
            self._notice_chatter()
            self._start()
        self._grow()
        self._choose_friction()
        setup, solution = self._restart(*self._finish())
        return setup, replace(solution, stop=stalls.stop_of(setup, solution))

    @property
    def longer(self) -> tuple[float, ...]:
        """The lengths of the schedule that the windows did not grow to."""
        return tuple(length for length in self._lengths if length > self.length)

    def _restart(self, setup: Setup, solution: Solution) -> tuple[Setup, Solution]:
        """Search again from any start that leads to a clearly better minimum, and note those that are as good."""
        for _ in range(_RESTARTS):
            others = rivals.look_elsewhere(setup, solution, self._lengths[0])
            self.rivals = others.rivals
            if others.better is None or self._is_fitted:
                break
            before = self._at, self._memory, self.length, self.stable
            self._at = _Position(others.better, setup.jacobian.longest_stride(others.better))
            self.length = self._lengths[-1]
            self._grow()
            again = self._finish()
            if not rivals.is_better(setup, solution, *again):
                self._at, self._memory, self.length, self.stable = before
                self._record(setup, "all data", solution.trial)
                break
            setup, solution = again
            self.rivals = ()
        return setup, solution

    def _start(self) -> None:
        """Fit a few short windows, in which no error has time to grow."""
        experiment = self._experiment
        setup = self._setup(spanning(fit_windows(experiment, self._lengths[0]), *_FIRST_SAMPLE))
        if self._is_near:
            self._at = replace(self._at, stride=setup.jacobian.longest_stride(self._at.point))
            return
        scan = Scan(setup)
        starts = [scan.stable_start(self._at.point)]
        if len(experiment.space) and inverse_dynamics.applies(experiment):
            progress.say("identify: a start from inverse dynamics")
            regression = regression_of(experiment, _REGRESSION_SAMPLES)
            regressed = least_squares.fit(regression, self._at.point, Effort(_REGRESSION_ITERATIONS, loose=True))
            starts.append(regressed.trial.point)
        self._record(setup, "short windows", setup.trial(starts[0]))
        point = best_start(scan, starts)
        setup = setup.with_longest_stride(point)
        self._at = replace(self._at, point=point, stride=setup.stride)
        self._solve(setup, "short windows")

    def _grow(self) -> None:
        """Choose the longest windows that the system predicts, improving the point on the way."""
        experiment = self._experiment
        longest = fit_windows(experiment, self.length)
        probe = self._setup([window.head(_MEMORY_PROBE) for window in evenly_spaced(longest, 2)])
        self._memory = window_lengths.memory(probe, self._at.point)
        self.stable = self._memory is not None or experiment.is_servoed
        if self.stable or len(self._lengths) == 1:
            sample = spanning(cut(longest, 1.0), *_STABLE_SAMPLE)
            if not self._is_fitted and 4 * _duration(sample) <= _duration(longest):  # or else it saves nothing
                self._solve(self._setup(sample), "long windows")
            return

        self._limit_stride(probe.jacobian.longest_stride(self._at.point))
        spans = spanning(longest, *_GROWING_SAMPLE)
        previous_error = None
        for length in self._lengths:
            before = self._at
            solution = self._solve(self._setup(cut(spans, length)), "growing", iterations=_GROWING_ITERATIONS)
            log_error = float(np.mean(np.log(solution.noise.sigma[experiment.aligned.weights > 0])))
            if solution.stop is Stop.DIVERGED:
                log_error = np.inf
            allowed = np.log(ERROR_GROWTH) * np.log(length / self.length) / np.log(window_lengths.GROWTH)
            if previous_error is not None and log_error - previous_error > allowed:
                self._at = replace(before, misfit=self._at.misfit)
                return
            self.length = length
            previous_error = log_error

    def _notice_chatter(self) -> None:
        """A stiff servo that keeps meeting its force limit chatters, and so does a contact solver that is cut short."""
        experiment = self._experiment
        if experiment.structure.chatters or not len(self._at.point):
            return
        sample = self._setup(spanning(fit_windows(experiment, rivals.WINDOW), *_FIRST_SAMPLE))
        if chatter.chatters(sample, self._at.point):
            self._experiment = experiment.rebuilt(structure=replace(experiment.structure, chatters=True))

    def _choose_friction(self) -> None:
        """Where the model leaves more than noise, let friction stick or creep, whichever follows the data better."""
        if self._options.friction != "auto" or self._at.is_white or not sticking.is_open(self._experiment):
            return
        windows = cut(fit_windows(self._experiment, self.length), sticking.WINDOW)
        sample = self._setup(spanning(windows, *_FRICTION_SAMPLE))
        if other := sticking.better_the_other_way(sample, sample.trial(self._at.point)):
            self._experiment = other.setup.experiment
            self._at = replace(self._at, point=other.trial.point)

    def _finish(self) -> tuple[Setup, Solution]:
        if self._at.misfit:
            self._limit_stride(MISFIT_STRIDE)
        windows = fit_windows(self._experiment, self.length)
        if len(windows) * self.length > LONG_DATA:
            self._solve(self._setup(evenly_spaced(windows, len(windows) // 10)), "a tenth", loose=False)
        setup = self._setup(windows)
        self._at = replace(self._at, point=limits.brought_back(setup, self._at.point))
        return setup, self._solve(setup, "all data", loose=False)

    def _limit_stride(self, longest: int) -> None:
        self._at = replace(self._at, stride=min(self._at.stride, longest))

    def _setup(self, windows: Sequence[Window]) -> Setup:
        at = self._at
        starts = [at.starts.get(_place_of(window)) for window in windows]
        return setup_of(self._experiment, windows, at.point, starts, self._memory, at.stride, self._checkpoints)

    def _solve(
        self,
        setup: Setup,
        phase: str,
        solver: str = "least_squares",
        loose: bool = True,
        iterations: int | None = None,
    ) -> Solution:
        """Solve from the present position, and move there."""
        options = self._options
        record = functools.partial(self._record, setup, phase)
        trial = self._first_trial(setup)
        if not self.history:
            record(trial)
        if solver == "cma" and not self.nonsmooth:
            trial = fit_initial_states(setup, trial, setup.noise(trial))
        most = min(options.max_iterations, iterations or options.max_iterations)
        effort = Effort(most, loose, options.seed, record)
        solution = SOLVERS[solver](Problem([setup]), trial, effort)

        starts = dict(zip(map(_place_of, setup.windows), setup.starts(solution.trial.offsets), strict=True))
        noise = setup.noise(solution.trial, late=True)
        self._at = _Position(
            solution.trial.point, self._at.stride, noise.mostly_correlated, noise.is_white, self._at.starts | starts
        )
        return solution

    def _first_trial(self, setup: Setup) -> Trial:
        trial = setup.trial(self._at.point)
        return setup.trial(Scan(setup).sweep(trial.point)) if trial.failed.any() else trial

    def _record(self, setup: Setup, phase: str, trial: Trial) -> None:
        usual_length = np.median([window.duration for window in setup.windows])
        iteration = Iteration(f"{phase}, {len(setup.windows)} × {usual_length:.2g} s", setup.nrmse(trial))
        self.history.append(iteration)
        self._checkpoints.keep_best(setup.space.at(trial.point))
        resumed = ", resumed from a checkpoint" if self._checkpoints.replayed else ""
        progress.say(f"identify: step {len(self.history)}, {iteration.phase}, error {iteration.nrmse:.2%}{resumed}")


def _place_of(window: Window) -> tuple[int, int]:
    return id(window.segment), window.first


def _duration(windows: Sequence[Window]) -> float:
    return sum(window.duration for window in windows)
