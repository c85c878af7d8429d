"""What a walker's encoders alone say of its feet. It needs neither the commands nor the IMU, so it can check both."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.logs.mistakes.grid import Grid, delayed, evenly
from simtrue.logs.walks.detection import has_legs
from simtrue.logs.walks.feet import feet_of
from simtrue.logs.walks.tree import Tree

_POSES = 300
"""In which the feet are looked for."""
_STANDS = 0.25
"""A quantile of a foot's heights. In any gait it is down for longer than that."""
_CLEAR = 0.05
"""Of the base's height: how far a foot in the air is above the lowest, allowing for a base that rocks."""


@dataclass(frozen=True)
class Legs:
    up: Array
    """The vertical in the base's axes, as the model stands."""
    feet: Array
    """(point, foot, 3): their lowest points, in the base's axes."""
    joints: list[list[int]]
    """The ids of those between the base and each foot."""

    @cached_property
    def lifts(self) -> Array:
        """(point, foot): each one's height above where it usually stands, over the base's height."""
        heights = self.feet @ self.up
        standing = np.nanquantile(heights, _STANDS, axis=0)
        return np.asarray((heights - standing) / np.abs(standing).max())

    def stand(self, feet: Array) -> Array:
        """At each point: whether none of these feet, (point, any number), is clear of the lowest."""
        return np.asarray(np.take_along_axis(self.lifts, feet, axis=1).max(axis=1) < self.lifts.min(axis=1) + _CLEAR)

    def is_in_the_air(self, joint: int) -> Array:
        """At each point: whether all the feet below the joint are, and a point to either side."""
        own = self.lifts[:, [joint in leg for leg in self.joints]]
        is_clear = own.min(axis=1, initial=np.inf) > self.lifts.min(axis=1) + _CLEAR
        return np.asarray(is_clear & delayed(is_clear, 1) & delayed(is_clear, -1))


@lru_cache(maxsize=1)
def legs_of(grid: Grid) -> Legs | None:
    """None unless the robot floats on two feet or more, with every joint logged."""
    source = grid.source
    model = source.model
    if not has_legs(source) or len(grid.joints) != model.njnt - 1:
        return None
    positions = grid.table(joint.position for joint in grid.joints)
    is_known = np.isfinite(positions).all(axis=1)
    if not is_known.any():
        return None
    up = rotations.rotate(rotations.inverse(model.qpos0[3:7]), np.array([0.0, 0.0, 1.0]))
    poses = evenly(positions[is_known], _POSES)
    feet = feet_of(source, Tree(model, poses), np.tile(up, (len(poses), 1)))
    if len(feet) < 2:
        return None
    tree = Tree(model, np.nan_to_num(positions))
    points = np.stack([foot.lowest(tree, np.tile(up, (grid.length, 1))) for foot in feet], axis=1)
    points[~is_known] = np.nan
    return Legs(up, points, [[joint + 1 for joint in tree.joints_above(foot.body)] for foot in feet])
