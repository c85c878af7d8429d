"""Leaving out the times at which the feet do not carry the robot, as when it has fallen or is lifted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.logs.data import Segment
from simtrue.logs.walks.cells import CELL, well_inside

_LEAST_SUPPORT = 0.7
"""Of the usual one, which is not 1 where the model's masses or motors are off."""
_USUAL_QUANTILE = 0.8
_MARGIN = 1.0
"""Seconds to each side, in which the robot goes down or is set down."""


def least_support(supports: Sequence[Array]) -> float:
    return _LEAST_SUPPORT * float(np.quantile(np.concatenate(supports), _USUAL_QUANTILE))


def split(segment: Segment, is_carried: Array) -> tuple[list[Segment], list[Segment]]:
    """The parts in which the feet carry the robot, and the others. `is_carried` is by cell."""
    cells = ((segment.time - segment.time[0]) / CELL).astype(int).clip(max=len(is_carried) - 1)
    is_kept = well_inside(is_carried, _MARGIN, 0.0)[cells] > 0
    parts: dict[bool, list[Segment]] = {True: [], False: []}
    for rows in np.split(np.arange(len(is_kept)), np.flatnonzero(np.diff(is_kept)) + 1):
        parts[bool(is_kept[rows[0]])].append(replace(segment, time=segment.time[rows], measured=segment.measured[rows]))
    return parts[True], parts[False]


def finding(lost: Sequence[Segment]) -> Finding:
    times = listed([f"{part.time[0]:.1f} to {part.time[-1]:.1f} s of {part.log}" for part in lost])
    message = (
        f"The feet do not carry the robot at {times}, as when it has fallen or is held. Those times are left out. "
        "If a log is from a stand, give it its `rig` under `conditions`."
    )
    return Finding("off_its_feet", tuple(dict.fromkeys(part.log for part in lost)), message)
