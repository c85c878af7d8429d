"""The search for parameters that should have been fitted."""

import numpy as np
import pytest

from rigs import BASIC, SERVO, failed, fit, found, pendulum, pendulum_log
from simtrue import InputError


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
