"""An effect that is added as one file goes through the commands: fitted, exported and evaluated."""

import json
import runpy

from pytest import approx

import rigs
from toy_package import run_with_toy_effect, warming_by_hand

TRUTH = {"joint.hinge.damping": 0.17, "joint.hinge.warm_friction": 0.2, "joint.hinge.warm_time": 0.08}
POLICY = """
import numpy as np
def act(state): return np.full(len(state.qpos), np.cos(9 * state.time))
def reward(state, action): return state.qpos[:, 0] ** 2
"""
COMMANDS = """
from simtrue_flows.cli import app
for line in ("fit", "export rig --for standalone --to out", "evaluate rig --policy policy.py:act --episodes 20 --seconds 0.4"):
    assert not app(line.split(), standalone_mode=False), line
"""


def test_it_is_fitted_exported_and_evaluated(tmp_path):
    robot = rigs.pendulum(damping=0.17, friction=0.05, actuator=rigs.SERVO)
    log = rigs.pendulum_log(robot, 40, size=0.5, each_step=warming_by_hand(0.2, 0.08))
    long_windows = {"window": 4}  # at a window's start, the effect's state is only its `initial_state`
    rigs.project(
        tmp_path,
        log,
        rigs.pendulum(friction=0.05, actuator=rigs.SERVO),
        {name: {} for name in TRUTH},
        identify=long_windows,
    )
    (tmp_path / "policy.py").write_text(POLICY)
    run_with_toy_effect(tmp_path, COMMANDS)

    manifest = json.loads((tmp_path / "results/rig/manifest.json").read_text())
    assert manifest["verdict"]["accepted"]
    assert {name: manifest["parameters"][name]["value"] for name in TRUTH} == approx(TRUTH, rel=0.02)
    [module] = (tmp_path / "out").glob("*.py")
    assert "Warming" in runpy.run_path(str(module))
