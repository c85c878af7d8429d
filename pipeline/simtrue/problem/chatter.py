"""Finite differences of a simulation that chatters, as a stiff servo does that keeps meeting its force limit.

Any change of a value, however small, then scrambles the residuals by about the same amount. A difference shows the
slope only if it stands well clear of that floor. Each coordinate gets the shortest step that does, after Moré and
Wild (2012).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.space import STEP

if TYPE_CHECKING:
    from simtrue.problem.setup import Setup

_LONGER = 1000
"""Times the usual step: a thousandth of a scale, over which a sound model is linear."""
_ROUGH = 3.0
"""Dry friction and sound contacts give a roughness of about 1, and chatter tens to hundreds."""
_SIZES = np.array([0.01, 0.04, 0.15, 0.6, 2.5])
"""The steps that are tried, in scales."""
_CLEAR = 3.0
"""A change this many times the floor has a slope that is right to a twentieth."""


def chatters(setup: Setup, point: Array) -> bool:
    """Whether, in the usual window, the residuals are far steeper over the usual step h than over a longer one.

        roughness = ‖r(u + h) - r(u)‖ / ( ‖r(u + n h) - r(u)‖ / n )

    That is 1 where they are smooth, and n where any change scrambles them alike.
    """
    near, far = _changes(setup, point, np.array([_least_move(setup, point), _least_move(setup, point, _LONGER)]))
    felt = far > 0
    return bool(felt.any() and np.median(_LONGER * near[felt] / far[felt]) > _ROUGH)


def clear_steps(setup: Setup, point: Array) -> Array:
    """(coordinate,): the shortest steps whose effect stands clear of the floor, or else the longest."""
    count = len(point)
    steps = np.array([setup.space.inward(point, np.full(count, size)) for size in _SIZES])
    moves = np.vstack([_least_move(setup, point), *map(np.diag, steps)])
    floor, *changes = np.linalg.norm(_changes(setup, point, moves), axis=1)
    is_clear = np.reshape(changes, steps.shape) > _CLEAR * floor
    is_clear[-1] = True
    return np.asarray(steps[is_clear.argmax(axis=0), range(count)])


def _least_move(setup: Setup, point: Array, times: float = 1.0) -> Array:
    """Of all coordinates at once."""
    return setup.space.inward(point, np.full(len(point), times * STEP))


def _changes(setup: Setup, point: Array, moves: Array) -> Array:
    """(move, window): the size of the change in the first pack's residuals, or 0 where a rollout diverged."""
    pack = setup.packs[0]
    values = setup.space.values(np.vstack([point + moves, point]))
    starts = np.repeat(setup.guesses[None, pack.ids], len(moves) + 1, axis=0)
    changes, failed = setup.predictor.differences(pack, values, starts, 1, is_exact=True)
    spreads = setup.predictor.channels.spreads
    weights = setup.weights(0) / np.where(spreads > 0, spreads, np.inf) ** 2
    sizes = np.sqrt(np.sum(weights * changes[:-1] ** 2, axis=(2, 3)))
    return np.where(failed[:-1] | failed[-1], 0.0, sizes)
