"""The model that parameter values refer to."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.bundle import Bundle
from simtrue.model.channels import SCALAR_JOINTS, Channel, channels_of

UNNAMED = "simtrue:unnamed:"
"""Begins the name that a rig lends to an unnamed body. Patterns skip it."""


@dataclass(frozen=True, eq=False)
class Source:
    model: mujoco.MjModel
    pd: dict[int, tuple[float, float]] = field(default_factory=dict)
    """kp and kd of the motors that ran under an on-board PD loop, by actuator id."""

    @cached_property
    def channels(self) -> dict[str, Channel]:
        return channels_of(self.model, self.pd)

    @cached_property
    def size(self) -> float:
        """A length typical of the robot, m."""
        model = self.model
        links = np.linalg.norm(model.body_pos[model.body_parentid > 0], axis=1)
        reach = np.concatenate([links, np.linalg.norm(model.body_ipos, axis=1)])
        gyration = np.sqrt(model.body_inertia.max(axis=1) / np.maximum(model.body_mass, 1e-12))
        return float(max(reach.max(), gyration.max(), 1e-3))

    def dofs(self, joint: int) -> slice:
        firsts = self.model.jnt_dofadr
        return slice(int(firsts[joint]), int(firsts[joint + 1]) if joint + 1 < len(firsts) else self.model.nv)

    def tendon_joints(self, tendon: int) -> list[tuple[int, float]]:
        """The joints of a fixed tendon, with their coefficients. A spatial tendon has none."""
        model = self.model
        wraps = range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
        joint = mujoco.mjtWrap.mjWRAP_JOINT
        return [(int(model.wrap_objid[w]), float(model.wrap_prm[w])) for w in wraps if model.wrap_type[w] == joint]

    def driven_joint(self, actuator: int) -> int | None:
        direct = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
        model = self.model
        return int(model.actuator_trnid[actuator, 0]) if int(model.actuator_trntype[actuator]) in direct else None

    def is_scalar(self, joint: int) -> bool:
        return int(self.model.jnt_type[joint]) in SCALAR_JOINTS

    def servo_joint(self, actuator: int) -> int | None:
        """The joint whose position the actuator is commanded to hold, if any."""
        model, dynamics = self.model, self.model.actuator_dyntype[actuator]
        by_voltage = model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_DCMOTOR
        holds = model.actuator_gainprm[actuator, 4] > 0 if by_voltage else model.actuator_biasprm[actuator, 1] < 0
        is_servo = actuator in self.pd or (holds and dynamics != mujoco.mjtDyn.mjDYN_INTEGRATOR)
        return self.driven_joint(actuator) if is_servo else None

    def servo_response(self, actuator: int, joint: int, hertz: Array) -> Array:
        """Position over command, taking the servo's joint as a lone mass."""
        model, dof, s = self.model, self.model.jnt_dofadr[joint], 2j * np.pi * hertz
        kp, kd = self.pd.get(actuator, -model.actuator_biasprm[actuator, 1:3] * self.gear(actuator) ** 2)
        return np.asarray(
            kp / (model.dof_M0[dof] * s**2 + (kd + model.dof_damping[dof]) * s + kp) if kp > 0 else 1 + 0 * s
        )

    def gear(self, actuator: int) -> float:
        return float(self.model.actuator_gear[self.model.actuator_outadr[actuator], 0]) or 1.0

    def can_touch(self, geom: int) -> Array:
        """The geoms on other rigid bodies whose contact masks meet this one's."""
        m = self.model
        masks = (m.geom_contype & m.geom_conaffinity[geom]) | (m.geom_conaffinity & m.geom_contype[geom])
        weld = m.body_weldid[m.geom_bodyid]
        return np.flatnonzero((masks != 0) & (weld != weld[geom]))


def editable(bundle: Bundle) -> mujoco.MjSpec:
    """The bundle's spec, with what the compiler derives from other values written out.

    A `dampratio` follows the masses and an `inheritrange` the stops, but only when compiling. Left in, they
    would make the exported XML differ from the batch that was fitted.
    """
    spec = bundle.spec()
    model = spec.compile()
    if (
        spec.compiler.settotalmass > 0
        or spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    ):
        for body in spec.bodies[1:]:
            write_inertial(body, model)
        spec.compiler.settotalmass = -1
        spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for actuator in spec.actuators:
        if actuator.biasprm[2] > 0:
            actuator.biasprm[2] = model.actuator_biasprm[actuator.id, 2]
        if actuator.inheritrange > 0:
            actuator.inheritrange = 0
            if actuator.dyntype == mujoco.mjtDyn.mjDYN_INTEGRATOR:
                actuator.actrange = model.actuator_actrange[actuator.id]
            else:
                actuator.ctrlrange = model.actuator_ctrlrange[model.actuator_ctrladr[actuator.id]]
    for joint in spec.joints:
        if np.any(joint.springdamper):
            joint.springdamper = [0, 0]
            joint.stiffness[0] = model.jnt_stiffness[joint.id]
            joint.damping[0] = model.dof_damping[model.jnt_dofadr[joint.id]]
    for tendon in spec.tendons:
        if tendon.springlength[0] == -1 and model.tendon_stiffness[tendon.id]:
            tendon.springlength = model.tendon_lengthspring[tendon.id]
    return spec


def write_inertial(body: mujoco.MjsBody, model: mujoco.MjModel) -> None:
    """Give a spec's body the compiled one's inertial. Without this, a mass that comes from geoms ignores edits."""
    body.explicitinertial = True
    body.mass, body.inertia = model.body_mass[body.id], model.body_inertia[body.id]
    body.ipos, body.iquat = model.body_ipos[body.id], model.body_iquat[body.id]
    body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    body.fullinertia = [np.nan, 0, 0, 0, 0, 0]
