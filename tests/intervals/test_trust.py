"""Saying what the data cannot tell, diagnosing the model, and ranges."""

import json

import jsonschema
import numpy as np
import pytest
from pytest import approx
from scipy import signal, stats

import rigs
import simtrue
from rigs import BASIC, SERVO, failed, fit, found, pendulum, pendulum_log, value
from simtrue import InputError, residuals
from simtrue.identify.normal import Reduced
from simtrue.intervals import jackknife
from simtrue.manifest.distribution import Distribution
from simtrue.manifest.schema import json_schema


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("clean"))


def test_a_right_model_raises_no_alarm_and_gets_narrow_proven_ranges(clean):
    entry, bands = clean.parameters["joint.hinge.damping"], clean["evidence"]["bands"]
    assert (clean.accepted, clean.findings) == (True, [])
    assert 0.16 < entry["range"][0] < entry["interval"][0] < 0.17 < entry["interval"][1] < entry["range"][1] < 0.18
    assert sum(entry["shares"].values()) == approx(1)
    assert entry["recommendation"]["action"] == "fix"
    assert bands["ranges"]["coverage"] > 0.85
    assert bands["ranges"]["crps"] < 0.1 * bands["broad"]["crps"]
    assert value(clean, "signal.qpos.hinge.noise") == approx(2e-4, rel=0.05)


def test_the_published_schema_is_current_and_holds(clean):
    published = json.loads((rigs.ROOT / "docs/manifest.schema.json").read_text())
    assert published == json_schema(), "run `make schema`"
    jsonschema.validate(dict(clean), published)


def test_samples_are_seeded_and_inside_their_ranges(clean):
    drawn = clean.sample(2000, seed=1)
    assert drawn.keys() == clean.parameters.keys()
    for name, entry in clean.parameters.items():
        assert entry["range"][0] <= drawn[name].min() <= drawn[name].max() <= entry["range"][1]
        np.testing.assert_array_equal(drawn[name][:], clean.sample(2000, seed=1)[name])


def test_held_out_data_changes_no_value_and_no_range(tmp_path, clean):
    log = pendulum_log()
    log.loc[log.time > 5.61, "qpos.hinge"] += 0.003
    assert fit(tmp_path, log).parameters == clean.parameters


def test_parameters_with_the_same_effect_are_undetermined_and_move_together(tmp_path):
    parameters = {"body.arm.mass": {}, "joint.hinge.damping": {}, "actuator.drive.strength": {}}
    manifest = fit(tmp_path, pendulum_log(pendulum(0, 0.17, mass=1.3)), pendulum(0), parameters)
    assert [manifest.parameters[name]["interval"] for name in parameters] == [None] * 3
    assert "body.arm.mass / actuator.drive.strength = 1.3" in found(manifest, "undetermined")[0]["message"]
    assert "known payload" in found(manifest, "undetermined")[0]["message"]
    assert manifest["evidence"]["identifiability"]["condition_number"] is None
    drawn = manifest.sample(1000, seed=0)
    assert drawn["body.arm.mass"].std() > 0.1
    assert np.std(drawn["body.arm.mass"] / drawn["actuator.drive.strength"]) < 0.03


def test_a_parameter_with_no_effect_stays_nominal_and_spans_its_bounds(tmp_path):
    entry = fit(tmp_path, parameters=BASIC | {"body.arm.com_y": {"bounds": [-0.1, 0.2]}}).parameters["body.arm.com_y"]
    assert (entry["determined"], entry["value"], entry["range"]) == (False, approx(0, abs=1e-4), [-0.1, 0.2])
    assert entry["recommendation"]["action"] == "identify_better"


def test_a_measurements_error_reaches_the_values_that_rest_on_it(tmp_path):
    parameters = {
        "body.arm.mass": {"measured": 1.0, "sigma": 0.02},
        "actuator.drive.strength": {},
        "joint.hinge.damping": {},
    }
    manifest = fit(tmp_path, pendulum_log(pendulum(0, 0.17)), pendulum(0), parameters)
    assert manifest.parameters["actuator.drive.strength"]["interval"] == approx([1 - 0.0392, 1 + 0.0392], abs=0.002)


@pytest.mark.parametrize(
    ("log", "model", "name"),
    [
        (pendulum_log(pendulum(0.03, 0.17, 0.1)), pendulum(), "joint.hinge.frictionloss"),
        (
            pendulum_log(pendulum(actuator=SERVO), size=0.5, sent=lambda c: np.roll(c, 8)),
            pendulum(actuator=SERVO),
            "actuator.drive.delay",
        ),
    ],
)
def test_a_missing_parameter_rejects_the_fit_and_gives_the_line_to_add(tmp_path, log, model, name):
    manifest = fit(tmp_path, log, model, BASIC | {"body.arm.mass": {}})
    assert "nothing_missing" in failed(manifest)
    assert f"`{name}: {{}}`" in found(manifest, "missing_parameter")[0]["message"]
    assert {entry["range"] for entry in manifest.parameters.values()} == {None}
    with pytest.raises(InputError, match="rejected"):
        manifest.sample(1)


def test_a_bound_that_is_too_tight(tmp_path):
    manifest = fit(tmp_path, parameters=BASIC | {"joint.hinge.damping": {"bounds": [0, 0.12]}})
    assert found(manifest, "at_bound")[0]["subjects"] == ["joint.hinge.damping"]


def test_logs_that_disagree_widen_the_range(tmp_path):
    days = {"mon": 0.14, "tue": 0.17, "wed": 0.21}
    logs = {day: pendulum_log(pendulum(0.03, damping), seed=k) for k, (day, damping) in enumerate(days.items())}
    manifest = fit(tmp_path, logs)
    entry = manifest.parameters["joint.hinge.damping"]
    assert [finding["subjects"][0] for finding in found(manifest, "logs_disagree")] == ["joint.hinge.damping"]
    assert entry["per_log"] == approx(days, rel=0.02)
    assert 0.05 < entry["range"][0] < 0.14 < 0.21 < entry["range"][1] < 0.3
    assert entry["shares"]["between_logs"] > 0.5


def test_a_motor_that_warms_up(tmp_path):
    def warm(k, model, data):
        model.dof_damping[0] = 0.2 - 0.06 * k / 6000

    manifest = fit(tmp_path, pendulum_log(seconds=12, each_step=warm))
    assert [finding["subjects"] for finding in found(manifest, "drift")] == [["joint.hinge.damping"]]
    assert manifest.parameters["joint.hinge.damping"]["recommendation"]["action"] == "adapt"


def test_too_little_data_gives_no_interval(tmp_path):
    manifest = fit(tmp_path, {"short": pendulum_log(seconds=0.9), "test": pendulum_log(seed=1)}, holdout=["test"])
    assert failed(manifest) == ["enough_fit_data"]
    assert manifest.parameters["joint.hinge.damping"]["interval"] is None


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


def test_the_delay_budget(tmp_path):
    time = np.arange(6000) * 0.002
    commands = 0.3 * np.sin(2 * np.pi * 3 * time)
    angle = rigs.simulate(pendulum(damping=2, actuator=SERVO), np.roll(commands, 10))["qpos"][:, 0]
    log = rigs.table({"ctrl.drive": commands, "qpos.hinge": rigs.noisy(angle, 2e-4)})
    budget = fit(tmp_path, log, pendulum(damping=2, actuator=SERVO), {"actuator.drive.delay": {}})["evidence"][
        "delay_budget"
    ]
    assert (budget["total"], budget["bandwidth_hz"], budget["phase_deg"]) == approx(
        (0.022, 3, 360 * 3 * 0.022), rel=0.06
    )


def test_the_jackknife_of_a_mean_is_its_standard_error():
    sample = np.random.default_rng(0).normal(size=16)
    found = jackknife.delete_one(Reduced(np.ones((16, 1, 1)), -sample[:, None]), np.array([1e-12]))
    assert found.covariance[0, 0] ** 0.5 == approx(stats.sem(sample))


def test_residuals_are_taken_apart():
    random, keep = np.random.default_rng(0), np.exp(-0.002 / 0.04)
    slow = signal.lfilter([0.3 * (1 - keep**2) ** 0.5], [1, -keep], random.normal(size=100_000))
    parts = residuals.dissect(np.split(0.5 + slow + 0.1 * random.normal(size=100_000), 20), 0.002)
    assert (parts.bias, parts.white, parts.correlated, parts.correlation_time) == approx((0.5, 0.1, 0.3, 0.04), rel=0.1)
    assert (parts.noise, parts.noise_time) == approx((0.1**0.5, 0.04), rel=0.1)
    smooth = residuals.dissect([np.sin(np.arange(5000) / 50) + 0.1 * random.normal(size=5000)], 0.002)
    assert (smooth.noise, smooth.noise_time) == approx((0.1, 0), abs=0.05)


def test_the_sampler_draws_a_truncated_normal():
    law = Distribution(("a", "b"), np.zeros(2), np.array([-0.5, -9]), np.array([2.0, 9]), np.array([[1.0], [-2.0]]), ())
    drawn = law.sample(5000, np.random.default_rng(0))
    assert stats.kstest(drawn["a"], stats.truncnorm(-0.5, 2).cdf).pvalue > 0.01
    np.testing.assert_allclose(drawn["b"], -2 * drawn["a"])


@pytest.mark.parametrize("text", ["", "[]", '{"format": 99}'])
def test_a_file_that_is_no_manifest_is_refused(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=r"manifest\.json"):
        simtrue.manifest.load(tmp_path)


def test_values_that_differ_together_in_two_logs_are_not_taken_to_always_do_so(tmp_path):
    logs = {
        "a": rigs.pendulum_log(rigs.pendulum(0.03, 0.15), 5),
        "b": rigs.pendulum_log(rigs.pendulum(0.036, 0.2), 5, seed=1),
    }
    samples = rigs.fit(tmp_path, logs).sample(2000, seed=0)
    assert abs(np.corrcoef([samples[name] for name in rigs.BASIC])[0, 1]) < 0.3
    assert samples["joint.hinge.damping"].std() > 0.02
