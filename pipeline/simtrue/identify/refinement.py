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
from simtrue.identify import neighbourhood, window_lengths
from simtrue.identify.estimate import Estimate
from simtrue.identify.solvers import Effort, least_squares
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.misfit import Misfit, misfit_of
from simtrue.shooting.noise import NoiseModel
from simtrue.shooting.normal_equations import bounded_step
from simtrue.shooting.problem import Problem, Trial, problem_of
from simtrue.shooting.windows import spanning

SECONDS = 8.0
"""Of the fit data. A systematic shift needs no more, and the refined plant takes several times the steps."""
_FINE_TIMESTEP = 2.5e-4
_FEWEST_SUBSTEPS = 2
_MOST_SUBSTEPS = 8
"""The timestep is divided to reach about that many seconds: a hundredth of a fast joint's time constant."""
_SMALL = 1e-3
"""The share of Δr whose gradient is taken, so that Huber's weights stay those of the fit."""
_COULD_EXPLAIN = 0.25
"""The refined plant is fitted if, on some channel, Δr is this share of the error beyond the noise or more."""
_ITERATIONS = 8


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
    misfit: Misfit
    """On the better plant."""

    def better_fit(self, experiment: Experiment, estimate: Estimate) -> tuple[Experiment, Estimate]:
        estimate = estimate.by_shooting()
        if self.refit is None:
            return experiment, estimate
        substeps = substeps_of(experiment)
        refit = self.refit
        estimate = replace(estimate, point=refit.point, starts=refit.starts, noise=refit.noise, stride=substeps)
        return experiment.refined(substeps), estimate


def refine(experiment: Experiment, estimate: Estimate) -> Refinement:
    estimate = estimate.by_shooting()
    if not estimate.contacts:
        experiment = experiment.without_contacts()
    refinement = _refine(experiment, estimate)
    longer = [length for length in window_lengths.lengths(experiment) if length > estimate.window]
    if longer and estimate.converged and not estimate.nonsmooth and not refinement.misfit.excess.any():
        misfit = _misfit_over(longer[0], experiment, estimate.point + refinement.shift)
        return replace(refinement, misfit=misfit or refinement.misfit)
    return refinement


def _misfit_over(length: float, experiment: Experiment, point: Array) -> Misfit | None:
    """The search kept its windows short because the error grew in longer ones, so short ones may hide it in noise."""
    substeps = substeps_of(experiment)
    windows = spanning(window_lengths.fit_windows(experiment, length), SECONDS, neighbourhood.FEWEST_WINDOWS)
    problem = problem_of(experiment.refined(substeps), windows, point, stride=substeps)
    space = experiment.space
    fitted = _fitted(problem, problem.trial(np.clip(point, space.lower, space.upper)))
    return None if fitted.failed.any() else misfit_of(problem, fitted)


def _fitted(problem: Problem, start: Trial) -> Trial:
    return least_squares.last_simulated(problem, start, Effort(_ITERATIONS))


def _refine(experiment: Experiment, estimate: Estimate) -> Refinement:
    sample = neighbourhood.sample_of_fit(experiment, estimate, SECONDS)
    trial = sample.trial(estimate.point)
    unshifted = Refinement(np.zeros(len(sample.space)), None, misfit_of(sample, trial))
    if estimate.nonsmooth or not estimate.converged or trial.failed.any():
        return unshifted
    substeps = substeps_of(experiment)
    fine_sample = replace(sample, experiment=experiment.refined(substeps), stride=substeps)
    fine_trial = fine_sample.trial(estimate.point)
    if fine_trial.failed.any():
        return unshifted

    extrapolation = substeps / (substeps - 1) if substeps > 1 else 1.0  # the integrators' error is of first order
    change = replace(trial, residuals=[b - a for a, b in zip(trial.residuals, fine_trial.residuals, strict=True)])
    shift, state_shifts = _linear_shift(sample, trial, change, estimate.noise)
    linear = replace(unshifted, shift=extrapolation * shift)
    squares, count = change.squares(sample.scored)
    excess = linear.misfit.excess
    could_explain = np.sqrt(squares / np.maximum(count, 1)) > _COULD_EXPLAIN * excess
    if not (could_explain & (excess > 0)).any():
        return linear

    refitted = _fitted(fine_sample, fine_sample.trial(estimate.point + shift, state_shifts))
    if refitted.failed.any():
        return linear
    misfit = misfit_of(fine_sample, refitted)
    if not misfit.is_less_than(linear.misfit):
        return linear
    starts = estimate.starts.copy()
    starts[neighbourhood.sampled_windows(estimate, SECONDS)] = fine_sample.starts(refitted.offsets)
    refit = Refit(refitted.point, starts, fine_sample.noise(refitted))
    return Refinement(extrapolation * (refit.point - estimate.point), refit, misfit)


def substeps_of(experiment: Experiment) -> int:
    """Users' code, and a sensor's buffer of past readings, are made for the model's own timestep."""
    if experiment.plants.controller or experiment.outputs.transform or experiment.plant.model.nhistory:
        return 1
    return min(max(math.ceil(experiment.plant.dt / _FINE_TIMESTEP), _FEWEST_SUBSTEPS), _MOST_SUBSTEPS)


def _linear_shift(sample: Problem, trial: Trial, change: Trial, noise: NoiseModel) -> tuple[Array, Array]:
    """The shift of the coordinates and of the initial states. The residuals of `change` are Δr."""
    nudged = [before + _SMALL * delta for before, delta in zip(trial.residuals, change.residuals, strict=True)]
    equations = sample.linearize(trial, noise)
    nudged_equations = sample.linearize(replace(trial, residuals=nudged), noise, jacobian_at=trial)
    of_change = replace(equations, gradients=(nudged_equations.gradients - equations.gradients) / _SMALL)

    space = sample.space
    complement, response = of_change.eliminate_states()
    hessian = complement.hessians.sum(axis=0) + np.diag(space.prior(trial.point)[1])
    gradient = complement.gradients.sum(axis=0)
    shift = bounded_step(hessian, gradient, space.lower - trial.point, space.upper - trial.point)
    return shift, -response @ np.append(shift, 1.0)
