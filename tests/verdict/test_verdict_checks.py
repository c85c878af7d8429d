"""What rejects a fit."""

import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import failed, fit, pendulum, pendulum_log
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.verdict.evidence import _broad_samples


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


def test_the_broad_baseline_spreads_a_value_that_the_model_has_at_zero(tmp_path):
    job = rigs.job(tmp_path, parameters={"joint.hinge.damping": {}, "joint.hinge.frictionloss": {}})
    samples = _broad_samples(experiment_of(job, align(job)).space, 2000, np.random.default_rng(0))
    assert (samples["joint.hinge.damping"].min(), samples["joint.hinge.damping"].max()) == approx(
        (0.05, 0.15), rel=0.01
    )
    assert samples["joint.hinge.frictionloss"].min() >= 0
    assert samples["joint.hinge.frictionloss"].std() > 0.01
