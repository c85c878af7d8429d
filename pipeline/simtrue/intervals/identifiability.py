"""Which parameters the data determines without any help from a prior."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.base_parameters import BaseParameter, base_parameters
from simtrue.intervals.local import LocalCost, leading_rows
from simtrue.model.parameters import Resolved
from simtrue.posterior import jackknife
from simtrue.posterior.linalg import solve

_NO_PRIOR = 1e-4
"""The precision under which a parameter is judged: a hundred times wider than the weak prior."""
_FINEST_PART_OF_BOUNDS = 20
"""A half-width under a twentieth of the user's bounds is informative, however small the value itself is."""


@dataclass(frozen=True)
class Identifiability:
    determined: Array
    """(parameter,): fitted, and with an interval that says something."""
    identifiable: Array
    """(coordinate,): the same, by coordinate."""
    undetermined: list[str]
    """The names of the other fitted parameters."""
    base_parameters: tuple[BaseParameter, ...]
    """The combinations of those that the data does determine."""


def assess(cost: LocalCost, enough_data: bool, unreached: Collection[str] = ()) -> Identifiability:
    """A parameter is determined if its 95% half-width without a prior is below `_informative_width`.

    That half-width is t √diag(G (C₀ + B/t²) Gᵀ), where C₀ is the jackknife's covariance under `_NO_PRIOR`. A pool's
    prior counts, since it is the data of like joints; but not for the `unreached`, of which nothing else is known.
    """
    jacobian = cost.value_jacobian
    leaders = [cost.space.parameters[coordinate.moves[0]].entry for coordinate in cost.space.coordinates]
    is_pooled = np.array([entry.pooled and entry.prior is not None for entry in leaders], bool)
    posterior = cost.by_group.with_prior(np.where(is_pooled, cost.precision, _NO_PRIOR))
    resampled = jackknife.delete_one(posterior)
    covariance = jacobian @ (resampled.covariance + cost.bias_allowance(posterior) / cost.student**2) @ jacobian.T
    half_widths = cost.student * np.sqrt(np.diag(covariance))
    parameters = cost.space.parameters.values()
    limits = np.array([_informative_width(p, value) for p, value in zip(parameters, cost.values, strict=True)])

    fitted = np.abs(jacobian).any(axis=1)
    determined = fitted & enough_data & (half_widths < limits)
    loose = (parameter for parameter, is_loose in zip(parameters, fitted & ~determined, strict=True) if is_loose)
    confined = {parameter.name.sibling(prop) for parameter in loose for prop in parameter.about.confines}
    determined &= np.array([name not in confined and name not in unreached for name in cost.names], bool)
    undetermined = np.flatnonzero(fitted & ~determined)
    return Identifiability(
        determined=determined,
        identifiable=determined[leading_rows(cost.space)],
        undetermined=[cost.names[i] for i in undetermined],
        base_parameters=_base_parameters(cost, undetermined, covariance, limits) if enough_data else (),
    )


def singular_values(cost: LocalCost) -> Array:
    """Those of the weighted Jacobian, the largest first: the roots of the eigenvalues of JᵀJ."""
    return np.asarray(np.sqrt(np.maximum(np.linalg.eigvalsh(cost.by_group.information), 0))[::-1])


def _informative_width(parameter: Resolved, value: float) -> float:
    """The half-width up to which an interval says something: less than the value's own size, and than its bounds."""
    size = parameter.about.typical
    if parameter.about.limits[0] >= 0:  # a signed value, such as an offset, is no measure of its own size
        size = max(abs(value), size)
    if not parameter.stated_bounds:
        return size
    low, high = parameter.stated_bounds
    width = high - low
    return min(max(size, width / _FINEST_PART_OF_BOUNDS), width / 2)


def _base_parameters(
    cost: LocalCost, undetermined: Array, covariance: Array, limits: Array
) -> tuple[BaseParameter, ...]:
    """Parameters that share a coordinate would trade off trivially, so only the one that names it takes part."""
    leading = set(leading_rows(cost.space).tolist())
    rows = [i for i in undetermined if i in leading]
    jacobian = cost.value_jacobian[rows]
    without_prior = cost.by_group.with_prior(np.full(len(cost.space), _NO_PRIOR))
    return base_parameters(
        names=[cost.names[i] for i in rows],
        values=cost.values[rows],
        textbook=jacobian @ solve(without_prior.hessian, jacobian.T),
        covariance_95=cost.student**2 * covariance[np.ix_(rows, rows)],
        limits=limits[rows],
    )
