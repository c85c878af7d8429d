"""The joint distribution behind the ranges."""

import numpy as np

import rigs


def test_values_that_differ_together_in_two_logs_are_not_taken_to_always_do_so(tmp_path):
    logs = {
        "a": rigs.pendulum_log(rigs.pendulum(0.03, 0.15), 5),
        "b": rigs.pendulum_log(rigs.pendulum(0.036, 0.2), 5, seed=1),
    }
    samples = rigs.fit(tmp_path, logs).sample(2000, seed=0)
    assert abs(np.corrcoef([samples[name] for name in rigs.BASIC])[0, 1]) < 0.3
    assert samples["joint.hinge.damping"].std() > 0.02
