"""The time from a command to its reading."""

import numpy as np
from pytest import approx

import rigs
from rigs import SERVO, fit, pendulum


def test_the_delay_budget(tmp_path):
    time = np.arange(6000) * 0.002
    commands = 0.3 * np.sin(2 * np.pi * 3 * time)
    angle = rigs.simulate(pendulum(damping=2, actuator=SERVO), np.roll(commands, 10))["qpos"][:, 0]
    log = rigs.table({"ctrl.drive": commands, "qpos.hinge": rigs.noisy(angle, 2e-4)})
    manifest = fit(tmp_path, log, pendulum(damping=2, actuator=SERVO), {"actuator.drive.delay": {}})
    budget = manifest["evidence"]["delay_budget"]
    assert budget["total"] == approx(0.022, rel=0.06)
    assert budget["bandwidth_hz"] == approx(3, rel=0.06)
    assert budget["phase_deg"] == approx(360 * 3 * 0.022, rel=0.06)
