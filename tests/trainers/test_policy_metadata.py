"""A policy that describes itself in its ONNX file, and one that runs with other gains than the robot was logged with."""

import json

import numpy as np
import pytest
from onnx import helper, load, save
from pytest import approx
from test_deployed import LEGGED

import rigs
from cart_policies import CART, linear, set_up
from simtrue import InputError
from simtrue.trainers.evaluate.deployed.task import load_deployed
from simtrue.trainers.evaluate.plan import Plan
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.suite import evaluate
from simtrue.trainers.evaluate.task import State, Task
from simtrue_flows.evaluation_page import header, rows

STANDING = LEGGED.replace("<worldbody>", '<worldbody><geom type="plane" size="1 1 1"/>').replace(
    "<position", '<position kv="0.1"'
)
TRAINED = {
    "joint_names": "b,a",
    "joint_stiffness": "1.000,1.000",
    "joint_damping": "0.100,0.100",
    "default_joint_pos": "0.200,-0.200",
    "command_names": "twist",
    "observation_names": "joint_pos,joint_vel",
    "observation_terms_scale": "1.000,0.500;0.250",
    "observation_terms_clip": "-inf;inf,-1.000;1.000",
    "observation_terms_history_length": "2.000,0.000",
    "action_scale": "0.5",
}
WEIGHTS = np.arange(12.0).reshape(6, 2)


def loaded(folder, metadata=(), written=None):
    job, dynamics, simulator = set_up(folder, {"joint.a.damping": (0.01, 0.01, 0.02)}, STANDING)
    linear(file := folder / "policy.onnx", WEIGHTS)
    helper.set_model_props(network := load(file), TRAINED | dict(metadata))
    save(network, file)
    if written is not None:
        (folder / "policy.yaml").write_text(json.dumps(written))
    return job, dynamics, load_deployed(str(file), None, simulator.source, simulator.logged_gains)


def test_the_metadata_gives_the_order_pose_scales_and_history(tmp_path):
    *_, task = loaded(tmp_path)
    memory = {}
    for a, b in ((0.1, 0.3), (0.4, 0.7)):
        state = State(
            0.0, np.array([[0, 0, 1, 1, 0, 0, 0, a, b]]), np.array([[0.0] * 6 + [0.5, 3]]), np.zeros((1, 0)), memory
        )
        targets = task.act(state)[0, 0]
    seen = np.array([0.3 - 0.2, 0.1 + 0.2, 0.7 - 0.2, 0.4 + 0.2, 1 * 0.5, 0.5 * 0.25])
    assert targets[::-1] == approx([0.2, -0.2] + 0.5 * seen @ WEIGHTS, rel=1e-5)


@pytest.mark.parametrize(
    ("metadata", "written", "message"),
    [
        (
            {"joint_stiffness": "10.000,1.000"},
            None,
            "other gains .* at b: kp 10 and kd 0.1 at the first, against 1 and 0.1",
        ),
        ({"joint_names": "b,c"}, None, "commands c, which the fitted robot does not drive"),
        ({}, {"joints": ["a", "b"]}, "trained with the order b"),
        ({"observation_names": "joint_pos,height_scan"}, None, "observes height_scan"),
        ({"default_joint_pos": "0,x"}, None, "default_joint_pos is no list of numbers"),
        ({}, {"gains": {"kp": -1}}, "needs a kp above 0"),
    ],
)
def test_what_contradicts_the_fit_is_refused(tmp_path, metadata, written, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, metadata, written)


def test_a_walk_without_a_yaml_file_can_fall_and_has_no_settling_time(tmp_path):
    job, dynamics, task = loaded(tmp_path, {"action_scale": "0.0"})
    found = evaluate(job, dynamics, task, Plan(20, 0.1))
    assert found.defines_failure and header(found)[-3:] == ["failures", "tracking error", "episodes"]
    assert [row[0] for row in rows(found)[:3]] == ["vendor's model", "twin", "inside"]


@pytest.mark.parametrize("kv", [0, 3])
def test_stated_gains_give_the_step_response_of_those_gains(tmp_path, kv):
    """The servo is 20% weak. Without a kv, its kd is the joint's damping. The new gains damp 1 kg critically at 5 rad/s."""
    model = f"""<mujoco><option timestep="0.0005"/><worldbody><body><joint name="x" type="slide" axis="1 0 0" damping="{3 - kv}"/>
    <geom size="0.1" mass="1"/></body></worldbody><actuator><position name="drive" joint="x" kp="10" kv="{kv}"/></actuator></mujoco>"""
    ranges = {"actuator.drive.strength": (0.8,) * 3, "joint.x.damping": (0.8 * (3 - kv),) * 3}
    job, dynamics, _ = set_up(tmp_path, ranges, model)
    simulator = Simulator(job, dynamics.manifest, 50, gains={"x": (25 / 0.8, 10 / 0.8)})
    task = Task(lambda s: np.ones(len(s.qpos)), lambda s, _: s.qpos[:, 0])
    time = 0.02 * np.arange(1, 51)
    expected = np.sum(1 - (1 + 5 * time) * np.exp(-5 * time))
    assert simulator.run(task, dynamics.sample(2), 1, 0).returns == approx(expected, rel=0.005)


def test_the_vendors_model_and_the_twin_are_scored_beside_the_ranges(tmp_path):
    """1 N moves the mass m by t² / 2m, which the error tracks."""
    model = CART.replace('damping="', 'user="')
    job, dynamics, _ = set_up(tmp_path, {"body.cart.mass": (2, 3, 4)}, model)
    task = Task(lambda s: np.ones(len(s.qpos)), lambda s, _: s.qpos[:, 0], error=lambda s: s.qpos[:, 0])
    found = evaluate(job, dynamics, task, Plan(20, 1, rate=10))
    on_unit_mass = np.sqrt(np.mean((np.linspace(0.1, 1, 10) ** 2 / 2) ** 2))
    errors = [score.tracking_error.value for score in found.references.values()]
    assert errors == approx([on_unit_mass, on_unit_mass / 2], rel=0.02)
    assert on_unit_mass / 4 < found.scores["inside"].tracking_error.value < on_unit_mass / 3


def test_no_advice_widens_a_range_below_zero(tmp_path):
    job, dynamics, _ = set_up(tmp_path, {"joint.slide.damping": (1, 0, 2)})
    task = Task(lambda s: np.ones(len(s.qpos)), lambda s, _: -s.qpos[:, 0], failed=lambda s: s.qvel[:, 0] > 0.8)
    [cluster] = evaluate(job, dynamics, task, Plan(100, 1, rate=10)).clusters
    assert (cluster.side, cluster.action) == ("low", "retrain")


def test_a_policy_reads_the_velocity_of_the_moment(tmp_path):
    """Under a steady acceleration a, q = v² / 2a. The step's own velocity misses that by 1%."""
    model = CART.replace('damping="', 'user="')
    _, dynamics, simulator = set_up(tmp_path, {"body.cart.mass": (1, 1, 1)}, model)
    seen = []
    task = Task(lambda s: seen.append((s.qpos[0, 0], s.qvel[0, 0])) or np.ones(len(s.qpos)), lambda s, _: s.qpos[:, 0])
    simulator.run(task, dynamics.sample(2), 0.2, 0)
    position, velocity = seen[-1]
    assert velocity**2 / 2 == approx(position, rel=1e-3)


def test_the_twin_takes_a_draw_as_it_comes(tmp_path):
    manifest = rigs.fit(tmp_path)
    draw = manifest.sample(1, seed=0)
    assert any(name.startswith("signal.") for name in draw)
    assert rigs.twin_of(tmp_path / "results/rig", draw).model.dof_damping == approx(draw["joint.hinge.damping"])
