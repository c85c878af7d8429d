"""An effect that is added as one file is exported and evaluated, against that effect written by hand."""

import json
import runpy

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
from toy_package import run_with_toy_effect, warming_by_hand

pytestmark = pytest.mark.xdist_group("toy_effect")
SHARE, TIME = "joint.hinge.warm_friction", "joint.hinge.warm_time"
DRAWS = {SHARE: [0.1, 0.4], TIME: [0.02, 0.1]}
MODEL = rigs.pendulum(actuator='<position joint="hinge" kp="20" kv="0.5"/>')

SCRIPT = f"""
import json
from pathlib import Path

import numpy as np

import rigs
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.suite import Plan, evaluate
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.export import TARGETS, export

here = Path.cwd()
ranges = {{{SHARE!r}: (0.2, 0.01, 0.9), {TIME!r}: (0.05, 0.02, 0.1), "joint.hinge.damping": (0.1, 0.1, 0.1)}}
dynamics = Dynamics(rigs.results(here, {MODEL!r}, ranges))
job = load_job(load_project(here), "rig", with_logs=False)
draws = {{name: np.array(values) for name, values in {DRAWS!r}.items()}}
task = Task(lambda s: np.full(len(s.qpos), np.cos(9 * s.time)), lambda s, _: s.qpos[:, 0] ** 2)
simulator = Simulator(job, dynamics.manifest, 50)
for target in TARGETS:
    export(dynamics, target, here / target)
found = {{
    "least_outside": dynamics.sample(200, 0, "outside")[{SHARE!r}].min(),
    "returns": simulator.run(task, draws, 1, 0).returns.tolist(),
    "returns_with_idle_jump": simulator.run(task, draws, 1, 0, later=draws).returns.tolist(),
    "blamed": [cluster.parameter for cluster in evaluate(job, dynamics, task, Plan(200, 0.4)).clusters],
}}
(here / "found.json").write_text(json.dumps(found))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    run_with_toy_effect(folder, SCRIPT)
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return json.loads((folder / "found.json").read_text())


def by_hand(commands, draw):
    each_step = warming_by_hand(DRAWS[SHARE][draw], DRAWS[TIME][draw])
    return rigs.simulate(MODEL, commands, each_step=each_step)["qpos"][:, 0]


def test_evaluation_runs_it(found):
    commands = np.repeat(np.cos(9 * 0.02 * np.arange(51)), 10)[:501]
    expected = [np.sum(by_hand(commands, draw)[10::10] ** 2) for draw in range(2)]
    assert found["returns"] == approx(expected, rel=1e-9)
    assert np.sum(rigs.simulate(MODEL, commands)["qpos"][10::10] ** 2) != approx(expected[1], rel=0.01)
    assert SHARE in found["blamed"]


def test_its_state_outlasts_a_jump_in_the_dynamics(found):
    assert found["returns_with_idle_jump"] == approx(found["returns"], rel=1e-9)


def test_draws_outside_the_ranges_keep_to_its_limits(found):
    assert 0 <= found["least_outside"] < 0.01


@pytest.mark.parametrize("target", ["playground", "mjlab", "isaaclab"])
def test_every_export_has_its_source(folder, target):
    assert "Link(Warming()" in "".join((folder / target / "randomization.py").read_text("utf-8").split()).replace(
        "effect=", ""
    )


@pytest.mark.parametrize("draw", [0, 1])
def test_the_twin_and_the_standalone_export_run_it(folder, draw):
    values = {name: column[draw] for name, column in DRAWS.items()}
    commands = rigs.tones(1) - rigs.tones(1)[0]
    twin = rigs.twin_of(folder / "results/rig", values)
    np.testing.assert_allclose(rigs.played(twin, commands)[:, 0], by_hand(commands, draw), atol=1e-9)

    module = runpy.run_path(str(folder / "standalone/randomization.py"))
    model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    data = mujoco.MjData(model)
    robot = module["attach"](model, data, values)
    for command in commands:
        robot.act(command)
        mujoco.mj_step(model, data)
    assert data.qpos == approx(twin.qpos, abs=1e-9)
