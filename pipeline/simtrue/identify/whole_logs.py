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
from simtrue.identify import window_lengths
from simtrue.identify.estimate import Estimate, Iteration, ShootingFit, blocks_of
from simtrue.identify.refinement import substeps_of
from simtrue.identify.solvers import Effort, Solution, Stop, least_squares
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.noise import CORRELATED, NoiseModel
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.problem import Problem, problem_of
from simtrue.shooting.windows import Window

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
    problem = problem_of(experiment, short, estimate.point, estimate.starts)
    trial = problem.trial(estimate.point)
    short_cost = problem.window_costs(trial, estimate.noise).sum()
    solution = Solution(trial, Stop(estimate.stop), estimate.noise)

    growths = math.ceil(math.log(longest / estimate.window, window_lengths.GROWTH))
    for length in (*np.geomspace(estimate.window, longest, growths + 1)[1:-1], 2 * longest):
        problem = _in_longer_windows(problem, solution, length)
        solution = _solved(problem, solution.trial.point)
        states_given_up = (len(short) - len(problem.windows)) * problem.states.size
        if not _is_as_good(problem, solution, estimate.noise, short_cost + chdtri(states_given_up, _BY_CHANCE)):
            return estimate

    move = solution.trial.point - estimate.point
    agrees = move @ estimate.blocks.equations.hessians.sum(axis=0) @ move < chdtri(len(move), _BY_CHANCE)
    shift = _to_the_refined_plant(problem, solution) if agrees else None
    if shift is None:
        return estimate
    iteration = Iteration(f"all data, {len(problem.windows)} × {longest:.2g} s", problem.nrmse(solution.trial))
    return replace(
        estimate,
        point=solution.trial.point,
        blocks=blocks_of(short, _by_stretch(problem, solution, short)),
        solver=SOLVER,
        shooting=ShootingFit(estimate.point, estimate.blocks),
        simulators_bias=shift,
        history=(*estimate.history, iteration),
    )


def _in_longer_windows(problem: Problem, solution: Solution, length: float) -> Problem:
    """One that starts where a shorter one did takes its state."""
    places = [(id(window.segment), window.first) for window in problem.windows]
    known = dict(zip(places, problem.starts(solution.trial.offsets), strict=True))
    windows = window_lengths.fit_windows(problem.experiment, length)
    starts = [known.get((id(window.segment), window.first)) for window in windows]
    return problem_of(problem.experiment, windows, solution.trial.point, starts)


def _solved(problem: Problem, point: Array) -> Solution:
    solution = least_squares.solve(problem, problem.trial(point), Effort(_ITERATIONS))
    return replace(solution, trial=problem.trial(solution.trial.point, solution.trial.offsets))


def _is_as_good(problem: Problem, solution: Solution, noise: NoiseModel, most_cost: float) -> bool:
    """Each state that is given up raises a right model's χ² by one."""
    if not solution.stop.converged or solution.trial.failed.any():
        return False
    return _is_white(problem.noise(solution.trial)) and problem.window_costs(solution.trial, noise).sum() < most_cost


def _is_white(noise: NoiseModel) -> bool:
    return bool(noise.inflation.max() < CORRELATED)


def _to_the_refined_plant(problem: Problem, solution: Solution) -> Array | None:
    """As in `refinement`. A whole rollout has a bias of its own, and too little scatter to hide any of it."""
    substeps = substeps_of(problem.experiment)
    starts = problem.starts(solution.trial.offsets)
    fine = problem_of(problem.experiment.refined(substeps), problem.windows, solution.trial.point, starts)
    refitted = _solved(fine, solution.trial.point)
    extrapolation = substeps / (substeps - 1) if substeps > 1 else 1.0
    return extrapolation * (refitted.trial.point - solution.trial.point) if refitted.stop.converged else None


def _by_stretch(problem: Problem, solution: Solution, stretches: list[Window]) -> SchurComplement:
    """With T = [1; -C⁻¹ B] and t = [0; -C⁻¹ h], a stretch's H and g become Tᵀ H T and Tᵀ (g + H t)."""
    trial = solution.trial
    size = len(problem.space)
    _, response = problem.linearize(trial, solution.noise).eliminate_states()
    owners = {id(window.segment): w for w, window in enumerate(problem.windows)}
    hessians = []
    gradients = []
    for stretch in stretches:
        w = owners[id(stretch.segment)]
        first = stretch.first - problem.windows[w].first
        own = problem.linearize(trial, solution.noise, rows=slice(first, first + stretch.rows))
        following = np.vstack([np.eye(size, size + 1), -response[w]])
        hessians.append(following[:, :size].T @ own.hessians[w] @ following[:, :size])
        gradients.append(following[:, :size].T @ (own.gradients[w] + own.hessians[w] @ following[:, size]))
    return SchurComplement(np.array(hessians), np.array(gradients))
