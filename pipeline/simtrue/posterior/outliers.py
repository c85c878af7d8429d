"""Which of several like things stand apart: the units of a fleet, or the like joints of a robot."""

from __future__ import annotations

import math

import numpy as np

from simtrue.arrays import Array
from simtrue.posterior import jackknife

NEGLIGIBLE_CHANGE = 0.02
"""A change below this share of a value raises no alarm, however sure it is."""
FALSE_ALARMS = 0.05
"""The chance per fleet or robot of pointing at a unit that is only one more draw from its siblings' scatter."""
_LEAST_UNITS = 3
"""Of two units that differ, neither is the odd one."""
_UNITS_PER_OUTLIER = 4
"""At most a quarter of the units can stand apart. More than that are their own scatter."""


def outliers(values: Array, errors: Array, tests: int) -> Array:
    """Of one parameter's estimates and their standard errors, both (unit,), the mask of those that stand apart.

    Two odd units would hide each other, so the farthest from the median are set aside together and tested against the
    rest: first a quarter of the units, then ever fewer. `tests` is the number of parameters that are tested so.
    """
    count = len(values)
    is_outlier = np.zeros(count, bool)
    if count < _LEAST_UNITS:
        return is_outlier
    farthest_first = np.argsort(-np.abs(values - np.median(values)), kind="stable")
    for set_aside in range(max(count // _UNITS_PER_OUTLIER, 1), 0, -1):
        suspects = farthest_first[:set_aside]
        rest = farthest_first[set_aside:]
        choices = math.comb(count, min(set_aside, 2))  # for Bonferroni's correction: of one unit, or of a pair
        if _all_stand_apart(values, errors, suspects, rest, FALSE_ALARMS / tests / choices):
            is_outlier[suspects] = True
            break
    return is_outlier


def _all_stand_apart(values: Array, errors: Array, suspects: Array, rest: Array, significance: float) -> bool:
    """Whether each suspect lies outside the prediction interval of the m others, and by enough to matter.

    That interval is their mean ± t √(s²/m + max(s², e²)). s² is their variance, but no less than their mean squared
    standard error, and e is the suspect's standard error.
    """
    mean = values[rest].mean()
    variance = max(values[rest].var(ddof=1), np.mean(errors[rest] ** 2))
    sigma = np.sqrt(variance / len(rest) + np.maximum(variance, errors[suspects] ** 2))
    half_width = jackknife.student(len(rest), 1 - significance) * sigma
    threshold = np.maximum(half_width, NEGLIGIBLE_CHANGE * abs(mean))
    return bool((np.abs(values[suspects] - mean) > threshold).all())
