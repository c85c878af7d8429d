"""Dashes, slow reversals and holds, as a family for the search. They tell a drive's effects, which sines hardly do."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.excite import shapes
from simtrue.excite.rehearsal import Rehearsal
from simtrue.excite.sizing import FIRST_AMPLITUDE

_FIRST_SCATTER = 2
"""The first candidates lie this many of a variation's steps around the usual signal."""


class Manoeuvres:
    period = shapes.MANOEUVRE_PERIOD
    steps = np.array([0.3, 0.4, 0.2])

    def __init__(self, count: int, band: shapes.Band) -> None:
        self._count = count
        self._band = band

    @staticmethod
    def suits(rehearsal: Rehearsal) -> bool:
        return rehearsal.experiment.plant.has_effects

    def starts(self, candidates: int, random: np.random.Generator) -> Array:
        scatter = _FIRST_SCATTER * self.steps * random.standard_normal((candidates, self._count, len(self.steps)))
        return np.asarray(shapes.MANOEUVRE + scatter)

    def shape(self, time: Array, genes: Array) -> Array:
        return np.asarray(FIRST_AMPLITUDE * shapes.manoeuvres(time, self._band, genes) * shapes.soft_envelope(time))
