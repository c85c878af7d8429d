"""Models as labs keep them: includes, meshes, attached parts and URDF."""

import shutil

import mujoco
import numpy as np
import pytest

import rigs
from simtrue import InputError
from simtrue.files import write_together
from simtrue.model.bundle import load_bundle
from simtrue.model.rig import rigged
from simtrue.settings import Rig


def tetrahedron(size):
    corners = "".join(f"v {x} {y} {z}\n" for x, y, z in np.vstack([np.zeros(3), size * np.eye(3)]))
    return corners + "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def write(folder, files):
    write_together(folder, {name: text.encode() for name, text in files.items()}, seal="none")
    return folder


SPREAD_OUT = {
    "robot/main.xml": """<mujoco><compiler meshdir="../meshes"/><include file="parts/assets.xml"/>
        <asset><model name="hand" file="hand/hand.xml"/></asset>
        <worldbody><body name="a"><joint/><geom type="mesh" mesh="one"/><geom type="mesh" mesh="two"/>
        <attach model="hand" body="palm" prefix="hand/"/></body></worldbody></mujoco>""",
    "robot/parts/assets.xml": '<mujoco><asset><mesh name="one" file="x/m.obj"/><mesh name="two" file="y/m.obj"/></asset></mujoco>',
    "robot/hand/hand.xml": """<mujoco><compiler meshdir="own" angle="radian"/><asset><mesh file="m.obj"/></asset>
        <worldbody><body name="palm"><joint range="-1 1"/><geom type="mesh" mesh="m"/></body></worldbody></mujoco>""",
    "robot/hand/own/m.obj": tetrahedron(0.3),
    "meshes/x/m.obj": tetrahedron(0.1),
    "meshes/y/m.obj": tetrahedron(0.2),
}


def test_a_bundle_loads_anywhere_and_equals_its_source(tmp_path):
    source = write(tmp_path / "source", SPREAD_OUT)
    expected = mujoco.MjModel.from_xml_path(str(source / "robot/main.xml"))
    write_together(tmp_path / "moved", load_bundle(source, "robot/main.xml").files(), seal="model.xml")
    shutil.rmtree(source)
    moved = mujoco.MjModel.from_xml_path(str(tmp_path / "moved/model.xml"))
    for field in ("body_mass", "mesh_vert", "jnt_range"):
        np.testing.assert_allclose(getattr(moved, field), getattr(expected, field), rtol=1e-14)


def test_the_digest_follows_meshes_and_includes_but_not_the_folder(tmp_path):
    def digest(name, changes):
        return load_bundle(write(tmp_path / name, SPREAD_OUT | changes), "robot/main.xml").digest()

    include = SPREAD_OUT["robot/parts/assets.xml"].replace('name="two"', 'name="two" scale="2 2 2"')
    assert digest("a", {}) == digest("b", {})
    assert (
        len(
            {
                digest("a", {}),
                digest("c", {"meshes/y/m.obj": tetrahedron(0.21)}),
                digest("d", {"robot/parts/assets.xml": include}),
            }
        )
        == 3
    )


URDF = """<?xml version="1.0"?><robot name="r"><link name="base"/>
<link name="arm"><inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
  <visual><geometry><mesh filename="package://r/meshes/absent.dae"/></geometry></visual>
  <collision><geometry><mesh filename="package://r/meshes/m.obj"/></geometry></collision></link>
<link name="tool"><inertial><mass value="0.5"/><inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="hinge" type="revolute"><parent link="base"/><child link="arm"/><axis xyz="0 1 0"/>
  <limit lower="-2" upper="2" effort="30" velocity="5"/></joint>
<joint name="mount" type="fixed"><parent link="arm"/><child link="tool"/><origin xyz="0 0 -0.4"/></joint></robot>"""


def test_a_urdf_gains_motors_keeps_fixed_links_and_finds_its_package(tmp_path):
    root = write(tmp_path / "r", {"urdf/r.urdf": URDF, "meshes/m.obj": tetrahedron(0.1)})
    model = load_bundle(root, "urdf/r.urdf").spec().compile()
    assert (model.actuator(0).name, model.body("tool").mass[0], model.nmesh) == ("hinge", 0.5, 1)


@pytest.mark.parametrize("text", ["<mujoco><worldbody>", "", '<mujoco><asset><mesh file="gone.stl"/></asset></mujoco>'])
def test_a_broken_model_is_named(tmp_path, text):
    with pytest.raises(InputError, match=r"cannot load m\.xml"):
        load_bundle(write(tmp_path / "p", {"m.xml": text}), "m.xml")


def test_a_body_on_a_stand_does_not_collide_with_its_children(tmp_path):
    xml = """<mujoco><worldbody><body name="trunk"><freejoint/><geom size="0.2"/>
        <body><joint name="hip"/><geom size="0.2" pos="0.1 0 0"/></body></body></worldbody>
        <keyframe><key qpos="0 0 1 1 0 0 0 0.3"/></keyframe></mujoco>"""
    _, source = rigged(load_bundle(write(tmp_path / "p", {"m.xml": xml}), "m.xml"), Rig(fix=["trunk"]))
    data = mujoco.MjData(source.model)
    mujoco.mj_forward(source.model, data)
    assert (source.model.nq, data.ncon, source.model.key_qpos[0, 0]) == (1, 0, 0.3)


def test_names_stay_text_in_the_xml(tmp_path):
    xml = rigs.pendulum().replace('name="arm"', 'name="a/b.&lt;腕&gt;&amp;&quot;"')
    manifest = rigs.fit(tmp_path, rigs.pendulum_log(seconds=4), xml, rigs.BASIC | {"body.*.mass": {}})
    saved = mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml"))
    assert saved.body('a/b.<腕>&"').mass[0] == rigs.value(manifest, 'body.a/b.<腕>&".mass')
