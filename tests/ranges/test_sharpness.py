"""Ranges for simulated robots that do something which the model cannot."""

import runpy

import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter

import rigs
from simtrue.trainers import Dynamics
from simtrue.trainers.export import export

TORQUE, TIME = 0.15, 0.2
DISTURBANCE = "joint.hinge.disturbance"
pytestmark = pytest.mark.xdist_group("sharpness")


@pytest.fixture(scope="module")
def shaken(tmp_path_factory):
    """A servo under an Ornstein-Uhlenbeck torque, fitted with a `disturbance`. And the folder."""
    kept = np.exp(-0.002 / TIME)
    torques = TORQUE * lfilter([np.sqrt(1 - kept**2)], [1, -kept], np.random.default_rng(0).normal(size=20_000))

    def push(k, model, data):
        data.qfrc_applied[0] = torques[k]

    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, actuator=rigs.SERVO), seconds=40, size=0.2, each_step=push)
    folder = tmp_path_factory.mktemp("shaken")
    parameters = rigs.BASIC | {DISTURBANCE: {}, f"{DISTURBANCE}_time": {"fixed": TIME}}
    return rigs.fit(folder, log, rigs.pendulum(actuator=rigs.SERVO), parameters), folder


def test_a_random_torque_gets_its_size_and_spares_the_parameters(shaken):
    manifest, _ = shaken
    damping = manifest.parameters["joint.hinge.damping"]
    bands = manifest["evidence"]["bands"]
    assert rigs.value(manifest, DISTURBANCE) == approx(TORQUE, rel=0.35)
    assert damping["range"][0] < 0.17 < damping["range"][1]
    assert np.ptp(damping["range"]) < np.ptp(damping["plain_range"])
    assert 0.8 < bands["ranges"]["coverage"] < 0.98 and bands["ranges"]["crps"] < bands["plain"]["crps"]


def test_a_wide_range_of_a_positive_value_stays_clear_of_zero_in_every_sampler(shaken):
    manifest, folder = shaken
    assert "joint.hinge.damping" in manifest["plain_distribution"]["log"]
    assert manifest.plain.sample(2000, seed=0)["joint.hinge.damping"].min() > 0.005

    export(Dynamics(folder / "results/rig"), "standalone", folder / "out")
    theirs = runpy.run_path(str(folder / "out/randomization.py"))["sample"](50, 3, plain=True)
    for name, ours in manifest.plain.sample(50, seed=3).items():
        np.testing.assert_allclose(theirs[name], ours, rtol=1e-9)


def test_a_random_torque_grows_with_speed_where_the_robots_does(tmp_path):
    """Its damping wanders, which no listed parameter can cover. It moves fast and slowly by turns."""
    kept = np.exp(-0.002 / TIME)
    dampings = 0.15 * lfilter([np.sqrt(1 - kept**2)], [1, -kept], np.random.default_rng(0).normal(size=20_000))

    def push(k, model, data):
        data.qfrc_applied[0] = dampings[k] * data.qvel[0]

    commands = rigs.tones(40, size=0.3) * np.tile(np.repeat([1, 0.1], 1000), 10)[:, None]
    model = rigs.pendulum(0.03, 0.5, actuator=rigs.SERVO)
    positions = rigs.simulate(model, commands, each_step=push)["qpos"][:, 0]
    log = rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": rigs.noisy(positions, 1e-4)})
    parameters = {"joint.hinge.armature": {}, DISTURBANCE: {}, f"{DISTURBANCE}_time": {"fixed": TIME}}
    manifest = rigs.fit(tmp_path, log, model, parameters)
    assert rigs.value(manifest, f"{DISTURBANCE}_speed") == approx(0.15, rel=0.5)
    assert rigs.value(manifest, DISTURBANCE) < 0.05
