"""Covering the error that the model lacks by wider parameters: all alike first, and then joint by joint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.predict.bands import Band
from simtrue.problem.owners import own_channels
from simtrue.ranges.folds import CrossValidatedBands

MAX_WIDENING = 4.0
"""The samples then spread up to four times as far as the residuals. What is still outside, no parameter expresses."""
_LEAST_WIDENING = 0.1
"""Less than this hardly shows beside the other sources of a range."""
_SHORTFALL_WITHOUT_WIDENING = 0.02
"""A coverage this near to the target needs no widening at all. It is itself measured from a few dozen samples."""
_COVERAGE_RESOLUTION = 0.01
"""A smaller shortfall from the target, or a smaller gain from doubling the widening, is not worth wider ranges."""
TIE = 0.02
"""In the logarithm of the CRPS. Chance in the draws makes about half of that."""
_LADDER = (0.0, 0.5, 1.0, 2.0)
"""The widenings that are compared, for as long as they forecast as well as the best."""
_JOINT_STEPS = (2.0, 2.0, 1.5)
"""The factors by which the widening of a joint that falls short is raised, one after another."""


@dataclass(frozen=True)
class Mix:
    """One way to cover the error, and the band that it gives."""

    usual: float
    """The widening of most coordinates."""
    widening: Array
    """(coordinate,)"""
    band: Band
    torques: dict[str, float] = field(default_factory=dict)
    """The random torques' parameters."""


def alike(bands: CrossValidatedBands, target: float) -> Mix:
    """A widening at which draws diverge is halved until they do not, or until nothing is left of it."""
    widening, _ = least_widening(lambda each: bands.band(each).coverage, target)
    while widening and bands.band(widening).diverged.any():
        widening = widening / 2 if widening > _LEAST_WIDENING else 0.0
    return Mix(widening, np.full(len(bands.experiment.space), widening), bands.band(widening))


def least_widening(coverage_at: Callable[[float], float], target: float) -> tuple[float, float]:
    """The widening, and the coverage that was measured at it.

    Bracket the target by doubling, then interpolate. Widening that buys next to nothing is not taken.
    Coverage saturates, so a chord overshoots, and a second one is drawn through the point that the first gives.
    """
    if coverage_at(0.0) >= target - _SHORTFALL_WITHOUT_WIDENING:
        return 0.0, coverage_at(0.0)
    low = 0.0
    high = 1.0
    while coverage_at(high) < target - _COVERAGE_RESOLUTION:
        if high >= MAX_WIDENING or coverage_at(2 * high) < coverage_at(high) + _COVERAGE_RESOLUTION:
            return high, coverage_at(high)
        low = high
        high = 2 * high
    widening = float(np.interp(target, [coverage_at(low), coverage_at(high)], [low, high]))
    if coverage_at(widening) > target + _COVERAGE_RESOLUTION:
        widening = float(np.interp(target, [coverage_at(low), coverage_at(widening)], [low, widening]))
    return widening, coverage_at(widening)


def by_joint(bands: CrossValidatedBands, target: float) -> Mix:
    """For a model that leaves an error: the best widening for all, and then more for each joint that gains by it."""
    enough, _ = least_widening(lambda each: bands.band(each).coverage, target)
    mixes: list[Mix] = []
    for widening in sorted({*_LADDER, enough}):
        mixes.append(Mix(widening, np.full(len(bands.experiment.space), widening), bands.band(widening)))
        if widening >= enough and widest_of_the_best(bands, mixes, target) is not mixes[-1]:
            break
    return for_short_joints(bands, widest_of_the_best(bands, mixes, target), target)


def widest_of_the_best(bands: CrossValidatedBands, mixes: list[Mix], target: float) -> Mix:
    """Of those that forecast alike, the last. Wider parameters also reach motions that no log has."""
    losses = np.array([bands.loss(mix.band, target) for mix in mixes])
    return mixes[np.flatnonzero(losses <= losses.min() + TIE)[-1] if np.isfinite(losses).any() else 0]


def for_short_joints(bands: CrossValidatedBands, mix: Mix, target: float) -> Mix:
    """Raise the widening of each joint that falls short, for as long as that lowers its loss."""
    owns = own_channels(bands.experiment) @ bands.channels.T  # (coordinate, joint)
    owns &= owns.sum(axis=1, keepdims=True) == 1  # a shared value is widened for all or for none
    hopeful = owns.any(axis=0)
    for factor in _JOINT_STEPS if len(bands.joints) > 1 else ():
        short = hopeful & (bands.by_joint(np.maximum(target - mix.band.inside, 0)) > _COVERAGE_RESOLUTION)
        if not short.any():
            break
        wider = np.where(owns @ short, np.clip(factor * mix.widening, 1, 2 * MAX_WIDENING), mix.widening)
        band = bands.band(wider, mix.torques)
        if band.diverged.any():
            break
        gains = short & (bands.by_joint(bands.losses(band, target) - bands.losses(mix.band, target)) < 0)
        hopeful &= gains | ~short
        if gains.any():
            kept = np.where(owns @ gains, wider, mix.widening)
            band = band if np.array_equal(kept, wider) else bands.band(kept, mix.torques)
            mix = replace(mix, widening=kept, band=band)
    return mix
