import numpy as np
from pytest import approx

import rigs


def test_a_free_mechanism_with_white_noise_is_fitted_in_one_rollout(tmp_path):
    fit = rigs.fit(tmp_path, rigs.pendulum_log(seconds=5))
    assert fit["evidence"]["fit"]["solver"] == "whole_recordings"
    assert rigs.value(fit, "joint.hinge.damping") == approx(0.17, rel=1e-3)


def test_a_disturbed_one_keeps_its_short_windows(tmp_path):
    torques = np.random.default_rng(0).normal(0, 0.1, 2500)

    def shake(step, _model, data):
        data.qfrc_applied[0] = torques[step]

    fit = rigs.fit(tmp_path, rigs.pendulum_log(seconds=5, each_step=shake))
    assert fit["evidence"]["fit"]["solver"] != "whole_recordings"
