"""The search where the commands answer to the motion.

The values and the filter's noise are fitted in turn, first on a sample and then on all the data. An arm starts from
inverse dynamics. It stays there if the filter's values explain its torques clearly worse: the filter trusts the model
and the logged torque up to the sampling rate, and gears that flex or a noisy current then mislead it.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs.data import seconds
from simtrue.model.structure import FilterNoise
from simtrue.posterior.linalg import TINY
from simtrue.posterior.posterior import Posterior
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.predictors.filter.whiteness import coloured_channels
from simtrue.problem.setup import Setup, regression_of, setup_of
from simtrue.problem.windows import Window, spanning
from simtrue.settings.schema import Identify
from simtrue.sim.rollout import Backend
from simtrue.solve import contacts, filter_noise, least_squares
from simtrue.solve.estimate import Estimate, Iteration, blocks_of
from simtrue.solve.solution import Effort, Solution, Stop
from simtrue.solve.window_lengths import BLOCKS, fit_windows

_EVIDENT = 0.15
"""The share of `logs.feedback`. Without a loop, what a linear prediction misses of steps and friction gives up to half."""
_HEAVIER = 1.5
_MISLED = 4.0
"""A replay's inertia and its squared torque error, over the regression's. A wrong model alone does not give both."""
_COMPARED_SAMPLES = 200
_WINDOW = 1.5
_WINDOW_UPDATES = 60
"""Seconds, and at least so many updates. The filter settles in a few, and a batch of many windows is fastest."""
_SAMPLE_UPDATES = 1500
_LOOSE = Effort(4, loose=True)
_SAMPLE_ROUNDS = 5
_FINAL_ROUNDS = 3
_NEAR = 3.0
_SETTLED = 1.0
"""In standard errors, as the RMS over the coordinates: the move that ends the rounds on the sample, and on all."""
_MOST_ABSORBED = 1.5
"""The filter's squared torque error over the regression's. The regression gains only what its few values can imitate of
the unknown forces, which is far less than a third."""
_SLOWER = 3
"""Times the interval, for the second opinion."""
_JACOBIAN_STEP = 0.01
"""Seconds. The filter corrects the state at every update, so a long step's error does not add up."""


def is_evident(experiment: Experiment) -> bool:
    """From the logs alone, unless the settings say."""
    stated = experiment.job.settings.identify.feedback
    return max(experiment.aligned.feedback.values(), default=0.0) > _EVIDENT if stated == "auto" else stated


def is_left_to_the_data(experiment: Experiment) -> bool:
    """A solver or a window that the settings name is one of replay."""
    options = experiment.job.settings.identify
    return options.feedback == "auto" and options.solver == "auto" and not options.window


def obstacle(experiment: Experiment) -> str:
    """A clause that says why the filter cannot run this robot; empty if it can."""
    plant = experiment.plant
    if experiment.aligned.walk or experiment.plants.controller:
        return "its controller is modelled in another way"
    if experiment.outputs.transform:
        return "a plug-in transforms its readings"
    if plant.model.neq or experiment.linkage:
        return "it has joints that follow others"
    if "hidden" in plant.state_fields or plant.model.na > len(plant.filters):
        return "its drives have states that no sensor shows"
    if next(contacts.simplest_first(experiment.predicted_by())).plant.contact_pairs:
        return "it touches something"
    return ""


def is_modelled(experiment: Experiment) -> bool:
    """Whether its commands are not to be replayed, as far as that is known before any fit."""
    is_stated = experiment.job.settings.identify.feedback is True
    is_needed = is_stated or (is_left_to_the_data(experiment) and is_evident(experiment))
    return bool(experiment.structure.filter) or (is_needed and not obstacle(experiment))


def has_misled(experiment: Experiment, replayed: Estimate) -> bool:
    """Whether a replay shows the bias of a loop that is too fast for the log to show it clearly.

    Without a loop, replay and inverse dynamics agree. With one, replay makes the arm heavy and misses its torques.
    """
    bare = replayed.plant_of(experiment)
    if not (bare.aligned.feedback and is_left_to_the_data(bare) and inverse_dynamics.is_arm(bare)) or obstacle(bare):
        return False
    setup = regression_of(bare, _COMPARED_SAMPLES)
    solution = least_squares.fit(setup, replayed.point, _LOOSE)
    inertias = (bare.plant.model_at(bare.space.at(at)).dof_M0 for at in (replayed.point, solution.trial.point))
    is_heavier = np.max(next(inertias) / next(inertias)) > _HEAVIER
    return bool(is_heavier and _torque_ratio(setup, solution, replayed.point) > _MISLED)


def estimate_of(full: Experiment, options: Identify, start: Array) -> Estimate:
    """The structure's own filter is the first guess of the noise. With a span, the fit stays with inverse dynamics."""
    began = time.perf_counter()
    experiment = full.without_contacts()
    given = experiment.structure
    space = experiment.space
    noise = given.filter or filter_noise.first_guess(experiment, space.at(start))
    length = window_length(experiment, noise)
    windows = fit_windows(experiment, length)
    if not windows:
        raise InputError("params.yaml: no data is left to fit. Give a log some weight.")
    history: list[Iteration] = []

    def solved(setup: Setup, point: Array, effort: Effort) -> Solution:
        solution = least_squares.fit(setup, point, effort)
        phase = f"{setup.predictor.name.replace('_', ' ')}, {len(setup.windows)} × {length:.2g} s"
        history.append(Iteration(phase, setup.nrmse(solution.trial)))
        progress.say(f"identify: round {len(history)}, {phase}")
        return solution

    regression = None
    if inverse_dynamics.is_arm(experiment):
        span = given.span or inverse_dynamics.quiet_span(experiment)
        by_torques = setup_of(experiment.predicted_by(span=span), windows, start)
        regression = by_torques, solved(by_torques, start, Effort(options.max_iterations))
        start = regression[1].trial.point

    sample = sample_of(windows, noise)
    point = start
    is_trusted = given.span is None
    phases = (sample, _LOOSE, _SAMPLE_ROUNDS, _NEAR), (windows, Effort(options.max_iterations), _FINAL_ROUNDS, _SETTLED)
    for own, effort, rounds, tolerance in phases:
        for _ in range(rounds * is_trusted):
            noise = likeliest(experiment, sample, noise, space.at(point))
            setup = filter_setup(experiment, noise, own, point)
            solution = solved(setup, point, effort)
            before, point = point, solution.trial.point
            is_trusted = regression is None or (
                solution.equations is not None and _torque_ratio(*regression, point) <= _MOST_ABSORBED
            )
            if not is_trusted or solution.equations is None or _move(setup, solution, before) < tolerance:
                break

    if regression and not is_trusted:
        setup, solution = regression
        point = solution.trial.point
        noise = likeliest(experiment, sample, filter_noise.first_guess(experiment, space.at(point)), space.at(point))
    equations = solution.equations or setup.linearize(solution.trial, solution.noise).schur_complement
    allowance = np.zeros(len(space))
    if is_trusted and solution.stop is not Stop.DIVERGED and coloured_channels(setup, space.at(point)):
        other = regression[1].trial.point if regression else _with_fewer_updates(experiment, noise, point)
        allowance = np.abs(other - point)
    return Estimate(
        point=point,
        converged=solution.stop.converged,
        stop=str(solution.stop),
        solver=setup.predictor.name,
        nonsmooth=False,
        bias_allowance=allowance,
        window=length,
        longer=(),
        stable=False,
        memory=None,
        stride=setup.stride,
        contacts=False,
        starts=setup.guesses,
        noise=solution.noise,
        blocks=blocks_of(windows, equations),
        history=tuple(history),
        steps=experiment.plants.meter.steps,
        seconds=time.perf_counter() - began,
        backend=Backend("mujoco", "the commands answer to the motion, and are not replayed"),
        structure=replace(setup.experiment.structure, filter=noise),
    )


def window_length(experiment: Experiment, noise: FilterNoise) -> float:
    return max(min(_WINDOW, seconds(experiment.aligned.fit) / BLOCKS), _WINDOW_UPDATES * noise.interval)


def sample_of(windows: list[Window], noise: FilterNoise) -> list[Window]:
    return spanning(windows, _SAMPLE_UPDATES * noise.interval, least=1)


def likeliest(
    experiment: Experiment, windows: list[Window], noise: FilterNoise, values: Mapping[str, float]
) -> FilterNoise:
    """The noise for these values, from an earlier one."""
    return filter_noise.likeliest(experiment.predicted_by(noise), windows, values) or noise


def filter_setup(experiment: Experiment, noise: FilterNoise, windows: list[Window], point: Array) -> Setup:
    return setup_of(experiment.predicted_by(noise), windows, point, stride=stride_of(experiment))


def stride_of(experiment: Experiment) -> int:
    return max(int(_JACOBIAN_STEP / experiment.plant.dt), 1)


def _move(setup: Setup, solution: Solution, before: Array) -> float:
    assert solution.equations
    point = solution.trial.point
    return (
        Posterior.around(setup.space, point, solution.equations).mahalanobis(point - before) / max(len(point), 1) ** 0.5
    )


def _torque_ratio(regression: Setup, best: Solution, point: Array) -> float:
    """The squared torque error at that point, over the least."""
    least, own = (regression.window_costs(each, best.noise).sum() for each in (best.trial, regression.trial(point)))
    return float(own / max(least, TINY))


def _with_fewer_updates(experiment: Experiment, noise: FilterNoise, point: Array) -> Array:
    """The values by a filter that trusts the model at lower frequencies only. A right model gives the same."""
    noise = replace(noise, interval=_SLOWER * noise.interval)
    windows = fit_windows(experiment, window_length(experiment, noise))
    noise = likeliest(experiment, sample_of(windows, noise), noise, experiment.space.at(point))
    return least_squares.fit(filter_setup(experiment, noise, windows, point), point, _LOOSE).trial.point
