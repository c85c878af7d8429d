"""Saying what the data cannot tell."""

import numpy as np
from pytest import approx

from rigs import BASIC, failed, fit, found, pendulum, pendulum_log


def test_parameters_with_the_same_effect_are_undetermined_and_move_together(tmp_path):
    parameters = {"body.arm.mass": {}, "joint.hinge.damping": {}, "actuator.drive.strength": {}}
    manifest = fit(tmp_path, pendulum_log(pendulum(0, 0.17, mass=1.3)), pendulum(0), parameters)
    assert [manifest.parameters[name]["interval"] for name in parameters] == [None] * 3
    assert "body.arm.mass / actuator.drive.strength = 1.3" in found(manifest, "undetermined")[0]["message"]
    assert "known payload" in found(manifest, "undetermined")[0]["message"]
    assert manifest["evidence"]["identifiability"]["condition_number"] is None
    drawn = manifest.sample(1000, seed=0)
    assert drawn["body.arm.mass"].std() > 0.1
    assert np.std(drawn["body.arm.mass"] / drawn["actuator.drive.strength"]) < 0.05 * 1.3


def test_a_parameter_with_no_effect_stays_nominal_and_spans_its_bounds(tmp_path):
    entry = fit(tmp_path, parameters=BASIC | {"body.arm.com_y": {"bounds": [-0.1, 0.2]}}).parameters["body.arm.com_y"]
    assert (entry["determined"], entry["value"], entry["range"]) == (False, approx(0, abs=1e-4), [-0.1, 0.2])
    assert entry["recommendation"]["action"] == "identify_better"


def test_too_little_data_gives_no_interval(tmp_path):
    manifest = fit(tmp_path, {"short": pendulum_log(seconds=0.9), "test": pendulum_log(seed=1)}, holdout=["test"])
    assert failed(manifest) == ["enough_fit_data"]
    assert manifest.parameters["joint.hinge.damping"]["interval"] is None
