"""The published walking policies among the shared cases, described as a deployed policy's YAML file has it."""

import runpy
import shutil

import mujoco
import numpy as np
import pandas as pd
import yaml


def description(case):
    """From the case's gait.yaml."""
    spec = yaml.safe_load((case / "gait.yaml").read_text(encoding="utf-8"))
    model = mujoco.MjModel.from_xml_path(str(case / "model.xml"))
    joints = [model.joint(j).name for j in range(1, model.njnt)]
    imu = next(model.site(i).name for i in range(model.nsite) if np.allclose(model.site_pos[i], spec["imu"]))
    blind = {"scale": {joints[k]: 0 for k in spec["blind"]}} if spec["blind"] else {}
    terms = {
        "linvel": {"term": "linear_velocity", "site": imu},
        "gyro": "angular_velocity",
        "gravity": "gravity",
        "q": {"term": "joint_position", **blind},
        "dq": {"term": "joint_velocity", **blind},
        "action": "last_action",
        "command": "command",
        "phase": {"term": "clock", "period": 1 / 1.5, "phases": [0, 0.5], "first": "cos"},
    }
    reach = np.abs(spec["commands"]).max(axis=0).tolist()
    return {
        "rate": 50,
        "joints": joints,
        "default_pose": spec["pose"][7:],
        "observation": [terms[name] for name in spec["terms"]],
        "action": {"scale": spec["scale"], "output": "continuous_actions"},
        "task": {
            "command": {axis: [-x, x] for axis, x in zip(("vx", "vy", "wz"), reach, strict=True)},
            "min_height": spec["pose"][2] / 2,
            "max_tilt": 1.0,
        },
    }


def walk(case, extra_mass, seconds):
    """A log from the reference loop of that policy, with a heavier base. It gets another command every 3 s."""
    spec = yaml.safe_load((case / "gait.yaml").read_text(encoding="utf-8"))
    policy = runpy.run_path(str(case.parents[2] / "gait.py"))["Policy"](spec, case)
    model = mujoco.MjModel.from_xml_path(str(case / "model.xml"))
    model.opt.iterations, model.opt.ls_iterations = 100, 50
    model.body_inertia[1] *= 1 + extra_mass / model.body_mass[1]
    model.body_mass[1] += extra_mass
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    data.qpos[:] = spec["pose"]
    sensors = [name for name in pd.read_parquet(case / "logs/walk.parquet") if name.startswith("sensor.")]
    places = [model.sensor(name.split(".")[1]).adr[0] + int(name.split(".")[2]) for name in sensors]
    rows = []
    before = data.qvel.copy()
    for step in range(round(seconds * 50) + 1):
        command = spec["commands"][step // 150]
        data.ctrl = policy(data.qpos, 1.5 * data.qvel - 0.5 * before, command)  # qvel is half a step old
        mujoco.mj_forward(model, data)
        rows.append(np.r_[step / 50, command, data.ctrl, data.qpos[7:], data.sensordata[places]])
        mujoco.mj_step(model, data, round(0.02 / model.opt.timestep) - 1)
        before = data.qvel.copy()
        mujoco.mj_step(model, data)
    controls = [f"ctrl.{model.actuator(i).name}" for i in range(model.nu)]
    angles = [f"qpos.{model.joint(j).name}" for j in range(1, model.njnt)]
    return pd.DataFrame(rows, columns=["time", "input.vx", "input.vy", "input.wz", *controls, *angles, *sensors])


def project(case, folder, log=None):
    """The case as a project whose robot has its `policy`. With a `log`, most of that is held out."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(case / "policy.onnx", folder / "policy.onnx")
    (folder / "policy.yaml").write_text(yaml.safe_dump(description(case), sort_keys=False, default_flow_style=None))
    robot = {"model": str(case / "model.xml"), "logs": str(case / "logs"), "auto": True, "policy": "policy.onnx"}
    if log is not None:
        log.to_parquet(folder / "walk.parquet")
        robot |= {"logs": "walk.parquet", "holdout": 0.8}
    (folder / "params.yaml").write_text(yaml.safe_dump({"robots": {case.name: robot}}))
    return folder
