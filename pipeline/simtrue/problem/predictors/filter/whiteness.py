"""Whether a filter's innovations are white, as they are if its model of the robot and of the forces is right."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtri

from simtrue.problem.predictors.filter import Filter, colour
from simtrue.problem.predictors.filter.grid import GridPack

if TYPE_CHECKING:
    from simtrue.problem.setup import Setup

_BY_CHANCE = 0.001
_MATTERS = 0.1
"""Of the innovations' variance. With many samples, far less is significant."""


def coloured_channels(setup: Setup, values: Mapping[str, float]) -> dict[str, float]:
    """Those whose innovations the past predicts, with the share that it does beyond chance.

    With N white innovations and p regressors, N R² is χ² with p degrees of freedom (Breusch, 1978; Godfrey, 1978).
    """
    predictor = setup.predictor
    assert isinstance(predictor, Filter)
    sums = np.zeros((4, len(predictor.channels.units)))
    for pack, scored in zip(setup.packs, setup.scored, strict=True):
        assert isinstance(pack, GridPack)
        [white] = predictor.standardized(pack, predictor.run(pack, {n: np.array([x]) for n, x in values.items()}, 1))
        left, regressors = colour.decoloured(white, scored)
        sums += [*(np.sum(each**2 * scored, axis=(0, 1)) for each in (white, left, 1)), regressors]
    before, after, count, regressors = sums

    shares = {}
    for column in np.flatnonzero((before > 0) & (regressors > 0)):
        predicted = 1 - after[column] / before[column]
        share = 1 - (1 - predicted) / (1 - regressors[column] / count[column])
        if count[column] * predicted > chdtri(regressors[column], _BY_CHANCE) and share > _MATTERS:
            shares[setup.experiment.aligned.channels[column]] = float(share)
    return shares
