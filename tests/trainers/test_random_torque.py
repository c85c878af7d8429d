"""The random torque in every host, on a free wheel: there it is the inertia times the acceleration."""

import runpy

import gymnasium
import jax
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco import MujocoEnv
from mujoco import mjx
from pytest import approx

import rigs
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.export import export
from simtrue.trainers.gym import RandomizeDynamics

SIZE, TIME, INERTIA, DT, STEPS = 0.3, 0.01, 0.06, 0.002, 4000
WHEEL = rigs.pendulum(damping=0).replace('pos="0 0 -0.3"', 'pos="0 0 0"')
VALUES = {"joint.hinge.disturbance": SIZE, "joint.hinge.disturbance_time": TIME}


@pytest.fixture
def results(tmp_path):
    return rigs.results(tmp_path, WHEEL, {name: (x, x, x) for name, x in VALUES.items()})


def exported(results, target):
    export(Dynamics(results), target, folder := results.parents[1] / target)
    return runpy.run_path(str(folder / "randomization.py"))


def check(speeds):
    torque = INERTIA * np.diff(np.ravel(speeds)) / DT
    assert torque.std() == approx(SIZE, rel=0.1)
    assert np.corrcoef(torque[5:], torque[:-5])[0, 1] == approx(np.exp(-5 * DT / TIME), abs=0.1)


def speeds_of(twin, steps=STEPS):
    return [(twin.step([0.0]), twin.qvel[0])[1] for _ in range(steps)]


def test_the_twin_has_it_with_a_seed_and_predicts_without(results):
    check(speeds_of(rigs.twin_of(results, seed=0)))
    assert speeds_of(rigs.twin_of(results, seed=1), 9) == speeds_of(rigs.twin_of(results, seed=1), 9)
    assert not any(speeds_of(rigs.twin_of(results), 9))


def test_the_standalone_export(results):
    module = exported(results, "standalone")
    model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    data = mujoco.MjData(model)
    robot = module["attach"](model, data, module["sample"](1), seed=0)
    check([(robot.act([0.0]), mujoco.mj_step(model, data), data.qvel[0])[2] for _ in range(STEPS)])


class Wheel(MujocoEnv):
    metadata = {"render_modes": []}  # noqa: RUF012

    def step(self, action):
        self.do_simulation(action, 1)
        return self.state_vector(), 0.0, False, False, {}

    def reset_model(self):
        return self.state_vector()


def test_the_wrapper_which_repeats_it_for_a_seed(results):
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), float)
    env = RandomizeDynamics(Wheel(str(results / "model/model.xml"), 1, space), results)

    def episode(steps):
        env.reset(seed=0)
        return [env.step(np.zeros(1, np.float32))[0][1] for _ in range(steps)]

    check(speeds := episode(STEPS))
    assert episode(9) == speeds[:9]


def test_evaluation(results):
    """After a time t ≫ TIME, the speed has the variance 2 SIZE² TIME t / INERTIA²."""
    job = load_job(load_project(results.parents[1]), "rig", with_logs=False)
    dynamics = Dynamics(results)
    task = Task(lambda s: np.zeros(len(s.qpos)), lambda s, _: s.qvel[:, 0] ** 2)
    returns = Simulator(job, dynamics.manifest, 50).run(task, dynamics.sample(400, 0), 1, 0).returns
    assert returns.mean() == approx(np.sum(2 * SIZE**2 * TIME * 0.02 * np.arange(1, 51)) / INERTIA**2, rel=0.15)


def test_playground(results):
    module = exported(results, "playground")
    mj_model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    model, robot = mjx.put_model(mj_model), module["Robot"](mj_model)

    def step(carry, _):
        data, state = robot.step(model, *carry, np.zeros(1))
        return (data, state), data.qvel

    start = mjx.make_data(model)
    check(jax.lax.scan(step, (start, robot.reset(start, jax.random.PRNGKey(0))), length=STEPS)[1])
