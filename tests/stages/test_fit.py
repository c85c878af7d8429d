"""Known answers, from logs to manifest."""

import json

import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import BASIC, SERVO, failed, fit, found, pendulum, pendulum_log, value
from simtrue.logs.data import Series
from simtrue.sim.sensors import low_pass
from simtrue.sim.zero_order_hold import step_means


def assert_right(manifest, **truth):
    assert manifest.accepted, manifest.verdict
    for prop, expected in (truth or {"armature": 0.03, "damping": 0.17}).items():
        [entry] = [
            entry
            for name, entry in manifest.parameters.items()
            if name.endswith(prop) and entry["source"] == "estimated"
        ]
        assert entry["determined"]
        assert entry["value"] == approx(expected, rel=0.015), prop


def test_positions_alone_from_a_start_in_mid_swing(tmp_path):
    assert_right(fit(tmp_path, pendulum_log(qpos=0.8, qvel=-2).drop(columns="qvel.hinge")))


def test_commands_are_held_and_readings_keep_their_jittery_stamps(tmp_path):
    commands = np.repeat(rigs.tones()[::10], 10, axis=0)
    run, grid = rigs.simulate(pendulum(0.03, 0.17), commands), np.arange(4000) * 0.002
    stamps = grid[1:-1:3] + np.random.default_rng(0).uniform(-9e-4, 9e-4, 1333)
    readings = rigs.pd.DataFrame(
        {"time": stamps, "qpos.hinge": rigs.noisy(np.interp(stamps, grid, run["qpos"][:, 0]), 2e-4)}
    )
    assert_right(
        fit(tmp_path, rigs.pd.concat([rigs.table({"ctrl.drive": commands[:, 0]})[::10], readings]).sort_values("time"))
    )


def test_sensors_and_forces_are_read_before_the_step(tmp_path):
    sensors = '<sensor><jointpos name="angle" joint="hinge"/></sensor>'
    commands = rigs.tones(size=0.5)
    run = rigs.simulate(pendulum(0.03, 0.17, actuator=SERVO.replace("20", "14"), extra=sensors), commands)
    columns = {
        "sensor.angle": rigs.noisy(run["sensor"][:, 0], 2e-4),
        "force.drive": rigs.noisy(run["force"][:, 0], 0.01, 1),
    }
    log = rigs.table({"ctrl.drive": commands[:, 0], **columns})
    parameters = BASIC | {"actuator.drive.kp": {}, "actuator.drive.kd": {}}
    assert_right(
        fit(tmp_path, log, pendulum(actuator=SERVO, extra=sensors), parameters),
        armature=0.03,
        damping=0.17,
        kp=14,
        kd=0.5,
    )


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_a_start_three_times_off(tmp_path, factor):
    log = pendulum_log(pendulum(0.03, 0.17, 0.1, 1.2), size=2.5).drop(columns="qvel.hinge")
    parameters = BASIC | {"joint.hinge.frictionloss": {}, "body.arm.mass": {}}
    manifest = fit(tmp_path, log, pendulum(0.03 / factor, 0.17 * factor, 0.1 / factor, 1.2 * factor), parameters)
    assert_right(manifest, armature=0.03, damping=0.17, frictionloss=0.1, mass=1.2)


def test_bursts_of_outliers_do_not_pull_the_fit(tmp_path):
    log = pendulum_log()
    log.loc[(log.index % 170 > 163) & (log.time < 5.5), "qpos.hinge"] += 0.5
    assert_right(fit(tmp_path, log))


def test_a_start_that_diverges_is_left_behind(tmp_path):
    euler = pendulum(actuator=SERVO).replace("implicitfast", "Euler")
    log = pendulum_log(euler.replace('kp="20"', 'kp="35"'), size=0.5)
    parameters = {"actuator.drive.kp": {"bounds": [1, 1e6]}, "actuator.drive.kd": {"bounds": [0, 2000], "start": 1500}}
    assert_right(fit(tmp_path, log, euler, parameters), kp=35, kd=0.5)
    assert not list(tmp_path.rglob("MUJOCO_LOG.TXT"))


@pytest.mark.parametrize("steps", [0, 0.6, 6.5])
def test_a_delay_is_continuous_down_to_zero(tmp_path, steps):
    def late(commands):
        return np.interp(np.arange(len(commands)) - steps, np.arange(len(commands)), commands[:, 0])

    log = pendulum_log(pendulum(0.03, 0.17, actuator=SERVO), size=0.5, sent=late)
    manifest = fit(tmp_path, log, pendulum(actuator=SERVO), BASIC | {"actuator.drive.delay": {"bounds": [0, 0.05]}})
    assert value(manifest, "actuator.drive.delay") == approx(0.002 * steps, abs=5e-5)
    if steps:
        assert bool(found(manifest, "not_exported")) == (steps < 1)


def test_a_late_scaled_and_biased_signal(tmp_path):
    log = pendulum_log()
    log["qvel.hinge"] = 1.08 * log["qvel.hinge"].shift(7) + 0.2
    manifest = fit(tmp_path, log, parameters=BASIC | {f"signal.qvel.hinge.{p}": {} for p in ("delay", "gain", "bias")})
    assert_right(manifest, armature=0.03, delay=0.014, gain=1.08, bias=0.2)
    assert len(found(manifest, "not_exported")[0]["subjects"]) == 3


def test_shared_tied_known_and_custom_parameters(tmp_path):
    def twins(first, second):
        body = '<body name="{0}"><joint name="{0}" axis="0 1 0" damping="{1}" armature="{2}"/><inertial pos="0 0 -0.3" mass="1" diaginertia="0.01 0.01 0.01"/></body>'
        motors = '<actuator><motor name="l" joint="l"/><motor name="r" joint="r"/></actuator>'
        return f"<mujoco><worldbody>{body.format('l', *first)}{body.format('r', *second)}</worldbody>{motors}</mujoco>"

    commands = rigs.tones(channels=2)
    qpos = rigs.noisy(rigs.simulate(twins((0.2, 0.02), (0.2, 0.06)), commands)["qpos"], 2e-4)
    log = rigs.table({"ctrl.l": commands[:, 0], "ctrl.r": commands[:, 1], "qpos.l": qpos[:, 0], "qpos.r": qpos[:, 1]})
    parameters = {
        "joint.*.damping": {"shared": True, "bounds": [0, 1], "randomize": [0.1, 0.25]},
        "joint.l.armature": {"prior": {"mean": 0.025, "sigma": 0.01}},
        "joint.r.armature": {"tie": {"to": "joint.l.armature", "scale": 3}},
        "joint.l.stiffness": {"fixed": 0},
        "body.l.mass": {"measured": 1.0, "sigma": 0.001},
        "body.r.mass": {"adapt": [0.9, 1.5], "reason": "It carries things."},
        "custom.slope": {"randomize": [-0.1, 0.1], "unit": "rad"},
    }
    manifest = fit(tmp_path, log, twins((0.1, 0.05), (0.1, 0.05)), parameters)
    entries, drawn = manifest.parameters, manifest.sample(500, seed=0)
    assert value(manifest, "joint.r.damping") == value(manifest, "joint.l.damping") == approx(0.2, rel=0.01)
    assert value(manifest, "joint.r.armature") == approx(0.06, rel=0.01)
    assert entries["joint.l.armature"]["prior_narrowing"] < 0.05
    assert entries["joint.l.damping"]["range"] == [0.1, 0.25]
    np.testing.assert_array_equal(drawn["joint.l.damping"], drawn["joint.r.damping"])
    np.testing.assert_allclose(3 * drawn["joint.l.armature"], drawn["joint.r.armature"])
    assert drawn["custom.slope"].std() == approx(0.2 / 12**0.5, rel=0.1)
    described = {name: (entry["source"], entry["treatment"], entry["range"]) for name, entry in entries.items()}
    assert described["joint.l.stiffness"] == ("assumed", "fixed", [0, 0])
    assert described["body.l.mass"] == ("measured", "randomize", approx([0.9975, 1.0025], abs=1e-5))
    assert described["body.r.mass"] == ("assumed", "adapt", [0.9, 1.5])
    assert entries["body.r.mass"]["reason"] == "It carries things."


def test_nothing_to_fit_still_judges_the_model(tmp_path):
    logs = {"a": pendulum_log(), "b": pendulum_log(seed=1)}
    assert fit(
        tmp_path, logs, parameters={"joint.hinge.armature": {"fixed": 0.03}, "joint.hinge.damping": {"fixed": 0.17}}
    ).accepted


def test_a_fit_that_runs_out_of_steps_is_rejected(tmp_path):
    manifest = fit(
        tmp_path,
        pendulum_log(pendulum(0.3, 1.7, 0.4, 4), size=5),
        None,
        BASIC | {"body.arm.mass": {}},
        identify={"max_iterations": 1, "window": 0.1},
    )
    assert "converged" in failed(manifest)


def test_the_metrics_have_the_same_keys_whatever_happens(tmp_path):
    fit(tmp_path / "a")
    assert "enough_holdout" in failed(fit(tmp_path / "b", holdout=0))
    good, bad = (json.loads((tmp_path / name / "results/rig/metrics.json").read_text()) for name in "ab")
    assert good.keys() == bad.keys()
    assert (good["accepted"], bad["accepted"]) == (1, 0)
    assert good["holdout_nrmse"] < 0.1 * good["holdout_nrmse_nominal"]


def test_a_step_gets_the_mean_of_the_held_command():
    command = Series(np.array([0.0, 0.25, 1.0]), np.array([4.0, 8.0, -2.0]))
    np.testing.assert_allclose(step_means([command], np.array([-1, 0, 0.5, 1.5, 2.5]))[:, 0], [4, 6, 3, -2])


def test_a_low_pass_has_the_gain_and_phase_of_its_transfer_function():
    time, rate, lag = np.arange(2000) * 0.002, 20.0, 0.03
    response = 1 / (1 + 1j * rate * lag)
    filtered = low_pass(np.sin(rate * time)[None], np.array([lag / 0.002]))[0]
    np.testing.assert_allclose(
        filtered[300:], (abs(response) * np.sin(rate * time + np.angle(response)))[300:], atol=2e-4
    )
