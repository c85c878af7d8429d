"""How sure an estimate is. The `intervals` stage stores it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.intervals.base_parameters import BaseParameter
from simtrue.intervals.missing import Diagnosis
from simtrue.posterior import jackknife
from simtrue.posterior.model_error import MATTERS_TO_A_VALUE
from simtrue.problem.misfit import Misfit


@dataclass(frozen=True)
class Uncertainty:
    """Vectors and the rows of matrices follow `names`. *Factors* F stand for the covariance F Fᵀ."""

    names: tuple[str, ...]
    values: Array
    determined: Array
    below: Array
    above: Array
    """How far the 95% interval reaches to each side of the value, if the model lacks nothing."""
    discretization: Array
    """From each value to the physical one, without MuJoCo's timestep and soft friction. Intervals hold both."""
    absorbed: Array
    """Factors of what the values may have absorbed of an error that the model cannot explain."""
    allowance: Array
    """How far one value may be off for that reason, if it absorbed all of it. The intervals allow for so much."""
    unexplained: Array
    """(channel,): whether the fit data has such an error."""
    misfit: Misfit
    """That of a sample of the fit data, without the simulator's own error."""
    alternatives: Array
    """Factors of the way to each of the `other_values`."""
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
    held_back: tuple[Finding, ...]
    """Those of the findings in which a bound of the user's holds a value back."""
    steps: int
    seconds: float
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    plain: Uncertainty | None = None
    """That of `Estimate.plain`."""
    other_values: tuple[Array, ...] = ()
    """From each value to what it would be in another model that fits as well, or better."""
    one_sided: tuple[Array, ...] = ()
    """Those of them that are no reason to go as far the other way: the truth lies between the two."""

    others: tuple[Uncertainty, ...] = ()
    """The same, with the `unexplained` and the `misfit` of each of `Estimate.others`."""

    @property
    def kinds(self) -> tuple[Uncertainty, ...]:
        return (self, *self.others)

    @cached_property
    def effective(self) -> tuple[str, ...]:
        """The values that may make up for an error, by enough to matter."""
        return tuple(
            compress(self.names, self.determined & (self.allowance > MATTERS_TO_A_VALUE * np.abs(self.values)))
        )

    def interval(self, i: int) -> tuple[float, float]:
        """For the physical value of parameter `i`, with no regard to its bounds."""
        below, above = np.hypot([self.below[i], self.above[i]], self.allowance[i])
        return float(self.values[i] - below), float(self.values[i] + above)

    def doubting(self, shifts: Sequence[Mapping[str, float]]) -> Uncertainty:
        """With intervals that hold each shift d and its own half-width w: an allowance of √((w + d)² - w²)."""
        distances = np.abs([[shift.get(name, 0.0) for name in self.names] for shift in ({}, *shifts)]).max(axis=0)
        needed = np.sqrt(distances * (distances + 2 * np.maximum(self.below, self.above)))
        return replace(self, allowance=np.fmax(self.allowance, needed))

    def allowing_for(self, shifts: Sequence[Mapping[str, float]], is_one_sided: bool = False) -> Uncertainty:
        """With these as further `other_values`, each by name, which the ranges must then hold."""
        if not shifts:
            return self
        table = np.array([[shift.get(name, 0.0) for name in self.names] for shift in shifts])
        factors = np.hstack([self.alternatives, table.T / jackknife.Z_95])
        one_sided = (*self.one_sided, *table) if is_one_sided else self.one_sided
        return replace(self, alternatives=factors, other_values=(*self.other_values, *table), one_sided=one_sided)

    @property
    def could_be_lower(self) -> Array:
        """(parameter,): by how much, in any of those models."""
        return np.asarray(-np.min([0 * self.values, *self.other_values], axis=0))
