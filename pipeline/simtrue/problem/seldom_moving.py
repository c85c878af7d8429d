"""The noise model for channels that mostly rest, as when joints are excited one at a time.

Their σ comes from the windows in which they move: with that of a joint at rest, all its motion would be outliers.

Where their residuals are a model's error and not noise, those of one unit share σ and κ. Most of what such a channel
shows is how the other joints shake it. With a σ of its own, a fit would give up the joint that it follows worst, and
make it sluggish so that its neighbours stay still.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.noise import NEARLY_WHITE, NoiseModel

_MOVES = 0.1
"""A channel moves in a window if its spread there is this share of that in its liveliest."""
_SELDOM = 0.25
"""If it moves in a smaller share of its samples, the quantile behind σ is mostly of those at rest."""


@dataclass(frozen=True)
class SeldomMoving:
    channels: Array
    """(channel,): whether it is one."""
    counted: list[Array]
    """Per pack, the residuals that tell each channel's σ."""

    def shared(self, noise: NoiseModel, units: Sequence[str]) -> NoiseModel:
        sigma = noise.sigma.copy()
        inflation = noise.inflation.copy()
        misfit = self.channels & (inflation > NEARLY_WHITE)
        for unit in set(units):
            if (group := misfit & (np.array(units) == unit)).any():
                sigma[group] = np.sqrt(np.mean(sigma[group] ** 2))
                inflation[group] = np.mean(inflation[group])
        return NoiseModel(sigma, inflation)


def seldom_moving(measured: Sequence[Array], scored: Sequence[Array]) -> SeldomMoving:
    """From each pack's (window, row, channel)."""
    counts = [own.sum(axis=1) for own in scored]
    spreads = []
    for values, own, count in zip(measured, scored, counts, strict=True):
        mean, mean_square = (np.einsum("wrc,wrc->wc", x, own) / np.maximum(count, 1) for x in (values, values**2))
        spreads.append(np.sqrt(np.maximum(mean_square - mean**2, 0)))
    liveliest = np.concatenate(spreads).max(axis=0)
    moves = [spread >= _MOVES * liveliest for spread in spreads]

    count = np.concatenate(counts)
    seldom = np.sum(count * np.concatenate(moves), axis=0) < _SELDOM * count.sum(axis=0)
    if seldom.sum() < 2:  # one alone takes turns with no other
        return SeldomMoving(np.zeros_like(seldom), list(scored))
    return SeldomMoving(seldom, [own & (moving | ~seldom)[:, None] for own, moving in zip(scored, moves, strict=True)])
