"""The width of an interval: the jackknife's part, and that of the measurements."""

import numpy as np
from pytest import approx
from scipy import stats

from rigs import fit, pendulum, pendulum_log
from simtrue.posterior import jackknife
from simtrue.posterior.posterior import Posterior
from simtrue.problem.normal_equations import SchurComplement


def test_the_jackknife_of_a_mean_is_its_standard_error():
    sample = np.random.default_rng(0).normal(size=16)
    blocks = SchurComplement(np.ones((16, 1, 1)), -sample[:, None])
    unbounded = np.full(1, np.inf)
    resampled = jackknife.delete_one(Posterior(blocks, np.full((1, 1), 1e-12), np.zeros(1), -unbounded, unbounded))
    assert resampled.covariance[0, 0] ** 0.5 == approx(stats.sem(sample))


def test_a_measurements_error_reaches_the_values_that_rest_on_it(tmp_path):
    parameters = {
        "body.arm.mass": {"measured": 1.0, "sigma": 0.02},
        "actuator.drive.strength": {},
        "joint.hinge.damping": {},
    }
    manifest = fit(tmp_path, pendulum_log(pendulum(0, 0.17)), pendulum(0), parameters)
    assert manifest.parameters["actuator.drive.strength"]["interval"] == approx([1 - 0.0392, 1 + 0.0392], abs=0.002)
