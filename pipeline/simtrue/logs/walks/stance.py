"""Which feet are in the air, and which slide. Both are said only where they are sure: a doubt costs data, not truth."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.cells import CELL, smoothed, well_inside
from simtrue.logs.walks.tree import turned
from simtrue.logs.walks.walk import Kinematics

UNLOADED = 0.08
"""Of the robot's weight. A rough estimate of a free foot's force is off by less."""
LOADED = 0.15
"""Likewise, the least at which a force's direction means something."""
FORCE_SMOOTHING = 0.02
"""Seconds to each side."""
_CLEAR = 0.02
"""Of the base's height: how far a foot in the air is above those that stand."""
_RAMP = 0.03
"""Seconds over which a weight rises. A sudden one would let the noise of the accelerations into the rows."""
_SLIDES = 0.12
"""A Froude number: the share of √(g × the base's height). That is 0.2 m/s on a small quadruped. Soft soles creep, and
odometry errs, by up to half of it."""

_ACCELERATION_ERROR = 0.1
"""m/s per √s, from the accelerometer's noise and bias and the orientation's error."""
_ODOMETRY_ERROR = 0.03
"""m/s, of a foot that stands, in one cell."""
_REWEIGHTINGS = 5


def floor_normal(kinematics: Kinematics, points: Array, loads: Array) -> Array:
    """(cell, 3), in the base's axes, from the feet that stand together. `points` are their lowest, as (cell, foot, 3).

    Their heights differ by the floor's slope, which is fixed in the world, and by the IMU's misalignment, which is
    fixed on the robot. Steps and bumps average out.
    """
    stands = loads > LOADED
    centre = np.sum(points * stands[..., None], axis=1) / np.maximum(stands.sum(axis=1), 1)[:, None]
    in_base = (points - centre[:, None]) * stands[..., None]
    in_world = in_base @ kinematics.axes.mT
    table = np.concatenate([in_world[..., :2], in_base[..., :2]], axis=2).reshape(-1, 4)

    products = table.T @ table
    ridge = 1e-3 * np.trace(products) + np.finfo(float).eps  # a biped's feet lie on a line, and a robot may not turn
    slopes = np.linalg.solve(products + ridge * np.eye(4), table.T @ in_world[..., 2].ravel())
    normal = np.array([-slopes[0], -slopes[1], 1.0]) @ kinematics.axes - [slopes[2], slopes[3], 0.0]
    return np.asarray(normal / np.linalg.norm(normal, axis=1, keepdims=True))


def swing_of(heights: Array, is_unloaded: Array, period: float) -> Array:
    """(cell, foot), from the heights of the feet under the base. A slow log blurs a landing over its `period`."""
    standing = np.where(is_unloaded, -np.inf, heights).max(axis=1)
    floor = np.where(np.isfinite(standing), standing, heights.min(axis=1))
    is_clear = heights > floor[:, None] + _CLEAR * abs(np.median(floor))
    return well_inside(is_unloaded & is_clear, max(period, 2 * CELL), _RAMP)


def sliding_of(speeds: Array, loads: Array, stature: float, gravity: float, period: float) -> Array:
    """(cell, foot), from their speeds along the floor. A foot that lands seems loaded a little before it stops."""
    is_fast = smoothed(speeds, 2 * CELL) > _SLIDES * np.sqrt(gravity * stature)
    return well_inside(is_fast & (loads > LOADED), FORCE_SMOOTHING + period / 2, _RAMP / 2)


def odometry(relative: Array, loads: Array, acceleration: Array | None) -> Array:
    """(cell, 3): the base's velocity v, in the world. `relative` is each foot's velocity u against it.

    It minimises Σ ‖Δv - a Δt‖² / σₐ² Δt + Σ w ‖v + u‖² / σᵤ². A foot's weight w is its share of the load, and falls
    with its speed as under Cauchy's loss, so that one which slides does not count. Without a, v follows the feet.
    """
    from scipy.linalg import solveh_banded  # slow to import

    stiffness = 1 / (_ACCELERATION_ERROR**2 * CELL)
    tolerance = _ODOMETRY_ERROR
    if acceleration is None:
        stiffness, acceleration, tolerance = 1 / _ODOMETRY_ERROR**2, 0 * relative[:, 0], 10 * _ODOMETRY_ERROR
    steps = np.pad(CELL * (acceleration[1:] + acceleration[:-1]) / 2, [(1, 1), (0, 0)])
    neighbours = np.pad(np.full(len(loads) - 2, 2.0), 1, constant_values=1.0)

    shares = np.clip(loads - UNLOADED, 1e-6, None) / _ODOMETRY_ERROR**2
    weights = shares
    for _ in range(_REWEIGHTINGS):
        bands = [stiffness * neighbours + weights.sum(axis=1), np.full(len(loads), -stiffness)]
        right = -stiffness * np.diff(steps, axis=0) - np.einsum("nf,nfi->ni", weights, relative)
        velocity = solveh_banded(bands, right, lower=True)
        weights = shares / (1 + np.sum((velocity[:, None] + relative) ** 2, axis=2) / tolerance**2)
    return np.asarray(velocity)


def world_acceleration(kinematics: Kinematics, gravity: Array) -> Array:
    """Less its mean over a few strides, which is the sensors' bias."""
    acceleration = turned(kinematics.axes, kinematics.base_acceleration[:, 3:]) + gravity
    return np.asarray(acceleration - acceleration.mean(axis=0))
