import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.utils.env_checker import check_env
from pytest import approx

import rigs
from simtrue import InputError
from simtrue.trainers.gym import RandomizeDynamics

pytestmark = pytest.mark.filterwarnings("ignore:.*(Box|infinity|unwrapped|spec):UserWarning")
MODEL = rigs.pendulum(actuator='<motor name="drive" joint="hinge" ctrlrange="-5 5"/>')
DT = 0.01


class Swing(MujocoEnv):
    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, xml_file):
        super().__init__(str(xml_file), 5, gymnasium.spaces.Box(-np.inf, np.inf, (2,), float))

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        return self.state_vector(), -float(self.data.qpos[0] ** 2), False, False, {}

    def reset_model(self):
        self.set_state(self.np_random.uniform(-0.1, 0.1, 1), np.zeros(1))
        return self.state_vector()


class OwnStepping(Swing):
    """It never calls `do_simulation`."""

    def step(self, action):
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        return self.state_vector(), 0.0, False, False, {}


class Foreign(OwnStepping):
    """It has no `do_simulation`."""

    @property
    def do_simulation(self):
        raise AttributeError


KINDS = pytest.mark.parametrize("kind", [Swing, OwnStepping, Foreign])


def wrapped(folder, fixed=(), ranges=(), file="model.xml", kind=Swing, **options):
    results = rigs.results(folder, MODEL, {name: (x, x, x) for name, x in dict(fixed).items()} | dict(ranges))
    return RandomizeDynamics(kind(folder / file), results, **options)


def play(env, actions):
    """Readings, true states, and the commands that reached the model."""
    env.reset(seed=0)
    rows = [
        (env.step(np.array([u], np.float32))[0], env.unwrapped.state_vector(), env.unwrapped.data.ctrl[0])
        for u in actions
    ]
    return map(np.array, zip(*rows, strict=True))


def test_it_passes_check_env_on_a_real_fit(tmp_path):
    parameters = rigs.BASIC | {
        "actuator.drive.delay": {"randomize": [0, 0.02]},
        "signal.qpos.hinge.dropout": {"fixed": 0.1},
    }
    rigs.fit(tmp_path, model=MODEL, parameters=parameters)
    gymnasium.register("Swing-v0", Swing, kwargs={"xml_file": tmp_path / "results/rig/model/model.xml"})
    check_env(RandomizeDynamics(gymnasium.make("Swing-v0"), tmp_path / "results/rig"), skip_render_check=True)


def test_each_reset_draws_anew_and_never_compounds(tmp_path):
    env = wrapped(tmp_path, ranges={"body.arm.mass": (1, 0.5, 2), "joint.hinge.encoder_bias": (0.1, 0, 0.2)})
    model, masses = env.unwrapped.model, []
    for k in range(300):
        info = env.reset(seed=None if k else 0)[1]
        mass, bias = info["parameters"].values()
        assert (model.body_mass[1], model.body_inertia[1, 0], model.qpos0[0]) == approx((mass, mass / 100, bias))
        assert info["privileged"] == approx([(mass - 1.25) / 0.75, (bias - 0.1) / 0.1])
        masses.append(mass)
    assert len(set(masses)) == 300 and np.mean(masses) == approx(1.25, abs=0.08)


@pytest.mark.parametrize("file", ["model.xml", "results/rig/model/model.xml"])
@KINDS
def test_a_command_arrives_late_by_its_delay_once(tmp_path, file, kind):
    _, true, _ = play(wrapped(tmp_path, {"actuator.drive.delay": 0.03}, file=file, kind=kind), [0] * 5 + [2] * 30)
    start = Swing(tmp_path / "model.xml").reset(seed=0)[0]
    late = rigs.simulate(MODEL, np.repeat([0.0] * 8 + [2] * 28, 5)[:, None], start[:1])
    np.testing.assert_allclose(true[:, 0], late["qpos"][5::5, 0], atol=1e-9)


@KINDS
def test_jitter_varies_the_delay(tmp_path, kind):
    """Without gravity, the speed that is gained in a step gives the mean of the commands that acted in it."""
    model = MODEL.replace("<option", '<option gravity="0 0 0"').replace('damping="0.1"', "")
    results = rigs.results(tmp_path, model, {"actuator.drive.delay": (0.025, 0.025, 0.025)})
    ramp = np.linspace(-4, 4, 800)
    _, true, _ = play(RandomizeDynamics(kind(tmp_path / "model.xml"), results, action_jitter=0.003), ramp)
    arrived = 0.15 * np.diff(true[:, 1], prepend=0) / DT
    delays = ((ramp - arrived) / (ramp[1] - ramp[0]) * DT)[10:]
    assert (delays.mean(), delays.std()) == approx((0.025, 0.003), rel=0.1)


def test_readings_have_the_manifests_noise_quantum_and_dropouts(tmp_path):
    effects = {"qpos.hinge.noise": 0.01, "qpos.hinge.noise_time": 0.02, "qvel.hinge.dropout": 0.2}
    seen, true, _ = play(wrapped(tmp_path, {f"signal.{n}": x for n, x in effects.items()}), rigs.tones(40, dt=DT)[:, 0])
    error = seen[:, 0] - true[:, 0]
    assert (error.std(), np.corrcoef(error[1:], error[:-1])[0, 1]) == approx((0.01, np.exp(-0.5)), rel=0.08)
    stale = seen[1:, 1] != true[1:, 1]
    assert stale.mean() == approx(0.2, abs=0.02) and (seen[1:, 1] == seen[:-1, 1])[stale].all()


def test_readings_lag_and_are_rounded(tmp_path):
    effects = {"qpos.hinge.lag": 0.05, "qpos.hinge.delay": 0.02, "qvel.hinge.quantum": 0.125}
    time = np.arange(1, 2001) * DT
    seen, true, _ = play(wrapped(tmp_path, {f"signal.{n}": x for n, x in effects.items()}), np.sin(2 * np.pi * time))
    tone = np.exp(-2j * np.pi * time[-500:])
    response = (seen[-500:, 0] @ tone) / (true[-500:, 0] @ tone)
    assert response == approx(np.exp(-2j * np.pi * 0.02) / (1 + 2j * np.pi * 0.05), abs=0.002)
    np.testing.assert_array_equal(seen[:, 1], np.round(true[:, 1] * 8) / 8)


def test_an_observation_that_it_cannot_read_is_refused(tmp_path):
    results = rigs.results(tmp_path, MODEL, {"signal.qpos.hinge.bias": (1, 1, 1)})
    swapped = gymnasium.wrappers.TransformObservation(Swing(tmp_path / "model.xml"), np.flip, None)
    with pytest.raises(InputError, match="Name each entry's channel"):
        RandomizeDynamics(swapped, results).reset(seed=0)
    assert RandomizeDynamics(swapped, results, observations=[None, "qpos.hinge"]).reset(seed=0)[0] == approx(
        [0, 1], abs=0.1
    )
    with pytest.raises(InputError, match=r"Did you mean 'qpos\.hinge'"):
        RandomizeDynamics(swapped, results, observations=[None, "qpos.hing"])


@pytest.mark.parametrize(
    ("servo", "props"), [(rigs.SERVO, ["delay", "lag"]), ('<pid name="drive" joint="hinge" kp="20"/>', ["delay"])]
)
@pytest.mark.parametrize("kind", [Swing, Foreign])
def test_a_late_servo_is_not_jerked_towards_zero_at_a_reset(tmp_path, servo, props, kind):
    model = rigs.pendulum(mass=1e-6, actuator=servo)
    results = rigs.results(tmp_path, model, {f"actuator.drive.{prop}": (0.03, 0.03, 0.03) for prop in props})
    env = RandomizeDynamics(kind(results / "model/model.xml"), results)
    start = env.reset(seed=0)[0][: env.action_space.shape[0]]
    assert abs(start[0]) > 0.02 and [env.step(start)[0][0] for _ in range(10)] == approx([start[0]] * 10, abs=1e-6)


def test_a_wrong_layout_is_found_even_if_the_state_starts_at_zero(tmp_path, monkeypatch):
    monkeypatch.setattr(Swing, "reset_model", Swing.state_vector)
    results = rigs.results(tmp_path, MODEL, {"signal.qpos.hinge.bias": (1, 1, 1)})
    env = RandomizeDynamics(
        gymnasium.wrappers.TransformObservation(Swing(tmp_path / "model.xml"), np.flip, None), results
    )
    with pytest.raises(InputError, match="Name each entry's channel"):
        play(env, [1])


@pytest.mark.parametrize("delay", [0.0006, 0.0014, 0.003])
@KINDS
def test_a_delay_of_about_one_physics_step_is_applied_exactly_and_once(tmp_path, delay, kind):
    """On a free mass, a force that starts late by d leaves the speed short by F d / m, wherever it was delayed."""
    model = MODEL.replace("<option", '<option gravity="0 0 0"').replace('damping="0.1"', "")
    results = rigs.results(tmp_path, model, {"actuator.drive.delay": (0.003, delay, delay)})
    _, true, _ = play(RandomizeDynamics(kind(results / "model/model.xml"), results), [0] + [2] * 10)
    assert true[-1, 1] == approx(2 * (10 * DT - delay) / 0.15, rel=1e-6)


def test_a_rounded_delay_stays_in_the_model_if_no_action_can_carry_it(tmp_path):
    env = wrapped(
        tmp_path, {"actuator.drive.delay": 0.0014}, file="results/rig/model/model.xml", kind=Foreign, actions=[None]
    )
    env.reset(seed=0)
    assert env.unwrapped.model.actuator_delay[0] == 0.002


def test_an_environment_with_its_own_pd_loop_gets_the_delay_before_that_loop(tmp_path):
    results = rigs.results(tmp_path, MODEL, {"actuator.drive.delay": (0.02,) * 3}, rig={"pd": {"*": {"kp": 5}}})
    received = []

    class Servoed(Swing):
        def step(self, action):
            received.append(float(action[0]))
            return super().step(5 * (action - self.data.qpos))

    play(RandomizeDynamics(Servoed(results / "model/model.xml"), results), [0, 1, 2, 3, 4])
    assert received == approx([0, 0, 0, 1, 2])


def test_effects_are_never_skipped_in_silence(tmp_path):
    env = wrapped(tmp_path, {"joint.hinge.load_friction": 0.1, "joint.hinge.damping": 0.1}, kind=OwnStepping)
    with pytest.raises(InputError, match="never called do_simulation"):
        play(env, [1])
