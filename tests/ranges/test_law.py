"""The joint distribution behind the ranges."""

from dataclasses import replace
from itertools import accumulate

import mujoco
import numpy as np
from scipy import stats

import rigs
from simtrue.manifest.distribution import Distribution
from simtrue.model.source import Source
from simtrue.ranges.factors import SHARED, compact
from simtrue.ranges.stable_steps import with_stable_armatures


def test_values_that_differ_together_in_two_logs_are_not_taken_to_always_do_so(tmp_path):
    logs = {
        "a": rigs.pendulum_log(rigs.pendulum(0.03, 0.15), 5),
        "b": rigs.pendulum_log(rigs.pendulum(0.036, 0.2), 5, seed=1),
    }
    samples = rigs.fit(tmp_path, logs).sample(2000, seed=0)
    assert abs(np.corrcoef([samples[name] for name in rigs.BASIC])[0, 1]) < 0.3
    assert samples["joint.hinge.damping"].std() > 0.02


def test_a_reciprocal_is_normal_and_survives_the_manifest():
    value, spread = 20.0, 0.01
    law = Distribution(("a.b.limit",), np.array([value]), np.array([5.0]), np.array([1e4]), np.array([[spread]]), ())
    document = replace(law, reciprocal=law.names).to_json()
    stored = Distribution.from_json(document, {"a.b.limit": {"value": value, "range": [5.0, 1e4]}})
    draws = stored.sample(4000, np.random.default_rng(0))["a.b.limit"]
    assert stats.kstest(1 / draws, stats.norm(1 / value, spread).cdf).pvalue > 0.01


def test_compact_factors_keep_each_limb_and_what_the_limbs_share():
    factors = np.random.default_rng(0).normal(size=(7, 40))
    limbs = np.array([0, 0, 0, SHARED, 1, 1, 1])
    small = compact(factors, limbs)
    whole, kept = factors @ factors.T, small @ small.T
    assert small.shape[1] <= 7
    for own in (slice(0, 4), slice(3, 7)):
        np.testing.assert_allclose(kept[own, own], whole[own, own])
    np.testing.assert_allclose(kept[:3, 4:], np.outer(whole[:3, 3], whole[3, 4:]) / whole[3, 3])


def test_no_draw_of_a_limit_is_a_servo_that_the_log_rules_out(tmp_path):
    """The robot is shaken, so its ranges are widened. Its goal moves at up to 3 rad/s."""
    torques = np.repeat(np.random.default_rng(0).normal(0, 0.6, 80), 100)

    def shake(step, _model, data):
        data.qfrc_applied[0] = torques[step]

    def slewed(commands):
        return np.array(list(accumulate(commands, lambda goal, sent: goal + np.clip(sent - goal, -0.006, 0.006))))

    model = rigs.pendulum(actuator=rigs.SERVO)
    log = rigs.pendulum_log(model, 16, size=0.5, sent=slewed, each_step=shake)
    manifest = rigs.fit(tmp_path, log, model, rigs.BASIC | {"actuator.drive.slewmax": {}})
    draws = manifest.sample(2000, seed=0)["actuator.drive.slewmax"]
    assert manifest["distribution"]["reciprocal"] == ["actuator.drive.slewmax"]
    assert 1.5 < draws.min() < 3 < draws.max()


def test_no_armature_is_drawn_so_low_that_explicit_damping_diverges():
    xml = """<mujoco><option timestep="0.002"><flag eulerdamp="disable"/></option><worldbody><body>
    <joint name="a" armature="0.01"/><inertial pos="0 0 0" mass="1" diaginertia="1e-4 1e-4 1e-4"/></body></worldbody></mujoco>"""
    names, ends = ("joint.a.armature", "joint.a.damping"), np.array([[0.01, 1], [0, 0.5], [0.02, 2]])
    model = mujoco.MjModel.from_xml_string(xml)
    law = with_stable_armatures(Distribution(names, *ends, np.eye(2), ()), Source(model), ())
    for share, is_stable in ((1, True), (0.7, False)):
        model.dof_armature, model.dof_damping = share * law.low[0], law.high[1]
        mujoco.mj_setConst(model, data := mujoco.MjData(model))
        data.qvel = 1
        mujoco.mj_step(model, data, 20)
        assert (abs(data.qvel[0]) < 1) == is_stable
