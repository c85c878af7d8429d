"""Models as vendors ship them. The logs come from a plain loop on the robot that the file stands for."""

import mujoco
import numpy as np
import pytest
from pytest import approx

import rigs
from simtrue import InputError
from simtrue.job import load_model
from simtrue.model.bundle import load_bundle
from simtrue.model.source import Source
from simtrue.settings import Robot

BOX = '<collision><geometry><box size=".1 .1 .1"/></geometry></collision>'
FLOOR = '<worldbody><geom name="floor" type="plane" size="1 1 1" pos="0 0 -0.28"/></worldbody>'
TIP = '<geom name="tip" size="0.03" pos="0 0 -0.3"/>'
TOOL = '<body name="tool0" pos="0.1 0 -0.5"/>'


def link(name, inside="", mass=1, inertia='ixx=".01" iyy=".01" izz=".01" ixy="0" ixz="0" iyz="0"'):
    return f'<link name="{name}"><inertial><mass value="{mass}"/><inertia {inertia}/></inertial>{inside}</link>'


def joint(name, parent, child, inside="", kind="continuous"):
    return f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{inside}</joint>'


def urdf(folder, *parts):
    (folder / "r.urdf").write_text(f'<robot name="r" xmlns:xacro="http://ros.org/wiki/xacro">{"".join(parts)}</robot>')
    return load_bundle(folder, "r.urdf")


def test_a_base_does_not_touch_the_link_on_it_but_does_the_next(tmp_path):
    links = [link(name, BOX) for name in ("base", "a", "b")]
    model = urdf(tmp_path, *links, joint("one", "base", "a"), joint("two", "a", "b")).spec().compile()
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    assert {tuple(model.body(body).name for body in model.geom_bodyid[pair]) for pair in data.contact.geom} == {
        ("base", "b")
    }


def test_a_mimic_joint_has_a_motor_only_if_the_settings_speak_of_one(tmp_path):
    joints = joint("one", "base", "a"), joint("two", "a", "b", '<mimic joint="one"/>')
    assert urdf(tmp_path, *map(link, ("base", "a", "b")), *joints).spec().compile().nu == 1
    settings = Robot(model="r.urdf", logs="logs", auto=True, signals={"ctrl.two": "zeros"})
    assert load_model(tmp_path, settings, "r.urdf").spec().compile().nu == 2


def test_xacro_is_refused_unless_it_stands_for_nothing(tmp_path):
    parts = link("base"), link("a"), joint("one", "base", "a")
    assert urdf(tmp_path, *parts, '<!-- <xacro:gripper/> --><xacro:property name="x" value="1"/>').spec().compile().nv
    with pytest.raises(InputError, match=r"<xacro:gripper>.*`xacro r.urdf > robot.urdf`"):
        urdf(tmp_path, *parts, '<xacro:gripper parent="a"/>')


@pytest.mark.parametrize("inertia", ["1e-6 1e-6 1e-6 1e-6 1e-6 1e-6", "1e-5 1e-5 3e-5 0 0 0"])
def test_an_impossible_inertia_and_an_unreadable_mesh_are_mended_and_reported(tmp_path, inertia):
    moments = " ".join(
        f'i{k}="{x}"' for k, x in zip(("xx", "yy", "zz", "xy", "xz", "yz"), inertia.split(), strict=True)
    )
    mesh = '<collision><geometry><mesh filename="shell.dae"/></geometry></collision>'
    bundle = urdf(tmp_path, link("base"), link("a", mesh, inertia=moments), joint("one", "base", "a"))
    largest = bundle.spec().compile().body("a").inertia.max()
    assert largest == approx(3e-6 if inertia.endswith("6") else 3e-5, rel=1e-4)
    assert ["inertia of a" in bundle.repairs[0], "shell" in bundle.repairs[1]] == [True, True]


def test_a_placeholder_link_does_not_set_the_robots_size(tmp_path):
    parts = link("base"), link("a"), link("frame", mass=1e-9), joint("one", "base", "a")
    model = urdf(tmp_path, *parts, joint("mount", "a", "frame", kind="fixed")).spec().compile()
    assert Source(model).size == approx(0.1)


def test_a_solver_that_is_cut_short_is_replaced_and_its_cost_is_told(tmp_path):
    shipped = rigs.pendulum(friction=0.1).replace("<option", '<option iterations="1" ls_iterations="1"')
    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, 0.3), seconds=5)
    manifest = rigs.fit(tmp_path, log, shipped, rigs.BASIC | {"joint.hinge.frictionloss": {}})
    assert manifest.grade == "good" and rigs.value(manifest, "joint.hinge.frictionloss") == approx(0.3, rel=0.02)
    [finding] = rigs.found(manifest, "solver_settings")
    assert 'iterations="1"' in finding["message"] and "held-out error goes from" in finding["message"]
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml")).opt.iterations == 100


@pytest.mark.parametrize("pair", ["", '<contact><pair geom1="floor" geom2="tip"/></contact>'])
def test_a_floor_that_the_poses_go_through_is_off_while_fitting_and_kept_in_the_model(tmp_path, pair):
    log = rigs.pendulum_log(seconds=5)
    manifest = rigs.fit(tmp_path, log, rigs.pendulum(inside=TIP, extra=FLOOR + pair))
    assert manifest.grade == "good" and rigs.value(manifest, "joint.hinge.damping") == approx(0.17, rel=0.02)
    assert rigs.found(manifest, "contacts_off")[0]["subjects"] == ["world", "arm"]

    model = mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml"))
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    assert data.ncon
    twin = rigs.twin_of(tmp_path / "results/rig", on_rig=True)
    twin.reset([0.0], [0.0])
    for command in log["ctrl.drive"][:300]:
        twin.step([command])
    assert twin.qpos[0] == approx(log["qpos.hinge"][300], abs=2e-3)


def test_the_user_may_say_which_contacts_the_robot_had(tmp_path):
    model = rigs.pendulum(inside=TIP, extra=FLOOR)
    log = rigs.pendulum_log(seconds=5)
    assert not rigs.aligned(tmp_path, log, model, rig={"contacts": "all"}).contacts_off
    manifest = rigs.fit(tmp_path, log, model, rig={"contacts": "none"})
    assert manifest.grade == "good" and not rigs.found(manifest, "contacts_off")


def test_a_wall_that_the_robot_really_meets_stays(tmp_path):
    wall = '<worldbody><geom type="plane" size="1 1 1" pos="-0.08 0 0" zaxis="1 0 0"/></worldbody>'
    model = rigs.pendulum(inside=TIP, extra=wall)
    log = rigs.pendulum_log(model, seconds=5, size=2)
    assert np.mean(log["qpos.hinge"] > 0.16) > 0.05 and not rigs.aligned(tmp_path, log, model).contacts_off


@pytest.mark.parametrize(("swing", "off"), [(0.9, {("middle", "left"), ("middle", "right")}), (0.0, set())])
def test_links_that_pass_through_each_other_discredit_the_robots_other_shapes(tmp_path, swing, off):
    """The middle finger grazes the right one, no deeper than a soft contact allows. It may also cross the left one."""
    finger = '<body name="{0}" pos="{1} 0 0"><joint name="{0}" axis="0 1 0" damping="0.1"/><geom size="0.02" pos="0 0 -0.1"/></body>'
    places = {"middle": 0, "left": -0.07, "right": 0.07}
    fingers = "".join(finger.format(*each) for each in places.items())
    model = f"""<mujoco><worldbody><body name="palm"><geom size="0.01" pos="0 0 0.1"/>{fingers}</body></worldbody>
        <actuator><motor name="drive" joint="middle" ctrlrange="-0.2 0.2"/></actuator></mujoco>"""
    wave = np.sin(np.arange(4000) * 0.002 * 3)
    columns = {"qpos.middle": wave * np.where(wave > 0, swing, 0.345), "qpos.left": 0 * wave, "qpos.right": 0 * wave}
    log = rigs.table({"ctrl.drive": 0.05 * wave} | {name: rigs.noisy(x, 1e-4) for name, x in columns.items()})
    assert set(rigs.aligned(tmp_path, log, model, {"joint.middle.damping": {}}).contacts_off) == off


@pytest.mark.parametrize(("axis", "is_kept"), [("0 0 1", True), ("1 0 0", False)])
def test_a_base_on_an_upright_slide_keeps_the_floor_that_it_rests_on(tmp_path, axis, is_kept):
    """The foot is logged deep in the floor, as with a gear that gives or a wrong zero."""
    arm = rigs.pendulum(inside=TIP, extra=FLOOR)
    base = f'<body name="base"><joint name="rail" type="slide" axis="{axis}"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
    model = arm.replace('<body name="arm">', base + '<body name="arm">').replace("</body>", "</body></body>")
    log = rigs.pendulum_log(seconds=5).assign(**{"qpos.rail": rigs.noisy(np.zeros(2500), 1e-4)})
    assert (not rigs.aligned(tmp_path, log, model).contacts_off) == is_kept


def test_a_payload_on_a_massless_frame_in_some_logs_stays_out_of_the_model(tmp_path):
    load = TOOL.replace("/>", '><inertial pos="0 0 0" mass="0.4" diaginertia="0 0 0"/></body>')
    logs = {
        "bare": rigs.pendulum_log(seconds=4),
        "loaded_1": rigs.pendulum_log(rigs.pendulum(0.03, 0.17, inside=load), seconds=4, seed=1),
    }
    parameters = rigs.BASIC | {"body.*.mass": {"measured": 1.0, "sigma": 1e-4}}
    conditions = {"loaded_*": {"body.tool0.mass": {}}}
    manifest = rigs.fit(tmp_path, logs, rigs.pendulum(inside=TOOL), parameters, conditions=conditions)
    assert manifest.grade == "good" and rigs.value(manifest, "custom.loaded.body.tool0.mass") == approx(0.4, rel=0.01)
    assert "body.tool0.mass" not in manifest.parameters
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml")).body("tool0").mass == 0


def test_a_payload_that_is_listed_goes_into_the_model(tmp_path):
    load = TOOL.replace("/>", '><inertial pos="0 0 0" mass="0.4" diaginertia="0 0 0"/></body>')
    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, inside=load), seconds=5)
    rigs.fit(tmp_path, log, rigs.pendulum(inside=TOOL), rigs.BASIC | {"body.tool0.mass": {}})
    tool = mujoco.MjModel.from_xml_path(str(tmp_path / "results/rig/model/model.xml")).body("tool0")
    assert tool.mass == approx(0.4, rel=0.01) and not tool.ipos.any()
