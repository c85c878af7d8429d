"""Where to search for effects from.

A limit that the motion never reaches has no gradient, and a gear that rings at the wrong frequency has a false minimum.
So each such parameter has a few starts, and all are tried on a sample of the data.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.scan import Scan
from simtrue.identify.solvers import Effort, least_squares
from simtrue.identify.window_lengths import fit_windows, lengths
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.problem import problem_of
from simtrue.shooting.space import Space
from simtrue.shooting.windows import spanning
from simtrue.sim.effect_kinds import is_effect

_WINDOW = 0.5
"""Seconds: long enough for a wrong value to show, and short enough for a rough one to stay in phase."""
_SAMPLE = (12.0, 12)
"""Seconds in all, and the fewest windows. A limit may be reached in only a few of them."""
_ITERATIONS = 8


def from_plain_fit(experiment: Experiment, values: Mapping[str, float], plain: Estimate) -> Array | None:
    """The best of the minima that the plain fit's `values` lead to, with the effects at each of their starts."""
    if not plain.contacts:
        experiment = experiment.without_contacts()
    known = {name: value for name, value in values.items() if not is_effect(experiment.catalogue, name)}
    space = Space(experiment.space.parameters, around=known)
    if not len(space) or not plain.converged:
        return None
    if plain.nonsmooth:
        return space.start

    progress.say("identify: trying the effects from the plain fit")
    length = max(min(_WINDOW, plain.window), lengths(experiment)[0])
    windows = spanning(fit_windows(experiment, length), *_SAMPLE)
    ends = []
    for start in starts_of(space, [j for j, c in enumerate(space.coordinates) if c.moves[0] not in known]):
        problem = problem_of(experiment, windows, start).with_longest_stride(start)
        trial = least_squares.last_simulated(problem, problem.trial(start), Effort(_ITERATIONS, loose=True))
        ends.append((Scan(problem).score(trial), trial.point))
    return min(ends, key=lambda end: end[0])[1]


def starts_of(space: Space, coordinates: list[int]) -> list[Array]:
    """`space.start`, and then with these coordinates at their second starts, their third, and so on.

    A start or a prior of the user's stands.
    """
    others = {}
    for j in coordinates:
        parameter = space.parameters[space.coordinates[j].moves[0]]
        if parameter.entry.start is None and parameter.entry.prior is None:
            others[j] = parameter.about.starts[1:]
    points = [space.start]
    for k in range(max(map(len, others.values()), default=0)):
        point = space.start.copy()
        for j, starts in others.items():
            if k < len(starts):
                point[j] = (starts[k] - space.centre[j]) / space.scale[j]
        points.append(np.clip(point, space.lower, space.upper))
    return points
