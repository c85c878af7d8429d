"""Writing the identified robot into another model of it, and refusing a model of another robot."""

import runpy

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx
from pytest import approx

import rigs
from simtrue.trainers import Dynamics
from simtrue.trainers.export import export
from simtrue.trainers.export.stock.transplant import Transplant, refuse_other_commands

LEG = """<mujoco><option integrator="implicitfast"/><worldbody><geom name="floor" type="plane" size="1 1 1"/>
<body name="trunk" pos="0 0 0.4"><freejoint/><inertial pos="0 0 0" mass="2" diaginertia="0.1 0.1 0.1"/>
<body name="shin" pos="0 0 -0.1"><joint name="knee" axis="0 1 0" damping="0.1" armature="0.01"/>
<geom name="foot" pos="0 0 -0.25" size="0.05" mass="0.5"/></body></body></worldbody>
<actuator><position name="drive" joint="knee" kp="30" kv="1"/></actuator></mujoco>"""
STOCK = (
    LEG.replace('"trunk"', '"base"').replace('"shin"', '"calf"').replace('"foot"', '"toe"').replace('"drive"', '"servo"')
    .replace('size="1 1 1"', 'size="1 1 1" priority="1" friction="0.6" condim="4"')
    .replace('damping="0.1"', 'damping="0.5"').replace('kp="30" kv="1"', 'kp="35"').replace('mass="2"', 'mass="1"')
)  # fmt: skip
FRICTION = [("geom_friction", "geom", "foot", (0, 0), np.array([0.3]))]


def transplanted(task_xml, values=FRICTION):
    robot, task = (mujoco.MjModel.from_xml_string(xml) for xml in (LEG, task_xml))
    refuse_other_commands(robot, task, "", {"knee"})
    return task, Transplant(robot, task, "", values)


@pytest.mark.parametrize(
    "task_xml",
    [STOCK, STOCK.replace("</mujoco>", '<contact><pair geom1="toe" geom2="floor" condim="4"/></contact></mujoco>')],
)
def test_a_drawn_friction_decides_the_contact_whatever_the_tasks_floor_says(task_xml):
    task, transplant = transplanted(task_xml)
    for field, entries in transplant.entries(FRICTION).items():
        for index, [value] in entries.items():
            getattr(task, field)[index] = value
    mujoco.mj_step(task, data := mujoco.MjData(task), 20)
    assert data.contact.friction[0, :2] == approx(0.3) and data.contact.dim[0] == 4
    assert (task.body_mass.sum(), task.dof_damping[6], *task.actuator_biasprm[0, 1:3]) == approx((2.5, 0.1, -30, -1))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"knee"', '"elbow"', "no joint knee"),
        ('pos="0 0 -0.1"', 'pos="0 0 -0.12"', "calf sits or turns otherwise"),
        ('axis="0 1 0"', 'axis="0 -1 0"', "calf sits or turns otherwise"),
        ("<freejoint/>", '<freejoint/><body name="lidar"><geom size="0.05"/></body>', "Only the task's .* lidar"),
        ("<freejoint/>", '<freejoint/><body><joint name="tail"/><geom size="0.05"/></body>', "no joint tail"),
        (
            '<position name="servo" joint="knee" kp="35"/>',
            '<motor joint="knee"/>',
            "only one commands the angle of knee",
        ),
        ('kp="35"', 'kp="35" gear="2"', "servo has another dyntype or gear"),
    ],
)
def test_a_model_that_cannot_take_the_robot_is_refused_by_name(old, new, message):
    with pytest.raises(ValueError, match=message):
        transplanted(STOCK.replace(old, new))


def test_a_step_that_is_too_long_for_explicit_damping_is_refused(tmp_path):
    dynamics = Dynamics(rigs.results(tmp_path, LEG, {"joint.knee.damping": (0.1, 0.1, 0.1)}))
    task, transplant = transplanted(STOCK.replace('integrator="implicitfast"', 'timestep="0.1"'))
    with pytest.raises(ValueError, match="knee would diverge"):
        transplant.refuse_if_unstable(dynamics.layout, {})
    task.opt.timestep = 0.01
    transplant.refuse_if_unstable(dynamics.layout, {})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('kv="1"', "", "keeps the gains of drive otherwise"),
        ('size="1 1 1"', 'size="1 1 1" priority="9"', "higher priority"),
    ],
)
def test_domain_randomize_refuses_a_scene_that_its_draws_would_get_wrong(tmp_path, old, new, message):
    ranges = {"joint.knee.damping": (0.1, 0.05, 0.2), "geom.foot.friction": (0.7, 0.4, 1.0)}
    export(Dynamics(rigs.results(tmp_path, LEG, ranges)), "playground", tmp_path / "out")
    randomize = runpy.run_path(str(tmp_path / "out/randomization.py"))["domain_randomize"]
    with pytest.raises(ValueError, match=message):
        randomize(
            mjx.put_model(mujoco.MjModel.from_xml_string(LEG.replace(old, new))),
            jax.random.split(jax.random.PRNGKey(0)),
        )
