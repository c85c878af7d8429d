"""The windows' length is chosen by cross-validation, on the fit data alone."""

import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import fit, pendulum

pytestmark = pytest.mark.slow

PARAMETERS = {f"joint.hinge.{prop}": {} for prop in ("armature", "damping", "frictionloss")}


def torque_log_of_a_closed_loop(seed=0):
    """A stiff loop follows a path against a torque ripple that the model lacks. Its torque is logged as the command."""
    path = rigs.tones(10, size=0.8, seed=seed)[:, 0]

    def loop(k, model, data):
        data.ctrl[0] = 60 * (path[k] - data.qpos[0]) - 3 * data.qvel[0]
        data.qfrc_applied[0] = 1.5 * np.sin(9 * data.qpos[0] + 1)

    run = rigs.simulate(pendulum(0.03, 0.17, 0.1), np.zeros((len(path), 1)), each_step=loop)
    return rigs.table({"ctrl.drive": run["force"][:, 0], "qpos.hinge": rigs.noisy(run["qpos"][:, 0], 2e-5)})


def test_the_windows_that_forecast_best_are_kept_whatever_is_held_out(tmp_path):
    logs = {"fit": torque_log_of_a_closed_loop(), "test": torque_log_of_a_closed_loop(1)}
    settings = {"parameters": PARAMETERS, "holdout": ["test"], "identify": {"feedback": False}}
    one = fit(tmp_path / "one", logs, **settings)
    other = fit(tmp_path / "other", logs | {"test": rigs.pendulum_log()[logs["fit"].columns]}, **settings)

    how = one["evidence"]["fit"]
    errors = how["cross_validated_nrmse"]
    assert errors[f"windows of {how['window']:.2g} s"] == min(errors.values())
    assert [rigs.value(other, name) for name in PARAMETERS] == [rigs.value(one, name) for name in PARAMETERS]


def test_a_loop_that_answers_a_ripple_does_not_make_the_arm_heavy(tmp_path):
    manifest = fit(tmp_path, torque_log_of_a_closed_loop(), parameters=PARAMETERS)
    assert rigs.value(manifest, "joint.hinge.armature") == approx(0.03, abs=0.02)


def test_nothing_is_tried_for_a_right_model_or_a_stated_window(tmp_path):
    right = fit(tmp_path / "right")
    stated = fit(tmp_path / "stated", torque_log_of_a_closed_loop(), parameters=PARAMETERS, identify={"window": 0.2})
    assert right["evidence"]["fit"]["cross_validated_nrmse"] == {}
    assert stated["evidence"]["fit"]["cross_validated_nrmse"] == {}
