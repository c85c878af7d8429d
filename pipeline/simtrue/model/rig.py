"""The model as it was recorded: bodies fixed, contacts switched off, and motors under an on-board PD loop."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np

from simtrue import patterns
from simtrue.errors import InputError, suggest
from simtrue.model.bundle import Bundle
from simtrue.model.channels import actuator_name
from simtrue.model.exclusions import BodyPair, exclude_neighbours, switch_off
from simtrue.model.source import Source, editable
from simtrue.settings import Rig
from simtrue.settings.schema import Pose


def rigged(bundle: Bundle, rig: Rig, contacts_off: Sequence[BodyPair] = ()) -> tuple[mujoco.MjSpec, Source]:
    """The model on its rig: a spec to edit, and the compiled source that parameter values refer to.

    `contacts_off` are those that `rig.contacts: auto` found the robot not to have had.
    """
    spec = editable(bundle)
    if rig.contacts == "none":
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    elif contacts_off:
        switch_off(spec, spec.compile(), contacts_off)
    try:
        _fix_bodies(spec, rig)
        model = spec.compile()
    except ValueError as error:
        raise InputError(
            f"params.yaml, rig.fix: holding a body removes its joints, but {bundle.origin} still refers to one "
            f"({' '.join(str(error).split())}). Leave that body out of rig.fix, and log its constant command instead."
        ) from None
    if not model.nv:
        raise InputError(f"{bundle.origin} has no joint that can move. Add one, or fix less under rig.fix.")
    return spec, source_of(model, rig)


def source_of(model: mujoco.MjModel, rig: Rig) -> Source:
    """With what the rig says of the drives, which holds also where no body is fixed."""
    names = [model.joint(joint).name for joint in range(model.njnt)]
    check_all_match(list(rig.encoder), names, "rig.encoder", "joint")
    winners = [patterns.winner(rig.encoder, name, "params.yaml, rig.encoder") for name in names]
    at_link = frozenset(joint for joint, pattern in enumerate(winners) if pattern and rig.encoder[pattern] == "link")
    return Source(model, pd_gains(model, rig), link_encoders=at_link)


def pd_gains(model: mujoco.MjModel, rig: Rig) -> dict[int, tuple[float, float]]:
    """kp and kd by actuator id. A kp that was left out is NaN, and must come from the logs."""
    names = [actuator_name(model, i) for i in range(model.nactuator)]
    check_all_match(list(rig.pd), names, "rig.pd", "actuator")
    gains = {}
    for i, name in enumerate(names):
        pattern = patterns.winner(rig.pd, name, "params.yaml, rig.pd")
        if pattern is None:
            continue
        if not is_plain_joint_motor(model, i):
            raise InputError(
                f"params.yaml, rig.pd: '{name}' is not a plain motor on a hinge or slide joint. "
                "Name only the torque motors; a servo has its own kp and kd."
            )
        stated = rig.pd[pattern]
        kp = np.nan if stated.kp is None else stated.kp
        gains[i] = (kp, stated.kd or 0.0)
    return gains


def close_loops(spec: mujoco.MjSpec, source: Source) -> None:
    """Give each PD motor a servo's form. The catalogue then writes its gains and its force limit."""
    for i in source.pd:
        actuator = spec.actuators[i]
        actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
        actuator.forcerange = [-1, 1]  # any range that compiles


def is_plain_joint_motor(model: mujoco.MjModel, actuator: int) -> bool:
    source = Source(model)
    joint = source.driven_joint(actuator)
    has_fixed_gain = model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
    has_feedback = model.actuator_biasprm[actuator, 1:].any()
    return has_fixed_gain and not has_feedback and joint is not None and source.is_scalar(joint)


def check_all_match(stated: list[str], names: list[str], setting: str, kind: str) -> None:
    for pattern in stated:
        if not patterns.select(pattern, names):
            raise InputError(f"params.yaml, {setting}: the model has no {kind} '{pattern}'. {suggest(pattern, names)}")


def _fix_bodies(spec: mujoco.MjSpec, rig: Rig) -> None:
    """Parents come first, so that a child may be fixed along with them."""
    names = [body.name for body in spec.bodies[1:] if body.name]
    check_all_match(list(rig.fix), names, "rig.fix", "body")
    for name in names:
        pattern = patterns.winner(rig.fix, name, "params.yaml, rig.fix")
        if pattern is not None:
            _fix_body(spec, name, rig.fix[pattern])


def _fix_body(spec: mujoco.MjSpec, name: str, pose: Pose) -> None:
    """Remove the joints that move a body: its own, or those of the ancestor that it is welded to."""
    model = spec.compile()
    body = spec.body(name)
    weld_root = spec.bodies[model.body_weldid[body.id]]
    parent_moves = model.body_weldid[model.body_parentid[weld_root.id]] != 0
    if parent_moves:
        robot_root = model.body(model.body_rootid[body.id]).name
        raise InputError(
            f"params.yaml, rig.fix: '{name}' hangs from joints of other bodies. "
            f"Fix the robot's root, '{robot_root}', as well or instead."
        )
    if (pose.pos or pose.quat) and model.body_parentid[body.id] != 0:
        raise InputError(f"params.yaml, rig.fix: only a child of the world takes a pose, and '{name}' is none.")
    if pose.pos:
        body.pos = pose.pos
    if pose.quat:
        body.quat = pose.quat
        body.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    if weld_root.id != 0:
        exclude_neighbours(spec, model, weld_root.id)
        _remove_joints(spec, model, list(weld_root.joints))


def _remove_joints(spec: mujoco.MjSpec, model: mujoco.MjModel, joints: list[mujoco.MjsJoint]) -> None:
    """Of the keyframes only the first one's pose stays, which gives joints that were not logged their start."""
    joint_of_position = np.searchsorted(model.jnt_qposadr, np.arange(model.nq), side="right") - 1
    stays = ~np.isin(joint_of_position, [joint.id for joint in joints])
    first_pose = model.key_qpos[0, stays] if model.nkey else None
    for key in list(spec.keys):
        spec.delete(key)
    for joint in joints:
        spec.delete(joint)
    if first_pose is not None:
        spec.add_key(qpos=first_pose)
