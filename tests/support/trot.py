"""A simulated quadruped that trots under feedback from its IMU. Its base's position and speed are not logged."""

from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
import yaml

MODEL = Path(__file__).parents[2] / "models/quadruped.xml"
LEGS = ("FL", "FR", "RL", "RR")
PARTS = ("hip", "thigh", "calf")
KP, KD, TIMESTEP, LEG = 40.0, 1.0, 0.004, 0.2
_NOISE = np.repeat([5e-4, 0.03, 1e-3, 0.01, 0.1], [12, 12, 4, 3, 3])


def write(folder, seed, seconds=20.0, **faults):
    """Write model.xml, logs/run.parquet and params.yaml, and give the true values."""
    model, truth, random = robot(seed, **faults)
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    (folder / "model.xml").write_text(_xml())
    log(model, random, seconds).to_parquet(folder / "logs/run.parquet")
    parameters = {"body.trunk.mass": {}, "body.trunk.com": {}, "geom.floor.friction": {"bounds": [0.2, 1.5]}}
    parameters |= {"joint.*.armature": {"shared": True}}
    parameters |= {f"joint.*_{part}.frictionloss": {"shared": True} for part in PARTS}
    settle(folder, parameters=parameters)
    return truth


def settle(folder, **settings):
    common = {"model": "model.xml", "logs": "logs", "rig": {"pd": {"*": {"kp": KP, "kd": KD}}}}
    (folder / "params.yaml").write_text(yaml.safe_dump({"robots": {"rig": common | settings}}))


def robot(seed, strength=1.0, imu_pitch=0.0, payload=0.0, foot_time=0.02, on_stand=False):
    """The true model, its true values, and the generator that drew them."""
    random = np.random.default_rng(seed)
    spec = mujoco.MjSpec.from_string(_xml())
    spec.site("imu").quat = [np.cos(imu_pitch / 2), 0, np.sin(imu_pitch / 2), 0]
    spec.geom("floor").solref[0] = foot_time
    if on_stand:
        spec.delete(spec.body("trunk").joints[0])
        spec.body("trunk").pos = [0, 0, 1]
    model = spec.compile()
    truth = _changed(model, random, strength, payload)
    return model, truth, random


def _xml():
    xml = MODEL.read_text().replace('timestep="0.002"', f'timestep="{TIMESTEP}"')
    return xml.replace('name="floor"', 'name="floor" priority="1" friction="0.7"')


def _changed(model, random, strength, payload):
    trunk = model.body("trunk")
    scale = random.uniform(0.85, 1.35)
    trunk.mass = scale * trunk.mass + payload
    trunk.inertia *= scale
    trunk.ipos = random.uniform(-1, 1, 3) * [0.02, 0.008, 0.015]
    trunk.sameframe = 0
    model.geom("floor").friction[0] = random.uniform(0.4, 0.9)
    model.dof_armature[-12:] = random.uniform(0.006, 0.025)
    frictions = random.uniform(0.1, 0.6, 3)
    model.dof_frictionloss[-12:] = np.tile(frictions, 4)

    model.actuator_gainprm[:, 0] = strength * KP
    model.actuator_biastype[:] = mujoco.mjtBias.mjBIAS_AFFINE
    model.actuator_biasprm[:, 1:3] = -strength * KP, -strength * KD
    model.actuator_forcerange[:] = model.actuator_ctrlrange
    model.actuator_forcelimited[:] = True
    model.actuator_ctrllimited[:] = False
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return {
        "body.trunk.mass": trunk.mass[0],
        **{f"body.trunk.com_{axis}": x for axis, x in zip("xyz", trunk.ipos, strict=True)},
        "geom.floor.friction": model.geom("floor").friction[0],
        "joint.FL_hip.armature": model.dof_armature[-1],
        **{f"joint.FL_{part}.frictionloss": x for part, x in zip(PARTS, frictions, strict=True)},
    }


def _targets(time, gait, quaternion):
    """Diagonal feet swing together. The legs on the low side of the trunk stretch, which keeps it level."""
    hertz, lift, phases = gait
    ramp = np.clip(time, 0, 1)
    stride, sideways, bob = ramp * np.array([0.04, 0.04, 0.015]) * np.sin(np.array([0.7, 0.9, 1.7]) * time + phases)
    fore, left = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
    phase = 2 * np.pi * hertz * time + np.pi * (fore != left)
    roll, pitch = 2 * quaternion[1:3] * np.sign(quaternion[0])
    x = -stride * np.cos(phase)
    z = 0.29 + bob - ramp * lift * np.maximum(np.sin(phase), 0) + 0.12 * (pitch * fore - roll * left)
    bend = np.arccos(np.clip(np.hypot(x, z) / (2 * LEG), 0, 1))
    return np.column_stack([sideways * np.cos(phase), bend - np.arctan2(x, z), -2 * bend]).ravel()


def log(model, random, seconds, outside=None):
    """On a stand, the legs follow tones. `outside(time, data)` gives a force and a moment on the trunk."""
    gait = random.uniform(2.8, 3.6), random.uniform(0.03, 0.06), random.uniform(0, 2 * np.pi, 3)
    is_free = model.nv > 12
    data = mujoco.MjData(model)
    data.qpos[-12:] = data.ctrl[:] = pose = _targets(0.0, gait, np.array([1.0, 0, 0, 0]))
    if is_free:
        data.qpos[2] = 0.315
    mujoco.mj_step(model, data, round(1 / TIMESTEP))
    rows = []
    for step in range(round(seconds / TIMESTEP)):
        if step % 5 == 0 and not is_free:
            data.ctrl = pose + 0.12 * np.sin(np.outer(1 + np.arange(12) / 20, [3, 8, 19]) * step * TIMESTEP).sum(axis=1)
        elif step % 5 == 0:
            data.ctrl = _targets(step * TIMESTEP, gait, data.qpos[3:7] + 1e-3 * random.standard_normal(4))
        state = np.concatenate([data.qpos[-12:], data.qvel[-12:]])
        if outside:
            data.xfrc_applied[1] = outside(step * TIMESTEP, data)
        mujoco.mj_step(model, data)
        readings = np.concatenate([state, data.sensordata]) + _NOISE * random.standard_normal(len(_NOISE))
        rows.append([step * TIMESTEP, *data.ctrl, *readings])
    assert not is_free or outside or data.qpos[2] > 0.2, "it fell"
    joints = [f"{leg}_{part}" for leg in LEGS for part in PARTS]
    columns = [f"{field}.{joint}" for field in ("ctrl", "qpos", "qvel") for joint in joints]
    sizes = {"orientation": 4, "gyro": 3, "accelerometer": 3}
    columns += [f"sensor.{name}.{index}" for name, size in sizes.items() for index in range(size)]
    return pd.DataFrame(rows, columns=["time", *columns])
