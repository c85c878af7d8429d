"""Cutting from the ranges the robots that the logs rule out.

The law rests on a quadratic, which says nothing far from the estimate: a servo with half its speed limit may follow the
logs, and one with a third may not move with them at all. So each end of a range that lies far out is replayed on the
fit data, with the other values moving along as the law has them, and so are draws. An end that follows the logs much
worse than the band allows goes halfway back, and is tried again. No cut takes what the data itself allows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.manifest.distribution import Distribution
from simtrue.predict.bands import Band, errors_of
from simtrue.predict.forecast import Forecast
from simtrue.ranges.reach import Reach

_WIDTHS = 1.5
"""The RMS error that a draw may have, in RMS widths of the band. If one value made the whole band, a draw at the end
of its range would have 0.8."""
_FAR = 2.0
"""The factor on a size beyond which the quadratic is not trusted."""
_ROUNDS = 4
_DRAWS = 32


def without_ruled_out(law: Distribution, reach: Reach, forecast: Forecast, band: Band) -> Distribution:
    """`band` is the law's, on that forecast."""
    allowed = _allowed_errors(forecast, band)
    far = _far_ends(law, reach)
    for attempt in range(_ROUNDS):
        if not far.any():
            break
        progress.say("ranges: replaying their ends")
        x = np.vstack([_at_ends(law, far), _draws(law, _DRAWS if attempt == 0 else 0)])
        draws = law.physical(dict(zip(law.names, law.natural(x).T, strict=True)))
        is_ruled_out = np.asarray((errors_of(forecast, draws) > allowed).any(axis=1))
        blamed = np.zeros_like(far)
        blamed[far] = is_ruled_out[: far.sum()]
        for draw in x[far.sum() :][is_ruled_out[far.sum() :]]:
            shares = _shares_of_the_way(law, draw) * far
            blamed |= (shares == shares.max()) & far
        law = _cut(law, reach, blamed)
        far = blamed & _far_ends(law, reach)
    return law


def _allowed_errors(forecast: Forecast, band: Band) -> Array:
    """(channel,). A channel that is held tightly may err by as much as a usual one of its unit."""
    widths = np.zeros(len(band.width))
    for column in np.flatnonzero(np.isfinite(band.width)):
        widths[column] = np.sqrt(np.mean(np.diff(band.ends(int(column)), axis=0) ** 2))
    widths = np.maximum(widths, forecast.experiment.outputs.usual_spread(widths))
    return np.asarray(np.sqrt(np.nan_to_num(forecast.mean_squares()) + (_WIDTHS * widths) ** 2))


def _far_ends(law: Distribution, reach: Reach) -> Array:
    """(low or high, parameter): those that lie far out, and beyond what the data allows."""
    is_far = np.array([_FAR * law.low < law.values, law.high > _FAR * law.values]) & (reach.is_size | reach.is_limit)
    is_far[0] |= reach.is_limit  # it does nothing until it binds, however near that is
    return np.asarray(is_far & [law.low < reach.allowed[0], law.high > reach.allowed[1]] & law.factors.any(axis=1))


def _at_ends(law: Distribution, ends: Array) -> Array:
    """(end, parameter), in the law's coordinates: the mean of the normal, given that value at that end."""
    linear = law.linear
    _, rows = np.nonzero(ends)
    covariances = linear.factors[rows] @ linear.factors.T
    moves = (np.array([linear.low, linear.high]) - linear.values)[ends] / covariances[np.arange(len(rows)), rows]
    return np.asarray(np.clip(linear.values + moves[:, None] * covariances, linear.low, linear.high))


def _draws(law: Distribution, count: int) -> Array:
    draws = replace(law, uniform=()).sample(count, np.random.default_rng(3))
    return law.coordinates(np.column_stack([draws[name] for name in law.names]))


def _shares_of_the_way(law: Distribution, draw: Array) -> Array:
    """(low or high, parameter): from the value to that end."""
    linear = law.linear
    room = np.array([linear.low, linear.high]) - linear.values
    return np.asarray(np.divide(draw - linear.values, room, out=np.zeros(room.shape), where=room != 0))


def _cut(law: Distribution, reach: Reach, ends: Array) -> Distribution:
    linear = law.linear
    low, high = law.natural((np.array([linear.low, linear.high]) + linear.values) / 2)
    low = np.where(ends[0], np.minimum(low, reach.allowed[0]), law.low)
    high = np.where(ends[1], np.maximum(high, reach.allowed[1]), law.high)
    return replace(law, low=low, high=high)
