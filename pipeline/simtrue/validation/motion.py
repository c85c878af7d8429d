"""Which windows hold motion, and not just noise.

A window's initial state is fitted, so at a standstill it explains noise by small slips. Dry friction decides where
those end, and so seems well determined by a joint that never moved. Such a window's information must not count.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.names import ParameterName
from simtrue.problem.windows import Window

_LEAST_SWING = 0.01
"""rad or m, as a standard deviation. It is far above an encoder's noise, and far below any step."""


def moving(windows: Sequence[Window], channels: Sequence[str], sigma: Array, parameters: Sequence[str]) -> Array:
    """(window, parameter): whether one of its joint's channels moves; or any channel, if it has none of its own.

    A channel's variance is that of its motion plus σ². It moves if the motion's is the greater.
    """
    if windows and windows[0].segment.walk:
        return _walking(windows, parameters)
    moves = np.zeros((len(windows), len(channels)), bool)
    for w, window in enumerate(windows):
        variance = np.ma.masked_invalid(window.measured).var(axis=0).filled(0.0)
        moves[w] = variance - sigma**2 > sigma**2

    by_parameter = np.zeros((len(windows), len(parameters)), bool)
    for j, name in enumerate(map(ParameterName, parameters)):
        own = np.isin(channels, [f"qpos.{name.element}", f"qvel.{name.element}"])
        if name.kind != "joint" or not own.any():
            own[:] = True
        by_parameter[:, j] = moves[:, own].any(axis=1)
    return by_parameter


def _walking(windows: Sequence[Window], parameters: Sequence[str]) -> Array:
    """A robot that stands shows nothing: dry friction then bears an unknown share of its weight."""
    steps = []
    for window in windows:
        assert window.segment.walk
        kinematics = window.segment.walk.kinematics
        is_inside = (kinematics.time >= window.start) & (kinematics.time <= window.start + window.duration)
        steps.append(kinematics.positions[is_inside].std(axis=0).max() > _LEAST_SWING)
    return np.outer(steps, np.ones(len(parameters), bool))
