"""The signals that a model has, by the names that logs use."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

import mujoco

SCALAR_JOINTS = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)
PD_INPUTS = ("vel", "ff", "kp", "kd")
EXTRA_INPUT = "input."
"""Channels named so are held like commands, and go to a controller plug-in."""

_SENSOR_UNITS = {
    "ACCELEROMETER": "m/s^2", "FRAMELINACC": "m/s^2", "FRAMEANGACC": "rad/s^2", "GYRO": "rad/s",
    "FRAMEANGVEL": "rad/s", "BALLANGVEL": "rad/s", "VELOCIMETER": "m/s", "FRAMELINVEL": "m/s", "FRAMEPOS": "m",
    "FRAMEQUAT": "rad", "BALLQUAT": "rad", "FORCE": "N", "TOUCH": "N", "TORQUE": "N m", "RANGEFINDER": "m",
    "TENDONPOS": "m", "TENDONVEL": "m/s", "JOINTACTFRC": "N m", "ACTUATORFRC": "N m",
}  # fmt: skip


@dataclass(frozen=True)
class Channel:
    name: str
    field: str
    """The `MjData` array that holds it; `pd` for an optional input of a PD loop."""
    index: int
    unit: str
    owner: int
    """The id of its joint, actuator or sensor."""
    quaternion: str | None = None
    """For the four components of an orientation, the name that they share."""
    state: tuple[str, int] | None = None
    """The entry of `qpos` or `qvel` that it reads directly, if any."""
    optional: bool = False
    """A command that is 0 when it is not logged."""

    @property
    def is_command(self) -> bool:
        return self.field in ("ctrl", "pd")


def channels_of(model: mujoco.MjModel, pd: Container[int] = ()) -> dict[str, Channel]:
    every = [*_actuators(model, pd), *_joints(model), *_sensors(model)]
    return {channel.name: channel for channel in every}


def actuator_name(model: mujoco.MjModel, actuator: int) -> str:
    """An unnamed actuator goes by its joint's name, or else by its number."""
    if name := model.actuator(actuator).name:
        return str(name)
    if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT:
        target = model.actuator_trnid[actuator, 0]
        joint = model.joint(target).name
        alone = (model.actuator_trnid[:, 0] == target).sum() == 1
        if joint and alone and mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_ACTUATOR, joint) < 0:
            return str(joint)
    return str(actuator)


def is_linear(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether the actuator's force is in newtons."""
    on_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
    return not on_joint or model.jnt_type[model.actuator_trnid[actuator, 0]] == mujoco.mjtJoint.mjJNT_SLIDE


def _actuators(model: mujoco.MjModel, pd: Container[int]) -> Iterator[Channel]:
    for i in range(model.nactuator):
        name, first, count = actuator_name(model, i), int(model.actuator_ctrladr[i]), model.actuator_ctrlnum[i]
        for k in range(count):
            suffix = f".{mujoco.mj_actuatorInputName(model, i, k) or k}" if count > 1 else ""
            yield Channel(
                f"ctrl.{name}{suffix}", "ctrl", first + k, "", i, optional=suffix in (".vel", ".ff") and k > 0
            )
        if i in pd:
            yield from (Channel(f"ctrl.{name}.{extra}", "pd", first, "", i, optional=True) for extra in PD_INPUTS)
        if model.actuator_outnum[i] == 1:
            unit = "N" if is_linear(model, i) else "N m"
            yield Channel(f"force.{name}", "actuator_force", int(model.actuator_outadr[i]), unit, i)


def _joints(model: mujoco.MjModel) -> Iterator[Channel]:
    for j in range(model.njnt):
        name, kind = model.joint(j).name, int(model.jnt_type[j])
        if not name:
            continue
        if kind in SCALAR_JOINTS:
            unit = "m" if kind == mujoco.mjtJoint.mjJNT_SLIDE else "rad"
            positions, rates = [("", unit)], [("", unit + "/s")]
        else:
            moves = "xyz" if kind == mujoco.mjtJoint.mjJNT_FREE else ""
            positions = [(f".{axis}", "m") for axis in moves] + [(f".q{axis}", "rad") for axis in "wxyz"]
            rates = [(f".v{axis}", "m/s") for axis in moves] + [(f".w{axis}", "rad/s") for axis in "xyz"]
        for field, first, parts in (("qpos", model.jnt_qposadr[j], positions), ("qvel", model.jnt_dofadr[j], rates)):
            for index, (suffix, unit) in enumerate(parts, int(first)):
                group = f"qpos.{name}" if suffix.startswith(".q") else None
                yield Channel(f"{field}.{name}{suffix}", field, index, unit, j, group, (field, index))


def _sensors(model: mujoco.MjModel) -> Iterator[Channel]:
    for s in range(model.nsensor):
        name, size, target = model.sensor(s).name, model.sensor_dim[s], model.sensor_objid[s]
        kind = mujoco.mjtSensor(model.sensor_type[s]).name.removeprefix("mjSENS_")
        unit = _SENSOR_UNITS.get(kind, "")
        reads = {"JOINTPOS": "qpos", "BALLQUAT": "qpos", "JOINTVEL": "qvel", "BALLANGVEL": "qvel"}.get(kind)
        if kind in ("JOINTPOS", "JOINTVEL"):
            unit = ("m" if model.jnt_type[target] == mujoco.mjtJoint.mjJNT_SLIDE else "rad") + "/s" * (reads == "qvel")
        group = f"sensor.{name}" if model.sensor_datatype[s] == mujoco.mjtDataType.mjDATATYPE_QUATERNION else None
        for k in range(size if name else 0):
            first = model.jnt_qposadr if reads == "qpos" else model.jnt_dofadr
            state = (reads, int(first[target]) + k) if reads else None
            label = f"sensor.{name}.{k}" if size > 1 else f"sensor.{name}"
            yield Channel(label, "sensordata", int(model.sensor_adr[s]) + k, unit, s, group, state)
