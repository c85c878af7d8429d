"""The numbers behind the report's plots of a walk: the feet's forces, and when each foot stands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from simtrue.logs.walks.cells import CELL
from simtrue.logs.walks.stance import LOADED
from simtrue.model.exclusions import name_of
from simtrue.verdict.tests import HeldOutTest

_SECONDS = 3.0
_EVERY = 2
"""Cells to a point."""


def plots(tests: Sequence[HeldOutTest]) -> dict[str, Any] | None:
    """Of the liveliest seconds of the first walk that was held out, or else fitted."""
    experiment = next((test.experiment for test in tests if test.experiment.aligned.walk), None)
    if experiment is None:
        return None
    segment = (*experiment.aligned.holdout, *experiment.aligned.fit)[0]
    assert segment.walk
    kinematics, stance = segment.walk.kinematics, segment.walk.stance
    length = min(round(_SECONDS / CELL), len(kinematics))
    first = int(np.convolve(np.abs(kinematics.speeds).sum(axis=1), np.ones(length), "valid").argmax())
    cells = slice(first, first + length, _EVERY)

    model = experiment.source.model
    weight = experiment.source.mass * np.linalg.norm(model.opt.gravity)
    normal, along = (force[cells] / weight for force in stance.split_forces)
    feet = [
        {
            "name": name_of(model, foot.body),
            "normal": 100 * normal[:, k],
            "along": 100 * along[:, k],
            "state": np.select([stance.sliding[cells, k] > 0, normal[:, k] > LOADED], [2, 1], 0),
        }
        for k, foot in sorted(enumerate(stance.feet), key=lambda pair: pair[1].body)
    ]
    return {"log": segment.log, "time": kinematics.time[cells], "feet": feet}
