"""Settings that each work alone, used together."""

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import BASIC, SERVO, pendulum, pendulum_log
from simtrue import InputError
from simtrue.logs.align import align
from simtrue.model.bundle import load_bundle
from simtrue.model.export import export
from simtrue.problem.experiment import experiment_of
from simtrue.settings import Rig

TWO = pendulum(inside='<body name="tip" pos="0 0 -0.4"><geom size="0.05"/></body>')


def set_up(folder, model, parameters, **settings):
    job = rigs.job(folder, pendulum_log(seconds=1), model, parameters, **settings)
    return experiment_of(job, align(job))


def in_the_log(experiment):
    return {
        name: column[0]
        for name, column in experiment.conditions.per_window(
            experiment.space.values(experiment.space.start[None]), ["run"], 1
        ).items()
    }


def exported(folder, xml, values, **rig):
    (folder / "m.xml").write_text(xml)
    return export(load_bundle(folder, "m.xml"), Rig(**rig), values, {})


def test_another_model_file_does_not_hide_a_missing_parameter(tmp_path):
    logs = {
        "bare": pendulum_log(pendulum(0.03, 0.17, 0.08)),
        "loaded": pendulum_log(pendulum(0.03, 0.17, 0.08, 2), seed=1),
    }
    (tmp_path / "heavy.xml").write_text(pendulum(mass=2))
    assert "nothing_missing" in rigs.failed(rigs.fit(tmp_path, logs, conditions={"loaded": {"model": "heavy.xml"}}))


def test_a_payload_that_is_absent_has_no_inertia(tmp_path):
    experiment = set_up(tmp_path, TWO, {"body.tip.inertia": {}}, conditions={"run": {"body.tip.mass": 0}})
    assert in_the_log(experiment)["body.tip.iyy"] < 1e-8


def test_a_tie_follows_a_condition_and_works_axis_by_axis(tmp_path):
    parameters = {"body.arm.com": {}, "body.tip.com": {"tie": {"to": "body.arm.com", "scale": 2}}}
    values = in_the_log(set_up(tmp_path, TWO, parameters, conditions={"run": {"body.arm.com_x": 0.1}}))
    assert [values[f"body.tip.com_{axis}"] for axis in "xyz"] == approx([0.2, 0, -0.6])


FLOATING = """<mujoco><worldbody><body name="base"><freejoint/><geom size="0.1"/>
  <body><joint name="hinge" axis="0 1 0"/><geom size="0.1" pos="0 0 -0.3"/></body></body></worldbody>
  <actuator><motor name="drive" joint="hinge"/></actuator></mujoco>"""


def test_a_stand_names_no_body_and_what_only_it_has_is_not_exported(tmp_path):
    assert list(set_up(tmp_path, FLOATING, {"body.*.mass": {}}, rig={"fix": ["base"]}).space.parameters) == [
        "body.base.mass"
    ]
    assert list(exported(tmp_path, FLOATING, {"body.base.pos_x": 0.1}, fix=["base"]).left_out) == ["body.base.pos_x"]


def test_holding_an_actuated_body_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"rig\.fix.*hinge"):
        set_up(tmp_path, pendulum(), BASIC, rig={"fix": ["arm"]})


def test_a_floors_friction_changes_nothing_else_in_its_contacts(tmp_path):
    ball = (
        '<body pos="{} 0 0.09"><freejoint/><geom name="{}" size="0.1" priority="1" condim="{}" solref="{} 1"/></body>'
    )
    balls = ball.format(0, "slick", 1, 0.05) + ball.format(1, "foot", 6, 0.02)
    xml = f'<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/>{balls}</worldbody></mujoco>'
    model = (
        exported(tmp_path, xml, {"geom.floor.friction": 0.5, "geom.foot.contact_time": 0.01}).bundle.spec().compile()
    )
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    assert [(c.dim, c.solref[0], c.friction[0]) for c in data.contact] == [(1, 0.05, 0.5), (6, 0.01, 0.5)]


def test_a_new_lag_keeps_a_keyframes_activations_in_place(tmp_path):
    other = '<intvelocity name="b" joint="hinge" actrange="-1 1"/>'
    xml = pendulum(actuator=SERVO + other, extra='<keyframe><key act="0.7" ctrl="0.2 0"/></keyframe>')
    np.testing.assert_array_equal(
        exported(tmp_path, xml, {"actuator.drive.lag": 0.02}).bundle.spec().compile().key_act, [[0.2, 0.7]]
    )
