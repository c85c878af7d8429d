"""A simulated robot under its published policy, on a plant that its model gets wrong in many ways.

The plant is MuJoCo at 0.5 ms, with an implicit integrator, round friction cones and friction that sticks. Its feet are
softer and of another size, its floor slopes, its IMU is askew and biased, its encoders are off, and it is pushed.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
import yaml
from numpy.random import Generator

SHARED = Path(os.environ.get("SIMTRUE_SHARED", ""))
_STEP, _STEPS_PER_SAMPLE, _STEPS_PER_ACTION = 0.0005, 10, 40
NOISE = {"qpos": 1e-3, "qvel": 0.1, "gyro": 0.02, "accelerometer": 0.2, "orientation": 2e-3, "force": 0.2}
COMMANDS = {"go1": (1.0, 0.6, 1.0), "biped": (0.6, 0.4, 0.7), "g1": (0.6, 0.3, 0.5)}
"""The largest vx, vy and wz."""


def oracle():
    """The shared module that runs these policies and measures gaits. It uses nothing of simtrue."""
    spec = importlib.util.spec_from_file_location("gait", SHARED / "gait.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass(frozen=True)
class Walker:
    name: str
    truth: dict[str, float]
    """By simtrue's names."""
    slope: np.ndarray
    foot_time: float
    foot_size: float

    @property
    def folder(self) -> Path:
        return SHARED / "cases/policies" / self.name

    @property
    def spec(self) -> dict:
        return yaml.safe_load((self.folder / "gait.yaml").read_text(encoding="utf-8"))

    def loaded(self, share: float) -> Walker:
        """With this share of its whole mass added to its trunk."""
        model = self.model()
        trunk = f"body.{model.body(1).name}.mass"
        return replace(self, truth=self.truth | {trunk: self.truth[trunk] + share * model.body_mass.sum()})

    def model(self) -> mujoco.MjModel:
        spec = mujoco.MjSpec.from_file(str(self.folder / "model.xml"))
        spec.option.timestep, spec.option.iterations, spec.option.ls_iterations = _STEP, 50, 50
        spec.option.integrator, spec.option.cone = (
            mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
            mujoco.mjtCone.mjCONE_ELLIPTIC,
        )
        spec.option.disableflags, spec.option.impratio = 0, 10
        floor = spec.geom("floor")
        floor.quat = [1, *self.slope / 2, 0]
        for contact in (floor, *spec.pairs):
            contact.solref = [self.foot_time, 1]
        for geom in spec.geoms:
            if geom.name and geom is not floor and (geom.conaffinity or "foot" in geom.name):
                geom.size[:2] *= self.foot_size
        for joint in spec.joints:
            joint.solref_friction = [0.004, 1]
            joint.solimp_friction[:2] = 0.99
        for name, value in self.truth.items():
            if not name.startswith("signal."):
                _write(spec, *name.split("."), value=value)
        return spec.compile()

    def vector(self, pattern: str) -> np.ndarray:
        start, end = pattern.split("*")
        return np.array([value for name, value in self.truth.items() if name.startswith(start) and name.endswith(end)])


def drawn(name: str, random: Generator) -> Walker:
    model = mujoco.MjModel.from_xml_path(str(SHARED / "cases/policies" / name / "model.xml"))
    trunk = model.body(1)
    truth = {
        f"body.{model.body(i).name}.mass": model.body_mass[i] * random.uniform(0.95, 1.05)
        for i in range(2, model.nbody)
    }
    truth[f"body.{trunk.name}.mass"] = trunk.mass[0] * random.uniform(0.95, 1.4)
    truth |= {
        f"body.{trunk.name}.com_{axis}": x + random.uniform(-0.015, 0.015)
        for axis, x in zip("xyz", trunk.ipos, strict=True)
    }

    strength, delay = random.uniform(0.85, 1.05), random.integers(6, 34) * _STEP
    batch = {
        "armature": random.uniform(1, 2),
        "damping": random.uniform(0.85, 1.25),
        "frictionloss": random.uniform(0.5, 1.5),
    }
    for i in range(model.nu):
        joint = model.joint(model.actuator_trnid[i, 0])
        truth |= {
            f"joint.{joint.name}.{prop}": getattr(joint, prop)[0] * x * random.uniform(0.9, 1.1)
            for prop, x in batch.items()
        }
        truth[f"joint.{joint.name}.encoder_bias"] = random.normal(0, 0.008)
        truth |= {
            f"actuator.{model.actuator(i).name}.strength": strength,
            f"actuator.{model.actuator(i).name}.delay": delay,
        }

    truth["geom.floor.friction"] = random.uniform(0.4, 1.0)
    imu = _imu(model)
    truth |= {f"site.{model.site(imu['gyro'].objid[0]).name}.tilt_{axis}": random.normal(0, 0.02) for axis in "xyz"}
    truth |= {f"signal.sensor.{imu['accelerometer'].name}.{k}.bias": random.normal(0, 0.1) for k in range(3)}
    truth = {name: float(value) for name, value in truth.items()}
    return Walker(name, truth, random.normal(0, 0.025, 2), random.uniform(0.01, 0.035), random.uniform(0.9, 1.15))


def record(walker: Walker, seconds: float, random: Generator, with_torques: bool, push: float) -> pd.DataFrame:
    """At 200 Hz, under a joystick. Now and then this share of its weight pushes it for 0.1 s. A fall ends it."""
    gait = oracle()
    model = walker.model()
    data = mujoco.MjData(model)
    policy = gait.Policy(walker.spec, walker.folder)
    offsets = walker.vector("joint.*.encoder_bias")
    delay = round(walker.vector("actuator.*.delay")[0] / _STEP)
    imu = _imu(model)
    data.qpos[:] = walker.spec["pose"]
    data.qpos[2] += 0.01
    data.ctrl[:] = data.qpos[7:]

    rows = []
    for step in range(round(seconds / _STEP)):
        if step % round(4 / _STEP) == 0:
            command = random.uniform(-1, 1, 3) * COMMANDS[walker.name]
        until_push = (step - round(3 / _STEP)) % round(3.5 / _STEP)
        if until_push == 0:
            heading = random.uniform(0, 2 * np.pi)
            data.xfrc_applied[1, :2] = (
                push * 9.81 * model.body_mass.sum() * np.array([np.cos(heading), np.sin(heading)])
            )
        elif until_push == round(0.1 / _STEP):
            data.xfrc_applied[1] = 0
        if step % _STEPS_PER_SAMPLE == 0:
            qpos = np.r_[data.qpos[:7], data.qpos[7:] + offsets + random.normal(0, NOISE["qpos"], model.nu)]
            qvel = np.r_[data.qvel[:6], data.qvel[6:] + random.normal(0, NOISE["qvel"], model.nu)]
        if step % _STEPS_PER_ACTION == 0:
            if data.qpos[3] ** 2 + data.qpos[6] ** 2 < 0.85:
                rows = rows[:-200]
                break
            target = policy(qpos, qvel, command)
        if step % _STEPS_PER_ACTION == delay:
            data.ctrl[:] = np.clip(target, *model.actuator_ctrlrange.T) - offsets
        mujoco.mj_step(model, data)
        if step % _STEPS_PER_SAMPLE == 0:
            rows.append(np.r_[step * _STEP, command, target, qpos[7:], qvel[6:], data.actuator_force, data.sensordata])

    table = np.array(rows)
    joints = [model.joint(joint).name for joint in model.actuator_trnid[:, 0]]
    actuators = [model.actuator(i).name for i in range(model.nu)]
    names = ["time", "input.vx", "input.vy", "input.wz"]
    for field, elements in (("ctrl", actuators), ("qpos", joints), ("qvel", joints), ("force", actuators)):
        names += [f"{field}.{element}" for element in elements]
    log = dict(zip(names, table.T[: len(names)], strict=True))
    for name in names[-model.nu :]:
        log[name] = log[name] + random.normal(0, NOISE["force"], len(table))
    for kind, sensor in imu.items():
        for k in range(sensor.dim[0]):
            name = f"sensor.{sensor.name}.{k}"
            bias = walker.truth.get(f"signal.{name}.bias", 0.0)
            log[name] = table[:, len(names) + sensor.adr[0] + k] + random.normal(bias, NOISE[kind], len(table))
    return pd.DataFrame({name: column for name, column in log.items() if with_torques or not name.startswith("force.")})


def write_walks(
    walker: Walker,
    seconds: float,
    random: Generator,
    folder: Path,
    push: float,
    with_torques: bool = False,
    every: int = 1,
    without: Sequence[str] = (),
) -> Path:
    """Of `every` so many samples, and the columns with no word of `without`. After a fall it is stood up again."""
    folder.mkdir(parents=True, exist_ok=True)
    while seconds > 2:
        log = record(walker, seconds, random, with_torques, push)[::every]
        seconds -= max(len(log) * every / 200, 1)
        log = log[[column for column in log if not any(word in column for word in without)]]
        if len(log):
            log.to_parquet(folder / f"{round(seconds)}.parquet")
    return folder


def _imu(model: mujoco.MjModel) -> dict:
    suffix = "_pelvis" if model.body(1).name == "pelvis" else ""
    return {kind: model.sensor(kind + suffix) for kind in ("gyro", "accelerometer", "orientation")}


def _write(spec: mujoco.MjSpec, kind: str, name: str, prop: str, value: float) -> None:
    """Delays and the sensors' biases are left to `record`."""
    if (kind, prop) == ("body", "mass"):
        body = spec.body(name)
        body.inertia, body.mass = body.inertia * value / body.mass, value
    elif kind == "body":
        spec.body(name).ipos["xyz".index(prop[-1])] = value
    elif (kind, prop) == ("joint", "damping"):
        spec.joint(name).damping[0] = value
    elif kind == "joint" and prop != "encoder_bias":
        setattr(spec.joint(name), prop, value)
    elif prop == "strength":
        actuator = spec.actuator(name)
        for field in (actuator.gainprm, actuator.biasprm, actuator.forcerange, spec.joint(actuator.target).actfrcrange):
            field *= value
        actuator.inheritrange, actuator.ctrlrange = 0, spec.joint(actuator.target).range
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
    elif kind == "geom":
        spec.geom(name).friction[0] = value
        for pair in spec.pairs:
            pair.friction[:2] = value
    elif kind == "site":
        spec.site(name).quat[1 + "xyz".index(prop[-1])] = value / 2
