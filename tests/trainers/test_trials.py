"""Conditions that share a run, and stop early, against each run whole and alone."""

import numpy as np
import pytest
from onnx import TensorProto, helper, save
from pytest import approx

from cart_policies import CART, deployed, set_up
from simtrue.trainers.evaluate.deployed.network import Network, Opened
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.evaluate.trials import Condition, Trials, breaks_the_policy

EPISODES = 64


def with_its_own_goals():
    goals = {}

    def reset(state, random):
        goals["x"] = random.uniform(0.1, 0.3, state.qpos.shape)

    def reward(state, _action):
        return np.exp(-(((state.qpos - goals["x"])[:, 0] / 0.1) ** 2))

    return Task(lambda s: 100 * (goals["x"] - s.qpos) - 20 * s.qvel, reward, reset)


@pytest.mark.parametrize("kind", ["python", "onnx"])
def test_a_condition_stops_once_it_is_decided_and_its_episodes_are_the_first_ones(tmp_path, kind):
    _, dynamics, simulator = set_up(tmp_path, model=CART.replace("-20 20", "-1e4 1e4"))
    stated = {"observation": ["goal", "joint_position", "joint_velocity"], "task": {"goal": {"*": [0.1, 0.3]}}}
    task = with_its_own_goals() if kind == "python" else deployed(tmp_path, simulator, [[100], [-100], [-20]], stated)
    samples = dynamics.sample(EPISODES, 0)
    control = Condition(samples)
    harmless, ruinous = (Condition(samples, extra_delay=delay, control=control) for delay in (0.002, 0.2))
    Trials(simulator, task, 2, 0).decide([control, harmless, ruinous])

    assert control.done == EPISODES and max(harmless.done, ruinous.done) < EPISODES
    assert breaks_the_policy(ruinous) and not breaks_the_policy(harmless)
    for condition in (control, harmless):
        alone = simulator.run(task, samples, 2, 0, extra_delay=condition.extra_delay).returns
        assert condition.episodes.returns == approx(alone[: condition.done], rel=1e-5)


def test_a_network_that_mixes_the_rows_of_a_batch_runs_episode_by_episode(tmp_path):
    nodes = [helper.make_node("ReduceMax", ["obs"], ["most"]), helper.make_node("Div", ["obs", "most"], ["y"])]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 2])] for name in ("obs", "y")]
    graph = helper.make_graph(nodes, "policy", *ends)
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "a.onnx")
    network = Network(Opened(tmp_path / "a.onnx"), None, {})
    for _ in range(2):
        assert network.run({"obs": np.array([[1.0, 2], [8, 2]])}, []).tolist() == [[0.5, 1], [1, 0.25]]
