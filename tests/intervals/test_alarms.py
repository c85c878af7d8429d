"""Bounds that are reached, logs that disagree, and drift."""

from pytest import approx

from rigs import BASIC, fit, found, pendulum, pendulum_log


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
    assert 0.05 < entry["range"][0] < 0.14 < 0.21 < entry["range"][1] < 2 * 0.17
    assert entry["shares"]["between_logs"] > 0.5


def test_a_motor_that_warms_up(tmp_path):
    def warm(k, model, data):
        model.dof_damping[0] = 0.2 - 0.06 * k / 6000

    manifest = fit(tmp_path, pendulum_log(seconds=12, each_step=warm))
    assert [finding["subjects"] for finding in found(manifest, "drift")] == [["joint.hinge.damping"]]
    assert manifest.parameters["joint.hinge.damping"]["recommendation"]["action"] == "adapt"
