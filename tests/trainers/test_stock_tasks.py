"""The real stock tasks of mjlab and of Playground, with an identified Go1 or G1 in them, against its twin."""

import os
import re

import mujoco
import numpy as np
import pytest
from onnx import helper, load, save
from pytest import approx

import rigs
from cart_policies import linear
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.deployed.task import load_deployed
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import State
from simtrue.trainers.export import export

ARMS = slice(15, None)
"""Among the G1's joints."""


def identified(shared, folder, robot):
    """Far from its model. The Go1 has motors under a PD loop, and the G1 servos with their kd as damping."""
    xml = (shared / "cases/policies" / robot / "model.xml").read_text()
    rig = None
    if robot == "go1":
        xml = re.sub(r'<position class="\w+" name', '<motor ctrlrange="-23.7 23.7" name', xml)
        xml, rig = xml.replace('damping="0.5"', 'damping="0.05"'), {"pd": {"*": {"kp": 45, "kd": 0.7}}}
    model = mujoco.MjModel.from_xml_string(xml)
    trunk = model.body("trunk" if robot == "go1" else "torso_link")
    values = {f"body.{model.body(i).name}.mass": model.body_mass[i] for i in range(1, model.nbody)}
    values |= {
        f"body.{trunk.name}.mass": 1.4 * trunk.mass[0],
        "geom.floor.friction": 0.8,
        "geom.floor.contact_time": 0.03,
    }
    values |= {f"body.{trunk.name}.com_{axis}": x + 0.01 for axis, x in zip("xyz", trunk.ipos, strict=True)}
    for actuator in map(model.actuator, range(model.nu)):
        joint = model.joint(actuator.trnid[0])
        values |= {
            f"joint.{joint.name}.{prop}": 1.5 * getattr(joint, prop)[0]
            for prop in ("armature", "damping", "frictionloss")
        }
        values |= {f"joint.{joint.name}.encoder_bias": 0.02, f"joint.{joint.name}.load_friction": 0.05}
        values |= {f"actuator.{actuator.name}.strength": 0.75, f"actuator.{actuator.name}.delay": 0.02}
    ranges = {name: (float(x), *sorted([0.9 * x, 1.1 * x])) for name, x in values.items()}
    return rigs.results(folder, xml, ranges, rig=rig), model


def joints_of_twin(results, values, run, world):
    """With the task's solver settings. As in a trainer, it holds its pose until the first command arrives."""
    twin = rigs.twin_of(results, values)
    for name, value in run["options"][1].items():
        setattr(twin.model.opt, name, value)
    if run.get("keeps_scale_factors"):  # MJX has no mj_setConst
        identified = rigs.twin_of(results).model
        twin.model.body_invweight0, twin.model.dof_invweight0 = identified.body_invweight0, identified.dof_invweight0
    twin.dt = twin.model.opt.timestep
    twin.reset(start := run["qpos"][0, world])
    twin.step(start[7:])
    twin.data.qpos, twin.data.qvel, twin.data.qacc_warmstart = start, run["qvel"][world], 0
    every = round(0.02 / twin.dt)
    return np.array([twin.step(x) or twin.qpos[7:] for x in np.repeat(run["targets"], every, axis=0)])[
        every - 1 :: every
    ]


def assert_moves_as_the_twin(results, run, share=0.02, joints=slice(None)):
    """Its joints are far nearer to the twin's than those of a robot with the vendor's motors are."""
    assert run["options"][0] == run["options"][1]
    vendors = {name: 0.0 for name in run["draws"] if name.endswith(("bias", "load_friction", "delay"))}
    vendors |= {name: 1.0 for name in run["draws"] if name.endswith("strength")}
    for world in range(run["qpos"].shape[1]):
        draw = {name: column[world] for name, column in run["draws"].items()}
        twin, other = (joints_of_twin(results, values, run, world) for values in (draw, draw | vendors))
        miss, gap = (np.linalg.norm((each - twin)[:, joints]) for each in (run["qpos"][1:, world, 7:], other))
        assert miss < share * gap


@pytest.mark.xdist_group("playground")
@pytest.mark.parametrize(("robot", "task"), [("go1", "Go1JoystickFlatTerrain"), ("g1", "G1JoystickFlatTerrain")])
def test_playgrounds_task_moves_as_the_twin_under_its_own_randomization_too(
    shared, tmp_path, in_playground, robot, task
):
    results, _ = identified(shared, tmp_path, robot)
    export(Dynamics(results), "playground", tmp_path / "out")
    run = in_playground(tmp_path / "out", task)
    run["keeps_scale_factors"] = True
    if (
        robot == "g1"
    ):  # of a box on a plane, MJX takes only the corners within 1 mm of the deepest, so the ankles differ
        assert_moves_as_the_twin(results, run, 0.2)
        assert_moves_as_the_twin(results, run, 0.05, ARMS)
    else:
        assert_moves_as_the_twin(results, run)
    assert run["draws_anew"] and run["sizes"][0] == run["sizes"][1]
    assert "in its joints' damping" in run["printed"]


@pytest.mark.xdist_group("mjlab")
@pytest.mark.parametrize(("robot", "kp", "kd"), [("go1", 45, 0.7), ("g1", 75, 2)])
def test_mjlabs_task_moves_as_the_twin_and_its_policy_needs_no_yaml(shared, tmp_path, in_mjlab, robot, kp, kd):
    results, model = identified(shared, tmp_path, robot)
    export(dynamics := Dynamics(results), "mjlab", tmp_path / "out")
    run = in_mjlab("mjlab_stock.py", tmp_path / "out", f"Mjlab-Velocity-Flat-Unitree-{robot.capitalize()}")
    assert_moves_as_the_twin(results, run, 0.02 if robot == "go1" else 0.2)  # mjlab's G1 has other feet
    stock, ours = map(set, run["events"])
    assert stock - ours == {"encoder_bias", "base_com", "foot_friction_slide" if robot == "go1" else "foot_friction"}
    assert run["kept"][0] == run["kept"][1] and run["soft_limits"] == 0.9
    assert [float(run["metadata"][key].split(",")[0]) for key in ("joint_stiffness", "joint_damping")] == [kp, kd]

    # A network that passes on the first entries of its observation shows them in its action.
    size, scale = 12 + 3 * model.nu, np.array(run["metadata"]["action_scale"].split(","), float)
    pose = np.array(run["metadata"]["default_joint_pos"].split(","), float)
    linear(file := tmp_path / "policy.onnx", np.eye(size, model.nu))
    helper.set_model_props(network := load(file), run["metadata"])
    save(network, file)
    simulator = Simulator(load_job(load_project(tmp_path), "rig", with_logs=False), dynamics.manifest, 50)
    task = load_deployed(str(file), None, simulator.source, simulator.logged_gains)
    state = State(0.0, run["qpos"][-1], run["last_qvel"], np.zeros((2, 0)), {"command": np.zeros((2, 3))})
    assert (task.act(state)[:, 0] - pose) / scale == approx(run["seen"][-1][:, : model.nu], abs=0.02)


@pytest.mark.parametrize("trainer", ["mjlab", "playground", "isaaclab"])
def test_the_manuals_lines_run_as_written(shared, tmp_path, in_mjlab, in_playground, trainer):
    export(Dynamics(identified(shared, tmp_path, "go1")[0]), trainer, tmp_path / "out")
    section = (rigs.ROOT / "docs/exports.md").read_text("utf-8").split("## Stock tasks")[1]
    [lines] = [
        block for block in re.findall(r"```python\n(.*?)```", section.split("\n## ")[0], re.S) if trainer in block
    ]
    (tmp_path / "out/lines.py").write_text(lines)
    if trainer == "playground":
        printed = in_playground(tmp_path / "out", "lines.py")
    else:
        printed = in_mjlab("run_lines.py", tmp_path / "out", PYTHONPATH=os.environ["SIMTRUE_ISAACLAB_SOURCE"])
    assert "now has the robot rig" in printed
