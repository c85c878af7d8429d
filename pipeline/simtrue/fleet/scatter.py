"""How far the next unit may lie from the typical one."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.variation import shrink_chance_correlations
from simtrue.posterior import jackknife
from simtrue.ranges.reach import REACH

_NEXT_UNIT_LEVEL = 0.9
"""The least chance that the next unit lies inside the range, however few units were seen."""


def next_unit(deviations: Array, counts: Array, identifiable: Array) -> Array:
    """Factors of a new unit's deviation from the typical one, with a row per coordinate.

    `deviations` is (unit, coordinate), 0 where unknown, and `counts` says for each coordinate how many are known. From
    n deviations d, a new unit has the variance (1 + 1/n) Σ d² / (n - 1). With few units that is itself uncertain, so
    sigma is enlarged until a range of `REACH` sigmas holds Student's 90% prediction interval.
    """
    student = np.array([jackknife.student(int(count), _NEXT_UNIT_LEVEL) for count in counts])
    enlargement = np.maximum(student / REACH, 1)
    scale = np.sqrt((1 + 1 / counts) / (counts - 1)) * enlargement
    return shrink_chance_correlations((deviations * scale).T, identifiable)
