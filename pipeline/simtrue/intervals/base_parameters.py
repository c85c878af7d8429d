"""Base parameters: among parameters that the data cannot tell apart, the combinations that it does determine.

In rigid-body identification they come from a rank-revealing factorization of the regressor (Gautier, 1991, Numerical
calculation of the base inertial parameters of robots). Here the pivoting is on the covariance, so that a dependence
which is only nearly exact counts too.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.names import ParameterName
from simtrue.posterior.linalg import TINY, row_variances

_STRENGTH_PREFERENCE = 3.0
"""An actuator's strength is fixed before others of like width, since it reads best as a divisor."""
_NEGLIGIBLE_TERM = 0.01
"""A term that moves a combination by less than this share of its limit is left out of the expression."""
_EXPONENT_TOLERANCE = 0.03
"""How near to ±1 the exponents must be for a combination to be written as a ratio or a product."""


@dataclass(frozen=True)
class BaseParameter:
    expression: str
    value: float
    half_width: float
    parameters: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.expression} = {self.value:.4g} ± {self.half_width:.2g}"


@dataclass(frozen=True)
class _Partner:
    """A fixed parameter that another trades off against."""

    name: str
    value: float
    slope: float
    """How far the other's estimate moves per unit of this one."""


def base_parameters(
    names: list[str], values: Array, textbook: Array, covariance_95: Array, limits: Array
) -> tuple[BaseParameter, ...]:
    """One for each parameter that becomes determined once its partners are fixed.

    `textbook` is the inverse information, which says what trades off against what. `covariance_95` is the jackknife's
    covariance times t², which says how well a combination is known, but whose correlations are partly chance. Both are
    (n, n). `limits` is the half-width up to which each parameter counts as determined.
    """
    rows, half_widths, fixed = _eliminate(names, textbook, covariance_95, limits)
    combinations = []
    for i, name in enumerate(names):
        if i in fixed:
            continue
        least_effect = max(half_widths[i], _NEGLIGIBLE_TERM * limits[i])
        partners = [
            _Partner(names[j], values[j], -rows[i, j]) for j in fixed if abs(rows[i, j]) * limits[j] > least_effect
        ]
        if partners:
            combinations.append(_combination(name, values[i], float(half_widths[i]), partners))
    return tuple(combinations)


def _eliminate(
    names: list[str], textbook: Array, covariance_95: Array, limits: Array
) -> tuple[Array, Array, list[int]]:
    """Fix the loosest parameter after another, until the rest are within half of their limits.

    Row rᵢ starts as parameter i alone. Fixing the pivot p regresses it out of every row, with S as `textbook`:

        rᵢ ← rᵢ - (rᵢ S rₚᵀ) / (rₚ S rₚᵀ) rₚ

    Returns the rows (n, n), their 95% half-widths, and the indices that were fixed.
    """
    preference = np.array([_STRENGTH_PREFERENCE if ParameterName(name).prop == "strength" else 1.0 for name in names])
    rows = np.eye(len(names))
    fixed: list[int] = []
    while True:
        half_widths = np.sqrt(np.maximum(row_variances(rows, covariance_95), 0))
        loose = half_widths >= limits / 2
        loose[fixed] = False
        if not loose.any():
            return rows, half_widths, fixed
        pivot = int(np.argmax(half_widths / limits * preference * loose))
        fixed.append(pivot)
        with_pivot = rows @ textbook @ rows[pivot]
        regression = with_pivot / max(with_pivot[pivot], TINY)
        rows = rows - np.outer(regression, rows[pivot])


def _combination(name: str, value: float, half_width: float, partners: list[_Partner]) -> BaseParameter:
    """As a ratio or a product where the parameters scale together, and otherwise as a sum.

    With the slopes sⱼ, the sum is x - Σ sⱼ xⱼ. To first order it says the same as x / Π xⱼ^pⱼ, with pⱼ = sⱼ xⱼ / x.
    """
    involved = (name, *(partner.name for partner in partners))
    exponents = np.array([partner.slope * partner.value / (value or np.inf) for partner in partners])
    expression = name
    if np.all(np.abs(np.abs(exponents) - 1) < _EXPONENT_TOLERANCE):
        factor = 1.0
        for partner, exponent in zip(partners, exponents, strict=True):
            operator = "/" if exponent > 0 else "×"
            expression += f" {operator} {partner.name}"
            factor *= float(partner.value ** -round(exponent))
        return BaseParameter(expression, float(value * factor), half_width * abs(factor), involved)
    for partner in partners:
        operator = "-" if partner.slope > 0 else "+"
        expression += f" {operator} {abs(partner.slope):.3g} × {partner.name}"
    explained = sum(partner.slope * partner.value for partner in partners)
    return BaseParameter(expression, float(value - explained), half_width, involved)
