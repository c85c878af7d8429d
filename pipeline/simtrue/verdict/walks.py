"""Findings on what walks could not show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.findings import Finding
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned
from simtrue.logs.walks.cells import CELL
from simtrue.names import ParameterName
from simtrue.verdict.tests import HeldOutTest

WITHOUT_ACCELEROMETER = (
    "No accelerometer is logged, so the base's acceleration comes from the legs. The mass and its centre are then less "
    "sure, the centre's height most of all, and no slide can be seen. Log the accelerometer too."
)


def findings(tests: Sequence[HeldOutTest], uncertainty: Uncertainty) -> list[Finding]:
    found = []
    for aligned in (test.experiment.aligned for test in tests if test.experiment.aligned.is_balance):
        found += _of_feet(aligned, uncertainty)
        if not all(segment.walk and segment.walk.accelerometer for segment in aligned.fit):
            found.append(Finding("no_accelerometer", (), WITHOUT_ACCELEROMETER))
    return found


def _of_feet(aligned: Aligned, uncertainty: Uncertainty) -> list[Finding]:
    if not aligned.grips:
        return []
    determined = dict(zip(map(ParameterName, uncertainty.names), uncertainty.determined, strict=True))
    names = tuple(name for name in determined if name.prop == "friction")
    walks = {segment.walk for segment in aligned.fit if segment.walk}
    slid = CELL * sum(float(np.sum(walk.stance.sliding)) for walk in walks)

    if any(determined[name] for name in names):
        message = f"The feet slid for {slid:.2g} s in all, which tells their friction on this floor."
    else:
        grip = min(aligned.grips.values())
        message = f"The logs show only that the feet's friction is at least {grip:.2g}, "
        message += "so its range starts there." if names else "and it is not fitted."
    message += " To train for other floors, give it a range under `randomize`."
    if any(name.prop == "contact_time" and not is_so for name, is_so in determined.items()):
        message += " The logs do not tell how soft the feet are, so that has a wide range about the model's value."
    return [Finding("feet", names, message)]
