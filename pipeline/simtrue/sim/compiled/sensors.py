"""The sensors that are fixed to a link: a pose, a velocity or an acceleration. The formulas are MuJoCo's.

Each takes the link's `Motion`, its spatial acceleration, and the sensor's frame in the link's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from simtrue.arrays import Array
from simtrue.sim.compiled.bodies import Frame, Motion, composed, cross
from simtrue.sim.compiled.scalars import Number, sqrt, where


def position(link: Motion, _acceleration: Array, mount: Frame) -> Array:
    return composed(link.frame, mount).origin


def orientation(link: Motion, _acceleration: Array, mount: Frame) -> Array:
    """The quaternion q or -q: the row of 4 q qᵀ with the largest diagonal entry, normalized (Shepperd, 1978)."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = composed(link.frame, mount).rotation
    rows = [
        [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
        [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
        [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
        [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
    ]
    best, largest = rows[0], rows[0][0]
    for k, row in enumerate(rows[1:], 1):
        is_larger = row[k] > largest
        best = [where(is_larger, new, old) for new, old in zip(row, best, strict=True)]
        largest = where(is_larger, row[k], largest)
    return np.array(best) * (0.5 / sqrt(largest))


def linear_velocity(link: Motion, _acceleration: Array, mount: Frame) -> Array:
    """v + ω × p, in the world's axes."""
    return np.asarray(link.velocity[3:] + cross(link.velocity[:3], composed(link.frame, mount).origin))


def angular_velocity(link: Motion, _acceleration: Array, _mount: Frame) -> Array:
    return link.velocity[:3]


def gyro(link: Motion, _acceleration: Array, mount: Frame) -> Array:
    return np.asarray(link.velocity[:3] @ composed(link.frame, mount).rotation)


def velocimeter(link: Motion, acceleration: Array, mount: Frame) -> Array:
    return np.asarray(linear_velocity(link, acceleration, mount) @ composed(link.frame, mount).rotation)


def accelerometer(link: Motion, acceleration: Array, mount: Frame) -> Array:
    """a + α × p + ω × (v + ω × p), in its own axes. The world accelerates against gravity."""
    rotation, origin = composed(link.frame, mount)
    centripetal = cross(link.velocity[:3], linear_velocity(link, acceleration, mount))
    return np.asarray((acceleration[3:] + cross(acceleration[:3], origin) + centripetal) @ rotation)


def accelerated(link: Motion, axes: Sequence[Array], accelerations: Sequence[Number]) -> Array:
    """The link's spatial acceleration, with those of its own joint and of the joints that carry it."""
    return np.asarray(sum((axis * own for axis, own in zip(axes, accelerations, strict=True)), link.acceleration))


ON_A_LINK: dict[str, Callable[[Motion, Array, Frame], Array]] = {
    "FRAMEPOS": position,
    "FRAMEQUAT": orientation,
    "FRAMELINVEL": linear_velocity,
    "FRAMEANGVEL": angular_velocity,
    "GYRO": gyro,
    "VELOCIMETER": velocimeter,
    "ACCELEROMETER": accelerometer,
}
OF_A_JOINT = ("JOINTPOS", "JOINTVEL", "JOINTACTFRC")
OF_AN_ACTUATOR = ("ACTUATORPOS", "ACTUATORVEL", "ACTUATORFRC")
