"""Designing a multisine by Fisher information.

A joint's parameters are mostly told by its own motion. So all actuators try new tones in the same simulation, and
each keeps those that served its own parameters best; the signal as a whole is judged by all parameters.

Dry and viscous friction look alike at any one speed. So the two fast tones swell into bursts, which tell damping and
inertia, and between them the slow tone keeps the joint creeping, which tells dry friction.
"""

from __future__ import annotations

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.excite import shapes
from simtrue.excite.rehearsal import Motion, Rehearsal
from simtrue.excite.sizing import sized
from simtrue.model.catalogue.actuator import Actuator

_ROUNDS, _TRIES = 14, 8
_BURST_PERIOD = 2.5
"""Seconds."""
_SEARCH_SECONDS = 7.5
"""A multisine is the same throughout, so its start is enough to compare designs by."""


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
    count, limits, brief = len(rehearsal.hold), np.log(band), rehearsal.shortened(_SEARCH_SECONDS)
    best: tuple[float, Array, Array | None] = (np.inf, np.zeros((count, 10)), None)

    def shape(time: Array, genes: Array) -> Array:
        """Per actuator: the logarithms of three frequencies, their weights and the bursts' sharpness; then phases."""
        harmonics = np.round(np.exp(genes[:, :3]) * 2 * _BURST_PERIOD)  # so every burst comes equally near the limits
        hertz = np.clip(harmonics / (2 * _BURST_PERIOD), *band)
        waves = np.sin(2 * np.pi * (hertz * time[:, None, None] + genes[:, 7:]))
        waves[..., :2] *= np.exp(-np.exp(genes[:, 6:7]) * np.cos(np.pi * time / _BURST_PERIOD)[:, None, None] ** 2)
        return np.asarray(shapes.mixed(waves, np.exp(genes[:, 3:6])) * shapes.soft(time))

    def costs(genes: Array) -> Array:
        """Per actuator."""
        nonlocal best
        genes[:, :3] = np.clip(genes[:, :3], *limits)
        sizes, motion = sized(brief, shape(brief.time, genes), None, 3)
        found = expected(brief, brief.hold + shape(brief.time, genes) * sizes, motion, caution=2.0)
        powers = np.array([min(entry[2], 1.0) for entry in found.values()]) ** 6  # a maximum that sees the runners-up
        best = min(best, (float(powers.sum()), genes, sizes), key=lambda candidate: candidate[0])
        return np.asarray(_answerable(brief, list(found)) @ powers)

    genes, own = best[1], np.arange(count)
    for round_ in range(_ROUNDS):
        progress.say(f"optimizing: round {round_ + 1} of {_ROUNDS}")
        if round_:
            steps = random.normal(size=(_TRIES - 1, count, 10)) * np.repeat([0.25, 0.7, 0.1], [3, 4, 3]) * 0.92**round_
            tried = np.concatenate([genes[None], genes + steps])
        else:  # a main tone anywhere in the band, one that beats against it to vary the speed, and a slow one
            main = np.linspace(limits[0], limits[1], 2 * _TRIES)[:, None, None] + random.normal(
                0, 0.05, (2 * _TRIES, count, 1)
            )
            tones = np.concatenate([main, main - 0.2, np.full_like(main, limits[0])], axis=2)
            steady, bursts = [0, -0.7, -2.0, -3.0], [0, -2.0, -0.7, 1.8]
            rest = np.broadcast_to(np.array([steady, bursts] * _TRIES)[:, None], (2 * _TRIES, count, 4))
            tried = np.concatenate([tones, rest, random.random(tones.shape)], axis=2)
        genes = tried[np.argmin([costs(candidate) for candidate in tried], axis=0), own]
    costs(genes)
    final = shape(rehearsal.time, best[1])
    return np.asarray(rehearsal.hold + final * sized(rehearsal, final, best[2], 6)[0])


def _answerable(rehearsal: Rehearsal, names: list[str]) -> Array:
    """(actuator, parameter): the parameters of the bodies that an actuator moves; or everyone's, if none does."""
    source, entries = rehearsal.setup.source, rehearsal.setup.catalogue.entries
    moved = [set(Actuator().bodies(source, i) or ()) for i in range(source.model.nactuator)]
    acted_on = [set(e.kind.bodies(source, e.id) or ()) if (e := entries.get(name)) else set() for name in names]
    table = np.array([[bool(bodies & own) for own in acted_on] for bodies in moved])
    table |= ~table.any(axis=0)
    return np.asarray(table | ~table.any(axis=1, keepdims=True))
