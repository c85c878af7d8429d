"""The `intervals` stage: 95% intervals, which parameters have none, and what the model lacks."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.intervals import alarms, variation, widths
from simtrue.intervals.identifiability import Identifiability, assess, singular_values
from simtrue.intervals.local import LocalCost
from simtrue.intervals.measurement import measurement_factors
from simtrue.intervals.missing import diagnose
from simtrue.intervals.other_minima import other_minima
from simtrue.intervals.refinement import refine
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.posterior import jackknife, model_error
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.settings.schema import Intervals
from simtrue.solve.estimate import Estimate

_BIAS_MARGIN = 1.1
"""The simulator's bias is extrapolated from a sample, with a Jacobian that is good to about a tenth."""


def intervals_and_diagnosis(job: Job, aligned: Aligned, estimate: Estimate) -> Uncertainty:
    """Where an effect explains the error, the values beside it are known, and the ranges must hold them."""
    uncertainty = intervals(job, aligned, estimate)
    experiment = experiment_of(job, aligned, structure=estimate.physics)
    were_tried = job.settings.auto is True
    diagnosis = diagnose(experiment, estimate, bool(uncertainty.unexplained.any()), with_effects=not were_tried)
    values = experiment.space.at(estimate.point)
    shifts = [_shifts(values, suspect.values) for suspect in diagnosis.suspects if suspect.values]
    return replace(uncertainty, diagnosis=diagnosis).allowing_for(shifts)


def intervals(job: Job, aligned: Aligned, estimate: Estimate) -> Uncertainty:
    """Those of the fit, and of the plain fit if that is another."""
    own = _uncertainty(experiment_of(job, aligned, structure=estimate.physics), estimate, job.settings.intervals)
    if estimate.plain is None:
        return own
    plain = intervals(job, aligned, estimate.plain)
    return replace(own, plain=plain, steps=own.steps + plain.steps, seconds=own.seconds + plain.seconds)


def _uncertainty(experiment: Experiment, estimate: Estimate, options: Intervals) -> Uncertainty:
    """By the block jackknife, on the normal equations that the fit left behind."""
    began = time.perf_counter()
    progress.say("intervals")
    space = experiment.space
    values = space.at(estimate.point)

    # 1. Take the cost near the estimate as a quadratic per group of blocks.
    cost = LocalCost.around(space, estimate)
    enough_data = cost.group_count >= options.min_blocks

    # 2. Without any prior, find what the data determines: parameters, or else combinations of them.
    identifiability = assess(cost, enough_data and estimate.converged)
    identifiable = identifiability.identifiable

    # 3. With the prior, leave out each group in turn. That scatter and the measurements' errors give the intervals.
    resampled = jackknife.delete_one(cost.by_group)
    measurement = measurement_factors(experiment, estimate, cost)
    white_residuals = bool((estimate.noise.inflation == 1).all())
    below, above = widths.half_widths(cost, resampled.covariance, measurement, white_residuals)
    others = other_minima(experiment, estimate, identifiable) @ cost.value_jacobian.T
    below = below - others.min(axis=0, initial=0.0)
    above = above + others.max(axis=0, initial=0.0)

    # 4. Measure the simulator's own bias, and the error that is left without it.
    refinement = refine(experiment, estimate)
    bias = refinement.shift if estimate.simulators_bias is None else estimate.simulators_bias
    discretization = cost.value_jacobian @ bias
    absorbed = _absorbed(experiment, estimate, refinement.misfit.excess) * np.outer(identifiable, identifiable)
    unexplained = model_error.matters(experiment, estimate.point, refinement.misfit.excess, np.diag(absorbed))

    # 5. Test whether one set of values holds for all the data: from log to log, and along each log.
    disagreement = variation.between_logs(estimate.blocks, cost.by_block, variation.informative_logs(experiment))
    between_logs = variation.shrink_chance_correlations(disagreement.factors * identifiable[:, None], identifiable)
    per_log = alarms.estimates_per_log(cost, disagreement, identifiable)
    drifts = alarms.drifts(cost, variation.drift(estimate.blocks, cost.by_block), identifiable)
    if refinement.is_refined and not refinement.misfit.excess.any():  # what seems to drift is the simulator's error
        drifts = []

    # 6. Gather the other values that the data allows.
    other_values = [_shifts(values, space.at(rival.point)) for rival in estimate.rivals]
    if estimate.selection:
        other_values += [equal.shifts for equal in estimate.selection.equals]
    to_priors = model_error.contradicted_priors(space, estimate.point) if unexplained.any() else {}
    if to_priors:
        other_values.append(to_priors)

    held_back = alarms.at_stated_bounds(cost)
    findings = (
        *alarms.rival_fit(cost, estimate.rivals),
        *_undetermined(cost, estimate, identifiability, enough_data),
        *held_back,
        *alarms.at_other_bounds(cost, resampled.covariance),
        *alarms.logs_disagree(per_log),
        *drifts,
        *alarms.odd_joints(estimate.structure, values),
        *alarms.far_from_priors(values, to_priors),
    )
    return Uncertainty(
        names=tuple(cost.names),
        values=cost.values,
        determined=identifiability.determined,
        below=below + _BIAS_MARGIN * np.maximum(-discretization, 0),
        above=above + _BIAS_MARGIN * np.maximum(discretization, 0),
        discretization=discretization,
        absorbed=widths.absorbed_factors(cost, absorbed * unexplained.any()),
        unexplained=unexplained,
        misfit=refinement.misfit,
        estimation=widths.estimation_factors(cost, identifiable),
        measurement=measurement,
        between_logs=cost.value_jacobian @ between_logs,
        between_units=np.zeros((len(cost.names), 0)),
        jackknife_shifts=cost.value_jacobian @ resampled.shifts.T,
        groups=cost.groups,
        group_count=cost.group_count,
        enough_data=enough_data,
        singular_values=singular_values(cost),
        base_parameters=identifiability.base_parameters,
        per_log=per_log,
        per_unit={},
        drifting=tuple(name for finding in drifts for name in finding.subjects),
        findings=findings,
        held_back=tuple(held_back),
        steps=experiment.plants.meter.steps,
        seconds=time.perf_counter() - began,
    ).allowing_for(other_values, is_one_sided=True)


def _absorbed(experiment: Experiment, estimate: Estimate, excess: Array) -> Array:
    cost = model_error.cost_of(experiment, excess, estimate.noise, experiment.aligned.samples)
    return model_error.absorbed(experiment.space, estimate.by_shooting().posterior(experiment.space), cost)


def _undetermined(
    cost: LocalCost, estimate: Estimate, identifiability: Identifiability, enough_data: bool
) -> list[Finding]:
    if not estimate.converged:
        return alarms.not_converged(cost.space)
    if not enough_data:
        return alarms.too_little_data(cost.space, cost.group_count)
    return alarms.undetermined(identifiability)


def _shifts(values: dict[str, float], others: dict[str, float]) -> dict[str, float]:
    return {name: others.get(name, value) - value for name, value in values.items()}
