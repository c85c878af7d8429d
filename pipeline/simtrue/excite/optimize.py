"""Designing a multisine by Fisher information, to narrow the worst relative interval among the fitted parameters.

The search is an elitist evolution strategy: each round tries random variations of the best design so far.

A joint's parameters are mostly told by its own motion. So all actuators try new signals in the same simulation, and
each keeps those that served its own parameters best; the signal as a whole is judged by all parameters.

Dry and viscous friction look alike at any one speed. So each family of signals mixes fast motion, which tells damping
and inertia, with creeping, which tells dry friction.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.excite import shapes
from simtrue.excite.ensemble import Motion
from simtrue.excite.manoeuvres import Manoeuvres
from simtrue.excite.pulses import Pulses
from simtrue.excite.rehearsal import Rehearsal
from simtrue.excite.sizing import Sized, find_amplitudes, size_for_all
from simtrue.excite.tones import Tones
from simtrue.model.catalogue.actuator import Actuator

_ROUNDS = 14
_CANDIDATES = 8
"""Per round. Each takes a few simulations and a Jacobian, so these two set how long a design takes."""
_FIRST_CANDIDATES = 16
"""The first round has more, since it must cover the family's whole range."""
_ROUNDS_FOR_ALL = 2
"""After these, only the better family goes on."""
_STEP_DECAY = 0.92
"""Per round. The variations shrink to about a third, so that the search turns from exploring to refining."""
_SEARCH_PERIODS = 3
"""A multisine is the same throughout, so its start is enough to compare designs by."""
_POWER = 6
"""The sum of the relative intervals to this power is a maximum that sees the runners-up."""
_UNDETERMINED = 1.0
"""Relative intervals are capped at this, so that a parameter which no signal can tell does not swamp the cost."""
_CAUTION = 2.0
"""Standard deviations that are added to each squared interval, so that no design rests on a few moments."""
_CANDIDATE_SIZING_ROUNDS = 3
"""Few, since a family's shapes come at nearly the right size, and every candidate pays for them."""
_FINAL_SIZING_ROUNDS = 6
"""The winner is sized once more, over its whole length and for every robot."""


class Family(Protocol):
    """Signals that a row of genes per actuator describes."""

    period: float
    """Seconds."""
    steps: Array
    """The standard deviation of each gene's variations."""

    def starts(self, candidates: int, random: np.random.Generator) -> Array:
        """The first genes to try: (candidate, actuator, gene)."""

    def shape(self, time: Array, genes: Array) -> Array:
        """(time, actuator): the commands' departure from the centre, at a size that is a fair first guess."""


class ExpectedInterval(NamedTuple):
    """The 95% interval that a fit to a signal would report for a parameter."""

    value: float
    half_width: float
    relative: float
    """The half-width over the value; over the typical size, for a parameter that is 0 or may be negative."""


def expected_intervals(
    rehearsal: Rehearsal, commands: Array, motion: Motion, caution: float = 0.0
) -> dict[str, ExpectedInterval]:
    """By fitted parameter. `caution` is as for `Rehearsal.half_widths`."""
    space = rehearsal.experiment.space
    if not len(space):
        return {}
    values = space.at(space.start)
    half_widths = rehearsal.half_widths(commands, motion, caution)
    intervals = {}
    for (name, parameter), half_width in zip(space.parameters.items(), half_widths, strict=True):
        if not parameter.entry.fitted or not half_width:
            continue
        value = values[name]
        never_negative = parameter.about.limits[0] >= 0
        size = value if never_negative and value > 0 else parameter.about.typical
        intervals[name] = ExpectedInterval(value, float(half_width), float(half_width / size))
    return intervals


def optimized_signal(rehearsal: Rehearsal, band: shapes.Band, random: np.random.Generator) -> Sized:
    """The most informative signal that was found, as large as the limits allow."""
    if not len(rehearsal.experiment.space):
        raise InputError("params.yaml fits no parameter, so there is nothing to optimize for. Add one.")
    families: list[Family] = [Tones(len(rehearsal.hold), band)]
    if Pulses.suits(rehearsal):
        families.append(Pulses(rehearsal, band))
    if Manoeuvres.suits(rehearsal):
        families.append(Manoeuvres(len(rehearsal.hold), band))
    searches = [_Search(rehearsal, family, random) for family in families]
    for round_index in range(_ROUNDS):
        progress.say(f"optimizing: round {round_index + 1} of {_ROUNDS}")
        for search in searches:
            search.advance(round_index)
        if round_index + 1 >= _ROUNDS_FOR_ALL:
            searches = [min(searches, key=lambda search: search.best_cost)]

    [winner] = searches
    shape = winner.family.shape(rehearsal.time, winner.best_genes)
    return size_for_all(rehearsal, shape, _FINAL_SIZING_ROUNDS, start=winner.best_amplitudes)


class _Search:
    """The search within one family. A design's cost is Σ min(r, 1)^6, over its parameters' relative intervals r."""

    def __init__(self, rehearsal: Rehearsal, family: Family, random: np.random.Generator) -> None:
        self.family = family
        self._random = random
        self._rehearsal = rehearsal.shortened(_SEARCH_PERIODS * family.period)
        self._candidates = family.starts(_FIRST_CANDIDATES, random)
        self.best_cost = np.inf
        self.best_genes = self._candidates[0]
        self.best_amplitudes = np.ones(len(rehearsal.hold))

    def advance(self, round_index: int) -> None:
        """Try the candidates. The next ones are each actuator's best genes, and variations of those."""
        first, *others = self._candidates
        tried = [self._try(first)]  # alone, since it settles the Jacobian's stride for all
        tried += self._rehearsal.experiment.plants.map(self._try, others)
        for genes, (cost, amplitudes, _) in zip(self._candidates, tried, strict=True):
            if cost < self.best_cost:
                self.best_cost, self.best_genes, self.best_amplitudes = cost, genes, amplitudes
        costs = [by_actuator for *_, by_actuator in tried]
        best_by_actuator = np.argmin(costs, axis=0)
        parent = self._candidates[best_by_actuator, np.arange(len(best_by_actuator))]
        noise = self._random.normal(size=(_CANDIDATES - 1, *parent.shape))
        variations = noise * self.family.steps * _STEP_DECAY**round_index
        self._candidates = np.concatenate([parent[None], parent + variations])

    def _try(self, genes: Array) -> tuple[float, Array, Array]:
        """A design's cost, its amplitudes, and each actuator's part of the cost."""
        rehearsal = self._rehearsal
        shape = self.family.shape(rehearsal.time, genes)
        sized = find_amplitudes(rehearsal, shape, _CANDIDATE_SIZING_ROUNDS, start=np.ones(len(genes)))
        intervals = expected_intervals(rehearsal, sized.commands, sized.motion, _CAUTION)
        relative = np.array([min(interval.relative, _UNDETERMINED) for interval in intervals.values()])
        cost_by_parameter = relative**_POWER
        by_actuator = _responsibilities(rehearsal, list(intervals)) @ cost_by_parameter
        return float(cost_by_parameter.sum()), sized.amplitudes, by_actuator


def _responsibilities(rehearsal: Rehearsal, names: list[str]) -> Array:
    """(actuator, parameter): whether the actuator moves a body that the parameter acts on.

    A parameter that no actuator has goes to all of them, and an actuator that has no parameter takes them all.
    """
    source = rehearsal.experiment.source
    moved_bodies = [set(Actuator().bodies(source, i) or ()) for i in range(source.model.nactuator)]
    responsible = np.zeros((len(moved_bodies), len(names)), bool)
    for column, name in enumerate(names):
        if entry := rehearsal.experiment.catalogue.entries.get(name):
            acted_on = entry.kind.bodies(source, entry.id) or ()
            responsible[:, column] = [not bodies.isdisjoint(acted_on) for bodies in moved_bodies]
    responsible[:, ~responsible.any(axis=0)] = True
    responsible[~responsible.any(axis=1), :] = True
    return responsible
