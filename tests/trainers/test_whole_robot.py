"""All that runs a robot with its effects inside simtrue's own environment moves as the twin does."""

import runpy
import warnings
from types import SimpleNamespace

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco import MujocoEnv
from mujoco import mjx

import full_arm
import rigs
from full_arm import COMMANDS, EVERY, by_twin, row
from simtrue import InputError
from simtrue.job import load_job
from simtrue.logs.data import Series
from simtrue.model.rig import rigged
from simtrue.settings import load_project
from simtrue.sim.backend import Batch
from simtrue.sim.effect_kinds import catalogue_of
from simtrue.sim.logged_commands import LoggedCommands
from simtrue.sim.plant import build_plant
from simtrue.sim.replay import Replay
from simtrue.sim.rollout import rollout
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.export import export
from simtrue.trainers.gym import RandomizeDynamics

pytestmark = pytest.mark.xdist_group("whole_robot")
ROUNDING = 1e-8


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return full_arm.results(tmp_path_factory.mktemp("arm"))


def exported(results, target):
    limits = export(Dynamics(results), target, folder := results.parents[1] / target)
    return runpy.run_path(str(folder / "randomization.py")), limits


@pytest.mark.parametrize("name", [*full_arm.VALUES, *full_arm.GEAR])
def test_every_parameter_moves_the_arm_by_more_than_the_other_tests_allow(results, name):
    value = (full_arm.VALUES | full_arm.GEAR)[name]
    assert abs(by_twin(results, {name: 2 * value}) - by_twin(results, {})).max() > 1e-3


def test_a_batch_gives_each_simulation_its_own_draw_and_restarts_one_alone(results):
    dynamics = Dynamics(results)
    batch = Batch(dynamics.model(), 3)
    robots = dynamics.robots(batch)
    draws = dynamics.sample(3, seed=0)
    robots.reset(draws)
    readings = []
    for k, command in enumerate(COMMANDS):
        if k % 7 == 6:
            robots.reset(dynamics.sample(1, seed=k), ids=[0])
        robots.step(command, EVERY)
        readings.append(robots.qpos)
    for k in (1, 2):
        np.testing.assert_allclose(np.array(readings)[:, k], by_twin(results, row(draws, k)), atol=ROUNDING)


def test_values_that_need_their_effects_are_not_put_into_a_model(results):
    dynamics = Dynamics(results)
    with pytest.raises(InputError, match=r"held-out error is 4\.0%, against 1\.0%"):
        dynamics.apply(dynamics.model(), dynamics.sample(1))
    plain = Dynamics(results, plain=True)
    assert "joint.elbow.backlash" not in plain.sample(1)
    with warnings.catch_warnings(action="error"):
        plain.apply(plain.model(), plain.sample(1))


def by_evaluation(results, draw):
    job = load_job(load_project(results.parents[1]), "rig", with_logs=False)
    readings = []

    def act(state):
        return COMMANDS[len(readings)][None]

    def reward(state, action):
        readings.append(state.qpos[0].copy())
        return state.qpos[:, 0]

    samples = {name: np.array([value]) for name, value in draw.items()}
    Simulator(job, Dynamics(results).manifest, 100).run(Task(act, reward), samples, len(COMMANDS) / 100, 0)
    return readings


class Reach(MujocoEnv):
    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, xml_file):
        super().__init__(str(xml_file), EVERY, gymnasium.spaces.Box(-np.inf, np.inf, (6,), float))

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        return self.state_vector(), 0.0, False, False, {}

    def reset_model(self):
        return self.state_vector()


@pytest.mark.parametrize("file", ["model.xml", "results/rig/model/model.xml"])
@pytest.mark.parametrize("robot", ["with effects", "with a PD loop", "with plain motors"])
def test_the_wrapper_the_evaluation_and_the_twin_move_alike(tmp_path, results, robot, file):
    rig = {} if robot == "with plain motors" else full_arm.RIG
    if robot != "with effects":
        ranges = {name: (x, 0.8 * x, 1.2 * x) for name, x in full_arm.VALUES.items() if name.endswith(("delay", "lag"))}
        results = rigs.results(tmp_path, full_arm.MODEL, ranges, rig=rig)
    env = RandomizeDynamics(Reach(results.parents[1] / file), results, targets=bool(rig))
    draws = []
    for seed in (0, None):
        draws.append(env.reset(seed=seed)[1]["parameters"])
        expected = by_twin(results, draws[-1])
        np.testing.assert_allclose([env.step(command)[0][:3] for command in COMMANDS], expected, atol=ROUNDING)
        np.testing.assert_allclose(by_evaluation(results, draws[-1]), expected, atol=ROUNDING)
    assert all(draws[0][name] != draws[1][name] for name in draws[0])


def test_the_fit_replays_commands_as_the_twin_takes_them(results):
    """A fit's plant has the PD loop and the lags inside MuJoCo, and its commands as tables."""
    job = load_job(load_project(results.parents[1]), "rig", with_logs=False)
    dynamics = Dynamics(results)
    draws = dynamics.sample(1, seed=1)
    draws["actuator.elbow.command_period"] = np.diff(full_arm.TIME[:2, 0])  # a replay goes by the stamps
    spec, source = rigged(job.bundle, job.settings.rig)
    plant = build_plant(spec, catalogue_of(source), list(draws), {}, structure=dynamics.structure)
    logged = {
        f"ctrl.{name}": Series(full_arm.TIME[:, 0], x) for name, x in zip(plant.actuators, COMMANDS.T, strict=True)
    }
    segment = SimpleNamespace(commands=logged, clocks=dict.fromkeys(logged, "one"))
    replay = Replay(plant, LoggedCommands([segment], [0.0]), draws, 1, plant.dt, EVERY * len(COMMANDS) + 1)
    qpos = rollout(replay, np.zeros((1, plant.state_size)), ["qpos"]).fields["qpos"][0]
    np.testing.assert_allclose(qpos[EVERY::EVERY], by_twin(results, row(draws, 0)), atol=1e-6)


def test_a_wrapper_that_cannot_run_it_takes_the_plain_fit_and_says_what_that_costs(results):
    with pytest.warns(UserWarning, match=r"plain fit.*targets=True.*4\.0%, against 1\.0%"):
        env = RandomizeDynamics(Reach(results / "model/model.xml"), results)
    with warnings.catch_warnings(action="ignore"):
        assert "joint.shoulder.stiction" not in env.reset(seed=0)[1]["parameters"]


def test_the_standalone_export(results):
    module, limits = exported(results, "standalone")
    model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    for seed in range(2):
        data = mujoco.MjData(model)
        draw = module["sample"](1, seed)
        robot = module["attach"](model, data, draw)
        readings = []
        for command in COMMANDS:
            for _ in range(EVERY):
                robot.act(command)
                mujoco.mj_step(model, data)
            readings.append(robot.read()[0][0])
        np.testing.assert_allclose(readings, by_twin(results, row(draw, 0)), atol=ROUNDING)
    assert len(limits) == 1 and "4.0%, against 1.0%" in limits[0]
    assert not module["sample"](1, plain=True).keys() & full_arm.GEAR.keys()


def test_the_playground_export_in_mjx(results):
    """MJX has single precision, and keeps the solver's scale factors."""
    module, _ = exported(results, "playground")
    mj_model = mujoco.MjModel.from_xml_path(str(module["MODEL"]))
    model = mjx.put_model(mj_model)
    robot = module["Robot"](mj_model)
    start = mjx.make_data(model)

    def episode(key):
        def step(carry, command):
            data, state = robot.step(model, *carry, command, EVERY)
            return (data, state), robot.read(data, state)[0]

        state = robot.reset(start, key)
        (_, last), readings = jax.lax.scan(step, (start, state), jnp.asarray(COMMANDS))
        return readings, robot.parameters(state), robot.parameters(robot.step(model, start, last, COMMANDS[0])[1])

    readings, draws, next_draws = jax.jit(jax.vmap(episode))(jax.random.split(jax.random.PRNGKey(0), 3))
    for k in range(3):
        np.testing.assert_allclose(readings[k], by_twin(results, row(draws, k)), atol=1e-4)
    assert (draws["joint.elbow.backlash"] != next_draws["joint.elbow.backlash"]).all()
