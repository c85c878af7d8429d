"""One rollout over each whole recording, where the residuals show that this is right.

A window's fitted initial state discards all that the past says of it. On a mechanism that swings freely, most of the
information lies there, in the phase. Short windows are what keeps a fit honest when something disturbs the robot, so
a whole rollout counts only if its residuals are white, and no larger than those of the windows, and if
its values lie within the windows' own uncertainty.

The jackknife then needs blocks that have no state of their own. With the one initial state s following the parameters
as it does over the whole recording, s = -C⁻¹ (B d + h), each run of rows has its own cost in d alone.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from simtrue import progress
from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.noise import CORRELATED, NoiseModel
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.setup import Setup, setup_of
from simtrue.problem.windows import Window
from simtrue.solve import least_squares, window_lengths
from simtrue.solve.estimate import Estimate, Iteration, ShootingFit, blocks_of
from simtrue.solve.solution import Effort, Solution, Stop

SOLVER = "whole_recordings"
_SHORT_WINDOW = 1.0
"""Seconds. Longer windows see a swing or two each, and have most of the information already."""
_MOST_STEPS = 4 * window_lengths.MAX_STEPS
_BY_CHANCE = 0.01
"""How often a right model fails the test of the cost, and that of the values."""
_ITERATIONS = 8


def if_right(experiment: Experiment, estimate: Estimate) -> Estimate:
    """The estimate from whole recordings, or else the same. It is for mechanisms that swing freely, with no servo."""
    short = window_lengths.fit_windows(experiment, estimate.window)
    longest = max(segment.duration for segment in experiment.aligned.fit)
    is_short = estimate.window < min(_SHORT_WINDOW, longest / 2) and longest < _MOST_STEPS * experiment.plant.dt
    has_servo = experiment.plant.model.actuator_biasprm[:, 1].any() or experiment.source.pd
    if not is_short or has_servo or experiment.linkage or estimate.contacts or not _is_white(estimate.noise):
        return estimate
    progress.say("identify: trying one rollout over each recording")
    setup = setup_of(experiment, short, estimate.point, estimate.starts)
    trial = setup.trial(estimate.point)
    short_cost = setup.window_costs(trial, estimate.noise).sum()
    solution = Solution(trial, Stop(estimate.stop), estimate.noise)

    growths = math.ceil(math.log(longest / estimate.window, window_lengths.GROWTH))
    for length in (*np.geomspace(estimate.window, longest, growths + 1)[1:-1], 2 * longest):
        setup = _in_longer_windows(setup, solution, length)
        solution = _solved(setup, solution.trial.point)
        states_given_up = (len(short) - len(setup.windows)) * setup.states.size
        if not _is_as_good(setup, solution, estimate.noise, short_cost + chdtri(states_given_up, _BY_CHANCE)):
            return estimate

    move = solution.trial.point - estimate.point
    agrees = estimate.posterior(setup.space).mahalanobis(move) ** 2 < chdtri(len(move), _BY_CHANCE)
    shift = _to_the_refined_plant(setup, solution) if agrees else None
    if shift is None:
        return estimate
    iteration = Iteration(f"all data, {len(setup.windows)} × {longest:.2g} s", setup.nrmse(solution.trial))
    return replace(
        estimate,
        point=solution.trial.point,
        blocks=blocks_of(short, _by_stretch(setup, solution, short)),
        solver=SOLVER,
        shooting=ShootingFit(estimate.point, estimate.blocks),
        simulators_bias=shift,
        history=(*estimate.history, iteration),
    )


def _in_longer_windows(setup: Setup, solution: Solution, length: float) -> Setup:
    """One that starts where a shorter one did takes its state."""
    places = [(id(window.segment), window.first) for window in setup.windows]
    known = dict(zip(places, setup.starts(solution.trial.offsets), strict=True))
    windows = window_lengths.fit_windows(setup.experiment, length)
    starts = [known.get((id(window.segment), window.first)) for window in windows]
    return setup_of(setup.experiment, windows, solution.trial.point, starts)


def _solved(setup: Setup, point: Array) -> Solution:
    return least_squares.fit(setup, point, Effort(_ITERATIONS))


def _is_as_good(setup: Setup, solution: Solution, noise: NoiseModel, most_cost: float) -> bool:
    """Each state that is given up raises a right model's χ² by one."""
    if not solution.stop.converged or solution.trial.failed.any():
        return False
    return _is_white(setup.noise(solution.trial)) and setup.window_costs(solution.trial, noise).sum() < most_cost


def _is_white(noise: NoiseModel) -> bool:
    return bool(noise.inflation.max() < CORRELATED)


def _to_the_refined_plant(setup: Setup, solution: Solution) -> Array | None:
    """As in `refinement`. A whole rollout has a bias of its own, and too little scatter to hide any of it."""
    starts = setup.starts(solution.trial.offsets)
    fine = setup_of(setup.experiment.refined(), setup.windows, solution.trial.point, starts)
    refitted = _solved(fine, solution.trial.point)
    if not refitted.stop.converged:
        return None
    return setup.experiment.extrapolation * (refitted.trial.point - solution.trial.point)


def _by_stretch(setup: Setup, solution: Solution, stretches: list[Window]) -> SchurComplement:
    """With T = [1; -C⁻¹ B] and t = [0; -C⁻¹ h], a stretch's H and g become Tᵀ H T and Tᵀ (g + H t)."""
    trial = solution.trial
    size = len(setup.space)
    _, response = setup.linearize(trial, solution.noise).eliminate_states()
    owners = {id(window.segment): w for w, window in enumerate(setup.windows)}
    hessians = []
    gradients = []
    for stretch in stretches:
        w = owners[id(stretch.segment)]
        first = stretch.first - setup.windows[w].first
        own = setup.linearize(trial, solution.noise, rows=slice(first, first + stretch.rows))
        following = np.vstack([np.eye(size, size + 1), -response[w]])
        hessians.append(following[:, :size].T @ own.hessians[w] @ following[:, :size])
        gradients.append(following[:, :size].T @ (own.gradients[w] + own.hessians[w] @ following[:, size]))
    return SchurComplement(np.array(hessians), np.array(gradients))
