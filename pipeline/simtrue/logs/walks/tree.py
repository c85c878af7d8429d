"""Rigid-body dynamics of a floating tree, at all the instants of a log at once.

Everything is in the axes of the base and about its origin, at which the velocity is taken as 0: the dynamics do not
depend on the base's position or speed. Accelerations are proper ones, as an accelerometer reads them, so gravity and
the base's orientation do not enter either. Motions are (angular, linear) and wrenches (moment, force), as in
Featherstone (2008), Rigid Body Dynamics Algorithms. A generalized force is the wrench on the base and then the joints'.
"""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import inertia, rotations
from simtrue.arrays import Array

BASE = 6
"""The base's degrees of freedom."""


def cross(a: Array, b: Array) -> Array:
    """Over the last axis. NumPy's own takes twice as long."""
    product = np.empty(np.broadcast_shapes(a.shape, b.shape))
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        np.subtract(a[..., j] * b[..., k], a[..., k] * b[..., j], out=product[..., i])
    return product


def turned(axes: Array, vectors: Array) -> Array:
    """R v, for axes (instant, 3, 3) and vectors (instant, 3) or (3,)."""
    return np.asarray(np.einsum("...ij,...j->...i", axes, vectors))


def inertial_values(mass: Array, centre: Array, principal: Array, orientation: Array) -> Array:
    """(…, 10): m, m c and the six moments about the body's origin, in all of which the dynamics are linear."""
    axes = rotations.rotate(orientation[..., None, :], np.eye(3))
    about_centre = axes.mT @ (principal[..., None] * axes)
    offset = np.sum(centre**2, axis=-1)[..., None, None] * np.eye(3) - centre[..., :, None] * centre[..., None, :]
    moments = inertia.moments_of(about_centre + mass[..., None, None] * offset)
    return np.concatenate([mass[..., None], mass[..., None] * centre, moments], axis=-1)


@dataclass(frozen=True)
class Motion:
    """Of one body: spatial vectors, (instant, 6) each."""

    velocity: Array
    acceleration: Array

    def velocity_at(self, point: Array) -> Array:
        return np.asarray(self.velocity[:, 3:] + cross(self.velocity[:, :3], point))

    def acceleration_at(self, point: Array) -> Array:
        at_origin = self.acceleration[:, 3:] + cross(self.acceleration[:, :3], point)
        return np.asarray(at_origin + cross(self.velocity[:, :3], self.velocity_at(point)))


class Tree:
    """A model whose first joint is free, and whose others are hinges and slides on it, in many poses."""

    def __init__(self, model: mujoco.MjModel, positions: Array) -> None:
        """`positions` is (instant, joint), without the free joint."""
        self.model = model
        self.base = int(model.jnt_bodyid[0])
        self.bodies = np.flatnonzero(model.body_rootid == self.base).tolist()

        data = mujoco.MjData(model)
        data.qpos[:7] = [0, 0, 0, 1, 0, 0, 0]
        fields = (data.xpos, data.xmat, data.xaxis[1:], data.xanchor[1:])
        tables = [np.empty((len(field), len(positions), field.shape[1])) for field in fields]
        joints = data.qpos[7:]
        for k, pose in enumerate(positions):
            joints[:] = pose
            mujoco.mj_kinematics(model, data)
            for table, field in zip(tables, fields, strict=True):
                table[:, k] = field

        self.origins, axes, directions, self.anchors = tables
        self.axes = axes.reshape(model.nbody, -1, 3, 3)
        """These two are by body, and the next two by joint."""
        self.screws = np.concatenate([directions, cross(self.anchors, directions)], axis=-1)
        is_slide = model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_SLIDE
        self.screws[is_slide] = np.concatenate([0 * directions[is_slide], directions[is_slide]], axis=-1)

    def path(self, body: int) -> list[int]:
        """The bodies from the base to this one."""
        return [body] if body == self.base else [*self.path(int(self.model.body_parentid[body])), body]

    def joints_of(self, body: int) -> list[int]:
        return np.flatnonzero(self.model.jnt_bodyid[1:] == body).tolist()

    def joints_above(self, body: int) -> list[int]:
        """Those that move it against the base."""
        return [joint for link in self.path(body) for joint in self.joints_of(link)]

    def site(self, site: int) -> tuple[Array, Array]:
        """Its position and its axes."""
        model = self.model
        body = model.site_bodyid[site]
        own_axes = rotations.rotate(model.site_quat[site], np.eye(3)).T
        return self.origins[body] + self.axes[body] @ model.site_pos[site], self.axes[body] @ own_axes

    def motions(self, base: Motion, speeds: Array, accelerations: Array, bodies: list[int]) -> dict[int, Motion]:
        """v = v_parent + S q̇ and a = a_parent + S q̈ + v × S q̇, for `bodies` that each follow their parent."""
        motions = {self.base: base}
        for body in bodies[1:]:
            parent = motions[int(self.model.body_parentid[body])]
            velocity = parent.velocity
            acceleration = parent.acceleration
            for joint in self.joints_of(body):
                relative = self.screws[joint] * speeds[:, joint, None]
                acceleration = acceleration + self.screws[joint] * accelerations[:, joint, None]
                acceleration[:, :3] += cross(velocity[:, :3], relative[:, :3])
                acceleration[:, 3:] += cross(velocity[:, :3], relative[:, 3:]) + cross(velocity[:, 3:], relative[:, :3])
                velocity = velocity + relative
            motions[body] = Motion(velocity, acceleration)
        return motions

    def regressor(self, body: int, motion: Motion) -> Array:
        """(instant, 6, 10): the wrench that the motion needs, per unit of each of the body's `inertial_values`.

        With h = m c, and a as the acceleration of the body's origin p:

            f = m a + α × h + ω × (ω × h),    n = I α + ω × I ω + h × a + p × f
        """
        origin = self.origins[body]
        axes = self.axes[body].mT  # (instant, axis, 3)
        spin = motion.velocity[:, None, :3]
        turning = motion.acceleration[:, None, :3]
        acceleration = motion.acceleration_at(origin)[:, None]

        wrenches = np.zeros((len(origin), 10, 6))
        wrenches[:, :1, 3:] = acceleration
        wrenches[:, 1:4, 3:] = cross(turning, axes) + cross(spin, cross(spin, axes))
        wrenches[:, :4, :3] = cross(origin[:, None], wrenches[:, :4, 3:])
        wrenches[:, 1:4, :3] += cross(axes, acceleration)

        def per_moment(vector: Array) -> Array:
            """(instant, moment, 3): I times the vector."""
            return np.asarray(((vector @ axes.mT)[:, 0] @ _UNIT_TENSORS).reshape(-1, 6, 3) @ axes)

        wrenches[:, 4:, :3] = per_moment(turning) + cross(spin, per_moment(spin))
        return wrenches.mT

    def wrench(self, body: int, motion: Motion) -> Array:
        """(instant, 6): what the motion needs with the model's own inertia, by Newton's and Euler's equations."""
        centre, tensor = self._inertia(body)
        spin = motion.velocity[:, :3]
        force = self.model.body_mass[body] * motion.acceleration_at(centre)
        moment = turned(tensor, motion.acceleration[:, :3]) + cross(spin, turned(tensor, spin))
        return np.hstack([moment + cross(centre, force), force])

    def generalized(self, wrenches: dict[int, Array]) -> Array:
        """(instant, degree of freedom, column), of wrenches on some bodies, each (instant, 6, column)."""
        below = dict(wrenches)
        instants, _, columns = next(iter(below.values())).shape
        forces = np.zeros((instants, self.model.nv, columns))
        for body in reversed(self.bodies[1:]):
            if body in below:
                for joint in self.joints_of(body):
                    forces[:, BASE + joint] = np.einsum("ns,nsc->nc", self.screws[joint], below[body])
                parent = int(self.model.body_parentid[body])
                below[parent] = below.get(parent, 0.0) + below.pop(body)
        forces[:, :BASE] = below[self.base]
        return forces

    def base_columns(self) -> Array:
        """(instant, degree of freedom, 6): the mass matrix's columns for the base's acceleration."""
        inertias = {}
        for body in self.bodies:
            mass = self.model.body_mass[body]
            centre, tensor = self._inertia(body)
            skew = cross(np.eye(3), centre[:, None])
            spatial = np.empty((len(centre), 6, 6))
            spatial[:, :3, :3] = tensor - mass * skew @ skew
            spatial[:, :3, 3:] = mass * skew
            spatial[:, 3:, :3] = -mass * skew
            spatial[:, 3:, 3:] = mass * np.eye(3)
            inertias[body] = spatial
        return self.generalized(inertias)

    def centre_of(self, body: int) -> Array:
        """Its centre of mass."""
        return np.asarray(self.origins[body] + self.axes[body] @ self.model.body_ipos[body])

    def _inertia(self, body: int) -> tuple[Array, Array]:
        """The centre of mass, and the tensor about it."""
        model = self.model
        principal = rotations.rotate(model.body_iquat[body], np.eye(3)).T
        axes = self.axes[body]
        return self.centre_of(body), axes @ (principal * model.body_inertia[body] @ principal.T) @ axes.mT


_UNIT_TENSORS = inertia.tensor(np.eye(6)).transpose(2, 0, 1).reshape(3, 18)
"""A vector times this is the product with each of the six tensors that have one moment of 1."""
