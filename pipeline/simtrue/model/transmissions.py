"""What a model says of its free bodies, and of the actuators that drive a site or a tendon."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.catalogue.actuator import has_plain_law
from simtrue.model.source import Source


def is_free(source: Source, body: int) -> bool:
    model = source.model
    return bool(model.body_jntnum[body] and model.jnt_type[model.body_jntadr[body]] == mujoco.mjtJoint.mjJNT_FREE)


def drives_site(source: Source, i: int) -> bool:
    return bool(source.model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_SITE)


def drives_tendon(source: Source, i: int) -> bool:
    return bool(source.model.actuator_trntype[i] == mujoco.mjtTrn.mjTRN_TENDON)


def is_steerable(source: Source, i: int) -> bool:
    """Whether some `ctrl` gives it any force that is wanted."""
    model = source.model
    is_single = model.actuator_ctrlnum[i] == 1 and model.actuator_outnum[i] == 1
    return bool(is_single and has_plain_law(source, i) and model.actuator_gainprm[i, 0] and i not in source.pd)


def is_rotor(source: Source, i: int) -> bool:
    return drives_site(source, i) and is_steerable(source, i) and source.is_motor(i)


def full_command(source: Source, i: int) -> float:
    """The end of its `ctrlrange`, or else 1."""
    model = source.model
    control = model.actuator_ctrladr[i]
    return float(np.abs(model.actuator_ctrlrange[control]).max()) if model.actuator_ctrllimited[control] else 1.0


def gear_of(source: Source, i: int) -> Array:
    """(6,): on a site, the force and the torque per unit of the actuator's force."""
    return np.asarray(source.model.actuator_gear[source.model.actuator_outadr[i]])


def carrier(source: Source, i: int) -> int | None:
    """The free body to which the actuator's site is fixed, if there is one, and it pushes against no other site."""
    model = source.model
    site, reference = model.actuator_trnid[i]
    if not drives_site(source, i) or reference >= 0:
        return None
    body = int(model.body_weldid[model.site_bodyid[site]])
    return body if is_free(source, body) else None


def thrust_in(source: Source, i: int, body: int) -> tuple[Array, Array, Array]:
    """In the frame of its `carrier`: where the actuator's site is, and its gear's force and torque."""
    model = source.model
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    site = model.actuator_trnid[i, 0]
    to_body = data.xmat[body].reshape(3, 3).T
    force, torque = gear_of(source, i).reshape(2, 3) @ (to_body @ data.site_xmat[site].reshape(3, 3)).T
    return to_body @ (data.site_xpos[site] - data.xpos[body]), force, torque


def joint_gears(source: Source, i: int) -> dict[int, float]:
    """For an actuator on a fixed tendon: its length per unit of each joint's position."""
    if not drives_tendon(source, i):
        return {}
    joints = source.tendon_joints(source.model.actuator_trnid[i, 0])
    return {joint: source.gear(i) * coefficient for joint, coefficient in joints}
