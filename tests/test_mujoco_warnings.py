"""MuJoCo's warning handler belongs to the user's process."""

import mujoco
import pytest

import rigs
from simtrue import InputError
from simtrue.trainers import Dynamics


@pytest.fixture
def heard():
    warnings = []
    mujoco.set_mju_user_warning(warnings.append)
    yield warnings
    mujoco.set_mju_user_warning(None)


def diverge():
    model = mujoco.MjModel.from_xml_string(rigs.pendulum())
    data = mujoco.MjData(model)
    data.qvel[:] = 1e20
    mujoco.mj_step(model, data)


def test_a_trainer_still_hears_of_its_own_divergence(tmp_path, heard):
    dynamics = Dynamics(rigs.results(tmp_path, rigs.pendulum(), {"joint.hinge.damping": (0.2, 0.1, 0.3)}))
    dynamics.apply(dynamics.model(), dynamics.sample(1))
    diverge()
    assert len(heard) == 1 and "QVEL" in heard[0]


def test_a_fit_is_silent_and_gives_the_handler_back(tmp_path, heard):
    unstable = rigs.pendulum(actuator=rigs.SERVO).replace("implicitfast", "Euler").replace('"0.5"', '"900"')
    log = rigs.pendulum_log(rigs.pendulum(actuator=rigs.SERVO), seconds=4)
    rigs.fit(tmp_path, log, unstable, {"actuator.drive.kd": {"bounds": [0, 2000]}})
    assert not heard
    with pytest.raises(InputError):
        rigs.fit(tmp_path, model="<mujoco><broken/></mujoco>")
    diverge()
    assert len(heard) == 1
