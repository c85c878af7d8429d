"""An effect that is added as one file is exported and evaluated, against that effect written by hand."""

import json
import os
import runpy
import subprocess

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from mujoco import mjx
from pytest import approx

import rigs
from toy_package import load_friction_by_hand, run_with_toy_effect

pytestmark = pytest.mark.xdist_group("toy_effect")
SHARE, TIME = "joint.hinge.load_friction", "joint.hinge.load_time"
DRAWS = {SHARE: [0.1, 0.4], TIME: [0.02, 0.1]}
MODEL = rigs.pendulum(actuator='<position joint="hinge" kp="20" kv="0.5"/>')
DT = 0.002

SCRIPT = f"""
import json
from pathlib import Path

import numpy as np

import rigs
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.episodes import Simulator
from simtrue.trainers.evaluate.suite import Plan, evaluate
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.export import TARGETS, export

here = Path.cwd()
ranges = {{{SHARE!r}: (0.2, 0.01, 0.9), {TIME!r}: (0.05, 0.02, 0.1)}}
dynamics = Dynamics(rigs.results(here, {MODEL!r}, ranges))
job = load_job(load_project(here), "rig", with_logs=False)
draws = {{name: np.array(values) for name, values in {DRAWS!r}.items()}}
task = Task(lambda s: np.full(len(s.qpos), np.cos(9 * s.time)), lambda s, _: s.qpos[:, 0] ** 2)
simulator = Simulator(job, dynamics.manifest, 50)
found = {{
    "limits": {{target: export(dynamics, target, here / target) for target in TARGETS}},
    "left": dynamics.apply(dynamics.model(), dynamics.sample(1)),
    "least_outside": dynamics.sample(200, 0, "outside")[{SHARE!r}].min(),
    "returns": simulator.run(task, draws, 1, 0).returns.tolist(),
    "returns_with_idle_jump": simulator.run(task, draws, 1, 0, later=draws).returns.tolist(),
    "blamed": [cluster.parameter for cluster in evaluate(job, dynamics, task, Plan(60, 0.4)).clusters],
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
    each_step = load_friction_by_hand(DRAWS[SHARE][draw], DRAWS[TIME][draw])
    return rigs.simulate(MODEL, commands, each_step=each_step)["qpos"][:, 0]


def friction_after_a_step_of_torque(steps):
    """The closed form, for a torque that goes from 0 to -2 on a joint with a frictionloss of 0.5."""
    return 0.5 + np.array(DRAWS[SHARE]) * 2 * (1 - np.exp(-steps * DT / np.array(DRAWS[TIME])))


def test_evaluation_runs_it(found):
    commands = np.repeat(np.cos(9 * 0.02 * np.arange(51)), 10)[:501]
    expected = [np.sum(by_hand(commands, draw)[10::10] ** 2) for draw in range(2)]
    assert found["returns"] == approx(expected, rel=1e-9)
    assert np.sum(rigs.simulate(MODEL, commands)["qpos"][10::10] ** 2) != approx(expected[1], rel=0.01)
    assert SHARE in found["blamed"]


def test_its_state_outlasts_a_jump_in_the_dynamics(found):
    """Only the torque of the one step before the jump is computed anew."""
    assert found["returns_with_idle_jump"] == approx(found["returns"], rel=1e-4)


def test_whatever_does_not_step_it_says_so(found):
    assert found["left"] == [SHARE, TIME]
    for target, limits in found["limits"].items():
        [limit] = [limit for limit in limits if SHARE in limit]
        assert limit.endswith(f": {SHARE}, {TIME}.")
        assert ("cannot express" if target == "isaaclab" else "step the module's `effects`") in limit


def test_draws_outside_the_ranges_keep_to_its_limits(found):
    assert 0 <= found["least_outside"] < 0.01


@pytest.mark.parametrize("draw", [0, 1])
def test_the_standalone_export_steps_it_as_the_docs_show(folder, draw):
    module = runpy.run_path(str(folder / "standalone/randomization.py"))
    model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    [joint], [actuator] = module["EFFECT_JOINTS"], module["EFFECT_ACTUATORS"]
    chain = module["effects"]({name: np.array([values[draw]]) for name, values in DRAWS.items()}, DT)
    frictionloss = model.joint(joint).frictionloss.copy()
    state = None

    def each_step(k, model, data):
        nonlocal state
        if k == 0:
            mujoco.mj_forward(model, data)
        own = data.joint(joint)
        columns = (data.actuator(actuator).ctrl, own.qpos, own.qvel, own.qfrc_actuator, frictionloss)
        before = module["Signals"](*(np.array([column]) for column in columns))
        state, after = chain.step(chain.initial_state(before) if k == 0 else state, before)
        data.actuator(actuator).ctrl = after.command[0]
        own.qfrc_applied = (after.torque - before.torque)[0]
        model.joint(joint).frictionloss = after.friction[0]

    commands = rigs.tones(1)
    moved = rigs.simulate(model, commands, each_step=each_step)["qpos"][:, 0]
    np.testing.assert_allclose(moved, by_hand(commands, draw), atol=1e-9)


def test_the_playground_export_steps_it_under_jit(folder):
    module = runpy.run_path(str(folder / "playground/randomization.py"))
    assert mjx.put_model(mujoco.MjModel.from_xml_path(str(module["MODEL"])))._impl.dof_hasfrictionloss.all()

    @jax.jit
    def frictions(p):
        chain = module["effects"](p, DT)
        idle = module["Signals"](torque=jnp.zeros((2, 1)), friction=jnp.full((2, 1), 0.5))
        loaded = idle._replace(torque=idle.torque - 2)
        _, after = jax.lax.scan(lambda state, _: chain.step(state, loaded), chain.initial_state(idle), length=20)
        return after.friction[-1, :, 0]

    p = {name: jnp.array(values) for name, values in DRAWS.items()}
    np.testing.assert_allclose(frictions(p), friction_after_a_step_of_torque(20), rtol=1e-5)


IN_MJLAB = f"""
import torch
import randomization as module

chain = module.effects({{name: torch.tensor(values) for name, values in {DRAWS!r}.items()}}, {DT})
idle = module.Signals(torque=torch.zeros(2, 1), friction=torch.full((2, 1), 0.5))
state = chain.initial_state(idle)
for _ in range(20):
    state, after = chain.step(state, idle._replace(torque=idle.torque - 2))
assert "dof_frictionloss" in module.Randomize.model_fields
print(after.friction[:, 0].tolist())
"""


def test_the_mjlab_export_steps_it_under_pytorch(folder):
    if not (python := os.environ.get("SIMTRUE_MJLAB_PYTHON")):
        pytest.skip("SIMTRUE_MJLAB_PYTHON does not name the Python of an environment with mjlab")
    done = subprocess.run([python, "-c", IN_MJLAB], cwd=folder / "mjlab", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == approx(friction_after_a_step_of_torque(20), rel=1e-5)
