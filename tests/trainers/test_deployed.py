import runpy

import mujoco
import numpy as np
import pytest
import yaml
from pytest import approx
from scipy.spatial.transform import Rotation

import published_policies
from cart_policies import MASS, deployed, set_up
from simtrue import InputError
from simtrue.model.source import Source
from simtrue.trainers.evaluate.deployed.task import load_deployed
from simtrue.trainers.evaluate.episodes import Timing
from simtrue.trainers.evaluate.plan import Plan
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.suite import evaluate
from simtrue.trainers.evaluate.task import State, Task
from simtrue_flows.evaluation_page import page

LEGGED = """<mujoco><worldbody><body pos="0 0 1"><freejoint/><geom size="0.1"/>
<body><joint name="a"/><geom size="0.05"/></body><body><joint name="b"/><geom size="0.05"/></body></body></worldbody>
<actuator><position name="a" joint="a"/><position name="b" joint="b"/></actuator></mujoco>"""


REGULATOR = {
    "observation": ["goal", "joint_position", "joint_velocity"],
    "task": {"goal": {"*": [0.2, 0.2]}, "max_error": 0.05},
}


@pytest.mark.parametrize("batch", [1, "n"])
def test_a_network_scores_as_the_same_law_in_python_does(tmp_path, batch):
    _, dynamics, simulator = set_up(tmp_path)
    task = deployed(tmp_path, simulator, [[30], [-30], [-8]], REGULATOR, batch=batch)
    own = Task(lambda s: 30 * (0.2 - s.qpos) - 8 * s.qvel, lambda s, _: np.exp(-(((s.qpos[:, 0] - 0.2) / 0.1) ** 2)))
    samples = dynamics.sample(3, 0)
    assert simulator.run(task, samples, 2, 0).returns == approx(simulator.run(own, samples, 2, 0).returns, rel=1e-5)


@pytest.mark.parametrize("order", ["by_step", "by_term"])
def test_a_legged_observation_has_the_stated_frames_order_scales_and_history(tmp_path, order):
    *_, simulator = set_up(tmp_path, {"joint.a.damping": (0, 0, 1)}, LEGGED)
    terms = ["gravity", {"term": "linear_velocity", "scale": 2}, "joint_position", "last_action"]
    stated = {
        "joints": ["b", "a"],
        "default_pose": {"a": 0.5},
        "observation": terms,
        "history": {"steps": 2, "order": order},
    }
    task = deployed(
        tmp_path, simulator, np.eye(20), stated | {"action": {"scale": 0.25}, "task": {"command": {"vx": [1, 1]}}}
    )
    turn = Rotation.from_rotvec([0.3, -0.2, 1.0])
    memory = {}

    def seen(angle, action):
        qpos = np.array([[0, 0, 1, *turn.as_quat(scalar_first=True), angle, 0.1]])
        plan = task.act(State(0.0, qpos, np.array([[1.0, 0, 0, 0, 0, 0, 0, 0]]), np.zeros((1, 0)), memory, action))
        return ((plan[0, :, ::-1] - [0, 0.5]) / 0.25).ravel()

    seen(0.7, None)
    base = [turn.inv().apply([0, 0, -1]), 2 * turn.inv().apply([1, 0, 0])]
    steps = [[*base, [0.1, 0.2], [0, 0]], [*base, [0.1, 0.4], [-1, 2]]]
    expected = steps if order == "by_step" else zip(*steps, strict=True)
    assert seen(0.9, np.array([[1.0, -0.25]])) == approx(
        np.concatenate([x for group in expected for x in group]), abs=1e-5
    )


def test_a_recurrent_network_keeps_each_episodes_memory(tmp_path):
    *_, simulator = set_up(tmp_path)
    stated = REGULATOR | {"observation": ["joint_position"], "memory": {"h_in": "y"}}
    task = deployed(tmp_path, simulator, [[1]], stated, recurrent=True)
    state = State(0.0, np.array([[1.0], [2.0]]), np.zeros((2, 1)), np.zeros((2, 0)))
    assert [task.act(state).ravel().tolist() for _ in range(3)] == [[1, 2], [2, 4], [3, 6]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observation": ["goal"]}, "takes 3 numbers, and the observation has 1"),
        ({"joints": ["slid"]}, "Did you mean 'slide'"),
        ({"histroy": 2}, r"policy\.yaml.*Did you mean 'history'"),
        ({"observation": ["gravity"]}, "no free joint"),
        ({"default_pose": [1, 2]}, "there are 2 numbers"),
        ({"observation": [{"term": "goal", "site": "imu"}]}, "goal has no site"),
        ({"observation": [{"term": "gravity", "joints": ["slide"]}]}, "no entry per joint"),
        ({"observation": [{"term": "goal", "joints": ["slid"]}]}, "there is no joint 'slid'"),
        ({"task": {}}, "does not say what the policy is for"),
        ("observation: [", r"yaml, line \d.*brackets"),
        ("observation: &a [*a]", "alias holds itself|observation"),
        ("task:\n\tmax_tilt: 1", "line 2.*not tabs"),
    ],
)
def test_a_mistake_in_the_yaml_gets_one_message(tmp_path, change, message):
    _, dynamics, simulator = set_up(tmp_path)
    with pytest.raises(InputError, match=message):
        stated = change if isinstance(change, str) else REGULATOR | change
        simulator.run(deployed(tmp_path, simulator, [[30], [-30], [-8]], stated), dynamics.sample(2), 0.1, 0)


@pytest.mark.parametrize(("timing", "age"), [(Timing(dropped=0.5), 1.0), (Timing(longer_chunks=2), 1.0), (Timing(), 0)])
def test_a_fault_of_timing_makes_actions_as_old_as_its_steady_delay(tmp_path, timing, age):
    _, dynamics, simulator = set_up(tmp_path)
    clock = Task(lambda s: np.full(len(s.qpos), s.time), lambda s, action: s.time - 0.02 - action[:, 0])
    ages = simulator.run(clock, dynamics.sample(100), 3, 0, timing=timing).returns / 150 / 0.02
    assert ages.mean() == approx(age, abs=0.05)


def test_it_says_which_fault_breaks_the_policy(tmp_path):
    """A dither that is held for two steps becomes a push. A steady delay only shifts it."""
    job, dynamics, _ = set_up(tmp_path)

    def act(state):
        step = round(state.time * 50)
        return np.full(len(state.qpos), 10.0 * min(step / 2, 1) * (-1) ** step)  # from 0, since a delay holds the first

    dither = Task(act, lambda s, _: 1 - abs(s.qpos[:, 0]))
    found = evaluate(job, dynamics, dither, Plan(20, 1))
    breaks = {curve.fault: curve.breaks_at for curve in found.timing}
    assert breaks["steady delay"] is None and breaks["action chunks"] == "2 steps"
    assert (
        "broken by" in page("rig", "<b>", dynamics, found) and "<b>" not in page("rig", "<b>", dynamics, found)[:9000]
    )


def test_causes_are_named_where_nearly_all_episodes_fail_on_the_boundary(tmp_path, monkeypatch):
    """Any of five parameters is fatal at its very end, among forty that are not."""
    fatal = [f"custom.fatal{k}" for k in range(5)]
    job, dynamics, _ = set_up(
        tmp_path, MASS | dict.fromkeys([*fatal, *(f"custom.idle{k}" for k in range(40))], (0, 0, 1))
    )
    run, drawn = Simulator.run, {}

    def watched(self, task, samples, *more):
        drawn.update({name: np.resize(column, 128) for name, column in samples.items()})
        return run(self, task, samples, *more)

    monkeypatch.setattr(Simulator, "run", watched)
    task = Task(
        lambda s: 0 * s.qpos,
        lambda s, _: 0 * s.qpos[:, 0],
        failed=lambda _: np.max([drawn[n] for n in fatal], axis=0) > 0.995,
    )
    found = evaluate(job, dynamics, task, Plan(128, 0.2, rate=10))
    assert found.scores["boundary"].failure_rate.value > 0.9
    inside = [cluster for cluster in found.clusters if "only outside" not in cluster.message]
    assert inside and all(cluster.parameter in fatal and cluster.side == "high" for cluster in inside)


PLUGINS = """
def controller(step):
    step.ctrl[:] *= step.inputs["input.on"][:, None]

def transform(signals, parameters, dt):
    return {"qpos.slide": 2 * signals["qpos.slide"]}
"""


def test_plug_ins_run_in_the_loop(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)
    job, dynamics, with_plugins = set_up(
        tmp_path, plugins={"controller": "mine.py:controller", "transform": "mine.py:transform"}
    )
    *_, without = set_up(tmp_path / "without")

    def law(kp, size, **more):
        return Task(lambda s: size * (1 - kp * s.qpos - s.qvel), lambda s, _: s.qpos[:, 0], **more)

    samples = dynamics.sample(2)
    found = with_plugins.run(law(5, 2, inputs=lambda _: {"input.on": 0.5}), samples, 1, 0)
    assert found.returns == approx(without.run(law(10, 1), samples, 1, 0).returns)
    with pytest.raises(InputError, match=r"reads input\.on\. Give that"):
        evaluate(job, dynamics, law(5, 2), Plan(20, 0.1))


def test_a_limit_that_the_episodes_end_before_is_refused(tmp_path):
    job, dynamics, simulator = set_up(tmp_path)
    idle = deployed(tmp_path, simulator, [[0], [0], [0]], REGULATOR)
    with pytest.raises(InputError, match="Raise --seconds"):
        evaluate(job, dynamics, idle, Plan(20, 0.5, rate=10))
    assert evaluate(job, dynamics, idle, Plan(20, 1.2, rate=10)).verdict == "rejected"


def test_the_failures_beside_a_reward_add_to_the_stated_ones(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    *_, simulator = set_up(tmp_path)
    deployed(tmp_path, simulator, [[0], [0], [0]], REGULATOR)
    (tmp_path / "too_fast.py").write_text("def reward(s, a): return a\ndef failed(s): return s.qvel > 1")
    task = load_deployed(str(tmp_path / "policy.onnx"), f"{tmp_path}/too_fast.py:reward", simulator.plant.source)
    qpos, qvel = np.array([[0.2], [0.5], [0.2]]), np.array([[0.0], [0], [2]])
    assert task.failed(State(2, qpos, qvel, np.zeros((3, 0)), {"goal": 0.2})).tolist() == [False, True, True]


def seen_by_policy(folder, simulator, observation, size, state):
    """Through a network that passes its input on."""
    task = deployed(folder, simulator, np.eye(size), {"observation": observation, "task": {"command": {"vx": [0, 0]}}})
    return task.act(state).ravel()


def test_terms_at_a_site_are_what_mujocos_sensors_read_there(tmp_path):
    imu = '<body pos="0.1 0 0" euler="0 30 0"><site name="imu" pos="0 0.2 0.1" euler="20 0 70"/></body>'
    sensors = '<sensor><velocimeter site="imu"/><gyro site="imu"/></sensor></mujoco>'
    xml = LEGGED.replace("<freejoint/>", f"<freejoint/>{imu}").replace("</mujoco>", sensors)
    *_, simulator = set_up(tmp_path, {"joint.a.damping": (0, 0, 1)}, xml)
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    data.qpos[3:7] = Rotation.from_rotvec([0.3, -0.2, 1.0]).as_quat(scalar_first=True)
    data.qvel[:] = np.random.default_rng(0).normal(size=8)
    mujoco.mj_forward(model, data)
    terms = [{"term": term, "site": "imu"} for term in ("linear_velocity", "angular_velocity", "gravity", "gravity")]
    seen = seen_by_policy(
        tmp_path, simulator, terms, 12, State(0.0, data.qpos[None], data.qvel[None], np.zeros((1, 6)))
    )
    assert seen[:9] == approx([*data.sensordata, *-data.site("imu").xmat[6:]], abs=1e-6)


def test_a_clock_has_a_phase_per_leg_and_joints_may_be_left_out_or_zeroed(tmp_path):
    *_, simulator = set_up(tmp_path, {"joint.a.damping": (0, 0, 1)}, LEGGED)
    terms = [
        {"term": "clock", "period": 0.6, "phases": [0, 0.25], "first": "cos"},
        {"term": "joint_position", "joints": ["b"], "scale": {"b": 2}},
        {"term": "joint_velocity", "scale": {"a": 0}},
        {"term": "joint_velocity", "joints": ["a"]},
    ]
    state = State(0.1, np.array([[0, 0, 1, 1, 0, 0, 0, 0.3, 0.4]]), np.array([[0.0] * 6 + [5, 7]]), np.zeros((1, 0)))
    root = 3**0.5 / 2
    assert seen_by_policy(tmp_path, simulator, terms, 8, state) == approx([0.5, -root, root, 0.5, 0.8, 0, 7, 5])


@pytest.mark.parametrize("robot", ["go1", "biped", "g1"])
def test_a_published_policy_acts_as_its_reference_loop_does(tmp_path, shared, robot):
    case = shared / "cases/policies" / robot
    published_policies.project(case, tmp_path)
    spec = yaml.safe_load((case / "gait.yaml").read_text(encoding="utf-8"))
    reference = runpy.run_path(str(shared / "gait.py"))["Policy"](spec, case)
    model = mujoco.MjModel.from_xml_path(str(case / "model.xml"))
    task = load_deployed(str(tmp_path / "policy.onnx"), None, Source(model))
    data = mujoco.MjData(model)
    data.qpos[:] = spec["pose"]
    command = np.array(spec["commands"][0])
    memory, action = {"command": command[None]}, None
    for step in range(50):
        action = task.act(State(0.02 * step, data.qpos[None], data.qvel[None], np.zeros((1, 0)), memory, action))[:, 0]
        data.ctrl = reference(data.qpos, data.qvel, command)
        assert action[0] == approx(data.ctrl, abs=1e-4)
        mujoco.mj_step(model, data, round(0.02 / model.opt.timestep))
