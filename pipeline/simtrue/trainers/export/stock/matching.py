"""Which element of a task's model is which of the robot's. Two such models share little but the joints' names."""

from collections.abc import Container, Iterable
from typing import Any

import mujoco
import numpy as np

_SAME_PLACE = 0.002
"""m. Makers' files of one robot differ by rounding, and two robots by more."""
_SAME_DIRECTION = 0.02
"""rad."""
_JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))

Ids = dict[int, int]
"""From the robot's to the task's."""


def id_named(model: Any, kind: str, name: str) -> int:
    """-1 if there is none."""
    return int(mujoco.mj_name2id(model, getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}"), name)) if name else -1


def names_in(model: Any, kind: str, ids: Iterable[int]) -> str:
    return ", ".join(getattr(model, kind)(int(i)).name or f"{kind} {i}" for i in ids)


def angle_between(first: Any, second: Any) -> float:
    """Of two unit quaternions."""
    return float(2 * np.arccos(min(abs(first @ second), 1.0)))


def matched(robot: Any, task: Any, prefix: str, fitted: Container[tuple[str, int]]) -> dict[str, Ids]:
    """By kind. A task of another robot raises `ValueError`.

    `fitted` are the fields of the robot's bodies that the fit has moved, so that they cannot be compared.
    """
    joints = matched_joints(robot, task, prefix)
    bodies = _matched_bodies(robot, task, prefix, joints)
    _refuse_strangers(robot, task, joints, bodies)
    _refuse_other_shape(robot, task, joints, bodies, fitted)
    found = {"joint": joints, "body": bodies}
    for kind, count in (("site", robot.nsite), ("tendon", robot.ntendon)):
        named = {i: id_named(task, kind, prefix + getattr(robot, kind)(i).name) for i in range(count)}
        found[kind] = {ours: theirs for ours, theirs in named.items() if theirs >= 0}
    if lacking := set(range(robot.ntendon)) - found["tendon"].keys():
        raise ValueError(f"The task's model lacks the tendons {names_in(robot, 'tendon', lacking)}. Add them to it.")
    return found | {"actuator": _matched_actuators(robot, task, found)}


def matched_joints(robot: Any, task: Any, prefix: str) -> Ids:
    own = np.flatnonzero(robot.jnt_type != mujoco.mjtJoint.mjJNT_FREE).tolist()
    joints = {joint: id_named(task, "joint", prefix + robot.joint(joint).name) for joint in own}
    if lacking := [joint for joint in own if joints[joint] < 0]:
        raise ValueError(
            f"The task's model has no joint {names_in(robot, 'joint', lacking)}. "
            "Take a task of this robot, or give the joints the task's names and fit again."
        )
    return joints


def _matched_bodies(robot: Any, task: Any, prefix: str, joints: Ids) -> Ids:
    """By their joints, then by name, and last as the parents of those."""
    bodies = {int(robot.jnt_bodyid[ours]): int(task.jnt_bodyid[theirs]) for ours, theirs in joints.items()}
    for body in range(1, robot.nbody):
        named = id_named(task, "body", prefix + robot.body(body).name)
        if body not in bodies and named > 0 and named not in bodies.values():
            bodies[body] = named
    for body in range(robot.nbody - 1, 0, -1):
        parent = int(robot.body_parentid[body])
        if body in bodies and parent and parent not in bodies:
            theirs = int(task.body_parentid[bodies[body]])
            if theirs and theirs not in bodies.values():
                bodies[parent] = theirs
    return bodies


def _refuse_strangers(robot: Any, task: Any, joints: Ids, bodies: Ids) -> None:
    """A mass or a joint that only one of the two has."""
    is_of_robot = np.isin(task.body_rootid, task.body_rootid[list(bodies.values())])
    is_own_joint = is_of_robot[task.jnt_bodyid] & (task.jnt_type != mujoco.mjtJoint.mjJNT_FREE)
    only_theirs = set(np.flatnonzero(is_own_joint).tolist()) - set(joints.values())
    if only_theirs:
        raise ValueError(
            f"The fitted model has no joint {names_in(task, 'joint', sorted(only_theirs))}. Fit the task's own model."
        )
    for whose, model, weighs, known in (
        ("fitted", robot, robot.body_mass > 0, bodies),
        ("task's", task, is_of_robot & (task.body_mass > 0), bodies.values()),
    ):
        if alone := sorted(set(np.flatnonzero(weighs & (model.body_weldid > 0)).tolist()) - set(known)):
            raise ValueError(
                f"Only the {whose} model has the body {names_in(model, 'body', alone)}, so the masses would be wrong. "
                "Add it to the other, or fit the task's own model."
            )


def _refuse_other_shape(robot: Any, task: Any, joints: Ids, bodies: Ids, fitted: Container[tuple[str, int]]) -> None:
    """Centres of mass and angles carry over only between the same frames."""
    moved = set()
    for ours, theirs in bodies.items():
        if not robot.body_parentid[ours]:
            continue  # the task places the base
        has_other_parent = bodies.get(int(robot.body_parentid[ours])) != task.body_parentid[theirs]
        is_shifted = np.linalg.norm(robot.body_pos[ours] - task.body_pos[theirs]) > _SAME_PLACE
        is_turned = angle_between(robot.body_quat[ours], task.body_quat[theirs]) > _SAME_DIRECTION
        if has_other_parent or is_turned or (is_shifted and ("body_pos", ours) not in fitted):
            moved.add(theirs)
    for ours, theirs in joints.items():
        if (
            robot.jnt_type[ours] != task.jnt_type[theirs]
            or np.linalg.norm(robot.jnt_pos[ours] - task.jnt_pos[theirs]) > _SAME_PLACE
            or np.linalg.norm(robot.jnt_axis[ours] - task.jnt_axis[theirs]) > _SAME_DIRECTION
        ):
            moved.add(int(task.jnt_bodyid[theirs]))
    if moved:
        raise ValueError(
            f"The task's {names_in(task, 'body', sorted(moved))} sits or turns otherwise than in the fitted model. "
            "Take a task of this robot, or fit the task's own model."
        )


def _matched_actuators(robot: Any, task: Any, found: dict[str, Ids]) -> Ids:
    """By what they act on. Several on one target keep their order."""
    theirs: dict[tuple[str, int], list[int]] = {}
    for actuator in range(len(task.actuator_trntype)):
        theirs.setdefault(_target_of(task, actuator), []).append(actuator)
    actuators = {}
    for actuator in range(len(robot.actuator_trntype)):
        kind, target = _target_of(robot, actuator)
        candidates = theirs.get((kind, found.get(kind, {}).get(target, -1)))
        if not candidates:
            raise ValueError(
                f"The task's model has no actuator where the fitted one has {names_in(robot, 'actuator', [actuator])}. "
                "Add it to the task."
            )
        actuators[actuator] = candidates.pop(0)
    own = {(kind, target) for kind in ("joint", "tendon") for target in found[kind].values()}
    if spare := [actuator for target, left in theirs.items() if target in own for actuator in left]:
        raise ValueError(
            f"The fitted model has no actuator where the task's has {names_in(task, 'actuator', spare)}. "
            "Fit the task's own model."
        )
    return actuators


def _target_of(model: Any, actuator: int) -> tuple[str, int]:
    transmission = int(model.actuator_trntype[actuator])
    kinds = {int(mujoco.mjtTrn.mjTRN_TENDON): "tendon", int(mujoco.mjtTrn.mjTRN_SITE): "site"}
    kind = "joint" if transmission in _JOINT_TRANSMISSIONS else kinds.get(transmission, "body")
    return kind, int(model.actuator_trnid[actuator, 0])
