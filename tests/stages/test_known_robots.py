"""Whole fits of simulated robots, held against the values that they were simulated with."""

import runpy

import numpy as np
import pytest
from pytest import approx

import released_cases
import rigs
import simtrue

pytestmark = pytest.mark.slow

SIMULATOR = runpy.run_path(str(rigs.ROOT / "models/simulate_logs.py"))
CART = SIMULATOR["CART"]
TRUTH = {
    "cart": {
        "body.cart.mass": CART["mass"],
        "joint.slide.damping": CART["damping"],
        "joint.slide.frictionloss": CART["frictionloss"],
        "actuator.motor.delay": CART["delay"],
        "actuator.motor.lag": CART["lag"],
        "signal.qvel.slide.lag": CART["sensor_lag"],
    },
    "pd_loop": {
        "joint.hinge.armature": 0.03,
        "joint.hinge.damping": 0.17,
        "actuator.drive.delay": 0.008,
        "actuator.drive.lag": 0.01,
    },
    "inertia": {
        "body.load.mass": 0.9,
        "body.load.com_x": 0.04,
        "body.load.com_y": -0.02,
        "body.load.com_z": 0.03,
        "body.load.ixx": 0.006,
        "body.load.iyy": 0.009,
        "body.load.izz": 0.007,
    },
}


def fitted(case, folder):
    return simtrue.fit(folder, released_cases.write_project(case, folder))


def assert_ranges_hold(fit, truth):
    assert fit.accepted
    for name, value in truth.items():
        low, high = fit.parameters[name]["range"]
        assert low <= value <= high, name


@pytest.mark.parametrize("case", TRUTH)
def test_the_ranges_hold_the_truth_and_determined_values_are_near_it(case, tmp_path):
    fit = fitted(case, tmp_path)
    assert_ranges_hold(fit, TRUTH[case])
    for name, value in TRUTH[case].items():
        if fit.parameters[name]["determined"]:
            assert rigs.value(fit, name) == approx(value, rel=0.1), name


@pytest.mark.parametrize(
    ("robot", "joints", "nominal", "seed"), [("arm", 7, (0.05, 0.5, 0.3), 1), ("quadruped", 12, (0.01, 0.2, 0.2), 2)]
)
def test_an_example_with_many_joints_finds_each_ones_values(robot, joints, nominal, seed, tmp_path):
    fit = fitted(robot, tmp_path)
    true_values = SIMULATOR["true_joints"](joints, nominal, seed)
    for prop, column in zip(("armature", "damping", "frictionloss"), true_values.T, strict=True):
        names = [name for name in fit.parameters if name.startswith("joint.") and name.endswith(f".{prop}")]
        assert_ranges_hold(fit, dict(zip(names, column, strict=True)))
        np.testing.assert_allclose([rigs.value(fit, name) for name in names], column, rtol=0.1)
