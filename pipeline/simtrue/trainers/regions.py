"""Parts of the training distribution, and what lies around it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.manifest.distribution import Distribution

Samples = dict[str, Array]
REGIONS = ("training", "boundary", "outside", "held_out", "without_held_out")
_CORNER = 2.5
"""Standard deviations of each factor at the boundary, as for the ranges."""
_BEYOND = (1.25, 2.0)
"""How far outside draws lie from the identified values, as multiples of a boundary draw."""


class Regions:
    def __init__(self, law: Distribution, limits: Mapping[str, tuple[float, float]]) -> None:
        """`limits` are what is physically possible."""
        self.law, self.varies = law, law.high > law.low
        self.least, self.most = np.array([limits.get(name, (-np.inf, np.inf)) for name in law.names]).T
        self.least = np.where(self.least > 0, np.maximum(self.least, law.low / 4), self.least)  # no massless bodies

    def sample(self, region: str, n: int, random: np.random.Generator) -> Samples:
        if region not in REGIONS:
            raise InputError(f"There is no region '{region}'. {suggest(region, REGIONS)}")
        if region == "training":
            return self.law.sample(n, random)
        if not self.varies.any():
            raise InputError(f"No parameter of this manifest has a range, so there is no region '{region}'.")
        if region == "boundary":
            return self._named(self._boundary(n, random))
        if region == "outside":
            return self._kept(n, lambda count: self._outside(count, random), self._is_outside)
        return self._kept(
            n, lambda count: self.law.sample(count, random), lambda s: self.is_held_out(s) == (region == "held_out")
        )

    @cached_property
    def held_out(self) -> dict[str, float]:
        """A draw is held out if it exceeds both of these: the top thirds of two wide ranges that vary independently."""
        law, drawn = self.law, self.law.sample(2000, np.random.default_rng(0))
        widths = (law.high - law.low) / np.maximum(np.maximum(np.abs(law.low), np.abs(law.high)), 1e-300)
        widest = [law.names[i] for i in np.argsort(-widths, kind="stable") if np.ptp(drawn[law.names[i]]) > 0][:40]
        pairs = (
            pair for pair in itertools.combinations(widest, 2) if abs(np.corrcoef([drawn[n] for n in pair])[0, 1]) < 0.3
        )
        return {name: float(np.quantile(drawn[name], 2 / 3)) for name in next(pairs, widest[:1])}

    def is_held_out(self, samples: Samples) -> Array:
        return np.asarray(np.all([samples[name] > edge for name, edge in self.held_out.items()], axis=0))

    def _boundary(self, n: int, random: np.random.Generator) -> Array:
        """Each factor in turn goes to one end of what the ranges leave it, so values that trade off still do."""
        law = self.law
        x = np.tile(law.values, (n, 1))
        for column in law.factors.T[np.argsort(-np.count_nonzero(law.factors, axis=0), kind="stable")]:
            rows = np.flatnonzero(column)
            reach = _CORNER * (2 if len(rows) == 1 else 1)  # a factor of one value alone can always take it to its edge
            ends = np.sort([(edge[rows] - x[:, rows]) / column[rows] for edge in (law.low, law.high)], axis=0)
            least, most = np.maximum(ends[0].max(axis=1), -reach), np.minimum(ends[1].min(axis=1), reach)
            x[:, rows] += np.where(random.random(n) < 0.5, least, most)[:, None] * column[rows]
        for members in law.uniform:
            up = random.random(n) < 0.5
            for name, sign in members.items():
                i = law.names.index(name)
                x[:, i] = np.where(up == (sign > 0), law.high[i], law.low[i])
        away = x - law.values
        room = np.where(away > 0, law.high - law.values, law.low - law.values)
        used = np.divide(away, room, out=np.zeros_like(away), where=room != 0).max(axis=1, keepdims=True)
        return np.asarray(np.clip(law.values + away / np.maximum(used, 1e-9), law.low, law.high))

    def _outside(self, n: int, random: np.random.Generator) -> Samples:
        away = (self._boundary(n, random) - self.law.values) * random.uniform(*_BEYOND, (n, 1))
        return self._named(np.clip(self.law.values + away, np.minimum(self.least, self.law.low), self.most))

    def _is_outside(self, samples: Samples) -> Array:
        x = np.column_stack([samples[name] for name in self.law.names])
        return np.asarray(((x < self.law.low) | (x > self.law.high)).any(axis=1))

    def _named(self, x: Array) -> Samples:
        return self.law.physical(dict(zip(self.law.names, x.T, strict=True)))

    def _kept(self, n: int, draw: Callable[[int], Samples], keep: Callable[[Samples], Array]) -> Samples:
        parts, count = list[Samples](), 0
        for _ in range(200):
            rows = keep(drawn := draw(2 * n + 64))
            parts.append({name: column[rows] for name, column in drawn.items()})
            if (count := count + int(rows.sum())) >= n:
                return {name: np.concatenate([part[name] for part in parts])[:n] for name in drawn}
        raise InputError("That region is empty: the ranges already reach what is physically possible.")
