"""Good, caution or rejected, and what a user who follows the advice arrives at."""

import numpy as np
import pytest

import own_plant
import rigs
import simtrue
from rigs import BASIC, SERVO, failed, fit, found, pendulum, pendulum_log

pytestmark = pytest.mark.slow


def warnings(manifest):
    return [finding for finding in manifest.findings if finding["severity"] == "warning"]


def test_a_right_model_is_good(tmp_path):
    manifest = fit(tmp_path)
    assert manifest.verdict["grade"] == "good"
    assert not warnings(manifest)


@pytest.mark.parametrize(
    ("torque", "grade", "code"), [(0.1, "good", "effective_values"), (0.5, "caution", "unexplained_error")]
)
def test_an_effect_that_the_model_lacks_is_graded_by_its_size_and_allowed_for(tmp_path, torque, grade, code):
    def cogging(k, model, data):
        data.qfrc_applied[0] = torque * np.cos(60 * data.qpos[0])

    manifest = fit(tmp_path, pendulum_log(each_step=cogging))
    assert manifest.grade == grade and found(manifest, code)
    for name, true in {"joint.hinge.armature": 0.03, "joint.hinge.damping": 0.17}.items():
        entry = manifest.parameters[name]
        assert entry["range"][0] <= true <= entry["range"][1], name
        assert entry["interval"][0] <= true <= entry["interval"][1], name
        assert "make up for" in entry["reason"]


@pytest.mark.parametrize(
    ("fault", "seed"),
    [("slow_clock", 101), ("quadratic_damping", 200)],
    ids=["hidden in short windows", "as small as the noise"],
)
def test_a_fault_that_the_values_nearly_absorb_is_not_good_and_wrong(tmp_path, fault, seed):
    answer = own_plant.write(tmp_path, fault, seed)
    manifest = simtrue.fit(tmp_path, own_plant.ROBOT)
    if manifest.grade == "good":
        for name, true in answer.truth.items():
            low, high = manifest.parameters[name]["interval"]
            assert low <= true <= high, name


@pytest.mark.parametrize("fault", ["command_lag", "slew_limit_few_listed", "integral_term"])
def test_the_first_warning_names_a_drive_that_the_model_lacks(tmp_path, fault):
    answer = own_plant.write(tmp_path, fault, 300)
    assert answer.cause <= set(warnings(simtrue.fit(tmp_path, own_plant.ROBOT))[0]["subjects"])


def test_a_joint_that_never_moves_keeps_the_models_values(tmp_path):
    own_plant.write(tmp_path, "idle_joint", 310)
    manifest = simtrue.fit(tmp_path, own_plant.ROBOT)
    assert warnings(manifest)[0]["code"] == "not_excited"
    for prop in ("armature", "damping", "frictionloss"):
        idle, moving = (manifest.parameters[f"joint.{name}.{prop}"] for name in ("wrist", "shoulder"))
        assert idle["interval"] is None and moving["interval"]
        assert idle["value"] == pytest.approx(idle["nominal"])


def test_many_short_logs_of_a_right_model_are_not_disturbed(tmp_path):
    whole = pendulum_log(seconds=60)
    manifest = fit(tmp_path, {f"run{k}": whole[k * 500 : (k + 1) * 500] for k in range(60)}, auto=True)
    assert manifest.grade == "good"


def test_the_cause_is_named_though_it_shows_on_one_channel_of_four(tmp_path):
    own_plant.write(tmp_path, "wrong_strength", 100)
    first = warnings(simtrue.fit(tmp_path, own_plant.ROBOT))[0]
    assert first["code"] == "missing_parameter" and "actuator.shoulder.strength" in first["subjects"]


def test_a_servo_that_its_own_command_predicts_better_is_rejected(tmp_path):
    """The robot follows its command within a few steps. The model's gain is far too low for that, and is not fitted."""
    stiff = pendulum(0.03, 0.17, actuator='<position name="drive" joint="hinge" kp="4000" kv="40"/>')
    soft = pendulum(actuator='<position name="drive" joint="hinge" kp="150" kv="3"/>')
    manifest = fit(tmp_path, pendulum_log(stiff, size=0.5), soft)
    check = next(check for check in manifest.verdict["checks"] if check["name"] == "beats_trivial")
    assert not check["passed"]
    assert "Repeating the command" in check["detail"] and "qpos.hinge" in check["detail"]


def test_a_fit_that_hardly_improves_on_a_poor_model_is_rejected(tmp_path):
    """The motor has an offset, which no damping makes up for."""
    log = pendulum_log(pendulum(), sent=lambda commands: commands + 0.8)
    manifest = fit(tmp_path, log, parameters={"joint.hinge.damping": {}})
    assert "beats_nominal" in failed(manifest)
    assert manifest.parameters["joint.hinge.damping"]["interval"] is None


def test_an_absurd_strength_is_not_good_until_bounds_say_that_it_is_real(tmp_path):
    log = pendulum_log(size=10, sent=lambda commands: commands / 10)
    absurd = fit(tmp_path, log, parameters=BASIC | {"actuator.drive.strength": {}})
    assert absurd.verdict["grade"] == "caution"
    assert found(absurd, "implausible_value")[0]["subjects"] == ["actuator.drive.strength"]
    stated = fit(tmp_path, log, parameters=BASIC | {"actuator.drive.strength": {"bounds": [0.01, 2]}})
    assert stated.verdict["grade"] == "good"
    assert rigs.value(stated, "actuator.drive.strength") == pytest.approx(0.1, rel=0.01)


def test_a_value_on_a_default_bound_is_rejected(tmp_path):
    log = pendulum_log(size=40, sent=lambda commands: commands / 40)
    assert "plausible_values" in failed(fit(tmp_path, log, parameters=BASIC | {"actuator.drive.strength": {}}))


def test_a_fit_that_is_cut_short_gives_no_interval(tmp_path):
    log = pendulum_log(pendulum(0.4, 1.5, 0.3))
    manifest = fit(tmp_path, log, identify={"max_iterations": 1, "window": 0.5})
    assert "converged" in failed(manifest)
    assert [manifest.parameters[name]["interval"] for name in BASIC] == [None, None]


def test_a_bound_that_binds_comes_before_any_new_parameter(tmp_path):
    manifest = fit(tmp_path, parameters=BASIC | {"joint.hinge.damping": {"bounds": [0, 0.11]}})
    assert (warnings(manifest)[0]["code"], warnings(manifest)[0]["subjects"]) == ("at_bound", ["joint.hinge.damping"])
    assert not any("`" in finding["message"] for finding in found(manifest, "missing_parameter"))


def test_a_flipped_encoder_comes_first_and_rejects_the_fit(tmp_path):
    log = pendulum_log()
    log[["qpos.hinge", "qvel.hinge"]] *= -1
    manifest = fit(tmp_path, log, parameters=BASIC | {"actuator.drive.delay": {}})
    assert "logs_match_model" in failed(manifest)
    assert warnings(manifest)[0]["code"] == "flipped_sign"


def test_causes_that_the_logs_cannot_tell_apart_are_given_as_alternatives(tmp_path):
    """With no load but its own weight, a heavier link is the same as a weaker motor."""
    manifest = fit(tmp_path, pendulum_log(pendulum(0.03, 0.17, mass=1.25)))
    [finding] = found(manifest, "missing_parameter")
    assert {"body.arm.mass", "actuator.drive.strength"} <= set(finding["subjects"])
    assert "known payload" in finding["message"]


def test_adding_the_advised_parameter_gives_ranges_that_hold_the_truth(tmp_path):
    log = pendulum_log(pendulum(0.03, 0.17, actuator=SERVO), size=0.5, sent=lambda commands: np.roll(commands, 15))
    [finding] = found(fit(tmp_path, log, pendulum(actuator=SERVO)), "missing_parameter")
    manifest = fit(tmp_path, log, pendulum(actuator=SERVO), BASIC | {name: {} for name in finding["subjects"]})
    assert manifest.accepted
    for name, true in {"joint.hinge.armature": 0.03, "joint.hinge.damping": 0.17}.items():
        low, high = manifest.parameters[name]["range"]
        assert low <= true <= high


def test_a_parameter_that_helps_only_while_the_robot_rests_rejects_nothing(tmp_path):
    """Each log starts with a second of rest, where the model is a little off. Then something shakes the robot."""
    logs = {}
    for k in range(20):
        commands = rigs.tones(5, size=0.6, seed=k) * (np.arange(2500) > 600)[:, None]

        def shaking(step, model, data):
            data.qfrc_applied[0] = 0.05 + (step > 600) * 0.3 * np.sin(0.04 * step)

        run = rigs.simulate(pendulum(0.03, 0.17, actuator=SERVO), commands, qpos=[0.0022], each_step=shaking)
        logs[f"run{k}"] = rigs.table(
            {"ctrl.drive": commands[:, 0], "qpos.hinge": rigs.noisy(run["qpos"][:, 0], 2e-5, k)}
        )
    manifest = fit(tmp_path, logs, pendulum(actuator=SERVO), holdout=["run0", "run1"])
    assert manifest.verdict["grade"] == "caution"
    assert all(suspect["share"] < 0.5 for suspect in manifest["evidence"]["missing"])
