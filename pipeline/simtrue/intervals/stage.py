"""The `intervals` stage: 95% intervals, which parameters have none, and what the model lacks."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.intervals import alarms, scale, variation, widths
from simtrue.intervals.identifiability import Identifiability, assess, singular_values
from simtrue.intervals.local import LocalCost
from simtrue.intervals.measurement import measurement_factors
from simtrue.intervals.missing import Diagnosis, diagnose
from simtrue.intervals.other_minima import other_minima
from simtrue.intervals.refinement import Refinement, refine
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned, seconds
from simtrue.posterior import jackknife, model_error
from simtrue.posterior.linalg import row_variances
from simtrue.problem.experiment import Experiment, fitted_experiment
from simtrue.settings.schema import Intervals
from simtrue.solve.estimate import Estimate

_BIAS_MARGIN = 1.1
"""The simulator's bias is extrapolated from a sample, with a Jacobian that is good to about a tenth."""
_SMALL_ON_A_WALK = 0.05
"""Of the signals' spread. A walk's noise comes and goes with its steps, and its intervals allow for so much error."""


def intervals_and_diagnosis(job: Job, aligned: Aligned, estimate: Estimate) -> Uncertainty:
    """Where an effect explains the error, the values beside it are known, and the ranges must hold them.

    The intervals allow for any term that removes a part of it.
    """
    uncertainty = intervals(job, aligned, estimate)
    experiment = fitted_experiment(job, aligned, estimate.physics)
    were_tried = job.settings.auto is True
    kinds = zip(estimate.kinds(experiment), uncertainty.kinds, strict=True)
    diagnosis = Diagnosis.of_all([diagnose(*kind, bool(own.unexplained.any()), not were_tried) for kind, own in kinds])
    values = experiment.space.at(estimate.point)
    shifts = [_shifts(values, suspect.values) for suspect in diagnosis.suspects if suspect.values]
    return replace(uncertainty, diagnosis=diagnosis).doubting(diagnosis.doubts).allowing_for(shifts)


def intervals(job: Job, aligned: Aligned, estimate: Estimate) -> Uncertainty:
    """Those of the fit, and of the plain fit if that is another."""
    own = _uncertainty(fitted_experiment(job, aligned, estimate.physics), estimate, job.settings.intervals)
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
    identifiability = assess(cost, enough_data and estimate.converged, estimate.unreached)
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
    errors = [_model_error(*kind, identifiable) for kind in estimate.kinds(experiment)]
    is_reached = np.array([each.moves[0] not in estimate.unreached for each in space.coordinates], bool)
    bias = np.sum([error.bias for error in errors], axis=0) * is_reached
    discretization = cost.value_jacobian @ bias
    absorbed = np.sum([error.absorbed * error.unexplained.any() for error in errors], axis=0)
    allowance = np.sum([error.allowance for error in errors], axis=0)
    refinement = errors[0].refinement

    # 5. Test whether one set of values holds for all the data: from log to log, and along each log.
    informative = {
        log: tells for own, _ in estimate.kinds(experiment) for log, tells in variation.informative_logs(own).items()
    }
    has_slow_forces = bool(estimate.structure.filter)  # which make logs differ a little, and are in the ranges already
    disagreement = variation.between_logs(estimate.blocks, cost.by_block, informative, on_a_hint=not has_slow_forces)
    between_logs = variation.shrink_chance_correlations(disagreement.factors * identifiable[:, None], identifiable)
    between_kinds = np.abs(bias) * bool(estimate.others)  # each kind of log has a bias of its own
    is_telling = np.linalg.norm(disagreement.factors, axis=1) > between_kinds
    per_log = alarms.estimates_per_log(cost, disagreement, identifiable & is_telling)
    drifts = alarms.drifts(cost, variation.drift(estimate.blocks, cost.by_block), identifiable)
    if refinement.is_refined and not refinement.misfit.excess.any():  # what seems to drift is the simulator's error
        drifts = []

    # 6. Gather the other values that the data allows.
    other_values = [_shifts(values, space.at(rival.point)) for rival in estimate.rivals]
    if estimate.selection:
        other_values += [equal.shifts for equal in estimate.selection.equals]
    is_off = any(error.unexplained.any() for error in errors)
    to_priors = model_error.far_from_priors(space, estimate.point) if is_off else {}
    contradicted = model_error.contradicted_priors(space, estimate.point, resampled.covariance) if is_off else {}
    if to_priors:
        other_values.append(to_priors)

    held_back = alarms.at_stated_bounds(cost)
    findings = (
        *alarms.rival_fit(cost, estimate.rivals),
        *alarms.not_excited(space, estimate.unreached),
        *_undetermined(cost, estimate, identifiability, enough_data),
        *held_back,
        *alarms.at_other_bounds(cost, resampled.covariance),
        *alarms.logs_disagree(per_log),
        *drifts,
        *alarms.odd_joints(estimate.structure, values),
        *alarms.far_from_priors(values, contradicted),
        *scale.findings(experiment),
    )

    def to_train_over(factors: Array) -> Array:
        return scale.at_one_scale(cost, factors) if scale.is_open(experiment) else factors

    uncertainty = Uncertainty(
        names=tuple(cost.names),
        values=cost.values,
        determined=identifiability.determined,
        below=below + _BIAS_MARGIN * np.maximum(-discretization, 0),
        above=above + _BIAS_MARGIN * np.maximum(discretization, 0),
        discretization=discretization,
        absorbed=to_train_over(widths.absorbed_factors(cost, absorbed)),
        allowance=np.sqrt(np.maximum(row_variances(cost.value_jacobian, allowance), 0)),
        unexplained=errors[0].unexplained,
        misfit=refinement.misfit,
        alternatives=np.zeros((len(cost.names), 0)),
        estimation=to_train_over(widths.estimation_factors(cost, identifiable)),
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
    of_others = (replace(uncertainty, unexplained=own.unexplained, misfit=own.refinement.misfit) for own in errors[1:])
    return replace(uncertainty, others=tuple(of_others))


@dataclass(frozen=True)
class _ModelError:
    """On one kind of log, and what that does to the coordinates of the joint fit."""

    refinement: Refinement
    unexplained: Array
    bias: Array
    absorbed: Array
    allowance: Array
    """The square of how far the intervals must reach for it."""


def _model_error(experiment: Experiment, estimate: Estimate, identifiable: Array) -> _ModelError:
    """A kind that would move the values by d on its own moves them by A⁻¹ (A - H₀) d, with the other kinds' H₀."""
    refinement = refine(experiment, estimate)
    excess = refinement.misfit.excess
    by_shooting = estimate.by_shooting()
    posterior = by_shooting.posterior(experiment.space)
    of_others = posterior.without(by_shooting.blocks.of(experiment.aligned)).information

    bias = refinement.shift if estimate.simulators_bias is None else estimate.simulators_bias
    bias = bias - posterior.covariance @ of_others @ bias
    samples = experiment.aligned.samples
    if span := estimate.structure.span:
        samples = np.minimum(samples, seconds(experiment.aligned.fit) / span)
    costs = model_error.costs_of(experiment, excess, estimate.noise, samples)
    per_cost = model_error.absorbed(experiment.space, posterior, of_others) * np.outer(identifiable, identifiable)
    absorbed = costs.sum() * per_cost
    unexplained = model_error.matters(experiment, estimate.point, excess, np.diag(absorbed))
    if experiment.aligned.is_balance:
        unexplained &= excess > _SMALL_ON_A_WALK * experiment.outputs.usual_spread(experiment.outputs.spread)
        unexplained &= experiment.outputs.spread > 0
    # Walks, filters and impacts have theirs in `LocalCost.bias_allowance`.
    has_own_allowance = experiment.aligned.is_balance or estimate.structure.filter or estimate.nonsmooth
    allowance = costs.max() * per_cost * (unexplained.any() and not has_own_allowance)
    return _ModelError(refinement, unexplained, bias, absorbed, allowance)


def _undetermined(
    cost: LocalCost, estimate: Estimate, identifiability: Identifiability, enough_data: bool
) -> list[Finding]:
    if not estimate.converged:
        return alarms.not_converged(cost.space)
    if not enough_data:
        return alarms.too_little_data(cost.space, cost.group_count)
    return alarms.undetermined(identifiability, bool(estimate.blocks.of_walks.any()))


def _shifts(values: dict[str, float], others: dict[str, float]) -> dict[str, float]:
    return {name: others.get(name, value) - value for name, value in values.items()}
