"""The plant of the hidden faults is an oracle itself, so it is held to closed forms and to MuJoCo."""

import mujoco
import numpy as np
import pytest

import own_plant
import rigs
from planar_arm import GRAVITY, STEP, Arm, Gear, Joint, simulate


def test_a_free_double_pendulum_keeps_its_energy():
    upper, lower = Joint(1.2, 0.4, 0.25, 0.02, armature=0.03), Joint(0.6, 0.3, 0.2, 0.005, armature=0.01)
    motion = simulate(Arm([upper, lower], start=[1.5, -1.0]), np.zeros((200, 2)), 0.01)
    angles, rates = np.cumsum(motion.qpos, axis=1).T, np.cumsum(motion.qvel, axis=1).T
    down, along = np.exp(1j * angles), rates * np.exp(1j * angles)
    energy = 0.0
    for j, (link, levers) in enumerate([(upper, [upper.com, 0]), (lower, [upper.length, lower.com])]):
        energy += link.mass * (np.abs(levers @ along) ** 2 / 2 - GRAVITY * (levers @ down).real)
        energy += (link.inertia * rates[j] ** 2 + link.armature * motion.qvel[:, j] ** 2) / 2
    assert np.ptp(energy) < 1e-5


def test_dry_friction_takes_the_same_from_each_swing_and_then_sticks():
    """A spring k with friction f loses 2f/k in each half period, and stops within f/k of its rest."""
    joint = Joint(0.0, 0.0, 0.0, 0.0, armature=0.01, frictionloss=0.12, kp=1.0)
    motion = simulate(Arm([joint], start=[1.0, 0.0]), np.zeros((2000, 1)), 0.001)
    assert motion.qpos.min() == pytest.approx(-0.76, abs=1e-4)
    assert motion.qpos[-1, 0] == pytest.approx(1.0 - 4 * 0.24, abs=1e-4)
    assert not motion.qvel[1300:].any()


def test_an_elastic_gear_rings_as_two_masses_do():
    joint = Joint(0.0, 0.0, 0.0, 0.03, armature=0.01, gear=Gear(30.0, 0.0, link_is_read=True))
    motion = simulate(Arm([joint]), np.ones((300, 1)), 0.001)
    time, rate = np.arange(300) * 0.001, np.sqrt(30 / 0.01 + 30 / 0.03)
    assert motion.qpos[:, 0] == pytest.approx((time**2 / 2 - (1 - np.cos(rate * time)) / rate**2) / 0.04, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_with_no_fault_it_is_mujoco_at_a_tiny_timestep(seed):
    case = own_plant.Case(own_plant.CONTROL, seed, seconds=0.6)
    model = mujoco.MjModel.from_xml_string(own_plant.mjcf(case.arm, STEP / 2))
    model.dof_solref[:, 0], model.dof_solimp[:, :2] = STEP, 0.9999  # friction that does not creep
    every = round(case.period / model.opt.timestep)
    held = np.repeat(case.commands, every, axis=0)
    for j, joint in enumerate(case.arm.joints):
        held[:, j] = np.pad(held[:, j], (round(joint.delay / model.opt.timestep), 0))[: len(held)]
    expected = rigs.simulate(model, held)["qpos"][::every]
    assert np.abs(simulate(case.arm, case.commands, case.period).qpos - expected).max() < 1e-3 * np.ptp(expected)


@pytest.mark.parametrize("fault", own_plant.ALL_FAULTS)
def test_each_fault_gives_a_project_that_loads(tmp_path, fault):
    answer = own_plant.write(tmp_path, fault, seed=0, seconds=0.3)
    job = rigs.load_job(rigs.load_project(tmp_path), own_plant.ROBOT)
    assert set(job.settings.parameters) == set(answer.truth)
