"""The signals that a model has, by the names that logs use."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

import mujoco

SCALAR_JOINTS = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)
IMU_SENSORS = (mujoco.mjtSensor.mjSENS_GYRO, mujoco.mjtSensor.mjSENS_ACCELEROMETER, mujoco.mjtSensor.mjSENS_FRAMEQUAT)

PD_INPUTS = ("vel", "ff", "kp", "kd")
"""The optional inputs of a PD loop, beside its position target."""
EXTRA_INPUT = "input."
"""Channels named so are under a zero-order hold, like commands, and go to a controller plug-in or an effect."""
BATTERY = "input.battery"
"""The rotors' supply, in volts."""
TORQUE_ON = "input.torque_on"
"""1 while the motors are switched on, and 0 while they give no torque. With `.<actuator>` after it, for that one."""

_SENSOR_UNITS = {
    "ACCELEROMETER": "m/s^2", "FRAMELINACC": "m/s^2", "FRAMEANGACC": "rad/s^2", "GYRO": "rad/s",
    "FRAMEANGVEL": "rad/s", "BALLANGVEL": "rad/s", "VELOCIMETER": "m/s", "FRAMELINVEL": "m/s", "FRAMEPOS": "m",
    "FRAMEQUAT": "rad", "BALLQUAT": "rad", "FORCE": "N", "TOUCH": "N", "TORQUE": "N m", "RANGEFINDER": "m",
    "TENDONPOS": "m", "TENDONVEL": "m/s", "JOINTACTFRC": "N m", "ACTUATORFRC": "N m",
}  # fmt: skip
_STATE_SENSORS = {"JOINTPOS": "qpos", "BALLQUAT": "qpos", "JOINTVEL": "qvel", "BALLANGVEL": "qvel"}
"""The kinds of sensor that read a joint's state directly, and the field that each reads."""

_TRANSLATION = {".x": "m", ".y": "m", ".z": "m"}
_ORIENTATION = {".qw": "rad", ".qx": "rad", ".qy": "rad", ".qz": "rad"}
_LINEAR_VELOCITY = {".vx": "m/s", ".vy": "m/s", ".vz": "m/s"}
_ANGULAR_VELOCITY = {".wx": "rad/s", ".wy": "rad/s", ".wz": "rad/s"}
_JOINT_COMPONENTS = {
    int(mujoco.mjtJoint.mjJNT_HINGE): {"qpos": {"": "rad"}, "qvel": {"": "rad/s"}},
    int(mujoco.mjtJoint.mjJNT_SLIDE): {"qpos": {"": "m"}, "qvel": {"": "m/s"}},
    int(mujoco.mjtJoint.mjJNT_BALL): {"qpos": _ORIENTATION, "qvel": _ANGULAR_VELOCITY},
    int(mujoco.mjtJoint.mjJNT_FREE): {
        "qpos": _TRANSLATION | _ORIENTATION,
        "qvel": _LINEAR_VELOCITY | _ANGULAR_VELOCITY,
    },
}
"""By type of joint and by field: each channel's suffix and unit, in MuJoCo's order."""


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
    def joint(self) -> int | None:
        """That whose position, velocity or torque it is."""
        return self.owner if self.field in ("qpos", "qvel", "torque") else None

    @property
    def is_command(self) -> bool:
        return self.field in ("ctrl", "pd")


def channels_of(model: mujoco.MjModel, pd: Container[int] = ()) -> dict[str, Channel]:
    """Every channel by name. `pd` has the ids of the motors that ran under a PD loop."""
    channels = [*_actuator_channels(model, pd), *_joint_channels(model), *_sensor_channels(model)]
    return {channel.name: channel for channel in channels}


def actuator_name(model: mujoco.MjModel, actuator: int) -> str:
    """An unnamed actuator goes by its joint's name, or else by its number."""
    if name := model.actuator(actuator).name:
        return str(name)
    if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT:
        joint = model.actuator_trnid[actuator, 0]
        joint_name = model.joint(joint).name
        is_only_driver = (model.actuator_trnid[:, 0] == joint).sum() == 1
        if joint_name and is_only_driver and not _has_actuator_named(model, joint_name):
            return str(joint_name)
    return str(actuator)


def is_linear(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether the actuator's force is in newtons."""
    on_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
    return not on_joint or model.jnt_type[model.actuator_trnid[actuator, 0]] == mujoco.mjtJoint.mjJNT_SLIDE


def _has_actuator_named(model: mujoco.MjModel, name: str) -> bool:
    return bool(mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_ACTUATOR, name) >= 0)


def _actuator_channels(model: mujoco.MjModel, pd: Container[int]) -> Iterator[Channel]:
    for actuator in range(model.nactuator):
        name = actuator_name(model, actuator)
        first_input = int(model.actuator_ctrladr[actuator])
        inputs = model.actuator_ctrlnum[actuator]
        for k in range(inputs):
            suffix = f".{mujoco.mj_actuatorInputName(model, actuator, k) or k}" if inputs > 1 else ""
            optional = k > 0 and suffix in (".vel", ".ff")
            yield Channel(f"ctrl.{name}{suffix}", "ctrl", first_input + k, unit="", owner=actuator, optional=optional)
        if actuator in pd:
            for pd_input in PD_INPUTS:
                yield Channel(f"ctrl.{name}.{pd_input}", "pd", first_input, unit="", owner=actuator, optional=True)
        if model.actuator_outnum[actuator] == 1:
            output = int(model.actuator_outadr[actuator])
            unit = "N" if is_linear(model, actuator) else "N m"
            yield Channel(f"force.{name}", "actuator_force", output, unit, owner=actuator)


def _joint_channels(model: mujoco.MjModel) -> Iterator[Channel]:
    for joint in range(model.njnt):
        name = model.joint(joint).name
        if not name:
            continue
        for field, components in _JOINT_COMPONENTS[int(model.jnt_type[joint])].items():
            first_index = _first_index(model, field, joint)
            for index, (suffix, unit) in enumerate(components.items(), first_index):
                yield Channel(
                    name=f"{field}.{name}{suffix}",
                    field=field,
                    index=index,
                    unit=unit,
                    owner=joint,
                    quaternion=f"qpos.{name}" if suffix in _ORIENTATION else None,
                    state=(field, index),
                )


def _sensor_channels(model: mujoco.MjModel) -> Iterator[Channel]:
    for sensor in range(model.nsensor):
        name = model.sensor(sensor).name
        if not name:
            continue
        kind = mujoco.mjtSensor(model.sensor_type[sensor]).name.removeprefix("mjSENS_")
        target = model.sensor_objid[sensor]
        size = model.sensor_dim[sensor]
        state_field = _STATE_SENSORS.get(kind)
        is_quaternion = model.sensor_datatype[sensor] == mujoco.mjtDataType.mjDATATYPE_QUATERNION
        for k in range(size):
            yield Channel(
                name=f"sensor.{name}.{k}" if size > 1 else f"sensor.{name}",
                field="sensordata",
                index=int(model.sensor_adr[sensor]) + k,
                unit=_sensor_unit(model, kind, target),
                owner=sensor,
                quaternion=f"sensor.{name}" if is_quaternion else None,
                state=(state_field, _first_index(model, state_field, target) + k) if state_field else None,
            )


def _sensor_unit(model: mujoco.MjModel, kind: str, target: int) -> str:
    if kind in ("JOINTPOS", "JOINTVEL"):
        components = _JOINT_COMPONENTS[int(model.jnt_type[target])]
        return components[_STATE_SENSORS[kind]][""]
    return _SENSOR_UNITS.get(kind, "")


def _first_index(model: mujoco.MjModel, field: str, joint: int) -> int:
    """Where a joint's entries begin in `qpos` or `qvel`."""
    addresses = model.jnt_qposadr if field == "qpos" else model.jnt_dofadr
    return int(addresses[joint])
