"""Second minima that fit about as well as the estimate: telling them from a flat valley, and reporting them."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.identify.estimate import Estimate, Rival
from simtrue.shooting.normal_equations import SchurComplement
from simtrue.shooting.space import Space

_STANDARD_ERRORS = 6
"""Three half-widths of an interval."""
_LEAST_CHANGE = 0.1
"""The share of a value below which a difference is not worth telling."""
_HELD_BY_DATA = 0.1
"""The most of a coordinate's variance that the prior may account for. Along a flat valley it accounts for all."""
_SHOWN = 4
_EXPERIMENTS = {
    "delay": "commands that do not repeat, such as steps at random times or a chirp",
    "slewmax": "steps of several sizes, from small ones to some that take a second to follow",
    "friction": "both slow pushes up to slipping and long slides",
}
_ANY_EXPERIMENT = "motion at other speeds, amplitudes and loads"


def differing(space: Space, equations: SchurComplement | None, point: Array, other: Array) -> list[int]:
    """The coordinates that the data determines and in which two points differ, the largest difference first.

    With the estimate's Hessian H and the prior's precision Λ, the covariance is C = (H + Λ)⁻¹, of which C Λ C is
    left open by the data.
    """
    if equations is None:
        return []
    _, precision = space.prior(point)
    covariance = np.linalg.pinv(equations.hessians.sum(axis=0) + np.diag(precision), rtol=1e-15, hermitian=True)
    variance = np.maximum(np.diag(covariance), 1e-300)
    is_determined = covariance**2 @ precision < _HELD_BY_DATA * variance
    distance = np.abs(other - point)
    size = np.maximum(np.abs(space.centre / space.scale + point), np.abs(space.centre / space.scale + other))
    errors = distance / np.sqrt(variance)
    differs = is_determined & (errors > _STANDARD_ERRORS) & (distance > _LEAST_CHANGE * size)
    return sorted(map(int, np.flatnonzero(differs)), key=lambda j: -errors[j])


def findings(space: Space, estimate: Estimate) -> list[Finding]:
    """One finding, on the rival that fits best."""
    for rival in sorted(estimate.rivals, key=lambda rival: rival.cost):
        if coordinates := differing(space, estimate.blocks.equations, estimate.point, rival.point):
            return [_finding(space, estimate, rival, coordinates)]
    return []


def _finding(space: Space, estimate: Estimate, rival: Rival, coordinates: list[int]) -> Finding:
    names = [space.coordinates[j].moves[0] for j in coordinates]
    ours = space.at(estimate.point)
    theirs = space.at(rival.point)
    values = ", ".join(f"{name} = {theirs[name]:.4g} in place of {ours[name]:.4g}" for name in names[:_SHOWN])
    experiment = _EXPERIMENTS.get(space.parameters[names[0]].prop, _ANY_EXPERIMENT)
    message = (
        f"A second minimum fits about as well, with {rival.cost:.2f} times the squared error: {values}. "
        f"The intervals do not cover it. To tell the two apart, record {experiment}; "
        "or rule one out with 'bounds'."
    )
    return Finding("rival_fit", tuple(name for j in coordinates for name in space.coordinates[j].moves), message)
