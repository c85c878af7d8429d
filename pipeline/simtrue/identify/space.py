"""The coordinates that solvers move in, and the parameter values that they stand for.

A coordinate is u = (x - centre) / scale, where the scale is how far the value may plausibly lie from the model's.
One unit thus means the same for every parameter, and the weak prior is a standard normal.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import inertia, patterns
from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.model.parameters import Resolved

_STEP = 1e-6


@dataclass(frozen=True)
class Coordinate:
    moves: tuple[str, ...]
    """The parameters that follow it. The first names it."""
    centre: float
    scale: float
    bounds: tuple[float, float]
    start: float
    prior: tuple[float, float] | None = None
    dead_zone: float = 0.0
    stated: bool = False
    """Whether the bounds are the user's."""


class Space:
    def __init__(self, parameters: Mapping[str, Resolved], around: Mapping[str, float] | None = None) -> None:
        """`around` replaces the starts, for a look at the neighbourhood of an earlier estimate."""
        self.parameters = dict(parameters)
        self.known = {name: p.known_value for name, p in parameters.items() if not p.entry.fitted}
        self.ties = {name: self._leader(p) for name, p in parameters.items() if p.entry.tie}
        free = [p for p in parameters.values() if p.entry.fitted and not p.entry.tie]
        together: dict[tuple[str, str], list[Resolved]] = {}
        for p in free:
            if not p.is_moment:
                together.setdefault((p.pattern, p.prop) if p.entry.shared else (p.name, ""), []).append(p)
        self._plain = [self._scalar(members, around or {}) for members in together.values()]
        self._bounds = np.array([coordinate.bounds for coordinate in self._plain]).reshape(-1, 2).T
        self._bodies = [p.name.removesuffix("ixx") for p in free if p.is_moment and p.prop == "ixx"]
        self.coordinates = self._plain + [c for stem in self._bodies for c in self._shape(stem, around or {})]
        self.centre, self.scale = (np.array([getattr(c, key) for c in self.coordinates]) for key in ("centre", "scale"))
        self.lower, self.upper = (self._scaled([c.bounds[side] for c in self.coordinates]) for side in (0, 1))
        self.start = np.clip(self._scaled([c.start for c in self.coordinates]), self.lower, self.upper)

    def __len__(self) -> int:
        return len(self.coordinates)

    def holding(self, values: Mapping[str, float]) -> Space:
        """The same parameters, all known."""
        held = Space({})
        held.parameters, held.known = self.parameters, dict(values)
        return held

    def values(self, points: Array) -> dict[str, Array]:
        """Every parameter's value at each row of `points`."""
        x = self.centre + self.scale * points
        values = {name: np.full(len(x), value) for name, value in self.known.items()}
        inside = np.clip(x[:, : len(self._plain)], *self._bounds)
        values |= {name: inside[:, j] for j, coordinate in enumerate(self._plain) for name in coordinate.moves}
        for name, (leader, factor) in self.ties.items():
            values[name] = factor * values[leader]
        for k, stem in enumerate(self._bodies):
            first = len(self._plain) + 6 * k
            moments = inertia.from_coordinates(x[:, first : first + 6], values[stem + "mass"])
            values |= {stem + prop: moments[:, m] for m, prop in enumerate(inertia.MOMENTS)}
        return {name: values[name] for name in self.parameters}

    def at(self, point: Array) -> dict[str, float]:
        return {name: float(column[0]) for name, column in self.values(point[None]).items()}

    def steps(self, point: Array) -> Array:
        """Finite-difference steps, which stay inside the bounds."""
        x, dead = self.centre + self.scale * point, np.array([c.dead_zone for c in self.coordinates])
        size = np.where(np.abs(x) < dead, 2 * dead / self.scale, _STEP * np.maximum(1, np.abs(point)))
        size = np.minimum(size, (self.upper - self.lower) / 2)
        return np.where(point + size <= self.upper, size, -size)

    def slopes(self, point: Array) -> Array:
        """d value / d coordinate, with one row per parameter."""
        steps = np.where(point + _STEP <= self.upper, _STEP, -_STEP)
        moved = np.array(list(self.values(np.vstack([point, point + np.diag(steps)])).values()))
        return np.asarray((moved[:, 1:] - moved[:, :1]) / steps)

    def prior(self, point: Array) -> tuple[Array, Array]:
        """The mean and precision that hold each coordinate: the user's prior, or else the weak one.

        The weak prior widens once the data has pulled a value more than two scales away, as a heavy tail would.
        """
        mean, precision = np.zeros(len(self)), 1 / np.maximum(1, point**2 / 4)
        for j, coordinate in enumerate(self.coordinates):
            if coordinate.prior:
                mean[j] = (coordinate.prior[0] - coordinate.centre) / coordinate.scale
                precision[j] = (coordinate.scale / coordinate.prior[1]) ** 2
        return mean, precision

    def _scaled(self, x: list[float]) -> Array:
        return np.asarray((np.array(x) - self.centre) / self.scale)

    def _leader(self, follower: Resolved) -> tuple[str, float]:
        """The parameter at the end of a chain of ties, and the product of their scales."""
        current, factor, seen = follower, 1.0, set()
        while tie := current.entry.tie:
            seen.add(current.name)
            name = patterns.carry(current.pattern, current.name, tie.to)
            if current.name.rpartition("_")[0].endswith((".com", ".pos")) and tie.to.endswith((".com", ".pos")):
                name = patterns.carry(current.pattern, current.name[:-2], tie.to) + current.name[-2:]  # axis by axis
            where = f"params.yaml, parameters, '{current.pattern}'"
            if name not in self.parameters or self.parameters[name].is_moment:
                raise InputError(
                    f"{where}: it is tied to '{name}', which needs an entry. {suggest(name, self.parameters)}"
                )
            if name in seen or tie.scale == 0:
                raise InputError(f"{where}: the tie leads back to itself, or has a scale of 0. Untie one parameter.")
            current, factor = self.parameters[name], factor * tie.scale
        return current.name, factor

    def _scalar(self, members: list[Resolved], around: Mapping[str, float]) -> Coordinate:
        first, names = members[0], [p.name for p in members]
        spans = [p.bounds for p in members]
        for name, (leader, factor) in self.ties.items():
            if leader in names:
                names.append(name)
                low, high = sorted(limit / factor for limit in self.parameters[name].about.limits)
                spans.append((low, high))
        low, high = max(span[0] for span in spans), min(span[1] for span in spans)
        if not low < high:
            raise InputError(f"params.yaml, parameters, '{first.pattern}': no one value suits all that share it or are "
                             "tied to it. Give wider 'bounds'.")  # fmt: skip
        nominal = float(np.mean([p.about.nominal for p in members]))
        centre = float(np.clip(nominal, low, high))
        start = first.entry.start if first.entry.start is not None else centre
        prior = None
        if given := first.entry.prior:
            prior = (nominal if given.mean is None else given.mean, given.sigma)
            start = start if first.entry.start is not None else prior[0]
        typical = max(p.about.typical for p in members)
        if first.stated_bounds:  # a user's bounds speak of the size too, but are often generous by far
            typical = float(np.clip((high - low) / 6, typical, 10 * typical)) if centre == nominal else (high - low) / 3
        scale = min(1.5 * typical, (high - low) / 2)
        stated = bool(first.stated_bounds)
        return Coordinate(
            tuple(names),
            centre,
            scale,
            (low, high),
            around.get(first.name, start),
            prior,
            first.about.dead_zone,
            stated,
        )

    def _shape(self, stem: str, around: Mapping[str, float]) -> list[Coordinate]:
        names = tuple(stem + prop for prop in inertia.MOMENTS)
        mass = self.parameters[stem + "mass"].about.nominal
        centre = inertia.to_coordinates(np.array([self.parameters[name].about.nominal for name in names]), mass)
        start = centre
        if names[0] in around:
            start = inertia.to_coordinates(np.array([around[name] for name in names]), around[stem + "mass"])
        scales = [0.7] * 3 + [float(np.exp(centre[:3]).max())] * 3
        return [
            Coordinate(names[k:] + names[:k], x, scale, (x - 6 * scale, x + 6 * scale), first)
            for k, (x, first, scale) in enumerate(zip(centre, start, scales, strict=True))
        ]
