"""What mjlab writes into an ONNX file about its policy, as the keys of the policy's YAML file.

The keys are those of `mjlab.rl.exporter_utils.get_base_metadata`. A list is joined by commas, and one inside it by
semicolons. Its observation is clipped, then scaled, and its history is stacked by term, the newest last.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simtrue.errors import InputError, listed

_TERMS = {
    "base_lin_vel": "linear_velocity",
    "base_ang_vel": "angular_velocity",
    "projected_gravity": "gravity",
    "joint_pos": "joint_position",
    "joint_vel": "joint_velocity",
    "actions": "last_action",
    "command": "command",
}
"""As its velocity tasks name them."""
_VELOCITY_COMMAND = "twist"
_STOCK_COMMANDS = {"vx": [-1.0, 1.0], "vy": [-1.0, 1.0], "wz": [-0.5, 0.5]}
"""Those of its velocity tasks. The file does not hold them."""


class Metadata:
    def __init__(self, entries: Mapping[str, str], file: str) -> None:
        self._entries = entries
        self.file = file
        self.joints = self._words("joint_names")

    def __bool__(self) -> bool:
        return bool(self.joints)

    @property
    def gains(self) -> dict[str, tuple[float, float]]:
        """kp and kd in training, by joint. Empty if the file has none."""
        kp, kd = (self._per_joint(key) for key in ("joint_stiffness", "joint_damping"))
        return dict(zip(self.joints, zip(kp, kd, strict=True), strict=True)) if kp and kd else {}

    def keys(self, model: mujoco.MjModel, with_observation: bool) -> dict[str, Any]:
        if not self:
            return {}
        found: dict[str, Any] = {"joints": self.joints}
        if pose := self._per_joint("default_joint_pos"):
            found["default_pose"] = pose
        if scale := self._per_joint("action_scale"):
            found["action"] = {"scale": scale}
        lengths = [max(round(row[0]), 1) for row in self._numbers("observation_terms_history_length")]
        found["history"] = {"steps": max(lengths, default=1), "order": "by_term"}
        if self._words("command_names") == [_VELOCITY_COMMAND]:
            found["task"] = {"command": _STOCK_COMMANDS}
        return found | {"observation": self._observation(model, lengths)} if with_observation else found

    def _observation(self, model: mujoco.MjModel, lengths: list[int]) -> list[dict[str, Any]]:
        names = self._words("observation_names")
        has_other_command = self._words("command_names") not in ([], [_VELOCITY_COMMAND])
        unknown = [name for name in names if name not in _TERMS or (name == "command" and has_other_command)]
        if unknown or not names:
            raise InputError(
                f"{self.file} observes {listed(unknown) or 'something'}, and does not say what that is. "
                "List the policy's observation in a YAML file of the same name: see docs/training.md."
            )
        terms: list[dict[str, Any]] = [{"term": _TERMS[name]} for name in names]
        for term, scale in zip(terms, self._numbers("observation_terms_scale"), strict=False):
            term["scale"] = scale if len(scale) > 1 else scale[0]
        for term, ends in zip(terms, self._numbers("observation_terms_clip"), strict=False):
            if any(map(math.isfinite, ends)):
                term["within"] = np.nan_to_num(ends).tolist()
        for term, length in zip(terms, lengths, strict=False):
            term["history"] = length
        if site := _imu_of(model):
            terms = [term | {"site": site} if term["term"] == "linear_velocity" else term for term in terms]
        return terms

    def _words(self, key: str) -> list[str]:
        return self._entries[key].split(",") if self._entries.get(key) else []

    def _numbers(self, key: str) -> list[list[float]]:
        try:
            return [[float(number) for number in word.split(";")] for word in self._words(key)]
        except ValueError:
            raise InputError(f"{self.file}: its metadata's {key} is no list of numbers. Export it again.") from None

    def _per_joint(self, key: str) -> list[float]:
        numbers = [row[0] for row in self._numbers(key)]
        if len(numbers) not in (0, 1, len(self.joints)):
            raise InputError(
                f"{self.file}: its metadata has {len(numbers)} numbers as {key}, for {len(self.joints)} joints. "
                "Export it without metadata, and describe it in a YAML file: see docs/training.md."
            )
        return numbers * len(self.joints) if len(numbers) == 1 else numbers


def _imu_of(model: mujoco.MjModel) -> str:
    """mjlab measures the base's velocity at its IMU. Empty if the base has none."""
    bases = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    for kind in (mujoco.mjtSensor.mjSENS_VELOCIMETER, mujoco.mjtSensor.mjSENS_GYRO):
        for site in model.sensor_objid[model.sensor_type == kind]:
            if model.body_weldid[model.site_bodyid[site]] in bases:
                return str(model.site(site).name)
    return ""
