"""Parts of the training distribution, and what lies around it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from functools import cached_property, partial

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.manifest.distribution import Distribution

Samples = dict[str, Array]
"""Draws, as an array per parameter."""

REGIONS = ("training", "boundary", "outside", "held_out", "without_held_out")
_CORNER = 2.5
"""Standard deviations of each factor at the boundary, as for the ranges."""
_LONE_CORNER = 2 * _CORNER
"""The same for a factor that moves one value alone. It is ample, so that the value always comes to its edge."""
_BEYOND = (1.25, 2.0)
"""How far outside draws lie from the identified values, as multiples of a boundary draw."""
_POSITIVE_FLOOR = 0.25
"""Outside the ranges, a positive quantity keeps this share of its range's low end, so that no body is massless."""
_HELD_OUT_QUANTILE = 2 / 3
"""The top thirds of two independent parameters hold out a ninth of the distribution."""
_MAX_CORRELATION = 0.3
"""Two parameters that correlate less count as independent."""
_WIDEST = 40
"""How many of the widest ranges are searched for such a pair. It bounds the number of pairs."""
_SURVEY_DRAWS = 2000
"""Enough to tell a correlation to about 0.02."""
_SPARE_DRAWS = 64
_MAX_BATCHES = 200
"""Rejection sampling draws twice what is wanted and some spare, at most this often, before a region counts as empty."""
_TINY = 1e-300
_LEAST_USE = 1e-9
"""These keep 0 / 0 out of a range that is 0 at both ends, and out of a draw that has not moved."""


class Regions:
    def __init__(self, law: Distribution, limits: Mapping[str, tuple[float, float]]) -> None:
        """`limits` are what is physically possible."""
        self.law = law
        self._linear = law.linear
        lowest, highest = np.array([limits.get(name, (-np.inf, np.inf)) for name in law.names]).T
        lowest = np.where(lowest > 0, np.maximum(lowest, _POSITIVE_FLOOR * law.low), lowest)
        self._lowest = np.minimum(lowest, law.low)
        self._highest = highest

    def sample(self, region: str, n: int, random: np.random.Generator) -> Samples:
        if region not in REGIONS:
            raise InputError(f"There is no region '{region}'. {suggest(region, REGIONS)}")
        if region == "training":
            return self.law.sample(n, random)
        if not np.any(self.law.high > self.law.low):
            raise InputError(f"No parameter of this manifest has a range, so there is no region '{region}'.")
        if region == "boundary":
            return self._as_samples(self.law.natural(self._boundary(n, random)))
        if region == "outside":
            return _rejection_sample(n, partial(self._beyond_boundary, random=random), self._is_outside)
        draw = partial(self.law.sample, random=random)
        if region == "held_out":
            return _rejection_sample(n, draw, self.is_held_out)
        return _rejection_sample(n, draw, lambda samples: ~self.is_held_out(samples))

    @cached_property
    def held_out(self) -> dict[str, float]:
        """A draw is held out if it exceeds both of these: the top thirds of two wide ranges that vary independently.

        Where no two are independent, it is the top third of the widest.
        """
        survey = self.law.sample(_SURVEY_DRAWS, np.random.default_rng(0))
        varying = [name for name in self._widest_first() if np.ptp(survey[name]) > 0]
        names = _first_independent_pair(varying[:_WIDEST], survey) or varying[:1]
        return {name: float(np.quantile(survey[name], _HELD_OUT_QUANTILE)) for name in names}

    def is_held_out(self, samples: Samples) -> Array:
        above = [samples[name] > threshold for name, threshold in self.held_out.items()]
        return np.asarray(np.all(above, axis=0))

    def _widest_first(self) -> list[str]:
        """The names, by the width of each range relative to its larger end."""
        law = self.law
        magnitudes = np.maximum(np.abs(law.low), np.abs(law.high))
        relative_widths = (law.high - law.low) / np.maximum(magnitudes, _TINY)
        return [law.names[i] for i in np.argsort(-relative_widths, kind="stable")]

    def _boundary(self, n: int, random: np.random.Generator) -> Array:
        """(draw, parameter): random corners of the distribution, each with some value at an end of its range.

        They are draws of `Distribution.linear`.
        """
        law = self._linear
        x = self._factor_corners(n, random)
        for members in law.uniform:
            goes_up = random.random(n) < 0.5
            for name, sign in members.items():
                i = law.names.index(name)
                is_high = goes_up if sign > 0 else ~goes_up
                x[:, i] = np.where(is_high, law.high[i], law.low[i])
        return self._stretched_to_edge(x)

    def _factor_corners(self, n: int, random: np.random.Generator) -> Array:
        """Each factor in turn goes to one end of what the ranges leave it, so values that trade off still do.

        Factors that move many values go first, while they still have room.
        """
        law = self._linear
        x = np.tile(law.values, (n, 1))
        broadest_first = np.argsort(-np.count_nonzero(law.factors, axis=0), kind="stable")
        for factor in law.factors.T[broadest_first]:
            moved = np.flatnonzero(factor)
            corner = _LONE_CORNER if len(moved) == 1 else _CORNER
            least, greatest = law.moves_within_ranges(x, factor)
            goes_down = random.random(n) < 0.5
            move = np.where(goes_down, np.maximum(least, -corner), np.minimum(greatest, corner))
            x[:, moved] += move[:, None] * factor[moved]
        return x

    def _stretched_to_edge(self, x: Array) -> Array:
        """Each draw, moved straight away from the identified values until one of its values meets its range's end."""
        law = self._linear
        offsets = x - law.values
        room = np.where(offsets > 0, law.high - law.values, law.low - law.values)
        use_of_room = np.divide(offsets, room, out=np.zeros_like(offsets), where=room != 0)
        greatest_use = np.maximum(use_of_room.max(axis=1, keepdims=True), _LEAST_USE)
        return np.asarray(np.clip(law.values + offsets / greatest_use, law.low, law.high))

    def _beyond_boundary(self, n: int, random: np.random.Generator) -> Samples:
        """The physical limits may pull some of these back inside the ranges."""
        to_boundary = self._boundary(n, random) - self._linear.values
        x = self.law.natural(self._linear.values + to_boundary * random.uniform(*_BEYOND, (n, 1)))
        return self._as_samples(np.clip(x, self._lowest, self._highest))

    def _is_outside(self, samples: Samples) -> Array:
        x = np.column_stack([samples[name] for name in self.law.names])
        out_of_range = (x < self.law.low) | (x > self.law.high)
        return np.asarray(out_of_range.any(axis=1))

    def _as_samples(self, x: Array) -> Samples:
        return self.law.physical(dict(zip(self.law.names, x.T, strict=True)))


def _first_independent_pair(names: list[str], samples: Samples) -> list[str] | None:
    for first, second in itertools.combinations(names, 2):
        correlation = np.corrcoef([samples[first], samples[second]])[0, 1]
        if abs(correlation) < _MAX_CORRELATION:
            return [first, second]
    return None


def _rejection_sample(n: int, draw: Callable[[int], Samples], accepts: Callable[[Samples], Array]) -> Samples:
    """The first `n` draws that are accepted."""
    kept: dict[str, list[Array]] = {}
    count = 0
    for _ in range(_MAX_BATCHES):
        batch = draw(2 * n + _SPARE_DRAWS)
        accepted = accepts(batch)
        for name, column in batch.items():
            kept.setdefault(name, []).append(column[accepted])
        count += int(accepted.sum())
        if count >= n:
            return {name: np.concatenate(columns)[:n] for name, columns in kept.items()}
    raise InputError("That region is empty: the ranges already reach what is physically possible.")
