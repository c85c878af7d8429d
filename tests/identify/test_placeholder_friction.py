import pytest

import rigs

FRICTION = "joint.hinge.frictionloss"
PARAMETERS = rigs.BASIC | {FRICTION: {}}


@pytest.mark.parametrize("actuator", [rigs.MOTOR, rigs.SERVO])
def test_a_friction_under_which_the_joint_could_not_have_moved_is_no_start(tmp_path, actuator):
    log = rigs.pendulum_log(rigs.pendulum(0.03, 0.17, 0.1, actuator=actuator))
    fit = rigs.fit(tmp_path, log, rigs.pendulum(0, 30, 500, actuator=actuator), PARAMETERS)
    assert fit.accepted and fit.parameters[FRICTION]["nominal"] == 500
    assert rigs.value(fit, FRICTION) == pytest.approx(0.1, rel=0.03)
    assert rigs.value(fit, "joint.hinge.damping") == pytest.approx(0.17, rel=0.03)


def test_a_joint_that_is_locked_by_friction_stays_so(tmp_path):
    locked = rigs.pendulum(friction=500).replace("<joint ", '<joint solimpfriction="0.9999 0.9999 0.001" ')
    fit = rigs.fit(tmp_path, rigs.pendulum_log(locked), locked, PARAMETERS)
    assert rigs.value(fit, FRICTION) > 100
