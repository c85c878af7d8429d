"""The simulated workloads of the speed benchmark: position servos at 500 Hz, from a start up to twice off."""

from __future__ import annotations

import os
from pathlib import Path

import mujoco
import numpy as np

from experiment import Experiment, multisine, play, true_model

MODELS = Path(__file__).parents[1] / "models"
NOISE = 2e-4


def arm() -> tuple[mujoco.MjSpec, np.ndarray, float]:
    return mujoco.MjSpec.from_file(str(MODELS / "arm.xml")), np.array([0, 0.4, 0, 1.0, 0, 0.5, 0]), 0.6


def quadruped() -> tuple[mujoco.MjSpec, np.ndarray, float]:
    """On a stand. Its feet could touch the floor, as far as the model says, but never do."""
    spec = mujoco.MjSpec.from_file(str(MODELS / "quadruped.xml"))
    spec.delete(spec.joint("base"))
    spec.body("trunk").pos = [0, 0, 1]
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    for motor in spec.actuators:
        motor.set_to_position(kp=25, kv=0.6)
    return spec, np.tile([0, 0.7, -1.4], 4), 0.45


def tx40() -> tuple[mujoco.MjSpec, np.ndarray, float]:
    """The real robot's model, with its coupled wrist. Each servo has a bandwidth of about 5 Hz."""
    spec = _of_real_robot("tx40")
    for motor, inertia in zip(spec.actuators, spec.compile().dof_M0, strict=True):
        motor.set_to_position(kp=1000 * inertia, kv=45 * inertia)
    return spec, np.zeros(6), 0.6


def go2() -> tuple[mujoco.MjSpec, np.ndarray, float]:
    return _of_real_robot("go2"), np.tile([0, 0.9, -1.8], 4), 0.45


def _of_real_robot(name: str) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_file(str(Path(os.environ["SIMTRUE_SHARED"], "robots", name, "model.xml")))
    spec.option.timestep = 0.002
    return spec


def humanoid() -> tuple[mujoco.MjSpec, np.ndarray, float]:
    """On a stand: six joints a leg, three in the waist, and seven an arm on top of it."""
    spec = mujoco.MjSpec()
    spec.option.timestep, spec.option.integrator = 0.002, mujoco.mjtIntegrator.mjINT_IMPLICITFAST

    def chain(
        parent: mujoco.MjsBody, name: str, pos: list[float], axes: str, lengths: list[float], mass: float, kp: float
    ):
        for k, (axis, length) in enumerate(zip(axes, lengths, strict=True)):
            parent, pos = parent.add_body(name=f"{name}{k}", pos=pos), [0, 0, length]
            joint = parent.add_joint(
                name=f"{name}{k}", axis=np.eye(3)["xyz".index(axis)], armature=0.02, frictionloss=0.3
            )
            joint.damping[0], size = 0.4, 0.8**k
            shape = {"type": mujoco.mjtGeom.mjGEOM_CAPSULE, "size": [0.04, 0, 0], "fromto": [0, 0, 0, 0.02, 0, length]}
            parent.add_geom(**shape, mass=mass * size, contype=0, conaffinity=0)
            servo = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=kp * size, kv=kp * size / 25)
        return parent

    pelvis = spec.worldbody.add_body(name="pelvis", pos=[0, 0, 1.2])
    torso = chain(pelvis, "waist", [0, 0, 0.05], "zxy", [0.04, 0.04, 0.3], 4, 200)
    for side, y in (("left", 1), ("right", -1)):
        chain(pelvis, f"{side}_leg", [0, 0.08 * y, -0.1], "yxzyyx", [-0.04, -0.08, -0.2, -0.3, -0.03, -0.04], 2.2, 120)
        chain(
            torso,
            f"{side}_arm",
            [0, 0.16 * y, 0.27],
            "yxzyzyx",
            [-0.04, -0.06, -0.12, -0.1, -0.06, -0.04, -0.06],
            0.9,
            45,
        )
    return spec, np.zeros(29), 0.35


def three_joints() -> tuple[mujoco.MjSpec, np.ndarray, float]:
    """The humanoid's waist alone, which has a tenth of its joints."""
    spec, _, swing = humanoid()
    for limb in ("left_leg0", "right_leg0", "left_arm0", "right_arm0"):
        spec.delete(spec.body(limb))
    return spec, np.zeros(3), swing


def workload(name: str, seconds: float = 60.0, seed: int = 0) -> Experiment:
    robots = {
        "tx40": tx40,
        "go2": go2,
        "arm": arm,
        "arm with inertias": arm,
        "quadruped": quadruped,
        "humanoid": humanoid,
        "3 joints": three_joints,
    }
    spec, centre, swing = robots[name]()
    spec.compiler.savecompiled = False
    nominal, random = spec.compile(), np.random.default_rng(seed)
    truth = {
        f"joint.{nominal.joint(j).name}.{prop}": getattr(nominal, f"dof_{prop}")[j] * 2 ** random.uniform(-1, 1)
        for j in range(nominal.njnt)
        for prop in ("armature", "damping", "frictionloss")
    }
    bodies = [nominal.body(b).name for b in range(1, nominal.nbody)] if name == "arm with inertias" else []
    model = true_model(
        spec.to_xml(), truth | {f"body.{b}.mass": nominal.body(b).mass[0] * random.uniform(0.7, 1.4) for b in bodies}
    )
    for body in bodies:
        model.body(body).ipos[:] += random.uniform(-0.01, 0.01, 3)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    steps = round(seconds / model.opt.timestep)
    commands = (
        centre
        + swing
        * multisine(steps, model.opt.timestep, model.nu, random)
        * np.minimum(np.arange(steps) / 250, 1)[:, None]
    )
    qpos, _ = play(model, commands, centre)
    return Experiment(spec.to_xml(), truth, commands, qpos + random.normal(0, NOISE, qpos.shape), None, centre, bodies)
