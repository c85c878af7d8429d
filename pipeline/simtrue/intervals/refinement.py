"""What MuJoCo's own approximations do to the estimate: its timestep, its friction that creeps, and its solver's limits.

The fit gives the values at which the user's model, as it is integrated, follows the robot best. The physical values
differ, since the fit also makes up for the integrator. A sample of the fit data is therefore simulated again on a
refined plant. If that changes the residuals by Δr, the estimate moves by

    shift = -(H + Λ)⁻¹ JᵀW Δr,

with the initial states eliminated. Where Δr could be much of the error that is left, the refined plant is also really
fitted. The error that remains on the better of the two plants is then the model's own, and not the simulator's.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior.posterior import Posterior
from simtrue.problem.experiment import Experiment
from simtrue.problem.misfit import Misfit, misfit_of
from simtrue.problem.noise import NoiseModel
from simtrue.problem.setup import Setup, Trial, setup_of
from simtrue.problem.windows import spanning
from simtrue.solve import least_squares
from simtrue.solve.estimate import Estimate
from simtrue.solve.sample import FEWEST_WINDOWS, SECONDS, sample_of_fit
from simtrue.solve.solution import Effort
from simtrue.solve.window_lengths import fit_windows

_SMALL = 1e-3
"""The share of Δr whose gradient is taken, so that Huber's weights stay those of the fit."""
_COULD_EXPLAIN = 0.25
"""The refined plant is fitted if, on some channel, Δr is this share of the error beyond the noise or more."""
_EFFORT = Effort(iterations=8)


@dataclass(frozen=True)
class Refinement:
    shift: Array
    """(coordinate,): from the estimate to the physical values."""
    misfit: Misfit
    """On the better plant."""
    is_refined: bool = False
    """Whether that is the refined one."""


def refine(experiment: Experiment, estimate: Estimate) -> Refinement:
    """The search kept its windows short if the error grew in longer ones, so short ones may hide it in the noise."""
    estimate = estimate.by_shooting()
    experiment = estimate.plant_of(experiment)
    sample = estimate.setup(experiment) if experiment.aligned.is_balance else sample_of_fit(experiment, estimate)
    trial = sample.trial(estimate.point)
    refinement = Refinement(np.zeros(len(sample.space)), misfit_of(sample, trial))
    is_rough = estimate.structure.span or (estimate.structure.filter and estimate.structure.filter.step)
    if estimate.nonsmooth or is_rough or not estimate.converged or trial.failed.any():
        return refinement
    refinement = _on_refined_plant(sample, trial, estimate.noise, refinement)
    if not estimate.longer or refinement.misfit.excess.any():
        return refinement

    windows = spanning(fit_windows(experiment, estimate.longer[0]), SECONDS, FEWEST_WINDOWS)
    point = experiment.space.clipped(estimate.point + refinement.shift)
    longer = setup_of(experiment.refined(), windows, point, stride=experiment.substeps)
    fitted = least_squares.fit(longer, point, _EFFORT).trial
    return refinement if fitted.failed.any() else replace(refinement, misfit=misfit_of(longer, fitted))


def _on_refined_plant(sample: Setup, trial: Trial, noise: NoiseModel, unshifted: Refinement) -> Refinement:
    experiment = sample.experiment
    fine_sample = replace(sample.on(experiment.refined()), stride=experiment.substeps)
    fine_trial = fine_sample.trial(trial.point)
    if fine_trial.failed.any():
        return unshifted

    change = fine_trial.minus(trial)
    shift, state_shifts = _linear_shift(sample, trial, change, noise)
    linear = replace(unshifted, shift=experiment.extrapolation * shift)
    squares, count = change.squares(sample.scored)
    excess = linear.misfit.excess
    could_explain = np.sqrt(squares / np.maximum(count, 1)) > _COULD_EXPLAIN * excess
    if not (could_explain & (excess > 0)).any():
        return linear

    refitted = least_squares.fit(fine_sample, trial.point + shift, _EFFORT, state_shifts).trial
    if refitted.failed.any():
        return linear
    misfit = misfit_of(fine_sample, refitted)
    if not misfit.is_less_than(linear.misfit):
        return linear
    return Refinement(experiment.extrapolation * (refitted.point - trial.point), misfit, is_refined=True)


def _linear_shift(sample: Setup, trial: Trial, change: Trial, noise: NoiseModel) -> tuple[Array, Array]:
    """The shift of the coordinates and of the initial states. The residuals of `change` are Δr."""
    nudged = [before + _SMALL * delta for before, delta in zip(trial.residuals, change.residuals, strict=True)]
    equations = sample.linearize(trial, noise)
    nudged_equations = sample.linearize(replace(trial, residuals=nudged), noise, jacobian_at=trial)
    of_change = replace(equations, gradients=(nudged_equations.gradients - equations.gradients) / _SMALL)

    complement, response = of_change.eliminate_states()
    posterior = Posterior.around(sample.space, trial.point, complement)
    shift = replace(posterior, pull=np.zeros(len(trial.point))).newton_step()
    return shift, -response @ np.append(shift, 1.0)
