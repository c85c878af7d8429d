"""Designing a multisine by Fisher information.

A joint's parameters are mostly told by its own motion. So all actuators try new signals in the same simulation, and
each keeps those that served its own parameters best; the signal as a whole is judged by all parameters.

Dry and viscous friction look alike at any one speed. So each family of signals mixes fast motion, which tells damping
and inertia, with creeping, which tells dry friction.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.excite import shapes
from simtrue.excite.pulses import Pulses
from simtrue.excite.rehearsal import Motion, Rehearsal
from simtrue.excite.sizing import sized
from simtrue.excite.tones import Tones
from simtrue.model.catalogue.actuator import Actuator

_ROUNDS, _TRIES, _STARTS = 14, 8, 16
_ROUNDS_FOR_ALL = 2
"""After these, only the better family goes on."""
_SEARCH_PERIODS = 3
"""A multisine is the same throughout, so its start is enough to compare designs by."""
_POWER = 6
"""The sum of the relative intervals to this power is a maximum that sees the runners-up."""


class Family(Protocol):
    """Multisines that a row of genes per actuator describes."""

    period: float
    """Seconds."""
    steps: Array
    """How far each gene is varied."""

    def starts(self, tries: int, random: np.random.Generator) -> Array:
        """(try, actuator, gene)."""

    def shape(self, time: Array, genes: Array) -> Array:
        """(time, actuator): the commands' departure from the centre, at a size that is a fair first guess."""


def expected(
    rehearsal: Rehearsal, commands: Array, motion: Motion, caution: float = 0.0
) -> dict[str, tuple[float, float, float]]:
    space = rehearsal.setup.space
    if not len(space):
        return {}
    values, widths = space.at(space.start), rehearsal.half_widths(commands, motion, caution)
    return {
        name: (
            values[name],
            float(width),
            float(width / (values[name] if p.about.limits[0] >= 0 < values[name] else p.about.typical)),
        )
        for (name, p), width in zip(space.parameters.items(), widths, strict=True)
        if p.entry.fitted and width
    }


def optimized(rehearsal: Rehearsal, band: shapes.Band, random: np.random.Generator) -> Array:
    if not len(rehearsal.setup.space):
        raise InputError("params.yaml fits no parameter, so there is nothing to optimize for. Add one.")
    families: list[Family] = [Tones(len(rehearsal.hold), band)]
    if Pulses.suits(rehearsal):
        families.append(Pulses(rehearsal, band))
    searches = [_Search(rehearsal, family, random) for family in families]
    for round_ in range(_ROUNDS):
        progress.say(f"optimizing: round {round_ + 1} of {_ROUNDS}")
        for search in searches:
            search.advance(round_)
        if round_ >= _ROUNDS_FOR_ALL - 1:
            searches = [min(searches, key=lambda search: search.cost)]
    [search] = searches
    final = search.family.shape(rehearsal.time, search.genes)
    return np.asarray(rehearsal.hold + final * sized(rehearsal, final, search.sizes, 6)[0])


class _Search:
    """`cost`, `genes` and `sizes` are those of the family's best design so far."""

    def __init__(self, rehearsal: Rehearsal, family: Family, random: np.random.Generator) -> None:
        self.family, self._random = family, random
        self._brief = rehearsal.shortened(_SEARCH_PERIODS * family.period)
        self._tried = family.starts(_STARTS, random)
        self.cost, self.genes, self.sizes = np.inf, self._tried[0], np.ones(len(rehearsal.hold))

    def advance(self, round_: int) -> None:
        costs = [self._costs(genes) for genes in self._tried]
        kept = self._tried[np.argmin(costs, axis=0), np.arange(len(self.sizes))]
        steps = self._random.normal(size=(_TRIES - 1, *kept.shape)) * self.family.steps * 0.92**round_
        self._tried = np.concatenate([kept[None], kept + steps])

    def _costs(self, genes: Array) -> Array:
        """Per actuator."""
        brief = self._brief
        shape = self.family.shape(brief.time, genes)
        sizes, motion = sized(brief, shape, np.ones(len(genes)), 3)
        found = expected(brief, brief.hold + shape * sizes, motion, caution=2.0)
        powers = np.array([min(entry[2], 1.0) for entry in found.values()]) ** _POWER
        if powers.sum() < self.cost:
            self.cost, self.genes, self.sizes = float(powers.sum()), genes, sizes
        return np.asarray(_answerable(brief, list(found)) @ powers)


def _answerable(rehearsal: Rehearsal, names: list[str]) -> Array:
    """(actuator, parameter): the parameters of the bodies that an actuator moves; or everyone's, if none does."""
    source, entries = rehearsal.setup.source, rehearsal.setup.catalogue.entries
    moved = [set(Actuator().bodies(source, i) or ()) for i in range(source.model.nactuator)]
    acted_on = [set(e.kind.bodies(source, e.id) or ()) if (e := entries.get(name)) else set() for name in names]
    table = np.array([[bool(bodies & own) for own in acted_on] for bodies in moved])
    table |= ~table.any(axis=0)
    return np.asarray(table | ~table.any(axis=1, keepdims=True))
