"""Stops and limits that a search has lost.

On a sample that never reaches a limit, only the prior acts on it, and pulls it away from the motion. There it has no
gradient, so it could not come back once data that does reach it is fitted.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.setup import Setup
from simtrue.solve.scan import Scan


def brought_back(setup: Setup, point: Array) -> Array:
    """With each limit that the motion no longer reaches back at its start, if that follows the data better."""
    space = setup.space
    values = space.at(point)
    for j, coordinate in enumerate(space.coordinates):
        name = coordinate.moves[0]
        about = space.parameters[name].about
        if about.binds_at is None or not about.starts:
            continue
        start = about.starts[0]
        if (values[name] - about.binds_at) * (start - about.binds_at) < 0:
            moved = point.copy()
            moved[j] = np.clip((start - coordinate.centre) / coordinate.scale, space.lower[j], space.upper[j])
            scan = Scan(setup)
            before, after = scan.scores(np.array([point, moved]))
            point = moved if after < before else point
    return point
