"""The back end, and the two private names of MuJoCo that it rests on. If those fail, MuJoCo has moved them."""

import tomllib

import mujoco
import numpy as np
from mujoco.batch import Batch
from packaging.requirements import Requirement
from packaging.version import Version
from pytest import approx

import rigs
from simtrue.sim.backend import Simulations


def pendulums(size):
    model = mujoco.MjModel.from_xml_string(rigs.pendulum())
    return Simulations(model, size, mujoco.MjData(model))


def test_a_batch_still_keeps_its_shapes_in_the_private_data():
    batch = Batch(mujoco.MjModel.from_xml_string(rigs.pendulum()), 2)
    assert isinstance(batch._data, mujoco.MjData)


def test_a_batch_that_is_given_that_data_makes_none_of_its_own():
    model = mujoco.MjModel.from_xml_string(rigs.pendulum())
    shapes = mujoco.MjData(model)
    simulations = Simulations(model, 2, shapes)
    simulations.data_field("qpos")
    simulations.advance(1, None, ["qvel"])
    kept = [value for value in vars(simulations._batch).values() if isinstance(value, mujoco.MjData)]
    assert kept == [shapes]


def test_a_model_still_lists_the_inputs_of_its_constants_privately():
    inputs = set(mujoco.MjModel._setconst_inputs)
    assert {"body_mass", "body_inertia", "body_ipos", "dof_armature", "qpos0"} <= inputs
    assert "dof_damping" not in inputs


def test_mujoco_is_capped_below_its_next_minor_release():
    project = tomllib.loads((rigs.ROOT / "pyproject.toml").read_text())["project"]
    [allowed] = [need.specifier for need in map(Requirement, project["dependencies"]) if need.name == "mujoco"]
    installed = Version(mujoco.__version__)
    assert installed in allowed and f"{installed.major}.{installed.minor + 1}" not in allowed


def test_the_constants_follow_a_field_that_was_written():
    simulations = pendulums(2)
    simulations.model_field("dof_armature")[:, 0] = [0.1, 0.4]
    simulations.update_constants()
    assert simulations.model_field("dof_invweight0")[:, 0] == approx([1 / 0.2, 1 / 0.5])


def test_one_simulation_that_diverges_stops_no_other():
    simulations = pendulums(2)
    simulations.data_field("qvel")[0] = 1e30
    commands = rigs.tones(0.1)
    qpos = simulations.advance(50, np.stack([commands] * 2), ["qpos"])["qpos"]
    assert simulations.failed.tolist() == [True, False]
    np.testing.assert_allclose(qpos[1, :-1], rigs.simulate(rigs.pendulum(), commands)["qpos"][1:], atol=1e-12)
