"""What rejects a fit."""

import numpy as np
import pytest

import rigs
from rigs import failed, fit, pendulum, pendulum_log


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_robot_that_never_moves_is_rejected(tmp_path, noise):
    log = rigs.table({"ctrl.drive": np.zeros(3000), "qpos.hinge": rigs.noisy(np.zeros(3000), noise)})
    assert "enough_holdout" in failed(fit(tmp_path, log))


def test_held_out_data_from_another_robot_is_rejected(tmp_path):
    logs = {"fit": pendulum_log(), "other": pendulum_log(pendulum(0.3, 0.05, mass=0.3), seed=1)}
    assert "predicts_holdout" in failed(fit(tmp_path, logs, holdout=["other"]))


def test_limits_on_the_diagnosis(tmp_path):
    limits = {"max_noise": {"qvel.*": 1e-3, "*": 1}, "max_bias": {"*": 0.01}}
    assert failed(fit(tmp_path, verdict=limits)) == ["max_noise"]
