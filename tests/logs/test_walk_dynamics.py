"""The dynamics and the projection that a walk is fitted with, against MuJoCo's inverse dynamics and Jacobians."""

import mujoco
import numpy as np
import pytest

from simtrue.logs.walks.feet import Foot
from simtrue.logs.walks.projection import Projection
from simtrue.logs.walks.tree import Motion, Tree, inertial_values

LIMB = """<body name="{0}0" pos="{1} 0.1 0" euler="10 20 30"><joint axis="1 0 0" pos="0 0.02 0"/><joint axis="0 1 0.3"/>
  <geom size="0.04" pos="0.02 0 -0.1"/>
  <body name="{0}1" pos="0 0 -0.2"><joint axis="0 1 0" ref="15"/><geom type="box" size="0.02 0.03 0.1" euler="5 10 0"/>
    <body name="{0}2" pos="0.1 0 -0.2"><joint type="slide" axis="0 0.2 1"/><geom size="0.03"/></body></body></body>"""
XML = f"""<mujoco><worldbody><body name="base"><freejoint/><geom type="box" size="0.2 0.1 0.05" pos="0.03 0 0.01"/>
  {LIMB.format("a", 0.2)}{LIMB.format("b", -0.2)}</body></worldbody></mujoco>"""


def state(seed):
    """The base is level, so that its axes are the world's."""
    random = np.random.default_rng(seed)
    model = mujoco.MjModel.from_xml_string(XML)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    data = mujoco.MjData(model)
    data.qpos[7:] = random.normal(0, 0.4, model.nv - 6)
    data.qvel[:], data.qacc[:] = random.normal(size=(2, model.nv))
    mujoco.mj_inverse(model, data)
    return model, data, Tree(model, data.qpos[None, 7:])


def moments_first(vector):
    return np.concatenate([vector[3:6], vector[:3], vector[6:]])


def motions(model, data, tree):
    velocity = np.concatenate([data.qvel[3:6], np.zeros(3)])
    acceleration = np.concatenate([data.qacc[3:6], data.qacc[:3] - model.opt.gravity])
    base = Motion(velocity[None], acceleration[None])
    return tree.motions(base, data.qvel[None, 6:], data.qacc[None, 6:], tree.bodies)


@pytest.mark.parametrize("seed", range(3))
def test_the_forces_that_a_motion_needs_are_mujocos(seed):
    model, data, tree = state(seed)
    wrenches = {body: tree.wrench(body, motion)[..., None] for body, motion in motions(model, data, tree).items()}
    assert tree.generalized(wrenches)[0, :, 0] == pytest.approx(moments_first(data.qfrc_inverse))


def test_they_are_linear_in_ten_values_of_each_body():
    model, data, tree = state(0)
    for body, motion in motions(model, data, tree).items():
        own = model.body(body)
        values = inertial_values(own.mass[0], own.ipos, own.inertia, own.iquat)
        assert tree.regressor(body, motion) @ values == pytest.approx(tree.wrench(body, motion))


def test_any_forces_on_the_feet_leave_no_error_unless_a_foot_is_in_the_air():
    model, data, tree = state(1)
    bodies = [model.body(name).id for name in ("a2", "b2")]
    feet = [Foot(body, 0, 0, np.zeros((1, 3)), np.zeros(1), np.zeros((0, 3))) for body in bodies]
    forces = np.random.default_rng(0).normal(0, 50, (2, 3))
    generalized = np.zeros(model.nv)
    for body, force in zip(bodies, forces, strict=True):
        mujoco.mj_applyFT(model, data, force, np.zeros(3), data.xpos[body], body, generalized)

    def split(swing):
        projection = Projection(tree, feet, np.array([[0, 0, 1.0]]), np.ones((1, model.nv)), np.array([swing]))
        return projection.split(moments_first(generalized)[None, :, None])

    found, errors = split([0.0, 0.0])
    assert found.ravel() == pytest.approx(forces.ravel(), abs=0.05) and np.abs(errors).max() < 0.01
    assert np.abs(split([0.0, 1.0])[1]).max() > 1
