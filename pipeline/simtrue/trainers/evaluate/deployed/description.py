"""A policy's description: its YAML file, over what its ONNX file says of itself."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from simtrue.errors import InputError, listed
from simtrue.model.source import Source
from simtrue.trainers.evaluate.deployed import schema
from simtrue.trainers.evaluate.deployed.metadata import Metadata
from simtrue.trainers.evaluate.deployed.robot import Robot
from simtrue.trainers.gains import Gains

_SAME_GAIN = {"rel_tol": 0.02, "abs_tol": 0.001}
"""mjlab writes three decimals, and people round."""


def described(written: Mapping[str, Any] | None, file: str, metadata: Metadata, source: Source) -> schema.Deployment:
    """`written` is the YAML `file`; None if there is none."""
    if written is None and not metadata:
        raise InputError(
            f"There is no {file}. Write there what the policy observes and commands: see docs/training.md."
        )
    written = dict(written or {})
    of_network = metadata.keys(source.model, with_observation="observation" not in written)
    if metadata and written.get("joints", metadata.joints) != metadata.joints:
        raise InputError(
            f"{file}, joints: {metadata.file} was trained with the order {listed(metadata.joints)}. Remove this key."
        )
    driven = Robot(source, (), file).joints
    if foreign := [joint for joint in metadata.joints if joint not in driven]:
        raise InputError(
            f"{metadata.file} commands {listed(foreign)}, which the fitted robot does not drive. "
            "Take a policy of this robot, or give the model's joints those names and refit."
        )
    if isinstance(written.get("history"), int):
        written["history"] = {"steps": written["history"]}
    for key in ("history", "action"):
        if key in of_network and isinstance(written.get(key), dict):
            written[key] = of_network[key] | written[key]
    return schema.validated(of_network | written, file)


def deployed_gains(
    stated: schema.Deployment, metadata: Metadata, robot: Robot, logged: Mapping[str, Gains]
) -> dict[str, tuple[float, float]]:
    """kp and kd of the joints for which the YAML file states any. A policy that needs others than these is refused."""
    if stated.gains is None:
        _refuse_other_gains(metadata, robot, logged)
        return {}
    kp, kd = (
        robot.per_joint(math.nan if own is None else own, f"gains.{key}", math.nan)
        for key, own in (("kp", stated.gains.kp), ("kd", stated.gains.kd))
    )
    gains = {}
    for joint, *own in zip(robot.joints, kp.tolist(), kd.tolist(), strict=True):
        if all(map(math.isnan, own)):
            continue
        if joint not in logged:
            raise InputError(
                f"{robot.file}, gains: {joint} has no position servo. Give it one under rig.pd, and refit."
            )
        own_kp = logged[joint].kp if math.isnan(own[0]) else own[0]
        own_kd = logged[joint].kd if math.isnan(own[1]) else own[1]
        if own_kp <= 0 or own_kd < 0:
            raise InputError(f"{robot.file}, gains: {joint} needs a kp above 0, and a kd of 0 or more. Correct them.")
        gains[joint] = (own_kp, own_kd)
    return gains


def _refuse_other_gains(metadata: Metadata, robot: Robot, logged: Mapping[str, Gains]) -> None:
    trained = metadata.gains
    other = [
        joint
        for joint, (kp, kd) in trained.items()
        if joint in logged
        and not (math.isclose(kp, logged[joint].kp, **_SAME_GAIN) and math.isclose(kd, logged[joint].kd, **_SAME_GAIN))
    ]
    if other:
        (kp, kd), own = trained[other[0]], logged[other[0]]
        raise InputError(
            f"{metadata.file} was trained with other gains than the logged robot had, at {listed(other)}: "
            f"kp {kp:g} and kd {kd:g} at the first, against {own.kp:g} and {own.kd:g}. Train on the export, which has "
            f"the robot's. Or state those that it will run with in {robot.file}, "
            f"as in gains: {{kp: {kp:g}, kd: {kd:g}}}."
        )
    if unservoed := [joint for joint, (kp, kd) in trained.items() if joint not in logged and (kp, kd) != (1, 0)]:
        raise InputError(
            f"{metadata.file} commands the angles of {listed(unservoed)}, and the logged robot took torques there. "
            "State the robot's gains under rig.pd, and refit."
        )
