"""What is known of a stretch of walking before any fit. The `align` stage stores it with the stretch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.cells import CELL, ROW, TAPS, smoothed
from simtrue.logs.walks.feet import Foot
from simtrue.logs.walks.tree import Motion, Tree


@dataclass(frozen=True)
class Kinematics:
    """The first axis of each array is the cells. Vectors are in the base's axes."""

    start: float
    """The first cell's, in seconds since the log began."""
    positions: Array
    speeds: Array
    accelerations: Array
    """These three are the joints'."""
    spin: Array
    base_acceleration: Array
    """Angular and then linear, with gravity's share as an accelerometer at the base's origin would read it."""
    axes: Array
    """The base's, in the world."""

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def time(self) -> Array:
        """Of each cell's middle."""
        return self.start + CELL * (np.arange(len(self)) + 0.5)

    def directions(self, ahead: Array | float = 0.0) -> Array:
        """The sign of each joint's speed, so many seconds `ahead`. It is the mean over what the noise leaves open."""
        speeds = self.speeds + ahead * self.accelerations
        jitter = speeds - smoothed(speeds, 2 * CELL)
        noise = 2 * np.sqrt(smoothed(jitter**2, ROW))
        return np.asarray(np.tanh(speeds / np.maximum(noise, np.finfo(float).eps)))

    def motions(self, tree: Tree) -> dict[int, Motion]:
        base = Motion(np.hstack([self.spin, 0 * self.spin]), self.base_acceleration)
        return tree.motions(base, self.speeds, self.accelerations, tree.bodies)


@dataclass(frozen=True)
class Stance:
    """The first axis of each array is the cells, and the second the feet where they differ."""

    feet: tuple[Foot, ...]
    up: Array
    """The floor's normal, in the base's axes."""
    swing: Array
    """Above 0 only where the foot is surely in the air."""
    sliding: Array
    """Above 0 only where it surely slides under load."""
    forces: Array
    """Roughly the ground's on it, in the base's axes, on the scale of the model's masses."""
    moments: Array
    """Likewise, about its lowest point."""
    height: Array
    """The base's, above the feet that carry it."""
    velocity: Array
    """The base's, in the world."""
    is_calm: Array
    """False where something else pushes, so that the forces are wrong."""

    @property
    def split_forces(self) -> tuple[Array, Array]:
        """Their sizes across the floor, and along it."""
        normal = np.sum(self.forces * self.up[:, None], axis=2)
        return normal, np.linalg.norm(self.forces - normal[..., None] * self.up[:, None], axis=2)


@dataclass(frozen=True, eq=False)
class Walk:
    kinematics: Kinematics
    stance: Stance
    sigmas: Array
    """(cell, degree of freedom): the expected error of the base's accelerations and of the joints' torques."""
    accelerometer: str
    gyro: str
    """The sensors' names; empty if the IMU logged none."""
    imu: str
    """The name of the accelerometer's site, or else of the orientation's; empty if that has none."""
    targets: dict[str, Array]
    """By channel of the balance: its value at each row, or NaN. Those of the degrees of freedom come first."""

    @property
    def time(self) -> Array:
        """Of each row's middle."""
        rows = len(next(iter(self.targets.values())))
        return self.kinematics.start + CELL * TAPS / 2 + ROW * np.arange(rows)

    def row_at(self, time: float) -> int:
        return round((time - self.kinematics.start - CELL * TAPS / 2) / ROW)
