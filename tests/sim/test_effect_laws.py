"""Each effect in the twin, against an arm that is integrated without MuJoCo and shares no code with it."""

import mujoco
import numpy as np
import pytest

import rigs
from own_plant import EFFECTS, FAULTS, Case, mjcf
from planar_arm import simulate
from simtrue.sim import stepper

TIMESTEP = 0.00025
STICKS = {"friction": "sticks"}


def by_twin(folder, case, values):
    model = mjcf(case.guess, TIMESTEP, stops=case.stops)
    ranges = {name: (x, x, x) for name, x in values.items()}
    twin = rigs.twin_of(rigs.results(folder, model, ranges, rig=case.rig, structure=STICKS))
    every = round(case.period / TIMESTEP)
    return rigs.played(twin, np.repeat(case.commands, every, axis=0))[::every]


@pytest.mark.parametrize("fault", EFFECTS)
def test_an_effect_changes_the_motion_as_it_does_the_arms(tmp_path, fault):
    """The change is compared, since the timestep's own error is as large as a mild effect."""
    case = Case(fault, seed=0, seconds=1.5)
    case.commands[0] = 0  # the arm has had no command before, and a twin has had its first one all along
    sound = simulate(case.arm, case.commands, case.period).qpos
    FAULTS[fault](case)
    expected = simulate(case.arm, case.commands, case.period).qpos - sound
    if fault == "clipped_target":  # a fit takes it from the log
        case.effect[f"actuator.{case.name}.command_period"] = case.period
    found = by_twin(tmp_path / "with", case, case.truth | case.effect) - by_twin(tmp_path / "without", case, case.truth)
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_the_numbers_that_exports_copy_are_mujocos():
    dynamics, integrators = mujoco.mjtDyn, mujoco.mjtIntegrator
    assert tuple(map(int, (dynamics.mjDYN_FILTER, dynamics.mjDYN_FILTEREXACT))) == stepper.FILTER_TYPES
    assert tuple(map(int, (integrators.mjINT_IMPLICIT, integrators.mjINT_IMPLICITFAST))) == stepper.IMPLICIT_INTEGRATORS
