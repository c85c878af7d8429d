"""How units differ: which of them stand apart, and how far the next one may lie from the typical one."""

from __future__ import annotations

import math

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals import jackknife
from simtrue.intervals.variation import without_chance
from simtrue.ranges.law import REACH

FALSE_ALARMS = 0.05
"""The chance per fleet of pointing at a unit that is only one more draw from its siblings' scatter."""
_MATTERS = 0.02


def odd_ones(values: Array, errors: Array, tests: int) -> Array:
    """Of one parameter's estimates and their standard errors, the mask of those that stand apart.

    Two odd units would hide each other, so up to a quarter are set aside together, and tested against the rest.
    """
    count, odd = len(values), np.zeros(len(values), bool)
    order = np.argsort(-np.abs(values - np.median(values)), kind="stable")
    for apart in range(max(count // 4, 1), 0, -1) if count >= 3 else ():
        suspects, rest = order[:apart], order[apart:]
        centre, scatter = values[rest].mean(), max(values[rest].var(ddof=1), np.mean(errors[rest] ** 2))
        sigma = np.sqrt(scatter / len(rest) + np.maximum(scatter, errors[suspects] ** 2))
        chance = FALSE_ALARMS / tests / math.comb(count, min(apart, 2))
        needed = np.maximum(jackknife.student(len(rest), 1 - chance) * sigma, _MATTERS * abs(centre))
        if (np.abs(values[suspects] - centre) > needed).all():
            odd[suspects] = True
            break
    return odd


def next_unit(deviations: Array, counts: Array, firm: Array) -> Array:
    """Factors for a new unit's deviation from the typical one. `deviations` is (unit, coordinate), 0 where unknown."""
    student = np.array([jackknife.student(int(count), 0.9) for count in counts])
    scale = np.sqrt((1 + 1 / counts) / (counts - 1)) * np.maximum(student / REACH, 1)
    return without_chance((deviations * scale).T, firm)
