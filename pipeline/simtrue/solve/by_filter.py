"""The search where the commands answer to the motion.

The values and the filter's noise are fitted in turn, first on a sample and then on all the data.

An arm starts from inverse dynamics, and its filter is made for those values alone. Where the motion tells little, the
filter's estimate leans to the values that it was made for, so rounds would only add to its error.

A filter trusts the model and the logged torque up to the sampling rate. A loop that is faster than the log, gears that
flex or a noisy current then mislead it. So an arm stays with inverse dynamics if its logs do not show the loop, or if
the filter's values explain its torques clearly worse.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs.data import seconds
from simtrue.logs.feedback import loop_gain
from simtrue.model.structure import FilterNoise
from simtrue.posterior import jackknife
from simtrue.posterior.posterior import Posterior
from simtrue.problem import moments
from simtrue.problem.experiment import Experiment
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.predictors.filter.stepping import LONG_STEP
from simtrue.problem.predictors.filter.whiteness import coloured_channels
from simtrue.problem.setup import Setup, setup_of
from simtrue.problem.windows import Window, spanning
from simtrue.settings.schema import Identify
from simtrue.sim.rollout import Backend
from simtrue.solve import filter_noise, least_squares
from simtrue.solve.comparison import SampleFit
from simtrue.solve.estimate import Estimate, Iteration, blocks_of
from simtrue.solve.solution import Effort
from simtrue.solve.window_lengths import BLOCKS, fit_windows

_WINDOW = 1.5
_WINDOW_UPDATES = 60
"""Seconds, and at least so many updates. The filter settles in a few, and a batch of many windows is fastest."""
_SAMPLE_UPDATES = 1500
_WHITENESS_UPDATES = 3000
_LOOSE = Effort(4, loose=True)
_SAMPLE_ROUNDS = 5
_FINAL_ROUNDS = 3
_NEAR = 0.03
_SETTLED = 0.01
"""The rise in the log-likelihood per update and degree of freedom that ends the rounds: on the sample, and on all."""
_TOO_STIFF = 1.0
"""A loop with a greater gain per sample would overshoot at each one. So it runs faster than the log."""
_MOST_ABSORBED = 1.5
"""The filter's squared torque error over the regression's. The regression gains only what its few values can imitate of
the unknown forces, which is far less than a third."""
_UNSEEN_VARIANCE = 1.25
"""The values and the noise are fitted in turn, and the jackknife holds the noise still. On simulated balancers and
quadrotors, the errors are about 1.5 times its standard errors."""
_SLOWER = 3
"""Times the interval, for the second opinion."""
_SLOWER_ROUNDS = 3
_SLOWER_UPDATES = 750


def estimate_of(full: Experiment, options: Identify, start: Array, is_near: bool = False) -> Estimate:
    """The structure's own filter is the first guess of the noise. With a span, the fit stays with inverse dynamics."""
    began = time.perf_counter()
    experiment = full.without_contacts()
    noise = experiment.structure.filter or filter_noise.first_guess(experiment, experiment.space.at(start))
    length = window_length(experiment, noise)
    search = _Search(experiment, fit_windows(experiment, length), Effort(options.max_iterations), noise)
    if not search.windows:
        raise InputError("params.yaml: no data is left to fit. Give a log some weight.")
    is_arm = inverse_dynamics.is_arm(experiment)
    fit, allowance = search.of_an_arm(start) if is_arm else search.in_rounds(start, is_near)

    setup, solution = fit.setup, fit.solution
    equations = solution.equations or setup.linearize(solution.trial, solution.noise).schur_complement
    return Estimate(
        point=solution.trial.point,
        converged=solution.stop.converged,
        stop=str(solution.stop),
        solver=setup.predictor.name,
        nonsmooth=False,
        bias_allowance=allowance,
        unseen_variance=0.0 if is_arm else _UNSEEN_VARIANCE,
        window=length,
        longer=(),
        stable=False,
        memory=None,
        stride=setup.stride,
        contacts=False,
        starts=setup.guesses,
        noise=solution.noise,
        blocks=blocks_of(setup.windows, equations),
        history=tuple(search.history),
        steps=experiment.plants.meter.steps,
        seconds=time.perf_counter() - began,
        backend=Backend("mujoco", "the commands answer to the motion, and are not replayed"),
        structure=replace(setup.experiment.structure, filter=search.noise),
    )


@dataclass
class _Search:
    """Both ways give a fit, and its `Estimate.bias_allowance`."""

    experiment: Experiment
    windows: list[Window]
    effort: Effort
    noise: FilterNoise
    history: list[Iteration] = field(default_factory=list)

    def in_rounds(self, point: Array, is_near: bool) -> tuple[SampleFit, Array]:
        if not is_near:
            step = self.noise.step
            self.noise = replace(self.noise, step=LONG_STEP)
            self.noise = self._likeliest(point)[0]
            point = self._rounds(sample_of(self.windows, self.noise), point, _LOOSE, _SAMPLE_ROUNDS, _NEAR).trial.point
            self.noise = replace(self.noise, step=step)
        elif self.noise.values.keys() != self.experiment.space.parameters.keys():
            self.noise = self._likeliest(point)[0]
        self.noise = with_drifts(self.experiment, self.windows, self.noise, self.experiment.space.at(point))
        rounds = 1 if self.experiment.structure.plain else _FINAL_ROUNDS
        fit = self._rounds(self.windows, point, self.effort, rounds, _SETTLED)
        point = fit.trial.point
        if fit.solution.equations is None or self.experiment.structure.plain or self._is_white(fit):
            return fit, 0 * point
        return fit, np.abs(self._with_fewer_updates(point) - point)

    def of_an_arm(self, start: Array) -> tuple[SampleFit, Array]:
        experiment = self.experiment
        span = experiment.structure.span or moments.quiet_span(experiment)
        regression = self._solved(setup_of(experiment.predicted_by(span=span), self.windows, start), start, self.effort)
        regressed = regression.trial.point
        self.noise = self._likeliest(regressed)[0]
        if experiment.structure.span or regression.solution.equations is None or not _keeps_up(regression):
            return regression, 0 * start

        fit = self._solved(filter_setup(experiment, self.noise, self.windows), regressed, self.effort)
        if not fit.solution.stop.converged or _explains_less(fit, regression):
            return regression, 0 * start
        allowance = self._leaning(fit, regression)
        if not self._is_white(fit):
            allowance = np.hypot(allowance, fit.trial.point - regressed)
        return _with_both(fit, regression), allowance

    def _rounds(self, windows: list[Window], point: Array, effort: Effort, most: int, tolerance: float) -> SampleFit:
        """Until the values leave the noise as it was."""
        for _ in range(most):
            fit = self._solved(filter_setup(self.experiment, self.noise, windows), point, effort)
            if fit.solution.equations is None:
                break
            point = fit.trial.point
            self.noise, rise = self._likeliest(point)
            if rise < tolerance:
                break
        return fit

    def _solved(self, setup: Setup, point: Array, effort: Effort) -> SampleFit:
        solution = least_squares.fit(setup, point, effort)
        phase = f"{setup.predictor.name.replace('_', ' ')}, {len(setup.windows)} × {setup.windows[0].duration:.2g} s"
        self.history.append(Iteration(phase, setup.nrmse(solution.trial)))
        progress.say(f"identify: round {len(self.history)}, {phase}")
        return SampleFit(setup, solution)

    def _likeliest(self, point: Array) -> tuple[FilterNoise, float]:
        experiment = self.experiment.predicted_by(self.noise)
        return filter_noise.likeliest(experiment, sample_of(self.windows, self.noise), experiment.space.at(point))

    def _is_white(self, fit: SampleFit) -> bool:
        windows = tested_for_whiteness(self.windows, self.noise)
        return not coloured_channels(filter_setup(self.experiment, self.noise, windows), fit.values)

    def _leaning(self, fit: SampleFit, regression: SampleFit) -> Array:
        """How far the estimate moves if the filter is made for values at the end of the regression's intervals."""
        space = self.experiment.space
        by_group = regression.posterior.grouped(jackknife.grouping(len(self.windows)))
        reach = np.minimum(jackknife.Z_95 * np.sqrt(np.diag(jackknife.delete_one(by_group).covariance)), 1.0)
        values = space.at(space.clipped(regression.trial.point + reach))
        other = filter_setup(self.experiment, replace(self.noise, values=values), self.windows).trial(fit.trial.point)
        if other.failed.any():
            return reach
        steps = []
        for trial in (fit.trial, other):
            equations = fit.setup.linearize(trial, fit.noise, jacobian_at=fit.trial).schur_complement
            steps.append(Posterior.around(space, trial.point, equations).newton_step())
        return np.asarray(np.abs(steps[1] - steps[0]))

    def _with_fewer_updates(self, point: Array) -> Array:
        """The values by a filter that trusts the model at lower frequencies only. A right model gives the same."""
        noise = replace(self.noise, interval=_SLOWER * self.noise.interval, step=LONG_STEP)
        windows = fit_windows(self.experiment, window_length(self.experiment, noise))
        slower = _Search(self.experiment, spanning(windows, _SLOWER_UPDATES * noise.interval, 1), _LOOSE, noise)
        for _ in range(_SLOWER_ROUNDS):
            slower.noise = slower._likeliest(point)[0]
            setup = filter_setup(self.experiment, slower.noise, slower.windows)
            point = least_squares.fit(setup, point, Effort(1)).trial.point
        return point


def window_length(experiment: Experiment, noise: FilterNoise) -> float:
    return max(min(_WINDOW, seconds(experiment.aligned.fit) / BLOCKS), _WINDOW_UPDATES * noise.interval)


def sample_of(windows: list[Window], noise: FilterNoise) -> list[Window]:
    return spanning(windows, _SAMPLE_UPDATES * noise.interval, least=1)


def tested_for_whiteness(windows: list[Window], noise: FilterNoise) -> list[Window]:
    return spanning(windows, _WHITENESS_UPDATES * noise.interval, least=1)


def likeliest(
    experiment: Experiment, windows: list[Window], noise: FilterNoise, values: Mapping[str, float]
) -> FilterNoise:
    """The noise for these values on a sample of the windows, from an earlier one."""
    return filter_noise.likeliest(experiment.predicted_by(noise), sample_of(windows, noise), values)[0]


def with_drifts(
    experiment: Experiment, windows: list[Window], noise: FilterNoise, values: Mapping[str, float]
) -> FilterNoise:
    """Likewise, with a drift in the sensors that need one. That shows only once the values are near."""
    wider = filter_noise.with_drifts(experiment.predicted_by(noise), sample_of(windows, noise), values)
    return likeliest(experiment, windows, wider, values) if len(wider.drift) > len(noise.drift) else noise


def filter_setup(experiment: Experiment, noise: FilterNoise, windows: list[Window]) -> Setup:
    return setup_of(experiment.predicted_by(noise), windows, experiment.space.start, stride=stride_of(experiment))


def stride_of(experiment: Experiment) -> int:
    return max(int(LONG_STEP / experiment.plant.dt), 1)


def _with_both(fit: SampleFit, regression: SampleFit) -> SampleFit:
    """The minimum of the two costs' mean. They see the same windows, so the jackknife allows for what they share.

    The filter tells inertia by the fast motion, and the regression tells it where there is only slow motion.
    """
    own = fit.posterior.blocks
    other = regression.posterior.blocks.shifted(fit.trial.point - regression.trial.point)
    both = SchurComplement((own.hessians + other.hessians) / 2, (own.gradients + other.gradients) / 2)
    step = Posterior.around(fit.setup.space, fit.trial.point, both).newton_step()
    trial = replace(fit.trial, point=fit.trial.point + step)
    return replace(fit, solution=replace(fit.solution, trial=trial, equations=both.shifted(step)))


def _keeps_up(regression: SampleFit) -> bool:
    """Whether an arm's log has each step of each joint's loop."""
    experiment = regression.setup.experiment
    aligned = experiment.aligned
    is_shown = len(aligned.feedback) in (0, experiment.plant.model.nu) and filter_noise.shows_the_loop(aligned)
    return is_shown and loop_gain(experiment.source, aligned, experiment.plant.model_at(regression.values)) < _TOO_STIFF


def _explains_less(fit: SampleFit, regression: SampleFit) -> bool:
    setup = regression.setup
    trials = (regression.trial, setup.trial(fit.trial.point))
    least, own = (setup.window_costs(each, regression.noise).sum() for each in trials)
    return bool(own > _MOST_ABSORBED * least)
