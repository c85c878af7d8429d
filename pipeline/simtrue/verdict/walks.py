"""Findings on what walks could not show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned
from simtrue.logs.walks.cells import CELL
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.verdict.tests import HeldOutTest
from simtrue.wording import percent

_ROUGH_FORECAST = 0.25
"""Of the signals' spread. A right model leaves 10 to 20%, since a forecast starts from noisy readings of a walk."""
WITHOUT_ACCELEROMETER = (
    "No accelerometer is logged in {}, so the base's acceleration comes from the legs. The mass and its centre "
    "are then less sure, and no slide can be seen there. Log the accelerometer too."
)


def findings(tests: Sequence[HeldOutTest], uncertainty: Uncertainty) -> list[Finding]:
    found = []
    for experiment in (test.experiment for test in tests if test.experiment.aligned.is_balance):
        found += _of_feet(experiment, uncertainty)
        if logs := without_accelerometer(experiment.aligned):
            found.append(Finding("no_accelerometer", logs, WITHOUT_ACCELEROMETER.format(listed(logs))))
    return found + [finding for test in tests for finding in _of_forecasts(test)]


def _of_forecasts(test: HeldOutTest) -> list[Finding]:
    """The feet's forces are fitted, so a balance can be close where the robot is still not predicted."""
    aligned, held_out = test.experiment.aligned, test.held_out
    if not aligned.walk or aligned.is_balance or held_out is None or held_out.beyond_noise <= _ROUGH_FORECAST:
        return []
    message = (
        f"Forecasts of {held_out.horizon:.2g} s miss the held-out walk by {percent(held_out.beyond_noise)} of its "
        "motion. Record a minute of steady walking on a flat floor, with an accelerometer, and fit again."
    )
    return [Finding("unexplained_error", (), message)]


def without_accelerometer(aligned: Aligned) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.log for each in aligned.fit if each.walk and not each.walk.accelerometer))


def _of_feet(experiment: Experiment, uncertainty: Uncertainty) -> list[Finding]:
    aligned, parameters = experiment.aligned, experiment.space.parameters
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
        message += "and that bounds it." if names else "and it is not fitted."
    if not any(parameters[name].entry.span for name in names):
        message += " To train for other floors, give it a range under `randomize`."
    if any(name.prop == "contact_time" and not is_so for name, is_so in determined.items()):
        message += " The logs do not tell how soft the feet are, so that has a wide range about the model's value."
    return [Finding("feet", names, message)]
