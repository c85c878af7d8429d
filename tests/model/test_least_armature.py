"""The least armature, against whether MuJoCo really diverges."""

import mujoco
import numpy as np
import pytest

import rigs
from simtrue.model.source import Source
from simtrue.model.stability import least_armature


def light_arm(armature, integrator):
    servo = '<position name="drive" joint="hinge" kp="20" kv="30"/>'
    return rigs.pendulum(armature, 0, mass=0.01, actuator=servo).replace("implicitfast", integrator)


def grows(xml):
    speeds = rigs.simulate(xml, np.zeros((20, 1)), qvel=[1e-3])["qvel"]
    return abs(speeds[-1, 0]) > 1e-3


@pytest.mark.parametrize("guess", [0.001, 0.5])
def test_euler_steps_the_least_armature_and_not_two_thirds_of_it(guess):
    least = least_armature(Source(mujoco.MjModel.from_xml_string(light_arm(guess, "Euler"))), "hinge", {})
    assert not grows(light_arm(least, "Euler")) and grows(light_arm(2 / 3 * least, "Euler"))


def test_an_implicit_integrator_needs_none():
    source = Source(mujoco.MjModel.from_xml_string(light_arm(0.1, "implicitfast")))
    assert least_armature(source, "hinge", {}) < 0 and not grows(light_arm(0, "implicitfast"))
