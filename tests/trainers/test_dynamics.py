"""Samples in a model, against models written by hand."""

import mujoco
import numpy as np
import pytest
from mujoco.batch import Batch
from pytest import approx

import rigs
import simtrue
from catalogue_cases import BASE, EVERY, TEMPLATE, case, commands, motion
from simtrue import InputError
from simtrue.trainers import Dynamics


@pytest.mark.parametrize("name", EVERY)
def test_a_sample_sets_the_same_values_in_any_model_whatever_it_held(tmp_path, name):
    folder, values, by_hand = case(tmp_path, name)
    dynamics, expected = Dynamics(folder), motion(by_hand)
    for model in (dynamics.model(), mujoco.MjModel.from_xml_path(str(tmp_path / "model.xml"))):
        dynamics.apply(model, dynamics.sample(1, seed=0))
        if left := dynamics.apply(model, values):  # the source model has no filter and no delay buffer
            assert left == list(values) and name in ("lag", "delay") and not (model.na or model.nhistory)
        else:
            np.testing.assert_allclose(motion(model), expected, atol=1e-6)
    batch = Batch(dynamics.model(), 3)
    dynamics.apply(batch, dynamics.sample(3, seed=0))
    assert dynamics.apply(batch, values, ids=[1]) == []
    batch.reset()
    qpos = batch.rollout(500, np.tile(commands(batch.model), (3, 1, 1)))["qpos"][:, :-1]
    np.testing.assert_allclose(qpos[1], expected[1:, : batch.model.nq], atol=1e-6)


def test_a_scene_with_the_robot_attached_under_a_prefix(tmp_path):
    dynamics = Dynamics(
        rigs.results(tmp_path, rigs.pendulum(), {"joint.hinge.damping": (0.2, 0.1, 0.3), "body.arm.mass": (1, 1, 2)})
    )
    scene = mujoco.MjSpec.from_string(
        '<mujoco><option integrator="implicitfast"/><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
    )
    scene.attach(dynamics.spec(), prefix="r/", frame=scene.worldbody.add_frame())
    model = scene.compile()
    dynamics.apply(model, {"joint.hinge.damping": 0.27, "body.arm.mass": 2}, prefix="r/")
    assert model.dof_damping.tolist() == [0] * 6 + [0.27] and model.body("r/arm").inertia.tolist() == [0.02] * 3
    assert model.dof_M0[6] == approx(0.05 + 0.02 + 2 * 0.3**2)
    with pytest.raises(InputError, match=r"has no (joint|body)"):
        dynamics.apply(model, {})
    with pytest.raises(InputError, match="2 samples for 1"):
        dynamics.apply(model, dynamics.sample(2), prefix="r/")


def test_what_belongs_to_a_pd_loop_stays_out_of_the_plain_motor(tmp_path):
    ranges = {
        f"actuator.drive.{prop}": (x, x / 2, 2 * x) for prop, x in {"kp": 20, "lag": 0.01, "strength": 0.8}.items()
    }
    dynamics = Dynamics(rigs.results(tmp_path, rigs.pendulum(), ranges, rig={"pd": {"*": {"kp": 20}}}))
    assert dynamics.apply(model := dynamics.model(), {"actuator.drive.strength": 0.5}) == list(ranges)[:2]
    assert (model.actuator_gainprm[0, 0], model.actuator_biasprm.any(), model.na) == (0.5, False, 0)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Only the sum of kd and damping can be known."""
    parameters = {
        "joint.hinge.armature": {},
        "joint.hinge.damping": {"bounds": [0, 1]},
        "actuator.drive.kd": {"bounds": [0, 1]},
    }
    parameters["custom.slope"] = {"randomize": [0, 0.2]}
    folder, truth = tmp_path_factory.mktemp("fitted"), rigs.pendulum(0.03, 0.2, actuator=rigs.SERVO)
    rigs.fit(folder, rigs.pendulum_log(truth), rigs.pendulum(actuator=rigs.SERVO), parameters)
    return Dynamics(folder / "results/rig/manifest.json")


def test_regions_lie_where_they_say_and_keep_what_the_data_determined(fitted):
    drawn = {
        region: fitted.sample(400, 0, region)
        for region in ("training", "boundary", "outside", "held_out", "without_held_out")
    }
    reach = {region: np.abs(fitted.normalize(samples)).max(axis=1) for region, samples in drawn.items()}
    assert len(fitted.names) == 4 and reach["training"].max() <= 1 < reach["outside"].min()
    assert reach["boundary"] == approx(1) and np.mean(np.abs(fitted.normalize(drawn["boundary"])) > 0.95) > 0.5
    np.testing.assert_array_equal(drawn["training"]["custom.slope"], fitted.manifest.sample(400, 0)["custom.slope"])
    for region, samples in drawn.items():
        assert min(column.min() for column in samples.values()) >= 0
        total = samples["joint.hinge.damping"] + samples["actuator.drive.kd"]
        assert region == "outside" or (total == approx(0.7, rel=0.1) and np.ptp(samples["actuator.drive.kd"]) > 0.05)
    corner = {r: np.all([s[n] > edge for n, edge in fitted.held_out.items()], axis=0).mean() for r, s in drawn.items()}
    assert (corner["held_out"], corner["without_held_out"], corner["training"]) == (1, 0, approx(1 / 9, abs=0.05))


def test_a_rejected_fit_gives_no_dynamics(tmp_path):
    rigs.fit(tmp_path, holdout=0)
    with pytest.raises(simtrue.InputError, match="was rejected"):
        Dynamics(tmp_path / "results/rig")


def test_keyframes_keep_their_physical_place_and_unnamed_geoms_are_found_in_a_scene(tmp_path):
    model = TEMPLATE.format(**BASE).replace('<geom name="puck"', "<geom")
    dynamics = Dynamics(
        rigs.results(tmp_path, model, {"joint.a.encoder_bias": (0.1, 0, 0.3), "geom.floor.friction": (1, 0, 1)})
    )
    scene = dynamics.spec()
    scene.worldbody.add_geom(size=[0.1, 0, 0], contype=0, conaffinity=0)
    for target in (scene.compile(), mujoco.MjModel.from_xml_string(model)):
        for bias in (0.3, 0.2):
            dynamics.apply(target, {"joint.a.encoder_bias": bias, "geom.floor.friction": 0.4})
        assert (target.key_qpos[0, 0], target.geom_friction[-1, 0]) == approx((0.2, 0.4))


DELAY = "actuator.drive.delay"


def steps_late(force):
    """How far a motor's force is behind a ramp of one per step, at the 20th."""
    return 19 - force


@pytest.mark.parametrize(
    ("steps", "held", "is_left"),
    [(0, 0, False), (0.001, 0, False), (0.3, 0, True), (0.7, 1, True), (1, 1, False), (1.25, 1.25, False)],
)
@pytest.mark.parametrize("buffer", ['nsample="8" interp="linear"', 'nsample="8"'])
def test_a_delay_is_held_as_nearly_as_mujoco_can_and_is_named_if_rounded(tmp_path, buffer, steps, held, is_left):
    xml = rigs.pendulum(actuator=f'<motor name="drive" joint="hinge" delay="0.002" {buffer}/>')
    dynamics = Dynamics(rigs.results(tmp_path, xml, {DELAY: (0.002, 0, 0.006)}))
    model = mujoco.MjModel.from_xml_string(xml)
    assert dynamics.apply(model, {DELAY: steps * 0.002}) == [DELAY] * is_left
    assert steps_late(rigs.simulate(model, np.arange(20.0))["force"][-1, 0]) == approx(held)

    batch = Batch(mujoco.MjModel.from_xml_string(xml), 2)
    assert dynamics.apply(batch, {DELAY: [steps * 0.002, 0.005]}) == [DELAY] * is_left
    forces = batch.rollout(20, np.arange(20.0)[:, None], record=["actuator_force"])["actuator_force"]
    assert steps_late(forces[:, -1, 0]) == approx([held, 2.5])
