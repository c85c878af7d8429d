"""The units' fits as one: the typical unit, with the scatter between units among the sources of its ranges."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.fleet import scatter
from simtrue.identify.auto.entries import applied
from simtrue.intervals.local import leading_rows
from simtrue.intervals.missing import Diagnosis
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.logs.walks.balance import balance_of
from simtrue.model.selection import Selection
from simtrue.model.structure import Structure
from simtrue.posterior import jackknife
from simtrue.posterior.linalg import factorize
from simtrue.posterior.outliers import outliers
from simtrue.problem.experiment import experiment_of
from simtrue.problem.noise import NoiseModel
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.space import Space
from simtrue.ranges.law import Law
from simtrue.ranges.stage import Ranges
from simtrue.sensor_noise import SensorNoise
from simtrue.solve.estimate import Blocks, Estimate, Iteration

_DIFFERENCES_SHOWN = 4
"""In the message about an odd unit. The finding's subjects name them all."""


def typical_unit(
    job: Job, aligned: Aligned, estimates: Mapping[str, Estimate], uncertainties: Mapping[str, Uncertainty]
) -> tuple[Estimate, Uncertainty]:
    """From each unit's. The job and the logs are as `auto`'s choice made them."""
    structure = _typical_structure([estimate.structure for estimate in estimates.values()])
    estimate, uncertainty = _pooled(job, aligned, structure, estimates, uncertainties)
    if not any(unit.plain for unit in estimates.values()):
        return estimate, uncertainty
    plain_estimate, plain_uncertainty = _pooled(
        job,
        aligned,
        replace(structure, residuals={}, plain=True),
        {name: unit.plain or unit for name, unit in estimates.items()},
        {name: unit.plain or unit for name, unit in uncertainties.items()},
    )
    return replace(estimate, plain=plain_estimate), replace(uncertainty, plain=plain_uncertainty)


def typical_ranges(
    job: Job,
    aligned: Aligned,
    estimates: Mapping[str, Estimate],
    uncertainties: Mapping[str, Uncertainty],
    ranges: Mapping[str, Ranges],
) -> Ranges:
    """Those that hold the next unit."""
    job, aligned = applied(merged_estimate(estimates).selection, job, aligned)

    def pooled(estimate: Estimate, uncertainty: Uncertainty, units: list[Ranges]) -> Ranges:
        own = experiment_of(job, aligned, structure=estimate.structure)
        law = Law(own.space, balance_of(aligned), estimate, uncertainty, job.settings.ranges.floor, own.source)
        return _pooled_ranges(law, units)

    estimate, uncertainty = typical_unit(job, aligned, estimates, uncertainties)
    own = pooled(estimate, uncertainty, list(ranges.values()))
    if not any(unit.plain for unit in ranges.values()):
        return own
    plain_units = [unit.plain or unit for unit in ranges.values()]
    return replace(own, plain=pooled(estimate.plain or estimate, uncertainty.plain or uncertainty, plain_units))


def _pooled(
    job: Job,
    aligned: Aligned,
    structure: Structure,
    estimates: Mapping[str, Estimate],
    uncertainties: Mapping[str, Uncertainty],
) -> tuple[Estimate, Uncertainty]:
    fleet = _Fleet(experiment_of(job, aligned, structure=structure).space, estimates, uncertainties)
    estimate = replace(merged_estimate(estimates), point=fleet.typical_point, structure=structure, residual=None)
    return estimate, fleet.uncertainty(bias_allowance=estimate.bias_allowance)


def _typical_structure(units: list[Structure]) -> Structure:
    """The friction that most units chose, and the mean of their learned torques, which share their knots.

    Under feedback, the first unit's filter serves for all.
    """
    residuals = {joint: residual for unit in units for joint, residual in unit.residuals.items()}
    for joint, residual in residuals.items():
        total = np.sum([unit.residuals[joint].weights for unit in units if joint in unit.residuals], axis=0)
        residuals[joint] = replace(residual, weights=tuple((total / len(units)).tolist()))
    sticks = 2 * sum(unit.sticks for unit in units) > len(units)
    return Structure(sticks=sticks, residuals=residuals, filter=units[0].filter, span=units[0].span)


def merged_estimate(estimates: Mapping[str, Estimate]) -> Estimate:
    """What forecasts of all units need to know. Its point and initial states are only the first unit's."""
    units = list(estimates.values())
    if len(units) == 1:
        return units[0]
    history = [Iteration(name, step.nrmse) for name, unit in estimates.items() for step in unit.history]
    selections = [unit.selection for unit in units if unit.selection]
    return replace(
        units[0],
        selection=Selection.of_fleet(selections) if selections else None,
        converged=all(unit.converged for unit in units),
        nonsmooth=any(unit.nonsmooth for unit in units),
        bias_allowance=np.median([unit.bias_allowance for unit in units], axis=0),
        stable=all(unit.stable for unit in units),
        window=float(np.median([unit.window for unit in units])),
        noise=NoiseModel(
            np.median([unit.noise.sigma for unit in units], axis=0),
            np.median([unit.noise.inflation for unit in units], axis=0),
        ),
        blocks=_concatenated([unit.by_shooting().blocks for unit in units]),
        history=tuple(history),
        shooting=None,
        rivals=(),
        steps=sum(unit.steps for unit in units),
        seconds=sum(unit.seconds for unit in units),
    )


def _concatenated(parts: list[Blocks]) -> Blocks:
    hessians = np.concatenate([part.equations.hessians for part in parts])
    gradients = np.concatenate([part.equations.gradients for part in parts])
    return Blocks(
        logs=tuple(log for part in parts for log in part.logs),
        start=np.concatenate([part.start for part in parts]),
        end=np.concatenate([part.end for part in parts]),
        equations=SchurComplement(hessians, gradients),
        of_walks=np.concatenate([part.of_walks for part in parts]),
    )


def _pooled_noise(units: list[SensorNoise]) -> SensorNoise:
    size = np.sqrt(np.mean([unit.size**2 for unit in units]))
    return SensorNoise(float(size), float(np.median([unit.time for unit in units])))


def _pooled_ranges(law: Law, units: list[Ranges]) -> Ranges:
    """The widening is not calibrated again: the typical unit is none of the units, so it has no data of its own."""
    coverages = [unit.coverage for unit in units if unit.coverage is not None]
    shaken = [unit for unit in units if unit.torques]
    is_shaken = 2 * len(shaken) >= len(units)
    alike = shaken if is_shaken else [unit for unit in units if not unit.torques]
    channels = dict.fromkeys(name for unit in units for name in unit.noise)
    pooled = Ranges.of(
        law,
        usual=float(np.median([unit.widening for unit in alike])),
        widenings=np.median(np.array([unit.widenings for unit in alike]), axis=0),
        coverage=float(np.mean(coverages)) if coverages else None,
        noise={name: _pooled_noise([unit.noise[name] for unit in units if name in unit.noise]) for name in channels},
    )
    names = shaken[0].torques if is_shaken else ()
    return replace(pooled, torques={name: float(np.median([unit.torques[name] for unit in shaken])) for name in names})


class _Fleet:
    """The units' estimates side by side, as a sample of one design. Tables are (unit, parameter)."""

    def __init__(
        self, space: Space, estimates: Mapping[str, Estimate], uncertainties: Mapping[str, Uncertainty]
    ) -> None:
        self.space = space
        self.unit_names = list(uncertainties)
        self.units = list(uncertainties.values())
        self.names = self.units[0].names
        self.leading = leading_rows(space)
        """Indexing parameters with it gives coordinates."""
        self.values = np.array([unit.values for unit in self.units])
        self.standard_errors = np.array([np.linalg.norm(unit.estimation, axis=1) for unit in self.units])

        determined_by_unit = np.array([unit.determined for unit in self.units])
        self.determined = determined_by_unit.sum(axis=0) >= max(2, len(self.units) / 2)
        """(parameter,): by at least two units, and at least half of them."""
        self.usable = determined_by_unit | ~self.determined
        """Where the fleet determines a parameter, only the units that do so count. Elsewhere all do."""
        self.is_outlier = self._outliers()
        self.is_typical = self.usable & ~self.is_outlier

        self.points = np.array([estimate.point for estimate in estimates.values()])
        """(unit, coordinate)"""
        self.typical_point = np.mean(self.points, axis=0, where=self.is_typical[:, self.leading])

    def uncertainty(self, bias_allowance: Array) -> Uncertainty:
        """The typical unit's. Its interval is on the design's mean, and its `between_units` holds the next unit."""
        value_jacobian = self.space.value_jacobian(self.typical_point)
        measurement = np.mean([unit.measurement for unit in self.units], axis=0)
        systematic = np.hstack([jackknife.Z_95 * measurement, value_jacobian * bias_allowance])  # no mean lessens it
        half_widths = np.hypot(self._half_widths_of_mean(), np.linalg.norm(systematic, axis=1))
        discretization = np.mean([unit.discretization for unit in self.units], axis=0)
        fitted = np.flatnonzero(value_jacobian.any(axis=1)).tolist()
        odd_units = np.flatnonzero(self.is_outlier.any(axis=1)).tolist()
        return replace(
            self.units[0],
            values=np.array(list(self.space.at(self.typical_point).values())),
            determined=self.determined,
            below=half_widths + np.maximum(-discretization, 0),
            above=half_widths + np.maximum(discretization, 0),
            discretization=discretization,
            absorbed=_mean_covariance([unit.absorbed for unit in self.units]),
            alternatives=np.hstack([unit.alternatives for unit in self.units]) / np.sqrt(len(self.units)),
            allowance=np.mean([unit.allowance for unit in self.units], axis=0),
            unexplained=np.any([unit.unexplained for unit in self.units], axis=0),
            estimation=_mean_covariance([unit.estimation for unit in self.units]),
            measurement=measurement,
            between_logs=_mean_covariance([unit.between_logs for unit in self.units]),
            between_units=value_jacobian @ self._next_unit_factors(),
            group_count=sum(unit.group_count for unit in self.units),
            enough_data=all(unit.enough_data for unit in self.units),
            singular_values=np.median([unit.singular_values for unit in self.units], axis=0),
            base_parameters=(),
            per_log={},
            other_values=tuple(shift for unit in self.units for shift in unit.other_values),
            per_unit={self.names[i]: self._by_unit(i) for i in fitted},
            drifting=tuple(dict.fromkeys(name for unit in self.units for name in unit.drifting)),
            findings=tuple(self._odd_unit(unit) for unit in odd_units),
            held_back=(),
            diagnosis=Diagnosis(why_untested="the typical unit has no data of its own"),
            steps=sum(unit.steps for unit in self.units),
            seconds=sum(unit.seconds for unit in self.units),
        )

    def _outliers(self) -> Array:
        tests = max(int(self.determined[self.leading].sum()), 1)
        is_outlier = np.zeros_like(self.usable)
        for i in np.flatnonzero(self.determined):
            usable = self.usable[:, i]
            is_outlier[usable, i] = outliers(self.values[usable, i], self.standard_errors[usable, i], tests)
        return is_outlier

    def _next_unit_factors(self) -> Array:
        """Outliers count here, though not in the mean: the next unit may be one."""
        usable = self.usable[:, self.leading]
        deviations = (self.points - self.typical_point) * usable
        return scatter.next_unit(deviations, usable.sum(axis=0), self.determined[self.leading])

    def _half_widths_of_mean(self) -> Array:
        """(parameter,): t √(s²/n) over the n typical units, with s² no less than their mean squared standard error."""
        counts = self.is_typical.sum(axis=0)
        between_units = np.var(self.values, axis=0, ddof=1, where=self.is_typical)
        within_units = np.mean(self.standard_errors**2, axis=0, where=self.is_typical)
        student = np.array([jackknife.student(int(count)) for count in counts])
        return np.asarray(student * np.sqrt(np.maximum(between_units, within_units) / counts))

    def _by_unit(self, parameter: int) -> dict[str, float]:
        return dict(zip(self.unit_names, self.values[:, parameter].tolist(), strict=True))

    def _odd_unit(self, unit: int) -> Finding:
        odd_parameters = np.flatnonzero(self.is_outlier[unit])
        differences = []
        for i in odd_parameters[:_DIFFERENCES_SHOWN]:
            siblings = self.values[self.is_typical[:, i], i]
            differences.append(
                f"{self.names[i]} is {self.values[unit, i]:.3g}, against {siblings.min():.3g} to {siblings.max():.3g}"
            )
        message = (
            f"{self.unit_names[unit]} differs from its siblings: {'; '.join(differences)}. The ranges hold it. "
            "If it needs repair, take it out of the fleet, and they will narrow."
        )
        subjects = (self.unit_names[unit], *(self.names[i] for i in odd_parameters))
        return Finding("odd_unit", subjects, message)


def _mean_covariance(factors_by_unit: list[Array]) -> Array:
    """Factors of the mean of the units' covariances."""
    return factorize(np.mean([factors @ factors.T for factors in factors_by_unit], axis=0))
