"""Among parameters that the data cannot tell apart, the combinations that it does determine."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding

_CURES = (
    ({"strength"}, "A log with a known payload (see conditions), a measured force, or a measured mass"),
    ({"kd", "damping"}, "Logs at two known gains (see conditions), or a measured force"),
    ({"delay", "lag"}, "Commands with faster steps"),
    ({"encoder_bias"}, "Poses in which gravity loads the joint"),
    ({"mass"}, "Weighing one of the bodies, or a log with a known payload (see conditions)"),
    ({"frictionloss", "damping"}, "Motion at both slow and fast speeds"),
    (set[str](), "Measuring one of them, or richer motion of the joints concerned"),
)


@dataclass(frozen=True)
class Combination:
    expression: str
    value: float
    half_width: float
    parameters: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.expression} = {self.value:.4g} ± {self.half_width:.2g}"


def combinations(
    names: list[str], values: Array, covariance: Array, limits: Array, student: float
) -> list[Combination]:
    """Hold the loosest parameter after another until the rest are tight; each of those then follows the held ones.

    `limits` is the half-width up to which each parameter counts as determined.
    """
    left, held = covariance.copy(), list[int]()
    favour = np.array([3.0 if name.endswith(".strength") else 1.0 for name in names])  # it reads best as a divisor
    while len(held) < len(names):
        looseness = student * np.sqrt(np.maximum(np.diag(left), 0)) / limits
        looseness[held] = 0
        if looseness.max() < 0.5:
            break
        held.append(pivot := int(np.argmax(looseness * favour * (looseness >= 0.5))))
        left -= np.outer(left[:, pivot], left[pivot]) / left[pivot, pivot]
    found = []
    for i in sorted(set(range(len(names))) - set(held)) if held else ():
        slopes = np.linalg.solve(covariance[np.ix_(held, held)], covariance[held, i])
        width = student * float(np.sqrt(max(left[i, i], 0)))
        partners = [
            (j, slope)
            for j, slope in zip(held, slopes, strict=True)
            if abs(slope) * limits[j] > max(width, 0.01 * limits[i])
        ]
        if partners:
            found.append(_written(i, partners, names, values, width))
    return found


def _written(i: int, partners: list[tuple[int, float]], names: list[str], values: Array, width: float) -> Combination:
    """As a ratio or a product where the parameters scale together, and otherwise as a sum."""
    involved = (names[i], *(names[j] for j, _ in partners))
    powers = np.array([slope * values[j] / (values[i] or np.inf) for j, slope in partners])
    if np.all(np.abs(np.abs(powers) - 1) < 0.03):
        factor = float(np.prod([values[j] ** -round(power) for (j, _), power in zip(partners, powers, strict=True)]))
        terms = "".join(
            f" {'/' if power > 0 else '×'} {name}" for name, power in zip(involved[1:], powers, strict=True)
        )
        return Combination(names[i] + terms, float(values[i] * factor), width * abs(factor), involved)
    terms = "".join(f" {'-' if slope > 0 else '+'} {abs(slope):.3g} × {names[j]}" for j, slope in partners)
    return Combination(names[i] + terms, float(values[i] - sum(s * values[j] for j, s in partners)), width, involved)


def findings(undetermined: list[str], found: list[Combination]) -> list[Finding]:
    """One finding per set of parameters that trade off, and one for those that hardly show at all."""
    sets: list[set[str]] = []
    for combination in found:
        joined = set(combination.parameters).union(*(s for s in sets if s & set(combination.parameters)))
        sets = [s for s in sets if not s & joined] + [joined]
    result = []
    for members in sets:
        names = [name for name in undetermined if name in members]
        own = [str(c) for c in found if members.issuperset(c.parameters)]
        message = f"The data cannot tell {listed(names)} apart. It determines only {listed(own, 3)}. "
        result.append(Finding("undetermined", tuple(names), f"{message}{_cure(names)} would separate them."))
    if alone := [name for name in undetermined if not any(name in members for members in sets)]:
        message = f"The data says too little about {listed(alone)}, so the prior decides. {_cure(alone)} would help."
        result.append(Finding("undetermined", tuple(alone), message))
    return result


def _cure(names: list[str]) -> str:
    props = {name.rpartition(".")[2] for name in names}
    return next(cure for needed, cure in _CURES if needed <= props)
