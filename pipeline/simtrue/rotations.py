"""Quaternions (w, x, y, z) over any leading axes.

SciPy's `Rotation` is slower at products, and refuses the zeros of padding and the NaNs of a rollout that diverged.
"""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array

_TINY = 1e-300
"""Keeps 0 / 0 out of the rotation by no angle."""


def multiply(a: Array, b: Array) -> Array:
    """Hamilton's product: (a_w b_w - a_v · b_v, a_w b_v + b_w a_v + a_v × b_v)."""
    a_w, a_v = _parts(a)
    b_w, b_v = _parts(b)
    w = a_w * b_w - np.sum(a_v * b_v, axis=-1, keepdims=True)
    v = a_w * b_v + b_w * a_v + np.cross(a_v, b_v)
    return np.concatenate([w, v], axis=-1)


def inverse(q: Array) -> Array:
    """The opposite rotation, which is the conjugate."""
    return q * np.array([1.0, -1.0, -1.0, -1.0])


def exp(vector: Array) -> Array:
    """The rotation about `vector` (..., 3) by its length θ: (cos(θ/2), sin(θ/2) vector / θ)."""
    half_angle = np.linalg.norm(vector, axis=-1, keepdims=True) / 2
    v = vector / 2 * np.sinc(half_angle / np.pi)
    return np.concatenate([np.cos(half_angle), v], axis=-1)


def difference(a: Array, b: Array) -> Array:
    """The shortest rotation vector that turns `b` into `a`, in b's frame: log(b⁻¹ a).

    The quaternions' signs and lengths do not matter.
    """
    relative = multiply(inverse(b), a)
    shorter_way = np.where(relative[..., :1] < 0, -relative, relative)
    w, v = _parts(shorter_way)
    length = np.linalg.norm(v, axis=-1, keepdims=True)
    angle = 2 * np.arctan2(length, w)
    return np.asarray(v * (angle / np.maximum(length, _TINY)))


def rotate(q: Array, vector: Array) -> Array:
    """`vector` (..., 3) turned by the unit quaternion (w, v): vector + w t + v × t, with t = 2 v × vector."""
    w, v = _parts(q)
    t = 2 * np.cross(v, vector)
    return np.asarray(vector + w * t + np.cross(v, t))


def _parts(q: Array) -> tuple[Array, Array]:
    """The scalar part (..., 1) and the vector part (..., 3)."""
    return q[..., :1], q[..., 1:]
