"""The coordinates that solvers move in, and the parameter values that they stand for.

A coordinate is u = (x - centre) / scale, where the scale is how far the value may plausibly lie from the model's.
One unit thus means the same for every parameter, and the weak prior is a standard normal.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping

import numpy as np

from simtrue import inertia
from simtrue.arrays import Array
from simtrue.model.parameters import Resolved
from simtrue.problem.coordinates import inertia_coordinates, leader_of, scalar_coordinate
from simtrue.settings import TotalMass

STEP = 1e-6
"""Of a forward difference, in scales. Rounding in a rollout is about 1e-12, and this is its square root."""
_LONG_STEP = 0.01
_LONG_STEP_BASE = 0.3
"""A long step is that share of a magnitude, which counts as at least this many scales. So does an offset."""
_LEAST_SIZE = 0.1
"""In scales. A value nearer to 0 counts as this large, or else any change to it would be a large share."""
_HEAVY_TAIL = 2.0
"""Scales from the centre, beyond which the weak prior widens."""


class Space:
    def __init__(
        self,
        parameters: Mapping[str, Resolved],
        around: Mapping[str, float] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        """`around` replaces the starts. With `fixed`, nothing is fitted, and the parameters have those values."""
        self.parameters = dict(parameters)
        fitted = {} if fixed is not None else self.parameters
        unfitted = {name: p.known_value for name, p in fitted.items() if not p.entry.fitted}
        self.known = unfitted if fixed is None else dict(fixed)
        self.ties = {name: leader_of(p, parameters) for name, p in fitted.items() if p.entry.tie}
        """For each tied parameter, its leader and the factor between them."""

        free = [p for p in fitted.values() if p.entry.fitted and not p.entry.tie]
        self._scalars = [scalar_coordinate(group, parameters, self.ties, around or {}) for group in _shared(free)]
        self._scalar_bounds = np.array([coordinate.bounds for coordinate in self._scalars]).reshape(-1, 2).T
        moments = [p.name for p in free if p.is_moment]
        self._masses = [name.sibling("mass") for name in moments if name.prop == inertia.MOMENTS[0]]
        """Those of the bodies whose whole inertia is fitted."""
        self.coordinates = list(self._scalars)
        for mass in self._masses:
            self.coordinates += inertia_coordinates(mass, parameters, around or {})

        self.centre = np.array([coordinate.centre for coordinate in self.coordinates])
        self.scale = np.array([coordinate.scale for coordinate in self.coordinates])
        self.lower = self._scaled([coordinate.bounds[0] for coordinate in self.coordinates])
        self.upper = self._scaled([coordinate.bounds[1] for coordinate in self.coordinates])
        starts = self._scaled([coordinate.start for coordinate in self.coordinates])
        self.start = np.clip(starts, self.lower, self.upper)
        self._weighing: tuple[TotalMass, float] | None = None

    def __len__(self) -> int:
        return len(self.coordinates)

    def fixed_at(self, values: Mapping[str, float]) -> Space:
        return Space(self.parameters, fixed=values)

    def weighed(self, total: TotalMass | None, nominal: float) -> Space:
        """With what the robot weighs as a further prior. `nominal` is the model's total mass."""
        space = copy.copy(self)
        space._weighing = (total, nominal) if total else None
        return space

    def weighing(self, point: Array) -> tuple[Array, float]:
        """The gradient of the total mass, and by how much that exceeds the measured one, both in its sigmas."""
        if not self._weighing:
            return np.zeros(len(self)), 0.0
        total, nominal = self._weighing
        masses = {name: p.about.nominal for name, p in self.parameters.items() if p.name.is_a("body", "mass")}
        values = self.values(point + np.vstack([np.zeros(len(self)), STEP * np.eye(len(self))]))
        here, *moved = np.full(len(self) + 1, nominal) + sum(values[name] - mass for name, mass in masses.items())
        return (np.array(moved) - here) / STEP / total.sigma, float(here - total.measured) / total.sigma

    def values(self, points: Array) -> dict[str, Array]:
        """Every parameter's value at each row of `points`."""
        unscaled = self.centre + self.scale * points
        values = {name: np.full(len(points), value) for name, value in self.known.items()}
        scalars = np.clip(unscaled[:, : len(self._scalars)], *self._scalar_bounds)
        for j, coordinate in enumerate(self._scalars):
            values |= dict.fromkeys(coordinate.moves, scalars[:, j])
        for name, (leader, factor) in self.ties.items():
            values[name] = factor * values[leader]
        for k, mass in enumerate(self._masses):
            first = len(self._scalars) + k * len(inertia.MOMENTS)
            moments = inertia.from_coordinates(unscaled[:, first : first + len(inertia.MOMENTS)], values[mass])
            values |= {mass.sibling(prop): moments[:, m] for m, prop in enumerate(inertia.MOMENTS)}
        return {name: values[name] for name in self.parameters}

    def at(self, point: Array) -> dict[str, float]:
        return {name: float(column[0]) for name, column in self.values(point[None]).items()}

    def magnitudes(self, point: Array) -> Array:
        """(coordinate,): each value itself, in scales."""
        return np.asarray(self.centre / self.scale + point)

    def sizes(self, point: Array) -> Array:
        """(coordinate,): what a share of each value is a share of, in scales. It is never 0."""
        return np.asarray(np.maximum(np.abs(self.magnitudes(point)), _LEAST_SIZE))

    def clipped(self, points: Array) -> Array:
        return np.asarray(np.clip(points, self.lower, self.upper))

    def inward(self, point: Array, sizes: Array) -> Array:
        """Steps of about these sizes that stay inside the bounds. They go upward where there is room."""
        sizes = np.minimum(sizes, (self.upper - self.lower) / 2)
        return np.where(point + sizes <= self.upper, sizes, -sizes)

    def steps(self, point: Array, long: bool = False) -> Array:
        """Finite-difference steps, which stay inside the bounds. From inside a dead zone, a step leaves it.

        `long` ones are for friction that sticks. Where a joint only just breaks free, the residuals jump by a little,
        and a short step that crosses the jump gives one window a million times the curvature of all the others.
        """
        unscaled = self.centre + self.scale * point
        dead_zones = np.array([coordinate.dead_zone for coordinate in self.coordinates])
        usual = STEP * np.maximum(1, np.abs(point))
        if long:
            is_magnitude = self.centre + self.scale * self.lower > -STEP * self.scale
            usual = _LONG_STEP * np.clip(np.abs(unscaled / self.scale) * is_magnitude, _LONG_STEP_BASE, 1)
        size = np.where(np.abs(unscaled) < dead_zones, np.maximum(2 * dead_zones / self.scale, long * usual), usual)
        return self.inward(point, size)

    def value_jacobian(self, point: Array) -> Array:
        """d value / d coordinate, with one row per parameter."""
        steps = np.where(point + STEP <= self.upper, STEP, -STEP)
        points = np.vstack([point, point + np.diag(steps)])
        values = np.array(list(self.values(points).values()))
        return np.asarray((values[:, 1:] - values[:, :1]) / steps)

    def prior(self, point: Array) -> tuple[Array, Array]:
        """The mean and precision of each coordinate's prior: the user's, or else the weak one.

        The weak prior widens once the data has pulled a value far away, as a heavy tail would.
        """
        mean = np.zeros(len(self))
        precision = 1 / np.maximum(1, point**2 / _HEAVY_TAIL**2)
        for j, coordinate in enumerate(self.coordinates):
            if coordinate.prior:
                stated_mean, sigma = coordinate.prior
                mean[j] = (stated_mean - coordinate.centre) / coordinate.scale
                precision[j] = (coordinate.scale / sigma) ** 2
        return mean, precision

    @property
    def stated_sigmas(self) -> Array:
        """(coordinate,): those of the priors to which the user gave a mean, in scales; infinite elsewhere."""
        sigmas = np.full(len(self), np.inf)
        for j, coordinate in enumerate(self.coordinates):
            entry = self.parameters[coordinate.moves[0]].entry
            if coordinate.prior and entry.prior and entry.prior.mean is not None and not entry.pooled:
                sigmas[j] = coordinate.prior[1] / coordinate.scale
        return sigmas

    def _scaled(self, unscaled: list[float]) -> Array:
        return np.asarray((np.array(unscaled) - self.centre) / self.scale)


def _shared(free: list[Resolved]) -> list[list[Resolved]]:
    """The scalar parameters, in groups that have one value."""
    groups: dict[tuple[str, str], list[Resolved]] = {}
    for parameter in free:
        if not parameter.is_moment:
            key = (parameter.pattern, parameter.prop) if parameter.entry.shared else (parameter.name, "")
            groups.setdefault(key, []).append(parameter)
    return list(groups.values())
