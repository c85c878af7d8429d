"""The cost near the estimate, as a quadratic. Every statistic of this stage is computed from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.intervals import jackknife
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.space import Space


@dataclass(frozen=True)
class LocalCost:
    """A *coordinate* is what the solver moved. A *parameter* is what the manifest lists: it follows the coordinates."""

    space: Space
    point: Array
    """(coordinate,): the estimate."""
    names: list[str]
    values: Array
    """(parameter,)"""
    value_jacobian: Array
    """(parameter, coordinate): G = d value / d coordinate. It turns a covariance C of coordinates into G C Gᵀ."""
    precision: Array
    """(coordinate,): the diagonal of Λ, for the prior that the fit used."""
    bias_allowance: Array
    """(coordinate, coordinate): B, diagonal. The square of how far a nonsmooth cost may bias the estimate, at 95%."""
    by_block: SchurComplement
    """The normal equations of each block of the fit data."""
    groups: Array
    """(block,): the jackknife's group of each."""
    by_group: SchurComplement

    @classmethod
    def around(cls, experiment: Experiment, estimate: Estimate) -> LocalCost:
        space = experiment.space
        long_steps = experiment.takes_long_steps(estimate.structure) and estimate.solver != "inverse_dynamics"
        by_block = jackknife.without_null_directions(estimate.blocks.equations, long_steps)
        groups = jackknife.grouping(len(estimate.blocks.logs))
        _, precision = space.prior(estimate.point)
        return cls(
            space=space,
            point=estimate.point,
            names=list(space.parameters),
            values=np.array(list(space.at(estimate.point).values())),
            value_jacobian=space.value_jacobian(estimate.point),
            precision=precision,
            bias_allowance=np.diag(estimate.bias_allowance**2),
            by_block=by_block,
            groups=groups,
            by_group=jackknife.grouped(by_block, groups),
        )

    @property
    def group_count(self) -> int:
        return len(self.by_group.gradients)

    @property
    def student(self) -> float:
        """Student's t for a 95% interval from this many groups."""
        return jackknife.student(self.group_count)

    @property
    def information(self) -> Array:
        """(coordinate, coordinate): H = JᵀJ over all the fit data."""
        return np.asarray(self.by_group.hessians.sum(axis=0))


def leading_rows(space: Space) -> Array:
    """(coordinate,): the index, among the parameters, of the one that names each coordinate."""
    names = list(space.parameters)
    return np.array([names.index(coordinate.moves[0]) for coordinate in space.coordinates], int)
