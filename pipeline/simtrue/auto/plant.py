"""Telling the simulator's error from the model's, so that no term is chosen to make up for a timestep."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np

from simtrue.auto.choices import Terms
from simtrue.auto.families import COMMAND_DELAY, SENSOR_DELAY
from simtrue.auto.fits import Bench, Fit, gain_of
from simtrue.auto.sample import folds_of
from simtrue.identify import sticking
from simtrue.identify.refinement import substeps_of
from simtrue.identify.solvers.damped_step import Damping, plan_step
from simtrue.identify.window_lengths import fit_windows, lengths
from simtrue.intervals.linalg import solve
from simtrue.intervals.model_error import matters
from simtrue.shooting.misfit import misfit_of

_COULD_EXPLAIN = 0.4
"""Another plant is fitted only if it changes some channel's residuals by this share."""
_HOPELESS = 1.2
"""Nor if it would still cost this many times as much after a step on the present Jacobian."""
_FRICTION_TIE = 0.04
"""A smaller gain does not tell the two kinds of friction apart. It is 2% of the error."""
_TOO_COARSE = 0.25
"""Where the timestep makes this share of the squared error, it would decide between the terms."""
_CLEARLY_LONGER = 1.5
"""Windows are cut a little shorter than their length, and each length is at least twice the last."""
_HELD = 0.1
"""In scales. A coordinate with a larger standard error is held by the prior, and tells nothing of an error's harm."""


def with_better_friction(fit: Fit) -> Fit:
    """Let dry friction stick or creep, whichever follows the data better.

    Where the model leaves an error and the data cannot tell, as when the robot never rests, it sticks: real joints do.
    """
    bench = fit.bench
    settings = bench.choices.stated.job.settings.identify
    if settings.friction != "auto" or bench.substeps or not sticking.is_open(fit.problem.experiment):
        return fit
    is_likelier = not bench.sticks and leaves_error(fit)
    other = _fitted_if_hopeful(fit, replace(bench, sticks=not bench.sticks), must_differ=not is_likelier)
    needed = -_FRICTION_TIE if is_likelier else _FRICTION_TIE
    return other if other and gain_of(other, fit).size > needed else fit


def on_fine_enough_plant(fit: Fit) -> Fit:
    """A fit with no error left is tried there too if it has chosen terms, since one may imitate the integrator."""
    substeps = substeps_of(fit.problem.experiment)
    is_basic = fit.terms == fit.bench.choices.basic
    if fit.bench.substeps or substeps == 1 or (is_basic and not misfit_of(fit.problem, fit.trial).excess.any()):
        return fit
    other = _fitted_if_hopeful(fit, replace(fit.bench, substeps=substeps))
    return other if other and (gain_of(other, fit).share > _TOO_COARSE or not leaves_error(other)) else fit


def where_error_shows(fit: Fit) -> Fit:
    """In short windows the initial states can absorb all of a model's error. The next longer ones then show it."""
    experiment = fit.problem.experiment
    present = float(np.median([window.duration for window in fit.bench.windows]))
    longer = [length for length in lengths(experiment) if length > _CLEARLY_LONGER * present]
    if fit.bench.stable or experiment.job.settings.identify.window or not longer or leaves_error(fit):
        return fit
    windows = fit_windows(experiment, longer[0])
    other = replace(fit.bench, windows=windows, folds=folds_of(experiment, windows)).fit(fit.terms, fit.values, None)
    return other if other and leaves_error(other) else fit


def without_integrator_delays(fit: Fit) -> Terms:
    """MuJoCo's positions lead its velocities by half a timestep, so a sensor's delay must be a whole one to count.

    What all channels have in common is the same as a delay of the commands, and does not count either.
    """
    terms = dict(fit.terms)
    if term := terms.pop(SENSOR_DELAY, None):
        choices = fit.bench.choices
        delays = np.array([fit.values[name] for name in choices.names(term)])
        if COMMAND_DELAY in terms and set(term.elements) >= set(fit.bench.aligned.channels):
            delays -= max(delays.min(), 0)
        if late := tuple(compress(term.elements, np.abs(delays) >= choices.stated.plant.dt)):
            return fit.terms | {SENSOR_DELAY: replace(term, elements=late)}
    return terms


def without_need_of_gear(geared: Fit, rigid: Fit) -> Fit | None:
    """The `rigid` terms on the refined plant, if that does as well. A stiff gear can imitate the timestep's error."""
    substeps = substeps_of(rigid.problem.experiment)
    if rigid.bench.substeps or substeps == 1 or leaves_error(geared):
        return None
    refined = rigid.on(replace(rigid.bench, substeps=substeps))
    return refined if refined and not leaves_error(refined) else None


def leaves_error(fit: Fit) -> bool:
    """Whether some channel's error is clearly above its noise, and could matter. See `intervals.model_error`."""
    problem = fit.problem
    excess = misfit_of(problem, fit.trial).excess
    samples = fit.trial.squares(problem.scored)[1] * problem.experiment.aligned.weights
    cost = np.sum(samples / fit.noise.inflation * np.minimum(excess / fit.noise.sigma, 1) ** 2)
    hessian = fit.equations.hessians.sum(axis=0) + np.diag(problem.space.prior(fit.trial.point)[1])
    variances = np.diag(solve(hessian, np.eye(len(hessian))))
    absorbed = np.diag(cost * variances * (variances < _HELD**2))
    return bool(matters(problem.experiment, fit.trial.point, excess, absorbed).any())


def _fitted_if_hopeful(fit: Fit, bench: Bench, must_differ: bool = True) -> Fit | None:
    problem = replace(fit.problem, experiment=bench.experiment(fit.terms, fit.values))
    theirs = problem.trial(fit.trial.point, fit.trial.offsets)
    change = replace(theirs, residuals=[a - b for a, b in zip(theirs.residuals, fit.trial.residuals, strict=True)])
    could_explain = change.squares(problem.scored)[0] > _COULD_EXPLAIN**2 * fit.trial.squares(problem.scored)[0]
    if theirs.failed.any() or (must_differ and not could_explain.any()):
        return None
    equations = fit.problem.linearize(theirs, fit.noise, jacobian_at=fit.trial)
    reduction = plan_step(problem, theirs, equations, Damping.none(problem)).predicted_reduction
    after, before = (problem.window_costs(trial, fit.noise).sum() for trial in (theirs, fit.trial))
    return fit.on(bench) if after - reduction < _HOPELESS * before else None
