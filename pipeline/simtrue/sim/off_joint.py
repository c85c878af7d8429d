"""The optional effects that act on no hinge or slide, for one physics step. Exports copy this.

An actuator that drives a site or a tendon has its effects in its own length, velocity and force:

    lagged command → a rotor's thrust law → `Drives` → the `ctrl` at which the host's actuator gives that force

So the host must neither clip that `ctrl` nor filter it. The effects of a free body see its velocity in its own frame,
and their load goes to `qfrc_applied`, with the reactions of its rotors.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from simtrue.arrays import Array
from simtrue.model.catalogue.writing import Element
from simtrue.sim.drives import Drives, DriveState, Inputs, Wiring
from simtrue.sim.effects.base import TINY, Signals, Tensor
from simtrue.sim.effects.chain import Chain, Draws, Link


class OffJointWiring(NamedTuple):
    """A robot's motion is the velocities of its `bodies` in their own frames, axis by axis, and then the `joints`'."""

    actuators: list[Element]
    controls: list[int]
    """Each one's entry of the robot's `ctrl`."""
    rotor_links: list[Link]
    drives: Wiring | None
    """With a column per actuator, and gears of 1."""
    moments: list[list[float]]
    """(actuator, motion): what gives its velocity. A row of zeros leaves that to the host's step before."""
    axes: list[list[float]]
    """(actuator, motion of the bodies): where a rotor's reaction acts."""
    joints: list[Element]
    """Those of fixed tendons."""
    bodies: list[Element]
    body_links: list[Link]
    defaults: dict[str, float]
    """For the names in the settings that a draw may lack."""

    @property
    def is_random(self) -> bool:
        """Whether each step needs standard normal draws, as (6, simulation, body)."""
        return any(link.effect.is_random for link in self.body_links)

    @property
    def looks_back(self) -> bool:
        """Whether some actuator's length and velocity are those of the step before."""
        return self.drives is not None and not all(map(any, self.moments))


class OffJointPlaces(NamedTuple):
    """Where those elements are in a model, which may be a larger scene."""

    quaternions: Array
    """(4, body)"""
    body_dofs: Array
    """(6, body)"""
    qpos: Array
    dofs: Array
    """These two are per joint."""
    ctrl: Array
    outputs: Array
    """These two are per actuator."""


def off_joint_places(wiring: OffJointWiring, model: Any, locate: Callable[[Element], int]) -> OffJointPlaces:
    free = model.body_jntadr[np.array([locate(body) for body in wiring.bodies], int)]
    joints = np.array([locate(joint) for joint in wiring.joints], int)
    actuators = np.array([locate(actuator) for actuator in wiring.actuators], int)
    is_recent = hasattr(model, "actuator_ctrladr")  # in an older MuJoCo, each actuator has one input and one output
    return OffJointPlaces(
        quaternions=model.jnt_qposadr[free] + np.arange(3, 7)[:, None],
        body_dofs=model.jnt_dofadr[free] + np.arange(6)[:, None],
        qpos=model.jnt_qposadr[joints],
        dofs=model.jnt_dofadr[joints],
        ctrl=model.actuator_ctrladr[actuators] if is_recent else actuators,
        outputs=model.actuator_outadr[actuators] if is_recent else actuators,
    )


class OffJointInputs(NamedTuple):
    places: OffJointPlaces
    data: Callable[[str], Tensor]
    """A field of `MjData` by its name, with a row per simulation."""
    voltage: Tensor = 0.0
    """(simulation, 1): the supply's. 0 stands for the nominal one."""
    noise: Tensor = 0.0


class OffJointState(NamedTuple):
    rotors: tuple[Any, ...]
    drives: DriveState | None
    bodies: tuple[Any, ...]


def _rotation_terms() -> Array:
    """(9, 16): R = (w² - u·u) I + 2 u uᵀ + 2 w [u]×, from the products of two entries of a quaternion (w, u)."""
    eye = np.eye(3)
    terms = np.zeros((3, 3, 4, 4))
    terms[:, :, 0, 0] = eye
    terms[:, :, 1:, 1:] = 2 * np.einsum("ik,jl->ijkl", eye, eye) - np.einsum("ij,kl->ijkl", eye, eye)
    terms[:, :, 0, 1:] = -2 * np.cross(eye[:, None], eye[None])
    return terms.reshape(9, 16)


_ROTATION_TERMS = _rotation_terms()


class OffJoint:
    def __init__(self, xp: Any, wiring: OffJointWiring, values: Mapping[str, Tensor], dt: float) -> None:
        """Each of `values` is (simulation,)."""
        draws = Draws(xp, values, wiring.defaults)
        self._xp = xp
        self._has_bodies = bool(wiring.bodies)
        self._looks_back = wiring.looks_back
        self._zeros = draws.table([0.0])
        self._rotors = Chain(wiring.rotor_links, draws, dt)
        self._drives = Drives(xp, wiring.drives, values, dt) if wiring.drives else None
        self._bodies = Chain(wiring.body_links, draws, dt)
        self._moments = draws.constant(np.transpose(wiring.moments))
        self._is_opaque = draws.constant([not any(row) for row in wiring.moments])
        self._axes = draws.constant(wiring.axes) if np.any(wiring.axes) else None
        self._rotation_terms = draws.constant(_ROTATION_TERMS)

    def initial_state(self, command: Tensor, inputs: OffJointInputs) -> OffJointState:
        """As if the command had stood for a long time."""
        _, velocity = self._body_motion(inputs)
        rotors = self._rotors.initial_state(self._at_rotors(command, inputs))
        drives = None
        if self._drives:
            _, shaped = self._rotors.step(rotors, self._at_rotors(command, inputs))
            drives = self._drives.initial_state(self._at_drives(shaped.command, velocity, inputs))
        return OffJointState(rotors, drives, self._bodies.initial_state(Signals(velocity=velocity)))

    def step(
        self, state: OffJointState, command: Tensor, inputs: OffJointInputs
    ) -> tuple[OffJointState, Tensor, Tensor]:
        """From the command after its limits and its lag, as (simulation, actuator): the state, `ctrl`, and the load.

        The load is (simulation, 6, body), for `qfrc_applied` at `body_dofs`; None without bodies.
        """
        xp = self._xp
        rotation, velocity = self._body_motion(inputs)
        rotors, shaped = self._rotors.step(state.rotors, self._at_rotors(command, inputs))
        drives, ctrl = state.drives, shaped.command
        if self._drives and drives:
            drives, ctrl = self._driven(self._drives, drives, self._at_drives(ctrl, velocity, inputs))
        if not self._has_bodies:
            return OffJointState(rotors, drives, state.bodies), ctrl, None

        if self._axes is None:
            load = xp.zeros_like(velocity)
        else:
            load = xp.swapaxes((shaped.load @ self._axes).reshape(len(ctrl), 6, -1), 0, 1)
        bodies, loaded = self._bodies.step(state.bodies, Signals(velocity=velocity, load=load, noise=inputs.noise))
        force = xp.einsum("ijsb,jsb->isb", rotation, loaded.load[:3])
        applied = xp.swapaxes(xp.concatenate([force, loaded.load[3:]]), 0, 1)
        return OffJointState(rotors, drives, bodies), ctrl, applied

    def _body_motion(self, inputs: OffJointInputs) -> tuple[Tensor, Tensor]:
        """The rotations, as (3, 3, simulation, body); and the velocities in the bodies' frames, as (6, ...).

        A free joint's linear velocity is in the world's frame, and its angular velocity in the body's.
        """
        if not self._has_bodies:
            return None, None
        xp = self._xp
        quaternion = xp.swapaxes(inputs.data("qpos")[:, inputs.places.quaternions], 0, 1)
        qvel = xp.swapaxes(inputs.data("qvel")[:, inputs.places.body_dofs], 0, 1)
        products = (quaternion[:, None] * quaternion[None]).reshape(16, -1)
        rotation = (self._rotation_terms @ products).reshape(3, 3, *qvel.shape[1:])
        return rotation, xp.concatenate([xp.einsum("jisb,jsb->isb", rotation, qvel[:3]), qvel[3:]])

    def _at_rotors(self, command: Tensor, inputs: OffJointInputs) -> Signals:
        return Signals(command=command, voltage=self._zeros + inputs.voltage)

    def _at_drives(self, command: Tensor, body_velocity: Tensor, inputs: OffJointInputs) -> Inputs:
        """An actuator on a site has no length."""
        xp = self._xp
        places = inputs.places
        position = inputs.data("qpos")[:, places.qpos]
        motion = inputs.data("qvel")[:, places.dofs]
        if self._has_bodies:
            of_bodies = xp.swapaxes(body_velocity, 0, 1).reshape(len(command), -1)
            position = xp.concatenate([xp.zeros_like(of_bodies), position], 1)
            motion = xp.concatenate([of_bodies, motion], 1)
        length = position @ self._moments
        velocity = motion @ self._moments
        if self._looks_back:
            length = length + self._is_opaque * inputs.data("actuator_length")[:, places.outputs]
            velocity = velocity + self._is_opaque * inputs.data("actuator_velocity")[:, places.outputs]
        return Inputs(command, length, velocity)

    @staticmethod
    def _driven(drives: Drives, state: DriveState, inputs: Inputs) -> tuple[DriveState, Tensor]:
        """The motor's law, solved for the command at which it gives the force with its effects."""
        state, outputs = drives.step(state, inputs)
        law = drives.law
        force = outputs.plain_torque + outputs.applied - outputs.damping * inputs.velocity
        return state, (force - law.constant + law.kp * inputs.position + law.kd * inputs.velocity) / (law.gain + TINY)
