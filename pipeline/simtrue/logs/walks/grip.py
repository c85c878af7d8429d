"""What the feet's forces say of their friction before any fit: how much they had at least, and whether they slid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.balance import SLIDING
from simtrue.logs.walks.cells import CELL
from simtrue.logs.walks.walk import Stance, Walk

_QUANTILE = 0.995
"""Of the ratios of a foot's forces along and across the floor. Noise alone puts a few above the true limit."""
_LEAST_SLIDING = 0.5
"""Seconds, of all feet together. A foot that scuffs as it lands or lifts passes for sliding now and then."""
_AT_THE_LIMIT = 0.75
"""Of the least friction. A foot that slides has no less, unless it only rolls or creeps."""


def least_friction(stances: Sequence[Stance]) -> float:
    """From the moments in which a foot bears more than the mean of its load, weighted by that load."""
    is_calm = np.concatenate([stance.is_calm for stance in stances])
    normal, along = (forces[is_calm] for forces in _forces(stances))
    is_loaded = normal >= np.sum(normal**2) / np.sum(np.abs(normal))
    return float(np.quantile(along[is_loaded] / normal[is_loaded], _QUANTILE)) if is_loaded.any() else 0.0


def slides_are_real(stances: Sequence[Stance], least: float) -> bool:
    normal, along = _forces(stances)
    sliding = np.concatenate([stance.sliding for stance in stances])
    is_enough = CELL * sliding.sum() > _LEAST_SLIDING
    return bool(is_enough and np.sum(sliding * along) > _AT_THE_LIMIT * least * np.sum(sliding * normal))


def without_slides(walk: Walk) -> Walk:
    stance = replace(walk.stance, sliding=0 * walk.stance.sliding)
    return replace(walk, stance=stance, targets=walk.targets | {SLIDING: np.nan * walk.targets[SLIDING]})


def _forces(stances: Sequence[Stance]) -> tuple[Array, Array]:
    normal, along = zip(*(stance.split_forces for stance in stances), strict=True)
    return np.concatenate(normal), np.concatenate(along)
