"""Rotors, drag and motors on tendons in every host, against a drone that is not MuJoCo's and a closed form."""

import runpy

import gymnasium
import jax
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco import MujocoEnv
from mujoco import mjx
from pytest import approx

import own_drone
import rigs
from own_drone import OF_BODY, OF_ROTORS, START
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.export import export
from simtrue.trainers.gym import RandomizeDynamics

DT, STEPS, VOLTS = 0.001, 200, 4.1
EVERY = OF_ROTORS | OF_BODY
SENT = own_drone.commands(STEPS, DT)
SENT[0] = 0  # an episode starts with the motors idle
GUSTS = {"body.drone.disturbance_torque": 2e-5, "body.drone.disturbance_time": 0.002}


def written(folder, values, model=None):
    return rigs.results(folder, model or own_drone.mjcf(DT), {name: (x, x, x) for name, x in values.items()})


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return written(tmp_path_factory.mktemp("drone"), own_drone.named(EVERY))


def exported(results, target):
    export(Dynamics(results), target, folder := results.parents[1] / target)
    return runpy.run_path(str(folder / "randomization.py"))


def by_twin(results, values=None, **options):
    twin = rigs.twin_of(results, values)
    twin.reset(*START)
    return np.array([(twin.step(command, **options), twin.qvel)[1] for command in SENT])


def check(results, qvel, **options):
    np.testing.assert_allclose(qvel, by_twin(results, **options), atol=1e-4)


@pytest.mark.parametrize("prop", ["exponent", "rotor_inertia", "drag", "drag_z", "drag_height", "voltage"])
def test_each_effect_changes_the_twins_flight_as_it_does_our_own_drones(results, prop):
    """The change is compared, since the timestep's own error is as large as a mild effect."""
    if prop == "voltage":
        found, expected = by_twin(results, voltage=VOLTS), own_drone.fly(EVERY, SENT, DT, np.full(STEPS, VOLTS))[1]
    else:
        changed = {prop: 1.5 * EVERY[prop]}
        found, expected = by_twin(results, own_drone.named(changed)), own_drone.fly(EVERY | changed, SENT, DT)[1]
    expected -= own_drone.fly(EVERY, SENT, DT)[1]
    assert np.linalg.norm(found - by_twin(results) - expected) < 0.05 * np.linalg.norm(expected)


def test_the_standalone_export_in_a_scene_with_another_free_body_first(results):
    module = exported(results, "standalone")
    scene = mujoco.MjSpec.from_string(
        f'<mujoco><option timestep="{DT}" integrator="implicitfast"/>'
        '<worldbody><body pos="9 0 0"><freejoint/><geom size="0.1"/></body></worldbody></mujoco>'
    )
    scene.attach(mujoco.MjSpec.from_file(str(module["MODEL"])), prefix="a/", frame=scene.worldbody.add_frame())
    model = scene.compile()
    data = mujoco.MjData(model)
    robot = module["attach"](model, data, module["sample"](1), prefix="a/")
    data.qpos[7:], data.qvel[6:] = START
    check(results, [(robot.act(command), mujoco.mj_step(model, data), data.qvel[6:].copy())[2] for command in SENT])


class Flight(MujocoEnv):
    metadata = {"render_modes": []}  # noqa: RUF012

    def step(self, action):
        self.do_simulation(action, 1)
        return self.state_vector(), 0.0, False, False, {}

    def reset_model(self):
        self.set_state(*START)
        return self.state_vector()


def test_the_wrapper(results):
    space = gymnasium.spaces.Box(-np.inf, np.inf, (13,), float)
    env = RandomizeDynamics(Flight(str(results / "model/model.xml"), 1, space), results)
    env.reset(seed=0)
    check(results, [env.step(command)[0][7:] for command in SENT])
    assert env.action_space.high == approx(own_drone.FULL)


def test_evaluation_takes_the_voltage_from_the_tasks_inputs(results):
    job = load_job(load_project(results.parents[1]), "rig", with_logs=False)
    dynamics = Dynamics(results)
    task = Task(lambda _: np.full((1, 4), 1.5), lambda s, _: s.qvel[:, 2], inputs=lambda _: {"input.battery": VOLTS})
    [found] = Simulator(job, dynamics.manifest, 100).run(task, dynamics.sample(1, 0), 0.2, 0).returns
    rest = np.array([0, 0, 1, 1, 0, 0, 0]), np.zeros(6)
    expected = own_drone.fly(EVERY, np.full((STEPS, 4), 1.5), DT, np.full(STEPS, VOLTS), rest)[1]
    assert found == approx(expected[9::10, 2].sum(), rel=0.02)


def in_mjx(results, commands, start, **options):
    module = exported(results, "playground")
    mj_model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    model, robot = mjx.put_model(mj_model), module["Robot"](mj_model)

    def step(carry, command):
        data, state = robot.step(model, *carry, command, **options)
        return (data, state), data.qvel

    def episode(key):
        data = mjx.make_data(model).replace(qpos=jax.numpy.array(start[0]), qvel=jax.numpy.array(start[1]))
        return jax.lax.scan(step, (data, robot.reset(data, key)), commands)[1]

    return np.asarray(jax.jit(jax.vmap(episode))(jax.random.split(jax.random.PRNGKey(0), 1))[0])


def test_playground(tmp_path):
    """Under Euler's method, since MJX's `implicitfast` turns a free body otherwise than MuJoCo's."""
    results = written(tmp_path, own_drone.named(EVERY), own_drone.mjcf(DT).replace("implicitfast", "Euler"))
    check(results, in_mjx(results, SENT, START, voltage=VOLTS), voltage=VOLTS)


def test_the_random_torque_acts_in_playground_and_in_a_twin_with_a_seed(tmp_path):
    results = written(tmp_path, GUSTS)
    idle = np.zeros((1000, 4))

    def flown(twin):
        return np.array([(twin.step(command), twin.qvel)[1] for command in idle])

    assert not flown(rigs.twin_of(results))[:, 3:].any()
    for qvel in (flown(rigs.twin_of(results, seed=0)), in_mjx(results, idle, (START[0], np.zeros(6)))):
        torques = own_drone.INERTIA * np.diff(qvel[:, 3:], axis=0) / DT
        assert torques.std(axis=0) == approx(GUSTS["body.drone.disturbance_torque"], rel=0.15)


def test_a_motor_on_a_site_of_a_slide_reaches_the_speed_at_which_its_back_emf_takes_all(tmp_path):
    model = """<mujoco><worldbody><body><joint type="slide" axis="1 0 0"/><geom size="0.1" mass="0.1"/><site name="s"/>
      </body></worldbody><actuator><motor name="fan" site="s" gear="2 0 0 0 0 0"/></actuator></mujoco>"""
    results = written(tmp_path, {"actuator.fan.back_emf": 0.5}, model)
    twin = rigs.twin_of(results)
    sent = np.full((300, 1), 3.0)
    assert [(twin.step(command), twin.qvel[0])[1] for command in sent][-1] == approx(3 / 0.5 / 2, rel=1e-3)
    assert in_mjx(results, sent, ([0.0], [0.0]))[-1, 0] == approx(3 / 0.5 / 2, rel=1e-3)


def test_isaac_lab_gets_the_plain_fit_and_names_what_it_lacks(results, tmp_path):
    first, *_ = export(Dynamics(results), "isaaclab", tmp_path)
    assert "plain fit" in first and "body.drone.drag" in first and "actuator.m0.exponent" in first
