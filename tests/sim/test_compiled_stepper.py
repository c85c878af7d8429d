"""The compiled stepper against the NumPy one, which the twin's tests hold against plants that are not MuJoCo."""

import mujoco
import numpy as np
import pytest

import rigs
from random_mechanisms import EFFECTS, JOINTS, random_model
from simtrue.sim.backend import Batch
from simtrue.sim.compiled.stepper import CompiledStepper
from simtrue.sim.stepper import Stepper, by_name
from simtrue.trainers import Dynamics

SIZE = 5
"""No multiple of the four that are stepped at once."""
TIMING = {"actuator.a0.delay": 0.007, "actuator.a3.delay": 0.003, "actuator.a3.lag": 0.01}
RANDOM = {"joint.j1.disturbance": 0.3, "joint.j1.disturbance_time": 0.1}


def dynamics_of(folder, seed, parameters):
    counts = {"joint": JOINTS, "actuator": 5}
    ranges = {}
    for pattern, x in parameters.items():
        kind = pattern.split(".")[0]
        ranges |= {pattern.replace("*", f"{kind[0]}{i}"): (x, x / 2, x) for i in range(counts[kind])}
    return Dynamics(rigs.results(folder, random_model(seed), ranges, rig={"pd": {"a3": {"kp": 15, "kd": 0.4}}}))


def readings(dynamics, kind):
    """Commands that are held for fewer and for more steps than the longest delay, and a new episode for two."""
    batch = Batch(dynamics.model(), SIZE, 1)
    own = dynamics.robots(batch)
    own.reset(dynamics.sample(SIZE, seed=0))
    stepper = kind(own._stepper._layout, batch.model, batch.expand, batch.bind, by_name(batch.model))
    stepper.random = np.random.default_rng(0)
    values = own._values
    stepper.start(values, jitter_reach=0.004)
    random, found = np.random.default_rng(1), []
    for turn, steps in enumerate([1, 3, 25, 0, 2] * 4):
        if turn == 9:
            values = {name: column[::-1] for name, column in values.items()}
            stepper.start(values, [1, 4])
        command, speed, torque = 0.4 * random.normal(size=(3, SIZE, 5))
        further = (speed, torque, random.uniform(0, 0.004, (SIZE, 1)))
        by_numpy = (stepper.act(command, *further) for _ in range(steps))
        for _ in by_numpy if kind is Stepper else stepper.holding(command, steps, *further):
            batch.step()
            found.append(np.hstack(stepper.read()))
    assert kind is Stepper or stepper._machine
    return np.array(found)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("parameters", [TIMING, TIMING | EFFECTS | RANDOM], ids=["plain", "every effect"])
def test_it_moves_a_robot_as_numpy_does(tmp_path, seed, parameters):
    dynamics = dynamics_of(tmp_path, seed, parameters)
    expected = readings(dynamics, Stepper)
    assert np.ptp(expected, axis=0).min() > 1e-4
    np.testing.assert_allclose(readings(dynamics, CompiledStepper), expected, atol=1e-8)


def test_a_long_hold_needs_no_memory_for_each_step(tmp_path):
    dynamics = dynamics_of(tmp_path, 0, TIMING)
    model = dynamics.model()
    data = mujoco.MjData(model)
    next(dynamics.robots(model, data).holding(np.full(5, 0.1), 10**12))
    assert data.ctrl[2] == 0.1
