"""Whole fits of machines under feedback, which are not MuJoCo and are pushed by forces that are not logged."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import feedback_plants
import released_cases
import rigs
import simtrue
from feedback_plants import Forces
from simtrue.settings import load_project
from simtrue.validation.validate import validate

pytestmark = pytest.mark.slow


def fit(folder, machine, forces, seed=1, seconds=10, **options):
    truth = feedback_plants.write_project(folder, machine, forces, seed, seconds=seconds, **options)
    return simtrue.fit(folder, machine), truth


def errors(manifest, truth, names):
    return np.array([rigs.value(manifest, name) / truth[name] - 1 for name in names])


def metrics(folder, machine):
    return json.loads((folder / "results" / machine / "metrics.json").read_text())


def validated(folder, machine, manifest, plant):
    pushes = Forces("gauss_markov", plant.force_sizes, 2400, 1, 9)
    plant.record(2400, pushes, np.random.default_rng(5)).to_parquet(folder / "later.parquet")
    return validate(load_project(folder), machine, manifest, {"later": folder / "later.parquet"})


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    return folder, *fit(folder, "arm", "gauss_markov")


@pytest.fixture(scope="module")
def quadrotor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quadrotor")
    return folder, *fit(folder, "quadrotor", "gauss_markov")


@pytest.mark.xdist_group("arm under feedback")
class TestArm:
    def test_its_inertia_is_right_where_a_replay_makes_it_heavy(self, arm, tmp_path):
        _, manifest, truth = arm
        replayed, _ = fit(tmp_path, "arm", "gauss_markov", settings={"identify": {"solver": "least_squares"}})
        inertias = feedback_plants.Arm.inertias
        assert errors(manifest, truth, inertias) == approx([0, 0], abs=0.2)
        assert errors(replayed, truth, inertias).max() > 0.5
        assert manifest.verdict["accepted"] and rigs.found(manifest, "feedback")
        assert rigs.found(replayed, "replayed_feedback")

    def test_its_torque_error_is_the_force_that_was_not_logged(self, arm):
        folder, manifest, _ = arm
        test = manifest["evidence"]["feedback"]["test"]
        missed = [test["channels"][joint]["rms"] for joint in ("shoulder", "elbow")]
        assert missed == approx(feedback_plants.Arm.force_sizes, rel=0.35)
        assert metrics(folder, "arm")["torque_nrmse"] == approx(test["nrmse"])

    def test_that_force_is_in_the_ranges(self, arm):
        _, manifest, _ = arm
        sizes = [rigs.value(manifest, f"joint.{joint}.disturbance") for joint in ("shoulder", "elbow")]
        assert np.log2(sizes / feedback_plants.Arm.force_sizes) == approx([0, 0], abs=1)

    def test_a_later_log_matches_unless_the_arm_has_changed(self, arm):
        folder, manifest, _ = arm
        plant = feedback_plants.build("arm", 1)
        assert validated(folder, "arm", manifest, plant).verdict == "matches"
        plant.damping[1] *= 2.5
        assert validated(folder, "arm", manifest, plant).verdict == "changed"

    def test_its_report_draws_the_torques(self, arm, page):
        page.goto((arm[0] / "results/arm/report.html").as_uri())
        assert page.locator("#torques .scatterlayer path").count() > 0
        assert page.errors == []


@pytest.mark.xdist_group("quadrotor under feedback")
class TestQuadrotor:
    def test_its_values_are_right_and_its_innovations_white(self, quadrotor):
        _, manifest, truth = quadrotor
        names = [*feedback_plants.Quadrotor.inertias, "actuator.m1.strength"]
        assert errors(manifest, truth, names) == approx([0, 0, 0], abs=0.15)
        assert manifest["evidence"]["feedback"]["coloured"] == {}

    def test_its_forecasts_beat_holding_and_a_blind_filter(self, quadrotor):
        folder, manifest, _ = quadrotor
        own = metrics(folder, "quadrotor")
        assert own["filter_nrmse"] < min(own["filter_nrmse_holding"], own["filter_nrmse_blind"])
        assert manifest.verdict["accepted"]

    def test_the_wind_is_in_the_ranges(self, quadrotor):
        _, manifest, _ = quadrotor
        sizes = [rigs.value(manifest, f"body.drone.{prop}") for prop in ("disturbance", "disturbance_torque")]
        assert np.log2(sizes / feedback_plants.Quadrotor.force_sizes[[0, 3]]) == approx([0, 0], abs=1.2)

    def test_a_later_log_matches_unless_the_motors_are_weaker(self, quadrotor):
        folder, manifest, _ = quadrotor
        plant = feedback_plants.build("quadrotor", 1)
        assert validated(folder, "quadrotor", manifest, plant).verdict == "matches"
        plant.strength *= 0.9
        assert validated(folder, "quadrotor", manifest, plant).verdict == "changed"


def edited_arm(folder, change, **options):
    truth = feedback_plants.write_project(folder, "arm", "gauss_markov", 1, seconds=10, **options)
    for path in (folder / "logs").iterdir():
        change(pd.read_parquet(path)).to_parquet(path)
    return simtrue.fit(folder, "arm"), truth


def with_noisy_currents(log):
    commands = log.filter(like="ctrl.")
    return log.assign(**commands + np.random.default_rng(0).normal(0, [1.5, 0.5], commands.shape))


@pytest.mark.parametrize(
    "change",
    [lambda log: log.iloc[::4], lambda log: log.drop(columns="qvel.elbow"), with_noisy_currents],
    ids=["a slow logger", "a speed that is not logged", "noisy currents"],
)
def test_an_arm_whose_log_misses_part_of_its_loop(tmp_path, change):
    manifest, truth = edited_arm(tmp_path, change)
    assert rigs.found(manifest, "feedback")
    for name in feedback_plants.Arm.inertias:
        low, high = manifest.parameters[name]["interval"]
        assert low < truth[name] < high


def test_an_encoders_stated_gain_and_bias_change_nothing(tmp_path):
    def misread(log):
        return log.iloc[::4].assign(**{"qpos.shoulder": lambda own: 1.5 * own["qpos.shoulder"] + 0.2})

    known = {"signal.qpos.shoulder.gain": {"fixed": 1.5}, "signal.qpos.shoulder.bias": {"fixed": 0.2}}
    settings = {"parameters": feedback_plants.build("arm", 1).settings()["parameters"] | known}
    clean, truth = edited_arm(tmp_path / "clean", lambda log: log.iloc[::4])
    other, _ = edited_arm(tmp_path / "other", misread, settings=settings)
    assert errors(other, truth, truth) == approx(errors(clean, truth, truth), abs=0.05)


def test_a_replay_that_cannot_be_avoided_is_rejected(tmp_path):
    feedback_plants.write_project(tmp_path, "arm", "gauss_markov", 1, seconds=5)
    model = tmp_path / "model.xml"
    follower = '<body name="tool" pos="0 0 -0.3"><joint name="finger"/><geom size="0.01"/></body>'
    tie = '<equality><joint joint1="finger" joint2="elbow"/></equality><actuator>'
    model.write_text(
        model.read_text().replace('<body name="tool" pos="0 0 -0.3"/>', follower).replace("<actuator>", tie)
    )
    assert "may_replay" in rigs.failed(simtrue.fit(tmp_path, "arm"))


def test_an_imu_beside_a_slow_pose_with_gaps(tmp_path):
    manifest, truth = fit(tmp_path, "quadrotor", "gusts", multi_rate=True)
    assert errors(manifest, truth, feedback_plants.Quadrotor.inertias) == approx([0, 0], abs=0.15)
    assert manifest.verdict["accepted"]


def test_a_balancer_is_accepted(tmp_path):
    manifest, truth = fit(tmp_path, "balancer", "steps")
    assert errors(manifest, truth, ["joint.pitch.armature", "actuator.drive.strength"]) == approx([0, 0], abs=0.2)
    assert manifest.verdict["accepted"]


def test_a_drone_whose_motors_are_mixed_up_is_rejected(tmp_path):
    swapped = {"ctrl.m1": "ctrl.m2", "ctrl.m2": "ctrl.m1", "ctrl.m3": "ctrl.m3", "ctrl.m4": "ctrl.m4"}
    signals = swapped | {"qpos.*": "qpos.*", "qvel.*": "qvel.*"}
    manifest, _ = fit(tmp_path, "quadrotor", "gusts", seconds=4, settings={"signals": signals})
    assert "logs_match_model" in rigs.failed(manifest)


def test_auto_finds_an_arms_payload_and_drives(tmp_path):
    options = {"payload": True, "listed": False, "settings": {"auto": True, "parameters": {}}}
    manifest, truth = fit(tmp_path, "arm", "ripple", **options)
    assert errors(manifest, truth, feedback_plants.Arm.inertias) == approx([0, 0], abs=0.3)
    assert metrics(tmp_path, "arm")["torque_nrmse"] < 0.5 * metrics(tmp_path, "arm")["torque_nrmse_nominal"]


def test_auto_finds_a_drones_drag_and_battery(tmp_path):
    options = {"drag": True, "battery": True, "listed": False, "settings": {"auto": True, "parameters": {}}}
    manifest, truth = fit(tmp_path, "quadrotor", "gusts", **options)
    assert errors(manifest, truth, ["body.drone.drag", "actuator.m1.supply_exponent"]) == approx([0, 0], abs=0.3)
    assert manifest.verdict["accepted"]


def test_the_demos_quadrotor(tmp_path):
    released_cases.example(tmp_path, "quadrotor")
    manifest = simtrue.fit(tmp_path, "quadrotor")
    moments = [rigs.value(manifest, f"body.drone.{name}") for name in ("ixx", "iyy", "izz")]
    assert moments == approx([0.0028, 0.0033, 0.0052], rel=0.25)
    assert rigs.value(manifest, "actuator.rear_left.strength") == approx(0.85, rel=0.03)
    assert manifest.verdict["accepted"]
