"""The plug-ins that the docs show."""

import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import BASIC, SERVO, fit, pendulum, pendulum_log, value
from simtrue import InputError
from simtrue.stages import STAGES


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(rigs.ROOT / "docs/plugins", tmp_path / "project"))


def test_a_parameter_that_edits_the_spec(folder):
    def rod(length):
        geom = f'<geom name="rod" type="capsule" size="0.02" fromto="0 0 0 0 0 {-length}"/>'
        return pendulum(0.03, 0.17).replace('<inertial pos="0 0 -0.3" mass="1.0" diaginertia="0.01 0.01 0.01"/>', geom)

    parameters = {"custom.length": {"bounds": [0.2, 0.8], "start": 0.4, "unit": "m"}, "joint.hinge.damping": {}}
    plugins = {"parameters": {"custom.length": "leg_length.py:set_length"}}
    manifest = fit(folder, pendulum_log(rod(0.55)), rod(0.4), parameters, plugins=plugins)
    assert manifest.accepted
    assert value(manifest, "custom.length") == approx(0.55, rel=0.005)
    saved = mujoco.MjModel.from_xml_path(str(folder / "results/rig/model/model.xml"))
    assert 2 * saved.geom("rod").size[1] == approx(value(manifest, "custom.length"))


def test_a_transform_of_predicted_signals(folder):
    log = pendulum_log()
    log["qpos.hinge"] += 0.03 * np.sin(log["qpos.hinge"])
    parameters = BASIC | {"custom.eccentricity": {"bounds": [-0.1, 0.1], "unit": "rad"}}
    manifest = fit(folder, log, None, parameters, plugins={"transform": "eccentric_encoder.py:eccentric"})
    assert value(manifest, "custom.eccentricity") == approx(0.03, rel=0.02)
    assert rigs.found(manifest, "not_exported")


def test_a_controller_in_the_loop(folder):
    target, on = rigs.tones(size=0.8)[:, 0], np.arange(4000) % 700 < 450

    def firmware(k, model, data):
        data.ctrl[0] = on[k] * (5 * (target[k] - data.qpos[0]) - 0.3 * data.qvel[0])

    angle = rigs.simulate(pendulum(0.03, 0.17), target, each_step=firmware)["qpos"][:, 0]
    log = rigs.table({"ctrl.drive": target, "enabled": on, "qpos.hinge": rigs.noisy(angle, 2e-4)})
    model = pendulum(actuator=SERVO.replace('kp="20" kv="0.5"', 'kp="5"'))
    settings = {"signals": {"input.torque_enable": "enabled"}, "plugins": {"controller": "torque_off.py:servo"}}
    manifest = fit(folder, log, model, BASIC | {"custom.back_emf": {"bounds": [0, 1]}}, **settings)
    assert (value(manifest, "custom.back_emf"), value(manifest, "joint.hinge.damping")) == approx((0.3, 0.17), rel=0.01)


def test_editing_a_plugin_makes_the_fit_stale(folder):
    def inputs():
        return STAGES["identify"].inputs(rigs.job(folder, plugins={"controller": "torque_off.py:servo"}))

    before = inputs()
    (folder / "torque_off.py").write_text("def servo(step):\n    pass\n")
    assert inputs() != before


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("gone.py:servo", "names no file"),
        ("torque_off.py:sevro", "Did you mean 'servo'"),
        ("torque_off.py:servo", r"torque_off.py, line \d+.*KeyError"),
    ],
)
def test_a_broken_plugin_is_named(folder, reference, message):
    with pytest.raises(InputError, match=message):
        fit(folder, pendulum_log(seconds=2), plugins={"controller": reference})
