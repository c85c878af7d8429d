"""Intervals hold the physical values of a robot that is not integrated as the model is."""

import numpy as np
import pytest
from scipy.linalg import expm

import own_plant
import rigs
import simtrue

pytestmark = pytest.mark.slow

INERTIA, ARMATURE, DAMPING, KP, KD, DELAY = 0.1, 0.03, 0.17, 20.0, 0.5, 0.012


def exact_servo_log(period=0.004):
    """Without gravity a servo is linear, so the matrix exponential gives its response to a held command exactly."""
    inertia = INERTIA + ARMATURE
    step = expm(period * np.array([[0, 1, 0], [-KP / inertia, -(DAMPING + KD) / inertia, KP / inertia], [0, 0, 0]]))
    commands = rigs.tones(12, size=0.5, dt=period)[:, 0]
    state, states = np.zeros(2), []
    for command in np.pad(commands, (round(DELAY / period), 0))[: len(commands)]:
        states.append(state)
        state = (step @ [*state, command])[:2]
    return rigs.table({"ctrl.drive": commands, "qpos.hinge": rigs.noisy(np.array(states)[:, 0], 1e-4)}, period)


def test_intervals_hold_the_values_of_a_closed_form(tmp_path):
    model = rigs.pendulum(actuator=rigs.SERVO).replace('timestep="0.002"', 'timestep="0.004" gravity="0 0 0"')
    truth = {"joint.hinge.armature": ARMATURE, "joint.hinge.damping": DAMPING, "actuator.drive.delay": DELAY}
    manifest = rigs.fit(tmp_path, exact_servo_log(), model, {name: {} for name in truth})

    assert manifest.verdict["grade"] == "good"
    for name, true in truth.items():
        entry = manifest.parameters[name]
        assert entry["range"][0] <= entry["interval"][0] <= true <= entry["interval"][1] <= entry["range"][1], name
    delay = manifest.parameters["actuator.drive.delay"]
    assert abs(delay["value"] - DELAY) > 0.001, "the value is the one that suits this timestep"
    assert np.ptp(delay["interval"]) < 0.004, "and the interval is no wider than a step"


@pytest.mark.parametrize("seed", range(3))
def test_friction_that_really_sticks_is_graded_good_and_covered(tmp_path, seed):
    answer = own_plant.write(tmp_path, own_plant.CONTROL, seed)
    manifest = simtrue.fit(tmp_path, own_plant.ROBOT)
    assert manifest.verdict["grade"] == "good"
    for name, true in answer.truth.items():
        low, high = manifest.parameters[name]["interval"]
        slack = (high - low) / 2  # of two dozen 95% intervals, one may just miss
        assert low - slack <= true <= high + slack, name
