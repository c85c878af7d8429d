"""A hand that pushes on a simulated servo."""

import pytest
from pytest import approx

import rigs

TRUE = rigs.pendulum(0.03, 0.17, actuator=rigs.SERVO)
FAMILIES = ["joint.*.armature", "joint.*.damping"]


def pushed(folder, *stretches):
    def push(k, model, data):
        data.qfrc_applied[0] = 2.0 * any(start <= k * 0.002 < end for start, end in stretches)

    log = rigs.pendulum_log(TRUE, seconds=40, size=0.5, each_step=push)
    return rigs.fit(folder, log, rigs.pendulum(actuator=rigs.SERVO), auto=FAMILIES)


def test_it_is_left_out_and_reported_but_does_not_flatter_the_verdict(tmp_path):
    manifest = pushed(tmp_path, (8, 9), (33, 34))
    found = manifest["evidence"]["disturbed"]
    for [stretch], start in ((found["fit"], 8), (found["holdout"], 33)):
        assert start - 1 < stretch["start"] <= start and start + 1 <= stretch["end"] < start + 3
    assert rigs.value(manifest, "joint.hinge.damping") == approx(0.17, rel=0.02)
    assert manifest["evidence"]["nrmse"] > 5 * found["nrmse_without"]
    assert manifest.grade == "caution" and rigs.found(manifest, "disturbed")[0]["severity"] == "warning"


@pytest.mark.parametrize("stretches", [(), [(k, k + 1.5) for k in range(1, 40, 4)]], ids=["never", "often"])
def test_nothing_is_left_out_of_a_clean_log_or_where_much_is_amiss(tmp_path, stretches):
    assert not (pushed(tmp_path, *stretches)["evidence"]["disturbed"] or {}).get("fit")


def test_a_log_that_begins_in_motion_is_not_taken_for_a_pushed_one(tmp_path):
    """The speed at its first sample is guessed from one side alone, and a slow servo is long in forgetting that."""
    soft = rigs.SERVO.replace('kp="20"', 'kp="4"')
    whole = rigs.pendulum_log(rigs.pendulum(1.5, 2.0, actuator=soft), seconds=40, size=0.5).drop(columns="qvel.hinge")
    logs = {f"part{k}": whole.iloc[k * 4000 + 500 : (k + 1) * 4000] for k in range(5)}
    manifest = rigs.fit(tmp_path, logs, rigs.pendulum(1.0, 1.0, actuator=soft), auto=FAMILIES)
    assert manifest["evidence"]["disturbed"] is None
