"""Rigid bodies in a tree: recursive Newton-Euler and composite inertias, as in Featherstone (2008), chapters 5 and 6.

A link is all that moves with one joint. Its frame has its origin at the joint, and z along the axis. Spatial vectors
are (angular, linear), in the world's axes and about its origin.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.sim.compiled.scalars import Number, sin_and_cos, where

_UPPER = np.triu_indices(3)
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


class Frame(NamedTuple):
    rotation: Array
    origin: Array


class Inertia(NamedTuple):
    mass: Number
    moment: Array
    """The mass times its centre."""
    tensor: Array
    """About the origin: xx, xy, xz, yy, yz and zz."""


class Masses(NamedTuple):
    """Of one link, in its own frame."""

    inertia: Inertia
    cancelled: Number
    cancelled_moment: Array
    """The mass whose weight `gravcomp` cancels, and that times its centre."""


class Motion(NamedTuple):
    frame: Frame
    velocity: Array
    acceleration: Array
    """With no joint accelerating, and the world accelerating against gravity."""


class Load(NamedTuple):
    """Of a link, or of it and all that it carries."""

    inertia: Inertia
    force: Array
    """What that `Motion` takes."""


def of_world(gravity: Array) -> Motion:
    return Motion(Frame(np.eye(3), np.zeros(3)), np.zeros(6), np.array([0.0, 0.0, 0.0, *-gravity]))


def body_frame(parent: Frame, pos: Array, quat: Array) -> Frame:
    return composed(parent, Frame(_rotation(quat), pos))


def joint_frames(body: Frame, pos: Array, axis: Array) -> tuple[Frame, Frame]:
    """The new link's frame in the last one's, and the body's in the new one's.

    The axes around z are those of Duff and others (2017), which need no branch.
    """
    x, y, z = axis
    sign = where(z < 0, -1.0, 1.0)
    a = -1 / (sign + z)
    b = x * y * a
    axes = np.array([[1 + sign * x * x * a, b, x], [sign * b, sign + y * y * a, y], [-sign * x, -y, z]])
    return composed(body, Frame(axes, pos)), Frame(axes.T, -(axes.T @ pos))


def with_body(
    masses: Masses, body: Frame, mass: Number, ipos: Array, iquat: Array, moments: Array, gravcomp: Number
) -> Masses:
    centre = composed(body, Frame(_rotation(iquat), ipos))
    own = _moved(Inertia(mass, np.zeros(3), np.diag(moments)[_UPPER]), centre)
    return Masses(
        _sum(masses.inertia, own), masses.cancelled + gravcomp * mass, masses.cancelled_moment + own.moment * gravcomp
    )


def outward(
    parent: Motion, offset: Frame, masses: Masses, gravity: Array, travel: Number, speed: Number, slides: bool
) -> tuple[Motion, Array, Load]:
    """A link's motion, its joint's axis S, and its load: v = v_p + S q',  a = a_p + v × S q',  f = I a + v ×* I v."""
    rotation, origin = composed(parent.frame, offset)
    x, y, z = rotation.T
    if slides:
        frame = Frame(rotation, origin + z * travel)
        axis = np.array([0.0, 0.0, 0.0, *z])
    else:
        sin, cos = sin_and_cos(travel)
        frame = Frame(np.array([x * cos + y * sin, y * cos - x * sin, z]).T, origin)
        axis = np.concatenate([z, cross(origin, z)])

    own = axis * speed
    velocity = parent.velocity + own
    spin, drift = parent.velocity[:3], parent.velocity[3:]
    turning = np.concatenate([cross(spin, own[:3]), cross(spin, own[3:]) + cross(drift, own[:3])])
    acceleration = parent.acceleration + turning

    inertia = _moved(masses.inertia, frame)
    momentum = _times(inertia, velocity)
    spin, drift = velocity[:3], velocity[3:]
    gyroscopic = np.concatenate([cross(spin, momentum[:3]) + cross(drift, momentum[3:]), cross(spin, momentum[3:])])
    cancelled_moment = frame.rotation @ masses.cancelled_moment + frame.origin * masses.cancelled
    cancelled = np.concatenate([cross(cancelled_moment, gravity), gravity * masses.cancelled])
    force = _times(inertia, acceleration) + gyroscopic + cancelled
    return Motion(frame, velocity, acceleration), axis, Load(inertia, force)


def inward(own: Load, carried: Load) -> Load:
    return Load(_sum(own.inertia, carried.inertia), own.force + carried.force)


def at_joint(load: Load, axis: Array) -> tuple[Array, Number]:
    """From a link's whole load: I S, whose product with an ancestor's S is an entry of the mass matrix; and Sᵀ f."""
    return _times(load.inertia, axis), axis @ load.force


def product(a: Array, b: Array) -> Number:
    return a @ b


def composed(outer: Frame, inner: Frame) -> Frame:
    return Frame(outer.rotation @ inner.rotation, outer.origin + outer.rotation @ inner.origin)


def _moved(inertia: Inertia, frame: Frame) -> Inertia:
    """Out of the frame (R, p). With u = R h + m p / 2, the tensor is R I Rᵀ + 2 (p · u) 1 - p uᵀ - u pᵀ."""
    rotation, origin = frame
    moment = rotation @ inertia.moment
    u = moment + origin * (0.5 * inertia.mass)
    shift = np.eye(3) * (2 * (origin @ u)) - np.outer(origin, u) - np.outer(u, origin)
    tensor = rotation @ inertia.tensor[_SYMMETRIC] @ rotation.T + shift
    return Inertia(inertia.mass, moment + origin * inertia.mass, tensor[_UPPER])


def _times(inertia: Inertia, motion: Array) -> Array:
    spin, drift = motion[:3], motion[3:]
    angular = inertia.tensor[_SYMMETRIC] @ spin + cross(inertia.moment, drift)
    return np.concatenate([angular, drift * inertia.mass - cross(inertia.moment, spin)])


def _sum(a: Inertia, b: Inertia) -> Inertia:
    return Inertia(a.mass + b.mass, a.moment + b.moment, a.tensor + b.tensor)


def cross(a: Array, b: Array) -> Array:
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def _rotation(quat: Array) -> Array:
    """R = 1 + 2 (w [v]× + [v]×²) / |q|², for q = (w, v)."""
    w, x, y, z = quat
    skew = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    return np.asarray(np.eye(3) + (skew * w + skew @ skew) * (2 / (quat @ quat)))
