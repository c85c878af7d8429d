"""The robot as a deployed policy knows it: its joints in the policy's order, and its base in its own frame."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np

from simtrue import patterns, rotations
from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.model.source import Source
from simtrue.trainers.evaluate.deployed.schema import ByJoint
from simtrue.trainers.evaluate.task import State

_DOWN = np.array([0.0, 0.0, -1.0])


class Robot:
    def __init__(self, source: Source, joints: Sequence[str], file: str) -> None:
        """By default the `joints` are the driven ones, in the order of their actuators."""
        self.model = model = source.model
        self.file = file
        driven = {i: joint for i in range(model.nactuator) if (joint := source.driven_joint(i)) is not None}
        controls = {model.joint(joint).name: model.actuator_ctrladr[i] for i, joint in driven.items()}
        self.joints = list(joints or controls)
        for name in self.joints:
            if name not in controls:
                raise InputError(f"{file}, joints: no actuator drives a joint '{name}'. {suggest(name, controls)}")
        if len(set(self.joints)) < len(self.joints):
            raise InputError(f"{file}, joints: one is named twice. Name each once.")
        self.controls = [controls[name] for name in self.joints]
        self.positions = [model.joint(name).qposadr[0] for name in self.joints]
        self.velocities = [model.joint(name).dofadr[0] for name in self.joints]
        self._bases = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
        self._mountings: dict[str, tuple[Array, Array]] = {}

    def per_joint(self, stated: ByJoint, key: str, default: float = 0.0) -> Array:
        if not isinstance(stated, dict):
            return self.per_entry(stated, len(self.joints), key)
        return np.array([stated[pattern] if pattern else default for pattern in self.winners(list(stated), key)])

    def winners(self, stated: list[str], key: str) -> list[str | None]:
        """Each joint's pattern."""
        self.places(stated, key)  # refuses a pattern that matches none
        return [patterns.winner(stated, name, f"{self.file}, {key}") for name in self.joints]

    def places(self, stated: Sequence[str], key: str) -> list[int]:
        """Among the policy's joints: those that these patterns match, pattern by pattern."""
        names: list[str] = []
        for pattern in stated:
            if not (matching := patterns.select(pattern, self.joints)):
                raise InputError(f"{self.file}, {key}: there is no joint '{pattern}'. {suggest(pattern, self.joints)}")
            names += matching
        return [self.joints.index(name) for name in dict.fromkeys(names)]

    def per_entry(self, stated: float | tuple[float, ...], size: int, key: str) -> Array:
        if isinstance(stated, tuple) and len(stated) != size:
            raise InputError(f"{self.file}, {key}: there are {len(stated)} numbers. Give one, or {size}.")
        return np.broadcast_to(np.array(stated, float), size)

    def sensor(self, state: State, name: str) -> Array:
        names = [self.model.sensor(i).name for i in range(self.model.nsensor)]
        if name not in names:
            raise InputError(f"{self.file}, observation: the model has no sensor '{name}'. {suggest(name, names)}")
        sensor = self.model.sensor(name)
        return state.sensordata[:, sensor.adr[0] : sensor.adr[0] + sensor.dim[0]]

    def height(self, state: State) -> Array:
        return self._base(state)[0][:, 2]

    def gravity(self, state: State, site: str | None = None) -> Array:
        """Its direction."""
        return self._in_axes_of(site, self._in_base_frame(state, np.tile(_DOWN, (len(state.qpos), 1))))

    def linear_velocity(self, state: State, site: str | None = None) -> Array:
        """That of a site at p on the base is v + ω × p."""
        velocity = self._in_base_frame(state, self._base(state)[1][:, :3])
        if site is None:
            return velocity
        return self._in_axes_of(site, velocity + np.cross(self.angular_velocity(state), self._mounting(site)[0]))

    def angular_velocity(self, state: State, site: str | None = None) -> Array:
        """MuJoCo has it in the base's frame already."""
        return self._in_axes_of(site, self._base(state)[1][:, 3:])

    def _in_axes_of(self, site: str | None, in_base_frame: Array) -> Array:
        return in_base_frame if site is None else in_base_frame @ self._mounting(site)[1]

    def _mounting(self, site: str) -> tuple[Array, Array]:
        """The site's position (3,) and axes (3, 3) in the base's frame."""
        if site in self._mountings:
            return self._mountings[site]
        model = self.model
        names = [model.site(i).name for i in range(model.nsite)]
        if site not in names:
            raise InputError(f"{self.file}, observation: the model has no site '{site}'. {suggest(site, names)}")
        base = model.jnt_bodyid[self._bases[0]]
        if model.body_weldid[model.site(site).bodyid[0]] != base:
            raise InputError(
                f"{self.file}, observation: a joint lies between the site '{site}' and the base. "
                "Give the model a sensor there, and observe that as a `sensor`."
            )
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        to_base = data.xmat[base].reshape(3, 3).T
        position = to_base @ (data.site(site).xpos - data.xpos[base])
        self._mountings[site] = position, to_base @ data.site(site).xmat.reshape(3, 3)
        return self._mountings[site]

    def _in_base_frame(self, state: State, vectors: Array) -> Array:
        return rotations.rotate(rotations.inverse(self._base(state)[0][:, 3:]), vectors)

    def _base(self, state: State) -> tuple[Array, Array]:
        """The first free joint's `qpos` and `qvel`."""
        if not len(self._bases):
            raise InputError(
                f"{self.file} speaks of the base's motion, and the model has no free joint. "
                "Leave out --on-rig, or those terms."
            )
        place, dof = self.model.jnt_qposadr[self._bases[0]], self.model.jnt_dofadr[self._bases[0]]
        return state.qpos[:, place : place + 7], state.qvel[:, dof : dof + 6]
