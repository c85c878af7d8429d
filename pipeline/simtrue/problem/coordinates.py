"""One coordinate of the search: its centre, scale, bounds and start, from the settings and the model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import inertia, patterns
from simtrue.errors import InputError, suggest
from simtrue.model.parameters import Resolved
from simtrue.names import ParameterName

_TYPICAL_SIZES_PER_SCALE = 1.5
_MOST_STRETCH = 10
"""How many times its typical size a user's bounds may make a parameter. They are often generous by far."""
_LOG_EXTENT_SCALE = 0.7
"""The scale of a body's three log-extents: a factor of two."""
_INERTIA_REACH = 6
"""Scales from the model's inertia to its bounds."""
_VECTORS = ("com", "pos")


@dataclass(frozen=True)
class Coordinate:
    moves: tuple[str, ...]
    """The parameters that follow it. The first names it."""
    centre: float
    scale: float
    bounds: tuple[float, float]
    start: float
    prior: tuple[float, float] | None = None
    """The user's mean and sigma."""
    dead_zone: float = 0.0
    stated: bool = False
    """Whether the bounds are the user's."""


def leader_of(follower: Resolved, parameters: Mapping[str, Resolved]) -> tuple[str, float]:
    """The parameter at the end of a chain of ties, and the product of their scales."""
    current = follower
    factor = 1.0
    seen = set()
    while tie := current.entry.tie:
        seen.add(current.name)
        name = _tied_to(current, tie.to)
        where = f"params.yaml, parameters, '{current.pattern}'"
        if name not in parameters or parameters[name].is_moment:
            raise InputError(f"{where}: it is tied to '{name}', which needs an entry. {suggest(name, parameters)}")
        if name in seen or tie.scale == 0:
            raise InputError(f"{where}: the tie leads back to itself, or has a scale of 0. Untie one parameter.")
        current = parameters[name]
        factor *= tie.scale
    return current.name, factor


def _tied_to(follower: Resolved, target: str) -> str:
    """Two vectors are tied axis by axis."""
    name = follower.name
    vector, _, axis = name.prop.rpartition("_")
    if vector in _VECTORS and ParameterName(target).prop in _VECTORS:
        return f"{patterns.carry(follower.pattern, name.sibling(vector), target)}_{axis}"
    return patterns.carry(follower.pattern, name, target)


def scalar_coordinate(
    members: list[Resolved],
    parameters: Mapping[str, Resolved],
    ties: Mapping[str, tuple[str, float]],
    around: Mapping[str, float],
) -> Coordinate:
    """The coordinate of parameters that share one value, and of those that are tied to them."""
    first = members[0]
    names: list[str] = [member.name for member in members]
    spans = [member.bounds for member in members]
    for follower, (leader, factor) in ties.items():
        if leader in names:
            names.append(follower)
            low, high = sorted(limit / factor for limit in parameters[follower].about.limits)
            spans.append((low, high))
    low = max(span[0] for span in spans)
    high = min(span[1] for span in spans)
    if not low < high:
        raise InputError(
            f"params.yaml, parameters, '{first.pattern}': no one value suits all that share it or are tied to it. "
            "Give wider 'bounds'."
        )

    nominal = float(np.mean([member.about.guess for member in members]))
    centre = float(np.clip(nominal, low, high))
    prior = None
    if stated := first.entry.prior:
        prior = (nominal if stated.mean is None else stated.mean, stated.sigma)
    start = first.entry.start
    if start is None:
        start = prior[0] if prior else next(iter(first.about.starts), centre)

    typical = max(member.about.typical for member in members)
    if first.stated_bounds and centre == nominal:  # bounds are taken to lie three typical sizes to each side
        typical = float(np.clip((high - low) / 6, typical, _MOST_STRETCH * typical))
    elif first.stated_bounds:  # they exclude the model's value, so that says nothing of the size
        typical = (high - low) / 3
    return Coordinate(
        moves=tuple(names),
        centre=centre,
        scale=min(_TYPICAL_SIZES_PER_SCALE * typical, (high - low) / 2),
        bounds=(max(low, *(member.least for member in members)), high),
        start=around.get(first.name, start),
        prior=prior,
        dead_zone=first.about.dead_zone,
        stated=bool(first.stated_bounds),
    )


def inertia_coordinates(
    mass: ParameterName, parameters: Mapping[str, Resolved], around: Mapping[str, float]
) -> list[Coordinate]:
    """The six coordinates of a body's moments, at any of which the body is physically possible. See `inertia`."""
    names = tuple(mass.sibling(prop) for prop in inertia.MOMENTS)
    nominal = np.array([parameters[name].about.nominal for name in names])
    centres = inertia.to_coordinates(nominal, parameters[mass].about.nominal)
    starts = centres
    if names[0] in around:
        starts = inertia.to_coordinates(np.array([around[name] for name in names]), around[mass])
    longest_extent = float(np.exp(centres[:3]).max())
    scales = [_LOG_EXTENT_SCALE] * 3 + [longest_extent] * 3

    coordinates = []
    for k, (centre, start, scale) in enumerate(zip(centres, starts, scales, strict=True)):
        bounds = (centre - _INERTIA_REACH * scale, centre + _INERTIA_REACH * scale)
        coordinates.append(Coordinate(names[k:] + names[:k], centre, scale, bounds, start))
    return coordinates
