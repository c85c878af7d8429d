"""The `intervals` stage: 95% intervals, and which parameters have none."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.identify.estimate import Estimate
from simtrue.identify.refinement import Refinement, refine
from simtrue.intervals import alarms, jackknife, variation, widths
from simtrue.intervals.base_parameters import BaseParameter
from simtrue.intervals.identifiability import assess, singular_values
from simtrue.intervals.local import LocalCost
from simtrue.intervals.measurement import measurement_factors
from simtrue.intervals.model_error import contradicted_priors, model_error
from simtrue.intervals.other_minima import other_minima
from simtrue.intervals.pooling import odd_joints
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.shooting.experiment import experiment_of

_BIAS_MARGIN = 1.1
"""The simulator's bias is extrapolated from a sample, with a Jacobian that is good to about a tenth."""


@dataclass(frozen=True)
class Uncertainty:
    """Vectors and the rows of matrices follow `names`. *Factors* F stand for the covariance F Fᵀ."""

    names: tuple[str, ...]
    values: Array
    determined: Array
    below: Array
    above: Array
    """How far the 95% interval reaches to each side of the value."""
    discretization: Array
    """From each value to the physical one, without MuJoCo's timestep and soft friction. Intervals hold both."""
    absorbed: Array
    """Factors of what the values may have absorbed of an error that the model cannot explain."""
    unexplained: Array
    """(channel,): whether the fit data has such an error."""
    refinement: Refinement
    estimation: Array
    """Factors of the estimate's error, with undetermined directions as wide as the prior or the bounds."""
    measurement: Array
    """Factors of the error of each `measured` parameter, and of what it does to the fitted ones."""
    between_logs: Array
    """Factors of a new log's deviation from the estimate."""
    between_units: Array
    """Factors of a new unit's deviation from a fleet's typical one."""
    jackknife_shifts: Array
    """(parameter, group): how the estimate moves when that group of blocks is left out."""
    groups: Array
    """(block,): the jackknife's group of each block of the estimate."""
    group_count: int
    enough_data: bool
    """Whether there are enough groups to give any interval."""
    singular_values: Array
    """Of the weighted Jacobian in scaled coordinates. Below 1, the data says less than the weak prior."""
    base_parameters: tuple[BaseParameter, ...]
    per_log: dict[str, dict[str, float]]
    """Each log's own estimate of the parameters on which the logs disagree."""
    per_unit: dict[str, dict[str, float]]
    """In a fleet, each unit's estimate of every fitted parameter."""
    drifting: tuple[str, ...]
    findings: tuple[Finding, ...]
    steps: int
    seconds: float
    plain: Uncertainty | None = None
    """That of `Estimate.plain`."""
    other_values: tuple[Array, ...] = ()
    """From each value to what it would be in another model that fits as well, or better."""
    one_sided: tuple[Array, ...] = ()
    """Those of them that are no reason to go as far the other way: the truth lies between the two."""

    def allowing_for(self, shifts: Sequence[Mapping[str, float]], is_one_sided: bool = False) -> Uncertainty:
        """With these as further `other_values`, each by name, which the ranges must then hold."""
        if not shifts:
            return self
        table = np.array([[shift.get(name, 0.0) for name in self.names] for shift in shifts])
        absorbed = np.hstack([self.absorbed, table.T / jackknife.Z_95])
        one_sided = (*self.one_sided, *table) if is_one_sided else self.one_sided
        return replace(self, absorbed=absorbed, other_values=(*self.other_values, *table), one_sided=one_sided)

    @property
    def could_be_lower(self) -> Array:
        """(parameter,): by how much, in any of those models."""
        return np.asarray(-np.min([0 * self.values, *self.other_values], axis=0))


def intervals(job: Job, aligned: Aligned, estimate: Estimate) -> Uncertainty:
    """How sure the estimate is, by the block jackknife on the normal equations that the fit left behind."""
    plain = intervals(job, aligned, estimate.plain) if estimate.plain else None
    began = time.perf_counter()
    progress.say("intervals")
    experiment = experiment_of(job, aligned, structure=estimate.physics)

    # 1. Take the cost near the estimate as a quadratic per group of blocks.
    cost = LocalCost.around(experiment, estimate)
    enough_data = cost.group_count >= job.settings.intervals.min_blocks

    # 2. Without any prior, find what the data determines: parameters, or else combinations of them.
    identifiability = assess(cost, enough_data and estimate.converged)
    identifiable = identifiability.identifiable

    # 3. With the prior, leave out each group in turn. That scatter and the measurements' errors give the intervals.
    resampled = jackknife.delete_one(cost.by_group, cost.precision)
    measurement = measurement_factors(experiment, estimate, cost)
    white_residuals = bool((estimate.noise.inflation == 1).all())
    below, above = widths.half_widths(cost, resampled.covariance, measurement, white_residuals)
    if len(others := other_minima(experiment, estimate, identifiable) @ cost.value_jacobian.T):
        below = below - np.minimum(others.min(axis=0), 0)
        above = above + np.maximum(others.max(axis=0), 0)

    # 4. Measure the simulator's own bias, and the error that is left without it.
    refinement = refine(experiment, estimate)
    bias = refinement.shift if estimate.simulators_bias is None else estimate.simulators_bias
    discretization = cost.value_jacobian @ bias
    error = model_error(experiment, estimate, refinement, identifiable)

    # 5. Test whether one set of values holds for all the data: from log to log, and along each log.
    disagreement = variation.between_logs(
        estimate.blocks, cost.by_block, cost.precision, variation.telling_logs(experiment)
    )
    between_logs = variation.shrink_chance_correlations(disagreement.factors * identifiable[:, None], identifiable)
    drift = variation.drift(estimate.blocks, cost.by_block, cost.precision)

    # 6. Say what the user should know.
    per_log = alarms.estimates_per_log(cost, disagreement, identifiable)
    is_the_simulators = refinement.refit is not None and not refinement.misfit.excess.any()
    drifts = [] if is_the_simulators else alarms.drifts(cost, drift, identifiable)
    if not estimate.converged:
        undetermined = alarms.not_converged(cost.space)
    elif enough_data:
        undetermined = alarms.undetermined(identifiability)
    else:
        undetermined = alarms.too_little_data(cost.space, cost.group_count)
    findings = (*undetermined, *alarms.at_bounds(cost, resampled.covariance), *alarms.logs_disagree(per_log), *drifts)
    values = experiment.space.at(estimate.point)
    to_priors = contradicted_priors(experiment, estimate.point) if error.channels.any() else {}
    findings += (*odd_joints(estimate.structure, values), *alarms.far_from_priors(values, to_priors))
    equals = [equal.shifts for equal in estimate.selection.equals] if estimate.selection else []

    return Uncertainty(
        names=tuple(cost.names),
        values=cost.values,
        determined=identifiability.determined,
        below=below + _BIAS_MARGIN * np.maximum(-discretization, 0),
        above=above + _BIAS_MARGIN * np.maximum(discretization, 0),
        discretization=discretization,
        absorbed=widths.absorbed_factors(cost, error.covariance),
        unexplained=error.channels,
        refinement=refinement,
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
        steps=experiment.plants.meter.steps + (plain.steps if plain else 0),
        seconds=time.perf_counter() - began + (plain.seconds if plain else 0.0),
        plain=plain,
    ).allowing_for([*equals, to_priors] if to_priors else equals, is_one_sided=True)
