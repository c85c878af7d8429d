"""How far a parameter's Newton step can go while the robot stays inside the ranges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.manifest import Manifest

_DRAWS = 256


class RangeEnds:
    def __init__(self, fit: Manifest, names: Sequence[str], scales: Array, of_one_unit: bool) -> None:
        """One unit's robot lacks the scatter between units. A parameter that the manifest lacks has no range."""
        law = fit.law
        samples = fit.sample(_DRAWS, seed=0)
        self._draws = np.zeros((_DRAWS, len(names)))
        self._down, self._up = np.zeros((2, len(names)))
        for j, name in enumerate(names):
            if name not in samples:
                continue
            between_units = (fit.parameters[name]["shares"] or {}).get("between_units", 0.0) * of_one_unit
            factor = np.sqrt(max(1 - between_units, 0.0)) / scales[j]
            i = law.names.index(name)
            self._draws[:, j] = factor * (samples[name] - samples[name].mean())
            self._down[j] = factor * (law.values[i] - law.low[i])
            self._up[j] = factor * (law.high[i] - law.values[i])

    def reach(self, response: Array, direction: Array) -> Array:
        """(parameter,): the size of each step, in the `direction` of that sign, at the edge of the ranges.

        A move δ of the values causes the steps δ A, where A is the `response`, (moved, stepping). Of the moves that
        cause step j, the likeliest has δₖ ∝ ρₖⱼ σₖ, with ρ as the correlation of value k and step j over the draws. At
        the edge, σₖ is the way to the end of k's range on that side:

            reachⱼ = |Σₖ Aₖⱼ ρₖⱼ endₖ|

        For a parameter that acts alone, this is the way to the end of its own range.
        """
        correlation = _normalized(self._draws).T @ _normalized(self._draws @ response)
        ends = np.where(correlation * direction > 0, self._up[:, None], self._down[:, None])
        return np.asarray(np.abs(np.sum(response * correlation * ends, axis=0)))


def _normalized(columns: Array) -> Array:
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(columns / np.where(lengths > 0, lengths, 1.0))
