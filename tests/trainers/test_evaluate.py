import json

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation

import rigs
from simtrue import InputError
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.episodes import Episodes
from simtrue.trainers.evaluate.plan import Plan
from simtrue.trainers.evaluate.scores import score
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.suite import evaluate
from simtrue.trainers.evaluate.task import Task, load_task

CART = (rigs.ROOT / "models/cart.xml").read_text().replace('frictionloss="0.2"', "")
MASS, DELAY, DAMPING = "body.cart.mass", "actuator.motor.delay", "joint.slide.damping"


def set_up(folder, ranges, model=CART, **more):
    dynamics = Dynamics(rigs.results(folder, model, ranges, **more))
    return load_job(load_project(folder), "rig", with_logs=False), dynamics


def start_off_centre(state, _random):
    state.qpos[:] = 0.1


def regulator(kp, kd, **more):
    return Task(lambda s: -kp * s.qpos - kd * s.qvel, lambda s, _: -(s.qpos[:, 0] ** 2), start_off_centre, **more)


def test_returns_equal_those_of_a_plain_loop_also_when_the_dynamics_jump(tmp_path):
    job, dynamics = set_up(tmp_path, {MASS: (1, 1, 2), DELAY: (0, 0, 0.05)})
    first, later = (
        {MASS: np.array([1.0, 2]), DELAY: np.array([0.006, 0.03])},
        {MASS: np.array([2.0, 1]), DELAY: np.array([0.07, 0.01])},
    )
    found = Simulator(job, dynamics.manifest, 50).run(regulator(30, 4), first, 2, 0, later, extra_delay=0.004)
    for k in range(2):
        sent, speeds = [], [0.0]

        def loop(step, model, data, k=k, sent=sent, speeds=speeds):
            now = first if step < 500 else later
            late = round((now[DELAY][k] + 0.004) / 0.002)
            model.body_mass[1] = now[MASS][k]
            model.dof_M0[0] = model.body_mass[1]
            speeds.append(data.qvel[0])  # each is half a step older than its position
            sent.append(sent[-1] if step % 10 else -30 * data.qpos[0] - 4 * (1.5 * speeds[-1] - 0.5 * speeds[-2]))
            data.ctrl[0] = sent[max(step - late, 0)]

        qpos = rigs.simulate(CART, np.zeros((1001, 1)), [0.1], each_step=loop)["qpos"]
        assert found.returns[k] == approx(-np.sum(qpos[10::10] ** 2), rel=1e-9)


def test_under_a_pd_loop_actions_are_targets_and_settling_follows_the_closed_form(tmp_path):
    model = CART.replace('damping="1"', "").replace("-20 20", "-900 900")
    job, dynamics = set_up(tmp_path, {"actuator.motor.kp": (25, 25, 25)}, model, rig={"pd": {"*": {"kp": 5, "kd": 10}}})
    task = Task(lambda s: np.ones(len(s.qpos)), lambda s, _: s.qpos[:, 0], settled=lambda s: s.qpos[:, 0] > 0.95)
    found = Simulator(job, dynamics.manifest, 100).run(task, dynamics.sample(1), 3, 0)
    assert found.settling[0] == approx(4.744 / 5, abs=0.015)  # critically damped: (1 + ωt) exp(-ωt) = 0.05


def test_diverging_counts_as_failing_and_never_pays(tmp_path):
    job, dynamics = set_up(tmp_path, {MASS: (1, 1, 2)})
    task = Task(lambda s: np.array([[0.0], [np.nan]]), lambda s, _: -1 - s.qpos[:, 0] ** 2, start_off_centre)
    found = Simulator(job, dynamics.manifest, 50).run(task, dynamics.sample(2), 1, 0)
    assert found.failed.tolist() == [False, True] and found.returns[1] <= found.returns[0]


def test_the_intervals_match_known_ones():
    returns = np.random.default_rng(0).normal(size=4000)
    found = score(Episodes(returns, np.zeros(4000, bool), np.where(returns > 0.5, 1.0, np.inf)))
    assert found.mean_return.high - found.mean_return.low == approx(2 * 1.96 / 4000**0.5, rel=0.1)
    assert found.worst_return.low < -1.755 < found.worst_return.high  # φ(z) / 0.1, for the standard normal
    assert (found.failure_rate.high, found.settling_time.value) == (approx(1 - 0.025 ** (1 / 4000)), np.inf)


def missed_the_mark(state):
    """A constant push takes a cart of 1.5 kg this far."""
    return (state.time > 0.99) & (np.abs(state.qpos[:, 0] - 0.27) > 0.05)


@pytest.mark.parametrize(
    ("ranges", "entry", "expected"),
    [
        ({MASS: (1.5, 1.4, 2.4)}, {}, ("high", "widen")),
        ({MASS: (1.5, 1.4, 2.4)}, {"source": "estimated", "shares": {"estimation": 0.9}}, ("high", "identify_better")),
        ({MASS: (1.5, 1.4, 2.4)}, {"source": "estimated", "shares": {"estimation": 0.003}}, ("high", "widen")),
        ({MASS: (1.5, 0.7, 2.4)}, {}, ("both", "adapt")),
        ({MASS: (1.5, 1.45, 1.85)}, {}, ("high", "widen")),
    ],
)
def test_failures_are_traced_to_their_parameter(tmp_path, ranges, entry, expected):
    job, dynamics = set_up(tmp_path, ranges | {"joint.slide.armature": (0, 0, 1e-4), "custom.idle": (0, 0, 1)})
    dynamics.manifest.parameters[MASS] |= entry
    task = Task(lambda s: np.ones(len(s.qpos)), lambda s, _: s.qpos[:, 0], failed=missed_the_mark)
    found = evaluate(job, dynamics, task, Plan(episodes=100, seconds=1, rate=10))
    assert [(cluster.parameter, cluster.side, cluster.action) for cluster in found.clusters] == [(MASS, *expected)]
    assert ("only outside" in found.clusters[0].message) == (ranges[MASS][2] < 2)


def test_the_sweep_finds_the_delay_margin(tmp_path):
    """With kd = 40 on 1 kg, the loop crosses over near 40 rad/s, and is unstable beyond about 36 ms with the hold."""
    job, dynamics = set_up(tmp_path, {DAMPING: (1, 0.9, 1.1)}, CART.replace("-20 20", "-1e4 1e4"))
    found = evaluate(job, dynamics, regulator(100, 40, failed=lambda s: np.abs(s.qpos[:, 0]) > 0.2), Plan(20, 2))
    assert {extra: own.failure_rate.value for extra, own in found.by_delay.items()} == {
        0: 0,
        0.005: 0,
        0.01: 0,
        0.02: 0,
        0.04: 1,
        0.08: 1,
    }


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("one", "def act(s): return 0", "has no function reward"),
        ("two", "import nothing_like_it", r"two\.py, line 1: importing it raised ModuleNotFoundError"),
        (
            "three",
            "def reward(s, a): return a\ndef act(s): return 1 / 0",
            r"three\.py, line 2: act raised ZeroDivisionError",
        ),
        ("four", "def reward(s, a): return a\ndef act(s): return [0.0]", r"It must be an array of \(20, 1\)"),
        ("json", "", "already in use"),
    ],
)
def test_a_bad_policy_gets_one_message(tmp_path, monkeypatch, name, code, message):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"{name}.py").write_text(code)
    with pytest.raises(InputError, match=message):
        evaluate(*set_up(tmp_path, {MASS: (1, 1, 2)}), load_task(tmp_path, f"{name}.py:act", None), Plan(20, 1))


@pytest.mark.xdist_group("lab")
def test_the_command_gates_and_its_runs_hang_under_the_fits(tmp_path, simtrue):
    rigs.fit(tmp_path)
    (tmp_path / "mine.py").write_text(
        "def act(s): return 1 - 9 * s.qpos - s.qvel\ndef reward(s, a): return s.qpos[:, 0]\n"
        "def failed(s): return s.qpos[:, 0] > 1"
    )
    line = "evaluate rig --policy mine:act --episodes 20 --seconds 1"
    assert "may be as low as" in simtrue(tmp_path, f"{line} --min-return 100", 3)
    for step in ("init", "run"):
        simtrue(tmp_path, step)
    assert "+80 ms delay" in simtrue(tmp_path, f"{line} --min-worst-return 1 --max-failure-rate 0.2")
    client, (passed, fit, failed) = rigs.published(tmp_path)
    assert [run.data.tags["mlflow.parentRunId"] for run in (passed, failed)] == [fit.info.run_id] * 2
    saved = json.loads((tmp_path / "results/rig/evaluation.json").read_text())
    assert list(saved["scores"]) == ["inside", "boundary", "outside", "held_out", "abrupt"]
    assert passed.data.metrics["boundary.worst_return.low"] == saved["scores"]["boundary"]["worst_return"]["low"]
    assert [m.step for m in client.get_metric_history(passed.info.run_id, "by_delay_ms.mean_return")] == [
        0,
        5,
        10,
        20,
        40,
        80,
    ]
    assert "rig-" in simtrue(tmp_path, "compare")


FLOATING = """<mujoco><option gravity="0 0 0"/><worldbody><body><freejoint name="base"/><geom size="0.1"/><site name="s"/></body></worldbody>
<actuator><motor name="push" site="s" gear="1 0 0 0 0 0"/></actuator></mujoco>"""


def test_an_orientation_is_read_with_its_noise_as_an_angle_and_stays_one_after_diverging(tmp_path):
    noise = {f"signal.qpos.base.q{axis}.noise": (0.01, 0.01, 0.01) for axis in "xyz"}
    (job, dynamics), seen = set_up(tmp_path, noise, FLOATING), []

    def act(state):
        seen.append(Rotation.from_quat(state.qpos[:, 3:], scalar_first=True).as_rotvec())
        assert np.linalg.norm(state.qpos[:, 3:], axis=1) == approx(1)
        return np.where(np.arange(50) == 0, np.nan, 0.0)

    Simulator(job, dynamics.manifest, 50).run(Task(act, lambda s, _: s.qpos[:, 3]), dynamics.sample(50), 1, 0)
    assert np.std(seen, axis=(0, 1)) == approx([0.01] * 3, rel=0.06)


def test_a_jump_in_the_dynamics_does_not_move_the_robot(tmp_path):
    name, model = "joint.hinge.encoder_bias", rigs.pendulum()
    job, dynamics = set_up(tmp_path, {name: (0, -0.1, 0.1)}, model)
    task = Task(lambda s: np.zeros(1), lambda s, _: np.abs(s.qvel[:, 0]))
    found = Simulator(job, dynamics.manifest, 50).run(task, {name: np.array([-0.1])}, 1, 0, {name: np.array([0.1])})
    assert found.returns[0] == approx(0, abs=1e-9)


def test_the_rules_beside_the_policy_hold_with_a_reward_from_elsewhere(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "walker.py").write_text("def act(s): pass\ndef failed(s): return 'fell'")
    (tmp_path / "scoring.py").write_text("def height(s, a): pass")
    assert load_task(tmp_path, "walker:act", "scoring:height").failed(None) == "fell"
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/__init__.py").write_text("import nothing_like_it")
    with pytest.raises(InputError, match="No module named 'nothing_like_it'"):
        load_task(tmp_path, "broken.walker:act", None)


@pytest.mark.parametrize("pd", [{}, {"*": {"kp": 4, "kd": 0}}])
def test_a_controller_acts_after_the_delay_and_before_the_limits_and_the_lag(tmp_path, pd):
    lag = "actuator.motor.lag"
    job, dynamics = set_up(tmp_path, {DELAY: (0.01,) * 3, lag: (0.02,) * 3}, rig={"pd": pd})
    simulator = Simulator(job, dynamics.manifest, 50)

    def controller(step):
        step.ctrl = 0.01 * step.ctrl - step.qvel
        step.qfrc_applied += 0.5

    simulator.controller = controller
    task = Task(lambda s: np.array([300.0 * (s.time > 0)]), lambda s, _: s.qpos[:, 0])
    found = simulator.run(task, dynamics.sample(1), 1, 0)
    kp = 4 if pd else 0
    lagged = 0.0

    def loop(step, model, data):
        nonlocal lagged
        arrived = 300.0 * (step >= 15) * (kp or 1)
        lagged += (0.01 * arrived - data.qvel[0] - lagged) * (1 - np.exp(-0.002 / 0.02))
        data.ctrl[0] = lagged - kp * data.qpos[0]
        data.qfrc_applied[0] = 0.5

    qpos = rigs.simulate(CART, np.zeros((501, 1)), each_step=loop)["qpos"]
    assert found.returns[0] == approx(np.sum(qpos[10::10]), rel=1e-9)
