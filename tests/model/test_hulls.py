"""Simple hulls against the whole meshes, as MuJoCo itself weighs and collides them."""

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
from simtrue.model.hulls import simple_hull

MODEL = """<mujoco>{compiler}<asset><mesh name="egg" scale="0.1 0.05 0.2" refpos="0.3 0 0" vertex="{vertices}"/></asset>
<worldbody><geom name="floor" type="plane" size="0 0 1"/>
<body name="arm" pos="0 0 1"><joint name="hinge" axis="0 1 0"/>{inertial}
<geom name="egg" type="mesh" mesh="egg" pos="0.1 0 -0.3" euler="20 30 40"/></body></worldbody>
<actuator><motor name="drive" joint="hinge"/></actuator></mujoco>"""
STATED = '<inertial pos="0 0 0" mass="2" diaginertia="0.1 0.1 0.1"/>'


def on_a_sphere(count, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def height_above_the_floor(model, angle):
    data = mujoco.MjData(model)
    data.qpos[0] = angle
    mujoco.mj_kinematics(model, data)
    return mujoco.mj_geomDistance(model, data, model.geom("floor").id, model.geom("egg").id, 5.0, None)


def test_a_simple_hull_reaches_nearly_as_far_in_every_direction():
    points, directions = on_a_sphere(5000), on_a_sphere(500, seed=1)
    corners = simple_hull(points, 2e-3)
    shortfall = (points @ directions.T).max(axis=0) - (corners @ directions.T).max(axis=0)
    assert len(corners) < 1000 and shortfall.min() >= 0 and shortfall.max() < 2 * 2e-3 * np.sqrt(12)


@pytest.mark.filterwarnings("ignore:compiler attribute")
@pytest.mark.parametrize(
    ("compiler", "inertial"),
    [
        ("", ""),
        ("", STATED),
        ('<compiler inertiafromgeom="true"/>', STATED),
        ('<compiler settotalmass="3"/>', ""),
    ],
)
def test_the_lean_model_weighs_the_same_and_touches_at_the_same_poses(tmp_path, compiler, inertial):
    vertices = " ".join(map(str, on_a_sphere(3000).ravel()))
    xml = MODEL.format(compiler=compiler, inertial=inertial, vertices=vertices)
    whole = mujoco.MjModel.from_xml_string(xml)
    lean = rigs.job(tmp_path, rigs.pendulum_log(seconds=0.1), xml).bundle.lean.spec().compile()
    assert lean.nmeshvert < whole.nmeshvert / 4
    for field in ("body_mass", "body_ipos", "body_inertia", "dof_M0"):
        assert getattr(lean, field) == approx(getattr(whole, field), rel=1e-4, abs=1e-7), field
    for angle in np.linspace(0, 6, 13):
        assert height_above_the_floor(lean, angle) == approx(height_above_the_floor(whole, angle), abs=1.5e-3)
