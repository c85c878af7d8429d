"""Quaternions (w, x, y, z) over any leading axes."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array


def multiply(a: Array, b: Array) -> Array:
    w = a[..., :1] * b[..., :1] - np.sum(a[..., 1:] * b[..., 1:], axis=-1, keepdims=True)
    v = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])
    return np.concatenate([w, v], axis=-1)


def inverse(q: Array) -> Array:
    return q * np.array([1.0, -1.0, -1.0, -1.0])


def exp(vector: Array) -> Array:
    """The rotation about `vector` by its length."""
    half = np.linalg.norm(vector, axis=-1, keepdims=True) / 2
    return np.concatenate([np.cos(half), vector / 2 * np.sinc(half / np.pi)], axis=-1)


def difference(a: Array, b: Array) -> Array:
    """The shortest rotation vector that turns `b` into `a`, in b's frame. Signs and lengths do not matter."""
    q = multiply(inverse(b), a)
    q = np.where(q[..., :1] < 0, -q, q)
    sine = np.linalg.norm(q[..., 1:], axis=-1, keepdims=True)
    return np.asarray(q[..., 1:] * (2 * np.arctan2(sine, q[..., :1]) / np.maximum(sine, 1e-300)))


def rotate(q: Array, vector: Array) -> Array:
    twice = 2 * np.cross(q[..., 1:], vector)
    return np.asarray(vector + q[..., :1] * twice + np.cross(q[..., 1:], twice))
