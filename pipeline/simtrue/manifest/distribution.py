"""The joint law behind the ranges: value + F z, with z standard normal, kept inside the ranges."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simtrue import inertia
from simtrue.arrays import Array

_SWEEPS = 16


@dataclass(frozen=True)
class Distribution:
    names: tuple[str, ...]
    values: Array
    low: Array
    high: Array
    factors: Array
    """(parameter, factor)."""
    uniform: tuple[dict[str, int], ...]
    """Parameters that are drawn evenly over their ranges instead. Those in one mapping share a draw; -1 mirrors it."""

    def sample(self, n: int, random: np.random.Generator) -> dict[str, Array]:
        drawn = dict(zip(self.names, self._truncated(n, random).T, strict=True))
        for members in self.uniform:
            share = random.random(n)
            for name, sign in members.items():
                i = self.names.index(name)
                drawn[name] = self.low[i] + (self.high[i] - self.low[i]) * (share if sign > 0 else 1 - share)
        return self.physical(drawn)

    def physical(self, drawn: dict[str, Array]) -> dict[str, Array]:
        for stem in (
            name.removesuffix("ixx") for name in self.names if name.startswith("body.") and name.endswith(".ixx")
        ):
            self._make_physical(drawn, [stem + prop for prop in inertia.MOMENTS])
        return drawn

    def _truncated(self, n: int, random: np.random.Generator) -> Array:
        """Slice-sample one factor after another. Clipping instead would break what the data did determine."""
        x, z = np.tile(self.values, (n, 1)), np.zeros((self.factors.shape[1], n))
        for _ in range(_SWEEPS):
            for column, own in zip(self.factors.T, z, strict=True):
                rows = np.flatnonzero(column)
                down, up = (self.low[rows] - x[:, rows]) / column[rows], (self.high[rows] - x[:, rows]) / column[rows]
                reach = np.sqrt(own**2 + 2 * random.standard_exponential(n))
                least = np.maximum(np.minimum(down, up).max(axis=1, initial=-np.inf), -reach - own)
                most = np.minimum(np.maximum(down, up).min(axis=1, initial=np.inf), reach - own)
                move = least + (most - least) * random.random(n)
                own += move
                x[:, rows] += move[:, None] * column[rows]
        return np.asarray(np.clip(x, self.low, self.high))

    def _make_physical(self, drawn: dict[str, Array], names: list[str]) -> None:
        """Physical moments form a convex set, so halving the way to the estimate always ends inside it."""
        centre = self.values[[self.names.index(name) for name in names]]
        moments = np.column_stack([drawn[name] for name in names])
        for share in [0.5] * 20 + [0.0]:
            if (wrong := ~inertia.is_physical(moments)).any():
                moments[wrong] = centre + share * (moments[wrong] - centre)
        drawn.update(zip(names, moments.T, strict=True))

    def to_json(self) -> dict[str, Any]:
        factors = [{self.names[i]: float(column[i]) for i in np.flatnonzero(column)} for column in self.factors.T]
        return {"law": "truncated_normal", "factors": factors, "uniform": list(self.uniform)}

    @classmethod
    def from_json(cls, law: Mapping[str, Any], parameters: Mapping[str, Mapping[str, Any]]) -> Distribution:
        entries = parameters.values()
        low, high = np.array([entry["range"] for entry in entries], float).T
        factors = np.array([[factor.get(name, 0.0) for factor in law["factors"]] for name in parameters], float)
        values = np.array([entry["value"] for entry in entries], float)
        return cls(tuple(parameters), values, low, high, factors, tuple(law["uniform"]))
