"""The joint law behind the ranges: value + F z, with z standard normal, kept inside the ranges.

That is the law of a coordinate: the value x itself, log x for a size, or -1/x for a limit or a stiffness. The exports
copy this source.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.inertia import MOMENTS, is_physical
from simtrue.names import ParameterName

_SWEEPS = 16
"""Passes over the factors. Every draw starts at the identified values, and needs several to forget them."""
_BEYOND_A_LIMIT = 100
"""Times the high end of its range. It stands for a limit that is absent, whose -1/x is 0 or more."""
_HALVINGS = 20
"""These leave a millionth of the way from the estimate. A draw that is still not physical becomes the estimate."""


class _Factor(NamedTuple):
    moved: Array
    """The parameters that it moves. The others have a row for each."""
    loadings: Array
    behind: Array
    ahead: Array
    """These two are the ends of its range."""

    def moves(self, x: Array) -> tuple[Array, Array]:
        """From (moved parameter, draw)."""
        least = ((self.behind - x) / self.loadings).max(axis=0, initial=-np.inf)
        greatest = ((self.ahead - x) / self.loadings).min(axis=0, initial=np.inf)
        return least, greatest


@dataclass(frozen=True)
class Distribution:
    names: tuple[str, ...]
    values: Array
    low: Array
    high: Array
    factors: Array
    """F: (parameter, factor)."""
    uniform: tuple[dict[str, int], ...]
    """Parameters that are drawn evenly over their ranges instead. Those in one mapping share a draw; -1 mirrors it."""
    log: tuple[str, ...] = ()
    """Positive parameters whose factors act on their logarithm."""
    reciprocal: tuple[str, ...] = ()
    """Positive parameters whose factors act on -1/x, which grows with x."""

    @cached_property
    def linear(self) -> "Distribution":
        """The same law, of the coordinates. `natural` leads back."""
        values, low, high = map(self.coordinates, (self.values, self.low, self.high))
        return replace(self, values=values, low=low, high=high, log=(), reciprocal=())

    def coordinates(self, values: Array) -> Array:
        """(..., parameter)"""
        x = np.array(values, float)
        x[..., self._is_log] = np.log(x[..., self._is_log])
        x[..., self._is_reciprocal] = -1 / x[..., self._is_reciprocal]
        return x

    def natural(self, x: Array) -> Array:
        """(draw, parameter), from draws of `linear`. One that is inside its range stays so, despite rounding."""
        inside = (x >= self.linear.low) & (x <= self.linear.high)
        values = np.where(self._is_log, np.exp(x * self._is_log), x)
        absent = self.linear.high[self._is_reciprocal] / _BEYOND_A_LIMIT
        values[..., self._is_reciprocal] = -1 / np.minimum(x[..., self._is_reciprocal], absent)
        return np.where(inside, np.clip(values, self.low, self.high), values)

    @cached_property
    def _is_log(self) -> Array:
        return np.isin(self.names, self.log)

    @cached_property
    def _is_reciprocal(self) -> Array:
        return np.isin(self.names, self.reciprocal)

    def sample(self, n: int, random: np.random.Generator) -> dict[str, Array]:
        """`n` draws, as an array per name."""
        draws = dict(zip(self.names, self.natural(self.linear._truncated_normal(n, random)).T, strict=True))
        for members in self.uniform:
            fraction = random.random(n)
            for name, sign in members.items():
                i = self.names.index(name)
                along_range = fraction if sign > 0 else 1 - fraction
                draws[name] = self.low[i] + (self.high[i] - self.low[i]) * along_range
        return self.physical(draws)

    def physical(self, draws: dict[str, Array]) -> dict[str, Array]:
        """Correct in place the moments of inertia that no body can have, and return the draws."""
        for name in map(ParameterName, self.names):
            if name.is_a("body", "ixx"):
                self._make_physical(draws, [name.sibling(prop) for prop in MOMENTS])
        return draws

    def moves_within_ranges(self, x: Array, factor: Array) -> tuple[Array, Array]:
        """The least and the greatest t, per row of `x`, for which x + t × factor is inside every range.

        `x` is (draw, parameter), and `factor` is a column of `factors`.
        """
        along = self._along(factor)
        return along.moves(x.T[along.moved])

    def _along(self, factor: Array) -> _Factor:
        moved = np.flatnonzero(factor)
        ends = np.where(factor > 0, [self.low, self.high], [self.high, self.low])
        return _Factor(moved, factor[moved, None], *ends[:, moved, None])

    def _truncated_normal(self, n: int, random: np.random.Generator) -> Array:
        """(draw, parameter), by slice sampling one factor after another (Neal, "Slice sampling", 2003).

        A level drawn evenly under the normal density at z leaves the slice |z'| ≤ √(z² + 2e), with e standard
        exponential. The new z' is drawn evenly from the part of it that keeps every parameter in its range.
        Clipping plain normal draws instead would break what the data did determine.
        """
        x = np.tile(self.values[:, None], n)
        z = np.zeros((self.factors.shape[1], n))
        factors = [self._along(factor) for factor in self.factors.T]
        for _ in range(_SWEEPS):
            for k, factor in enumerate(factors):
                own = x[factor.moved]
                least, greatest = factor.moves(own)
                slice_edge = np.sqrt(z[k] ** 2 + 2 * random.standard_exponential(n))
                least = np.maximum(least, -slice_edge - z[k])
                greatest = np.minimum(greatest, slice_edge - z[k])
                move = least + (greatest - least) * random.random(n)
                z[k] += move
                x[factor.moved] = own + move * factor.loadings
        return np.asarray(np.clip(x.T, self.low, self.high))  # for rounding alone

    def _make_physical(self, draws: dict[str, Array], names: list[str]) -> None:
        """Physical moments form a convex set, so halving the way to the estimate always ends inside it."""
        estimate = self.values[[self.names.index(name) for name in names]]
        moments = np.column_stack([draws[name] for name in names])
        for _ in range(_HALVINGS):
            unphysical = ~is_physical(moments)
            moments[unphysical] = estimate + 0.5 * (moments[unphysical] - estimate)
        moments[~is_physical(moments)] = estimate
        draws.update(zip(names, moments.T, strict=True))

    def to_json(self) -> dict[str, Any]:
        """The manifest's `distribution`. Each factor lists only the parameters that it moves."""
        factors = []
        for factor in self.factors.T:
            factors.append({self.names[i]: float(factor[i]) for i in np.flatnonzero(factor)})
        scales = {"log": list(self.log), "reciprocal": list(self.reciprocal)}
        return {"law": "truncated_normal", "factors": factors, "uniform": list(self.uniform), **scales}

    @classmethod
    def from_json(cls, law: Mapping[str, Any], parameters: Mapping[str, Mapping[str, Any]]) -> "Distribution":
        """From the manifest's `distribution` and `parameters`."""
        values = np.array([entry["value"] for entry in parameters.values()], float)
        low, high = np.array([entry["range"] for entry in parameters.values()], float).T
        factors = np.zeros((len(parameters), len(law["factors"])))
        for k, factor in enumerate(law["factors"]):
            factors[:, k] = [factor.get(name, 0.0) for name in parameters]
        uniform, log, reciprocal = (tuple(law[key]) for key in ("uniform", "log", "reciprocal"))
        return cls(tuple(parameters), values, low, high, factors, uniform, log, reciprocal)
