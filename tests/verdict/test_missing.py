"""The search for parameters that should have been fitted."""

from dataclasses import replace

import numpy as np
import pytest

import rigs
from rigs import BASIC, SERVO, failed, fit, found, pendulum, pendulum_log
from simtrue import InputError
from simtrue.identify.stage import identify
from simtrue.intervals.uncertainty import intervals
from simtrue.logs.align import align
from simtrue.ranges.calibrate import ranges
from simtrue.stages.results import member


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


def test_a_score_test_that_diverges_says_that_nothing_was_tested(tmp_path):
    """Friction is missing. Only the score test starts from the fit's initial states, so only it diverges."""
    job = rigs.job(tmp_path, pendulum_log(pendulum(0.03, 0.17, 0.1), seconds=5))
    aligned = align(job)
    estimate = identify(job, aligned)
    uncertainty = intervals(job, aligned, estimate)
    calibrated = ranges(job, aligned, estimate, uncertainty)

    def check(estimate):
        document = member(job, aligned, estimate, uncertainty, calibrated).document
        return next(check for check in document.verdict.checks if check.name == "nothing_missing")

    assert "frictionloss" in check(estimate).detail
    diverging = check(replace(estimate, starts=estimate.starts + 1e12))
    assert diverging.detail.startswith("Not tested: the simulation diverged")
