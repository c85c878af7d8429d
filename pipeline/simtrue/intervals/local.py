"""The cost near the estimate, as a quadratic. Every statistic of this stage is computed from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.balance import WORTH
from simtrue.names import ParameterName
from simtrue.posterior import jackknife
from simtrue.posterior.posterior import Posterior
from simtrue.problem.space import Space
from simtrue.solve.estimate import Estimate

_LEAST_ABSORBED = 0.05
"""Of a walk's squared error. The values that `auto` fits on a quadruped absorb about this much."""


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
    nonsmooth_bias: Array
    """(coordinate,): how far a nonsmooth cost may bias the estimate, at 95%."""
    unseen_variance: float
    """See `Estimate`."""
    of_walks: Array
    """(coordinate, coordinate): the part of H that comes from walks."""
    by_block: Posterior
    groups: Array
    """(block,): the jackknife's group of each."""
    by_group: Posterior

    @classmethod
    def around(cls, space: Space, estimate: Estimate) -> LocalCost:
        by_block = jackknife.without_null_directions(estimate.posterior(space), estimate.structure.chatters)
        groups = jackknife.grouping(len(estimate.blocks.logs))
        return cls(
            space=space,
            point=estimate.point,
            names=list(space.parameters),
            values=np.array(list(space.at(estimate.point).values())),
            value_jacobian=space.value_jacobian(estimate.point),
            nonsmooth_bias=estimate.bias_allowance,
            unseen_variance=estimate.unseen_variance,
            of_walks=by_block.blocks.hessians[estimate.blocks.of_walks].sum(axis=0),
            by_block=by_block,
            groups=groups,
            by_group=by_block.grouped(groups),
        )

    def bias_allowance(self, posterior: Posterior) -> Array:
        """B: the square of how far an error that no resampling shows may move that posterior's estimate, at 95%.

        A walk's is 1.96² A⁻¹ H A⁻¹, since its weights say what its residuals are worth: see `walks.balance.WORTH`.
        That lets each of the p = tr(A⁻¹ H) values absorb 1 / WORTH of the error. But a physical error resembles the
        first few values most, so together they are taken to absorb `_LEAST_ABSORBED` at least.
        """
        determined = np.sum(posterior.covariance * self.of_walks)
        widening = np.sqrt(max(_LEAST_ABSORBED * WORTH / max(determined, 1.0), 1.0))
        of_balance = [ParameterName(each.moves[0]).prop != "contact_time" for each in self.space.coordinates]
        response = np.where(of_balance, widening, 1.0)[:, None] * posterior.covariance
        of_walks = response @ self.of_walks @ response.T
        allowance = np.diag(self.nonsmooth_bias**2) + jackknife.Z_95**2 * of_walks
        if self.unseen_variance:
            from_data = jackknife.delete_one(posterior).covariance - posterior.left_open_by_prior
            allowance = allowance + self.student**2 * self.unseen_variance * from_data
        return np.asarray(allowance)

    @property
    def group_count(self) -> int:
        return len(self.by_group)

    @property
    def student(self) -> float:
        """Student's t for a 95% interval from this many groups."""
        return jackknife.student(self.group_count)

    @property
    def precision(self) -> Array:
        """(coordinate,): that of the prior which the fit used."""
        return self.space.prior(self.point)[1]


def leading_rows(space: Space) -> Array:
    """(coordinate,): the index, among the parameters, of the one that names each coordinate."""
    names = list(space.parameters)
    return np.array([names.index(coordinate.moves[0]) for coordinate in space.coordinates], int)
