"""The model as it was recorded: bodies held still, and motors under an on-board PD loop."""

from __future__ import annotations

import mujoco
import numpy as np

from simtrue import patterns
from simtrue.errors import InputError, suggest
from simtrue.model.bundle import Bundle
from simtrue.model.channels import SCALAR_JOINTS, actuator_name
from simtrue.model.source import UNNAMED, Source, editable
from simtrue.settings import Rig


def rigged(bundle: Bundle, rig: Rig) -> tuple[mujoco.MjSpec, Source]:
    spec = editable(bundle)
    try:
        _hold_bodies(spec, rig)
        model = spec.compile()
    except ValueError as error:
        raise InputError(
            f"params.yaml, rig.fix: holding a body removes its joints, but {bundle.origin} still refers to one "
            f"({' '.join(str(error).split())}). Leave that body out of rig.fix, and log its constant command instead."
        ) from None
    if not model.nv:
        raise InputError(f"{bundle.origin} has no joint that can move. Add one, or fix less under rig.fix.")
    return spec, Source(model, pd_gains(model, rig))


def _hold_bodies(spec: mujoco.MjSpec, rig: Rig) -> None:
    """Remove the joints of each body in `rig.fix`."""
    names = [body.name for body in spec.bodies[1:] if body.name]
    _all_match(list(rig.fix), names, "rig.fix", "body")
    for name in names:
        if (pattern := patterns.winner(rig.fix, name, "params.yaml, rig.fix")) is None:
            continue
        model = spec.compile()
        body, pose = spec.body(name), rig.fix[pattern]
        carrier = spec.bodies[model.body_weldid[body.id]]
        if model.body_weldid[model.body_parentid[carrier.id]] != 0:
            raise InputError(
                f"params.yaml, rig.fix: '{name}' hangs from joints of other bodies. "
                f"Fix the robot's root, '{model.body(model.body_rootid[body.id]).name}', as well or instead."
            )
        if pose.pos or pose.quat:
            if model.body_parentid[body.id]:
                raise InputError(f"params.yaml, rig.fix: only a child of the world takes a pose, and '{name}' is none.")
            body.pos = pose.pos or body.pos
            if pose.quat:
                body.quat, body.alt.type = pose.quat, mujoco.mjtOrientation.mjORIENTATION_QUAT
        if carrier.id:
            _keep_contact_filter(spec, model, carrier.id)
            _remove_joints(spec, model, list(carrier.joints))


def pd_gains(model: mujoco.MjModel, rig: Rig) -> dict[int, tuple[float, float]]:
    """The gains by actuator id. A kp that was left out is NaN, and must come from the logs."""
    names = [actuator_name(model, i) for i in range(model.nactuator)]
    _all_match(list(rig.pd), names, "rig.pd", "actuator")
    gains = {}
    for i, name in enumerate(names):
        if (pattern := patterns.winner(rig.pd, name, "params.yaml, rig.pd")) is None:
            continue
        joint = Source(model).driven_joint(i)
        plain = model.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED and not model.actuator_biasprm[i, 1:].any()
        if not plain or joint is None or int(model.jnt_type[joint]) not in SCALAR_JOINTS:
            raise InputError(
                f"params.yaml, rig.pd: '{name}' is not a plain motor on a hinge or slide joint. "
                "Name only the torque motors; a servo has its own kp and kd."
            )
        entry = rig.pd[pattern]
        gains[i] = (np.nan if entry.kp is None else entry.kp, entry.kd or 0.0)
    return gains


def close_loops(spec: mujoco.MjSpec, source: Source) -> None:
    """Give each PD motor a servo's form. The catalogue then writes its gains and its force limit."""
    for i in source.pd:
        actuator = spec.actuators[i]
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.forcelimited, actuator.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, [-1, 1]


def _all_match(wanted: list[str], names: list[str], key: str, what: str) -> None:
    for pattern in wanted:
        if not any(patterns.matches(pattern, name) for name in names):
            raise InputError(f"params.yaml, {key}: the model has no {what} '{pattern}'. {suggest(pattern, names)}")


def _keep_contact_filter(spec: mujoco.MjSpec, model: mujoco.MjModel, held: int) -> None:
    """MuJoCo skips contacts between a body and its parent, but not once the parent is welded to the world."""
    weld = model.body_weldid
    children = np.flatnonzero((weld[model.body_parentid[weld]] == held) & (weld != held) & (model.body_geomnum > 0))
    excluded = {frozenset((pair.bodyname1, pair.bodyname2)) for pair in spec.excludes}
    for parent in np.flatnonzero((weld == held) & (model.body_geomnum > 0)):
        for child in children:
            one, other = spec.bodies[parent], spec.bodies[child]
            one.name, other.name = one.name or f"{UNNAMED}{parent}", other.name or f"{UNNAMED}{child}"
            if frozenset((one.name, other.name)) not in excluded:
                spec.add_exclude(bodyname1=one.name, bodyname2=other.name)


def _remove_joints(spec: mujoco.MjSpec, model: mujoco.MjModel, joints: list[mujoco.MjsJoint]) -> None:
    ids = [joint.id for joint in joints]
    owner = np.searchsorted(model.jnt_qposadr, np.arange(model.nq), side="right") - 1
    poses = [pose[~np.isin(owner, ids)] for pose in model.key_qpos]
    for key in list(spec.keys):
        spec.delete(key)
    for joint in joints:
        spec.delete(joint)
    for pose in poses[:1]:  # the first keyframe gives joints that were not logged their start
        spec.add_key(qpos=pose)
