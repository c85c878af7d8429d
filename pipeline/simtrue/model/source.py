"""The model that parameter values refer to."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.bundle import Bundle
from simtrue.model.channels import SCALAR_JOINTS, Channel, channels_of
from simtrue.model.inertials import write_out_masses

_LEAST_SIZE = 1e-3
"""In m. Typical sizes scale with a robot's, so that of a point mass must not be 0."""
_PLACEHOLDER = 1e-4
"""Of the largest mass. A lighter body is a mere frame, whose inertia may be any number."""
_JOINT_TRANSMISSIONS = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
_DCMOTOR_KP = 4
"""Where a `dcmotor` keeps its position gain in `gainprm`."""


@dataclass(frozen=True)
class Motion:
    """What one joint did in the logs."""

    low: float
    high: float
    speed: float


@dataclass(frozen=True, eq=False)
class Source:
    """A compiled model, and what it says of its elements, which go by their ids."""

    model: mujoco.MjModel
    pd: dict[int, tuple[float, float]] = field(default_factory=dict)
    """kp and kd of the motors that ran under an on-board PD loop, by actuator id."""
    forces: dict[str, float] = field(default_factory=dict)
    """The RMS force that the logs imply, by actuator name."""
    motions: dict[str, Motion] = field(default_factory=dict)
    """By joint name."""
    grips: dict[str, float] = field(default_factory=dict)
    """By geom name: the least friction that the logs allow."""
    link_encoders: frozenset[int] = frozenset()
    """The joints that are read behind their gear, and not at the motor."""
    voltage: float = 0.0
    """The supply's mean in the fit data; 0 if it was not logged."""
    command_periods: dict[str, float] = field(default_factory=dict)
    """By actuator name: the usual seconds between two of its logged commands."""
    switches: dict[int, str] = field(default_factory=dict)
    """By actuator id: the logged channel that switches its torque on and off."""

    @cached_property
    def sole_actuators(self) -> dict[int, int]:
        """By joint: its actuator, if it has just one, which has just one command."""
        joints = [self.driven_joint(i) for i in range(self.model.nactuator)]
        return {
            joint: i
            for i, joint in enumerate(joints)
            if joint is not None and joints.count(joint) == 1 and self.model.actuator_ctrlnum[i] == 1
        }

    @cached_property
    def channels(self) -> dict[str, Channel]:
        return channels_of(self.model, self.pd)

    @cached_property
    def size(self) -> float:
        """A length typical of the robot, m: its longest link, offset of a centre of mass, or radius of gyration."""
        model = self.model
        link_lengths = np.linalg.norm(model.body_pos[model.body_parentid > 0], axis=1)
        mass_offsets = np.linalg.norm(model.body_ipos, axis=1)
        is_real = model.body_mass > _PLACEHOLDER * model.body_mass.max()
        gyration_radii = np.sqrt(model.body_inertia.max(axis=1)[is_real] / model.body_mass[is_real])
        lengths = np.concatenate([link_lengths, mass_offsets, gyration_radii])
        return float(max(lengths.max(), _LEAST_SIZE))

    @cached_property
    def mass(self) -> float:
        """Of the robot: all that has joints, or carries some."""
        model = self.model
        return float(model.body_mass[np.isin(model.body_rootid, model.body_rootid[model.jnt_bodyid])].sum())

    def dofs(self, joint: int) -> slice:
        """The joint's entries in `qvel`."""
        model = self.model
        is_last = joint + 1 == model.njnt
        end = model.nv if is_last else int(model.jnt_dofadr[joint + 1])
        return slice(int(model.jnt_dofadr[joint]), end)

    def tendon_joints(self, tendon: int) -> list[tuple[int, float]]:
        """The joints of a fixed tendon, with their coefficients. A spatial tendon has none."""
        model = self.model
        first = model.tendon_adr[tendon]
        return [
            (int(model.wrap_objid[wrap]), float(model.wrap_prm[wrap]))
            for wrap in range(first, first + model.tendon_num[tendon])
            if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_JOINT
        ]

    def driven_joint(self, actuator: int) -> int | None:
        """The joint that the actuator acts on directly, if any."""
        if int(self.model.actuator_trntype[actuator]) not in _JOINT_TRANSMISSIONS:
            return None
        return int(self.model.actuator_trnid[actuator, 0])

    def is_scalar(self, joint: int) -> bool:
        """Whether it is a hinge or a slide."""
        return int(self.model.jnt_type[joint]) in SCALAR_JOINTS

    def servo_joint(self, actuator: int) -> int | None:
        """The joint whose position the actuator is commanded to hold, if any."""
        model = self.model
        if model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_DCMOTOR:
            has_position_feedback = model.actuator_gainprm[actuator, _DCMOTOR_KP] > 0
        else:
            has_position_feedback = model.actuator_biasprm[actuator, 1] < 0
        commands_velocity = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
        is_servo = actuator in self.pd or (has_position_feedback and not commands_velocity)
        return self.driven_joint(actuator) if is_servo else None

    def servo_response(self, actuator: int, joint: int, hertz: Array) -> Array:
        """Position over command at each frequency f, taking the servo's joint as a lone mass m with the damping b.

        That is kp / (m s² + (kd + b) s + kp), at s = 2πi f and with the gains at the joint; or 1 if kp is unknown.
        """
        model = self.model
        gains_at_joint = -model.actuator_biasprm[actuator, 1:3] * self.gear(actuator) ** 2
        kp, kd = self.pd.get(actuator, gains_at_joint)
        s = 2j * np.pi * hertz
        if not kp > 0:
            return np.ones_like(s)
        dof = model.jnt_dofadr[joint]
        return np.asarray(kp / (model.dof_M0[dof] * s**2 + (kd + model.dof_damping[dof]) * s + kp))

    def is_motor(self, actuator: int) -> bool:
        """Whether its force is a fixed gain times its command."""
        model = self.model
        has_fixed_gain = model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
        integrates = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
        return bool(has_fixed_gain and not integrates and not model.actuator_biasprm[actuator, 1:3].any())

    def is_speed_servo(self, actuator: int) -> bool:
        """Whether it drives a joint by the error of its speed alone."""
        _, per_length, per_speed = self.model.actuator_biasprm[actuator, :3]
        return bool(self.driven_joint(actuator) is not None and not per_length and per_speed < 0)

    def force_limit(self, actuator: int) -> float:
        """Before the gear: the least of its `forcerange`, a motor's `ctrlrange`, and its joint's `actuatorfrcrange`."""
        model = self.model
        limits = [np.inf]
        if model.actuator_forcelimited[actuator]:
            limits.append(np.abs(model.actuator_forcerange[actuator]).max())
        command = model.actuator_ctrladr[actuator]
        if self.is_motor(actuator) and model.actuator_ctrlnum[actuator] and model.actuator_ctrllimited[command]:
            limits.append(np.abs(model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[command]).max())
        joint = self.driven_joint(actuator)
        if joint is not None and model.jnt_actfrclimited[joint]:
            limits.append(np.abs(model.jnt_actfrcrange[joint] / self.gear(actuator)).max())
        return float(min(limits))

    def gear(self, actuator: int) -> float:
        """The first entry of its `gear`; 1 where that is 0, so that it is safe to divide by."""
        output = self.model.actuator_outadr[actuator]
        return float(self.model.actuator_gear[output, 0]) or 1.0

    def can_touch(self, geom: int) -> Array:
        """The geoms on other rigid bodies whose contact masks meet this one's."""
        contype = self.model.geom_contype
        conaffinity = self.model.geom_conaffinity
        shared_bits = (contype & conaffinity[geom]) | (conaffinity & contype[geom])
        rigid_body = self.model.body_weldid[self.model.geom_bodyid]
        return np.flatnonzero((shared_bits != 0) & (rigid_body != rigid_body[geom]))


def editable(bundle: Bundle) -> mujoco.MjSpec:
    """The bundle's spec, with what the compiler derives from other values written out.

    A `dampratio` follows the masses and an `inheritrange` the stops, but only when compiling. Left in, they
    would make the exported XML differ from the batch that was fitted.
    """
    spec = bundle.spec()
    model = spec.compile()
    write_out_masses(spec, model)
    _write_out_actuators(spec, model)
    _write_out_springs(spec, model)
    return spec


def _write_out_actuators(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    for actuator in spec.actuators:
        has_dampratio = actuator.biasprm[2] > 0  # a spec keeps it where the model has -kd
        if has_dampratio:
            actuator.biasprm[2] = model.actuator_biasprm[actuator.id, 2]
        if actuator.inheritrange > 0:
            actuator.inheritrange = 0
            if actuator.dyntype == mujoco.mjtDyn.mjDYN_INTEGRATOR:
                actuator.actrange = model.actuator_actrange[actuator.id]
            else:
                actuator.ctrlrange = model.actuator_ctrlrange[model.actuator_ctrladr[actuator.id]]


def _write_out_springs(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    for joint in spec.joints:
        if np.any(joint.springdamper):
            joint.springdamper = [0, 0]
            joint.stiffness[0] = model.jnt_stiffness[joint.id]
            joint.damping[0] = model.dof_damping[model.jnt_dofadr[joint.id]]
    for tendon in spec.tendons:
        length_is_derived = tendon.springlength[0] == -1
        if length_is_derived and model.tendon_stiffness[tendon.id]:
            tendon.springlength = model.tendon_lengthspring[tendon.id]
