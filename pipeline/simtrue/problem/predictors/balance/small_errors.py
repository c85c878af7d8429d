"""What errors of the kinematics and of the IMU do to M a + c - Jᵀf, to first order.

A part of the robot that is not where the model has it carries the same forces F at other points c. With the twist t of
that displacement, and the wrench W that all below a joint puts on it, the joint's torque Sᵀ W changes by

    Sᵀ (Σ δc × F, 0)  +  (t × S)ᵀ W,

where the second term is for the joints that are displaced themselves. An IMU's error is one of the base's acceleration.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.walks.cells import CELL
from simtrue.logs.walks.tree import BASE, Motion, Tree, cross, turned
from simtrue.logs.walks.walk import Walk
from simtrue.model.catalogue import Entry

_AXES = "xyz"


@dataclass(frozen=True)
class Error:
    kind: str
    element: str
    prop: str


def error_of(entry: Entry) -> Error | None:
    """None unless the parameter is of those that act in this way."""
    group = entry.prop.removesuffix("_x").removesuffix("_y").removesuffix("_z")
    props = {"joint": ("encoder_bias",), "body": ("pos",), "site": ("pos", "tilt"), "signal": ("bias", "gain", "delay")}
    return Error(entry.kind.name, entry.element, entry.prop) if group in props.get(entry.kind.name, ()) else None


class SmallErrors:
    def __init__(self, walk: Walk, tree: Tree, motions: dict[int, Motion], base_columns: Array) -> None:
        self._stance = walk.stance
        self._misreadings = {f"sensor.{walk.accelerometer}": self._misread, f"sensor.{walk.gyro}": self._misread_rate}
        self._tree = tree
        self._motions = motions
        self._base_columns = base_columns
        self._imu = int(tree.model.site(walk.imu).id) if walk.imu else None

    def slope(self, error: Error) -> Array:
        """(cell, degree of freedom), per unit of the parameter."""
        tree = self._tree
        model = tree.model
        unit = np.eye(3)[_AXES.find(error.prop[-1])]
        if error.kind == "joint":
            joint = model.joint(error.element).id
            return self._displaced(int(model.jnt_bodyid[joint]), -tree.screws[joint - 1], first_joint=joint)
        if error.kind == "body" and (body := model.body(error.element).id) in tree.bodies:
            shift = tree.axes[model.body_parentid[body]] @ unit
            return self._displaced(body, np.hstack([0 * shift, shift]), first_joint=0)
        if error.kind == "site" and self._imu is not None and model.site(error.element).id == self._imu:
            axis = tree.axes[model.site_bodyid[self._imu]] @ unit
            return self._imu_turned(axis) if error.prop.startswith("tilt") else self._imu_shifted(axis)
        sensor, _, component = error.element.rpartition(".")
        if error.kind == "signal" and self._imu is not None and sensor in self._misreadings:
            return self._misreadings[sensor](tree.site(self._imu)[1][..., int(component)], error.prop)
        return np.zeros(self._base_columns.shape[:2])

    def _displaced(self, top: int, twist: Array, first_joint: int) -> Array:
        """All from the body `top` on. Of its own joints, those from `first_joint` on go with it."""
        tree = self._tree
        moved = [body for body in tree.bodies if top in tree.path(body)]
        displacement = Motion(twist, twist)

        changes = {}
        for body in moved:
            moment = sum(cross(displacement.velocity_at(point), force) for point, force in self._forces[body])
            changes[body] = np.hstack([moment, 0 * twist[:, 3:]])[..., None]
        slope = tree.generalized(changes)[..., 0]

        for body in moved:
            moment, force = np.hsplit(self._below[body], 2)
            for joint in (joint for joint in tree.joints_of(body) if joint >= first_joint):
                angular, linear = np.hsplit(tree.screws[joint], 2)
                turning = cross(twist[:, :3], angular) * moment
                shifting = (cross(twist[:, :3], linear) + cross(twist[:, 3:], angular)) * force
                slope[:, BASE + joint] += np.sum(turning + shifting, axis=1)

        carries_imu = self._imu is not None and tree.model.site_bodyid[self._imu] in moved
        return slope + self._imu_turned(twist[:, :3]) if carries_imu else slope

    @cached_property
    def _forces(self) -> dict[int, list[tuple[Array, Array]]]:
        """By body: m a at its centre of mass, and less the ground's force at the centre of a foot's round sole."""
        tree = self._tree
        stance = self._stance
        forces = {}
        for body, motion in self._motions.items():
            centre = tree.centre_of(body)
            forces[body] = [(centre, tree.model.body_mass[body] * motion.acceleration_at(centre))]
        for k, foot in enumerate(stance.feet):
            forces[foot.body].append(
                (foot.lowest(tree, stance.up) + foot.radii.mean() * stance.up, -stance.forces[:, k])
            )
        return forces

    @cached_property
    def _below(self) -> dict[int, Array]:
        """W, by body."""
        tree = self._tree
        stance = self._stance
        below = {body: tree.wrench(body, motion) for body, motion in self._motions.items()}
        for k, foot in enumerate(stance.feet):
            force = stance.forces[:, k]
            below[foot.body] -= np.hstack([stance.moments[:, k] + cross(foot.lowest(tree, stance.up), force), force])
        for body in reversed(tree.bodies[1:]):
            below[int(tree.model.body_parentid[body])] += below[body]
        return below

    @cached_property
    def _at_imu(self) -> tuple[Array, Motion]:
        assert self._imu is not None
        return self._tree.site(self._imu)[0], self._motions[int(self._tree.model.site_bodyid[self._imu])]

    def _imu_turned(self, axis: Array) -> Array:
        place, motion = self._at_imu
        angular = cross(axis, motion.acceleration[:, :3])
        linear = cross(axis, motion.acceleration_at(place)) - cross(angular, place)
        return turned(self._base_columns, np.hstack([angular, linear]))

    def _imu_shifted(self, shift: Array) -> Array:
        place, motion = self._at_imu
        return turned(
            self._base_columns[..., 3:], motion.acceleration_at(place) - motion.acceleration_at(place + shift)
        )

    def _misread(self, axis: Array, prop: str) -> Array:
        """The truth is (reading(t + delay) - bias) / gain."""
        place, motion = self._at_imu
        reading = np.sum(axis * motion.acceleration_at(place), axis=1, keepdims=True)
        change = {"bias": -1.0, "gain": -reading, "delay": np.gradient(reading, CELL, axis=0)}[prop]
        return turned(self._base_columns[..., 3:], axis * change)

    def _misread_rate(self, axis: Array, prop: str) -> Array:
        """A gyro's error counts through its derivative, so a bias does not."""
        place, motion = self._at_imu
        reading = np.sum(axis * motion.acceleration[:, :3], axis=1, keepdims=True)
        angular = axis * {"bias": 0 * reading, "gain": -reading, "delay": np.gradient(reading, CELL, axis=0)}[prop]
        return turned(self._base_columns, np.hstack([angular, -cross(angular, place)]))
