"""`model/twin.py`, against models that are written by hand."""

import shutil

import numpy as np
import pytest
from pytest import approx

import rigs
from catalogue_cases import EVERY, case

GEARED = '<motor name="drive" joint="hinge" gear="2"/>'
COMMANDS = rigs.tones(0.6, size=0.5) - rigs.tones(0.6, size=0.5)[0]


@pytest.mark.parametrize("name", EVERY)
def test_it_takes_every_parameter_of_the_catalogue(tmp_path, name):
    results, values, by_hand = case(tmp_path, name)
    twin = rigs.twin_of(results, values)
    commands = np.repeat(COMMANDS, twin.model.nu, axis=1)
    np.testing.assert_allclose(rigs.played(twin, commands), rigs.simulate(by_hand, commands)["qpos"], atol=1e-6)


def test_it_runs_the_pd_loop_on_its_rig_and_off_it(tmp_path):
    base = '<worldbody><body name="base"><freejoint/><geom size="0.1" contype="0" conaffinity="0"/>'
    model = rigs.pendulum(actuator=GEARED).replace("<worldbody>", base).replace("</worldbody>", "</body></worldbody>")
    rig = {"fix": ["base"], "pd": {"drive": {"kp": 20, "kd": 0.5}}}
    results = rigs.results(tmp_path, model, {"joint.hinge.damping": (0.1, 0.1, 0.1)}, rig=rig)
    expected = rigs.simulate(rigs.pendulum(actuator=rigs.SERVO), COMMANDS)["qpos"]
    np.testing.assert_allclose(rigs.played(rigs.twin_of(results, on_rig=True), COMMANDS), expected, atol=1e-9)
    assert rigs.played(rigs.twin_of(results), COMMANDS)[-1, 2] == approx(-9.81 * 0.6**2 / 2, rel=0.05)


def test_it_reads_as_the_sensors_do(tmp_path):
    sensor = {"gain": 1.1, "bias": 0.2, "delay": 0.006}
    results = rigs.results(tmp_path, rigs.pendulum(), {f"signal.qpos.hinge.{p}": (x, x, x) for p, x in sensor.items()})
    true = rigs.simulate(rigs.pendulum(), COMMANDS)["qpos"]
    np.testing.assert_allclose(rigs.played(rigs.twin_of(results), COMMANDS)[3:], 1.1 * true[:-3] + 0.2, atol=1e-9)


def test_a_robot_without_actuators_has_effects_too(tmp_path):
    """Against quadratic drag alone, v(t) = v₀ / (1 + c v₀ t / I)."""
    model = rigs.pendulum(damping=0, actuator="").replace("<option", '<option gravity="0 0 0"')
    twin = rigs.twin_of(rigs.results(tmp_path, model, {"joint.hinge.quadratic_damping": (0.3, 0.3, 0.3)}))
    twin.reset([0.0], [2.0])
    rigs.played(twin, np.zeros((500, 0)))
    assert twin.qvel == approx([2 / (1 + 0.3 * 2 / 0.15)], rel=1e-6)


def test_a_gear_on_a_balanced_wheel_keeps_the_rotor_and_the_link_apart(tmp_path):
    """MuJoCo has a short cut for such a body. Within the play, the rotor alone accelerates: q = τ t² / 2 J."""
    model = rigs.pendulum(damping=0).replace('pos="0 0 -0.3"', 'pos="0 0 0"')
    twin = rigs.twin_of(rigs.results(tmp_path, model, {"joint.hinge.backlash": (0.2, 0.2, 0.2)}))
    rigs.played(twin, np.full((50, 1), 0.5))
    assert twin.qpos == approx([0.5 * 0.1**2 / 2 / 0.05], rel=0.1)
    rigs.played(twin, np.full((950, 1), 0.5))
    assert twin.data.qpos == approx([0.5 * 2**2 / 2 / 0.06], rel=0.01)


def test_it_finds_its_assets_wherever_the_folder_is_copied(tmp_path):
    (tmp_path / "lab/meshes").mkdir(parents=True)
    (tmp_path / "lab/meshes/tip.obj").write_text(
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    asset = '<compiler meshdir="meshes"/><asset><mesh name="tip" file="tip.obj"/></asset>'
    rigs.fit(tmp_path / "lab", model=rigs.pendulum(inside='<geom type="mesh" mesh="tip"/>', extra=asset))
    shutil.copytree(tmp_path / "lab/results/rig/model", tmp_path / "elsewhere/model")
    shutil.rmtree(tmp_path / "lab")
    twin = rigs.twin_of(tmp_path / "elsewhere")
    assert twin.model.nmesh == 1 and twin.model.dof_damping[0] == approx(0.17, rel=0.01)


def test_a_value_that_it_has_no_place_for_is_refused(tmp_path):
    results = rigs.results(tmp_path, rigs.pendulum(), {"joint.hinge.damping": (0.1, 0.1, 0.1)})
    with pytest.raises(ValueError, match=r"no joint\.hinge\.backlash"):
        rigs.twin_of(results, {"joint.hinge.backlash": 0.01})
