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
    (set[str](), "Richer motion of the joints concerned, or a direct measurement,"),
)


@dataclass(frozen=True)
class Combination:
    expression: str
    value: float
    half_width: float
    parameters: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.expression} = {self.value:.4g} ± {self.half_width:.2g}"


def combinations(names: list[str], values: Array, shape: Array, scatter: Array, limits: Array) -> list[Combination]:
    """Hold the loosest parameter after another until the rest are tight; each of those then follows the held ones.

    `shape` is the inverse information, which says what trades off against what. `scatter` is the jackknife's
    covariance at 95%, which says how well a combination is known, but whose correlations are partly chance.
    `limits` is the half-width up to which each parameter counts as determined.
    """
    rows, held = np.eye(len(names)), list[int]()
    favour = np.array([3.0 if name.endswith(".strength") else 1.0 for name in names])  # it reads best as a divisor
    while True:
        widths = np.sqrt(np.maximum(np.sum(rows @ scatter * rows, axis=1), 0))
        loose = widths >= limits / 2
        loose[held] = False
        if not loose.any():
            break
        held.append(pivot := int(np.argmax(widths / limits * favour * loose)))
        together = rows @ shape @ rows[pivot]
        rows = rows - np.outer(together / max(together[pivot], 1e-300), rows[pivot])
    found = []
    for i in sorted(set(range(len(names))) - set(held)):
        partners = [(j, -rows[i, j]) for j in held if abs(rows[i, j]) * limits[j] > max(widths[i], 0.01 * limits[i])]
        if partners:
            found.append(_written(i, partners, names, values, float(widths[i])))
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
        message = f"The data says too little about {listed(alone)} for an interval. {_cure(alone)} would help."
        result.append(Finding("undetermined", tuple(alone), message))
    return result


def _cure(names: list[str]) -> str:
    props = {name.rpartition(".")[2] for name in names}
    return next(cure for needed, cure in _CURES if needed <= props)
