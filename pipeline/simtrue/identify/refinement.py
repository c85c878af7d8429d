"""What MuJoCo's own approximations do to the estimate: its timestep, its friction that creeps, and its solver's limits.

The fit gives the values at which the user's model, as it is integrated, follows the robot best. The physical values
differ, since the fit also makes up for the integrator. A sample of the fit data is therefore simulated again on a
refined plant. If that changes the residuals by Δr, the estimate moves by

    shift = -(H + Λ)⁻¹ JᵀW Δr,

with the initial states eliminated. Where Δr could be much of the error that is left, the refined plant is also really
fitted. The error that remains on the better of the two plants is then the model's own, and not the simulator's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.identify import neighbourhood
from simtrue.identify.estimate import Estimate
from simtrue.identify.solvers import Effort, least_squares
from simtrue.sensor_noise import rms_without_spikes
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.noise import CORRELATED, NoiseModel
from simtrue.shooting.normal_equations import bounded_step
from simtrue.shooting.problem import Problem, Trial
from simtrue.shooting.tracks import noise_of, tracks_of

SECONDS = 8.0
"""Of the fit data. A systematic shift needs no more, and the refined plant takes several times the steps."""
_FINE_TIMESTEP = 2.5e-4
_FEWEST_SUBSTEPS = 2
_MOST_SUBSTEPS = 8
"""The timestep is divided to reach about that many seconds: a hundredth of a fast joint's time constant."""
_SMALL = 1e-3
"""The share of Δr whose gradient is taken, so that Huber's weights stay those of the fit."""
_COULD_EXPLAIN = 0.25
"""The refined plant is fitted if Δr, less what the parameters absorb, costs this share of the residuals or more."""
_ITERATIONS = 6


@dataclass(frozen=True)
class Refit:
    """The estimate on the refined plant. Only the sample's initial states were fitted again."""

    point: Array
    starts: Array
    noise: NoiseModel


@dataclass(frozen=True)
class Refinement:
    shift: Array
    """(coordinate,): from the estimate to the physical values."""
    refit: Refit | None
    """Only if the refined plant follows the data better."""
    error: Array
    noise: Array
    """(channel,): the RMS residual on the better plant, and the part of it that is the sensor's noise."""
    is_coloured: Array
    """(channel,): whether that noise is correlated in time."""

    def better_fit(self, experiment: Experiment, estimate: Estimate) -> tuple[Experiment, Estimate]:
        estimate = estimate.by_shooting()
        if self.refit is None:
            return experiment, estimate
        substeps = _substeps(experiment)
        refit = self.refit
        estimate = replace(estimate, point=refit.point, starts=refit.starts, noise=refit.noise, stride=substeps)
        return experiment.refined(substeps), estimate


def refine(experiment: Experiment, estimate: Estimate) -> Refinement:
    estimate = estimate.by_shooting()
    if not estimate.contacts:
        experiment = experiment.without_contacts()
    sample = neighbourhood.sample_of_fit(experiment, estimate, SECONDS)
    trial = sample.trial(estimate.point)
    unshifted = Refinement(np.zeros(len(sample.space)), None, *_error_and_noise(sample, trial))
    if estimate.nonsmooth or not estimate.converged or trial.failed.any():
        return unshifted
    substeps = _substeps(experiment)
    fine_sample = replace(sample, experiment=experiment.refined(substeps), stride=substeps)
    fine_trial = fine_sample.trial(estimate.point)
    if fine_trial.failed.any():
        return unshifted

    extrapolation = substeps / (substeps - 1) if substeps > 1 else 1.0  # the integrators' error is of first order
    shift, state_shifts, unabsorbed = _linear_shift(sample, trial, fine_trial, estimate.noise)
    linear = replace(unshifted, shift=extrapolation * shift)
    cost = sample.window_costs(trial, estimate.noise).sum()
    if estimate.noise.inflation.max() < CORRELATED or unabsorbed < _COULD_EXPLAIN * cost:
        return linear

    start = fine_sample.trial(estimate.point + shift, state_shifts)
    solution = least_squares.solve(fine_sample, start, Effort(_ITERATIONS))
    refitted = fine_sample.trial(solution.trial.point, solution.trial.offsets)
    if not fine_sample.window_costs(refitted, estimate.noise).sum() < cost:
        return linear
    starts = estimate.starts.copy()
    starts[neighbourhood.sampled_windows(estimate, SECONDS)] = fine_sample.starts(refitted.offsets)
    refit = Refit(refitted.point, starts, fine_sample.noise(refitted))
    return Refinement(extrapolation * (refit.point - estimate.point), refit, *_error_and_noise(fine_sample, refitted))


def _substeps(experiment: Experiment) -> int:
    """Users' code, and a sensor's buffer of past readings, are made for the model's own timestep."""
    if experiment.plants.controller or experiment.outputs.transform or experiment.plant.model.nhistory:
        return 1
    return min(max(math.ceil(experiment.plant.dt / _FINE_TIMESTEP), _FEWEST_SUBSTEPS), _MOST_SUBSTEPS)


def _linear_shift(sample: Problem, trial: Trial, fine: Trial, noise: NoiseModel) -> tuple[Array, Array, float]:
    """The shift of the coordinates and of the initial states, and the cost of the Δr that they leave."""
    changes = [after - before for before, after in zip(trial.residuals, fine.residuals, strict=True)]
    nudged = [before + _SMALL * change for before, change in zip(trial.residuals, changes, strict=True)]
    equations = sample.linearize(trial, noise)
    nudged_equations = sample.linearize(replace(trial, residuals=nudged), noise, jacobian_at=trial)
    of_change = replace(equations, gradients=(nudged_equations.gradients - equations.gradients) / _SMALL)

    space = sample.space
    complement, response = of_change.eliminate_states()
    hessian = complement.hessians.sum(axis=0) + np.diag(space.prior(trial.point)[1])
    gradient = complement.gradients.sum(axis=0)
    shift = bounded_step(hessian, gradient, space.lower - trial.point, space.upper - trial.point)
    state_shifts = -response @ np.append(shift, 1.0)

    cost_of_change = sum(
        float(np.sum((noise.whitening(before, sample.weights(p)) * change) ** 2))
        for p, (before, change) in enumerate(zip(trial.residuals, changes, strict=True))
    )
    return shift, state_shifts, cost_of_change + float(of_change.predicted_change(shift, state_shifts).sum())


def _error_and_noise(problem: Problem, trial: Trial) -> tuple[Array, Array, Array]:
    aligned = problem.experiment.aligned
    error = np.zeros(len(aligned.channels))
    noise = np.zeros(len(aligned.channels))
    is_coloured = np.zeros(len(aligned.channels), bool)
    for column, name in enumerate(aligned.channels):
        if tracks := tracks_of(problem, trial.residuals, problem.scored, column):
            error[column] = rms_without_spikes([track.residual for track in tracks])
            found = noise_of(tracks, aligned.sampling[name])
            noise[column] = found.size
            is_coloured[column] = found.time > 0
    return error, noise, is_coloured
