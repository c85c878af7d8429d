"""A simulated quadruped that shuffles under a linear policy and a joystick. Its log comes from a plain MuJoCo loop."""

import json

import mujoco
import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper, save

import rigs

XML = (rigs.ROOT / "models/quadruped.xml").read_text().replace('timestep="0.002"', 'timestep="0.004"')
KP, KD, PERIOD, STRIDE = 80.0, 2.0, 0.02, 0.4
POSE = np.tile([0.0, 0.75, -1.5], 4)
DESCRIPTION = {
    "default_pose": {"*_thigh": 0.75, "*_calf": -1.5},
    "observation": [{"term": "clock", "period": STRIDE}, "command", "gravity"],
}


def _weights():
    """The clock bobs and sways the trunk. The joystick leans the trunk, and the legs on its low side stretch."""
    fore, left = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
    weights = np.zeros((8, 4, 3), np.float32)
    weights[0] = [0, 0.05, -0.1]
    weights[1, :, 0] = 0.03
    weights[2, :, 1], weights[3, :, 0], weights[4, :, 0] = 0.07, 0.05, 0.05 * fore
    weights[5], weights[6] = np.outer(fore, [0, -0.2, 0.4]), np.outer(left, [0, -0.2, 0.4])
    return weights.reshape(8, 12)


WEIGHTS = _weights()


def steps_of_joystick(time):
    """Another command every 3 s."""
    return np.random.default_rng(0).uniform(-1, 1, (20, 3))[int(time / 3 + 1e-9)]


def log(trunk_mass=6.0, seconds=9.0, joystick=steps_of_joystick):
    model = mujoco.MjModel.from_xml_string(XML.replace('mass="6"', f'mass="{trunk_mass}"'))
    data = mujoco.MjData(model)
    data.qpos[2], data.qpos[7:] = 0.315, POSE
    joints = [model.joint(j).name for j in range(1, model.njnt)]
    names = [f"{field}.{joint}" for field in ("ctrl", "qpos") for joint in joints]
    names += [f"sensor.orientation.{k}" for k in range(4)] + [f"sensor.gyro.{k}" for k in range(3)]
    rows = []
    for time in np.arange(0, seconds + PERIOD / 2, PERIOD):
        mujoco.mj_forward(model, data)
        phase = 2 * np.pi * time / STRIDE
        gravity = -data.body("trunk").xmat[6:]
        target = POSE + np.r_[np.sin(phase), np.cos(phase), joystick(time), gravity] @ WEIGHTS
        rows.append(np.r_[time, joystick(time), target, data.qpos[7:], data.sensordata[:7]])
        for _ in range(round(PERIOD / model.opt.timestep)):
            data.ctrl = KP * (target - data.qpos[7:]) - KD * data.qvel[6:]
            mujoco.mj_step(model, data)
    return pd.DataFrame(rows, columns=["time", "input.vx", "input.vy", "input.wz", *names])


def write_policy(folder, weights=WEIGHTS, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", size])]
        for name, size in zip(("obs", "action"), weights.shape, strict=True)
    ]
    node = helper.make_node("MatMul", ["obs", "w"], ["action"])
    graph = helper.make_graph([node], "policy", *ends, [numpy_helper.from_array(weights, "w")])
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), folder / "walk.onnx")
    (folder / "walk.yaml").write_text(json.dumps(DESCRIPTION | changes))


def project(folder, logs, model=XML, **settings):
    write_policy(folder)
    usual = {"policy": "walk.onnx", "rig": {"pd": {"*": {"kp": KP, "kd": KD}}}, "holdout": 0.6}
    return rigs.project(folder, logs, model, {"body.trunk.mass": {}}, **usual | settings)
