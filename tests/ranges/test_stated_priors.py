import numpy as np

import rigs


def test_no_widening_goes_beyond_a_stated_prior(tmp_path):
    """The robot is shaken, and only wider parameters can cover that."""
    torques = np.repeat(np.random.default_rng(0).normal(0, 0.3, 40), 100)

    def shake(step, _model, data):
        data.qfrc_applied[0] = torques[step]

    def width(name, entry):
        log = rigs.pendulum_log(rigs.pendulum(actuator=rigs.SERVO), size=0.5, each_step=shake)
        parameters = rigs.BASIC | {"body.arm.mass": entry}
        fit = rigs.fit(tmp_path / name, log, rigs.pendulum(actuator=rigs.SERVO), parameters)
        return np.ptp(fit.parameters["body.arm.mass"]["range"])

    assert width("stated", {"prior": {"mean": 1, "sigma": 0.005}}) < width("open", {"prior": {"sigma": 0.005}}) / 2


def test_an_error_that_pulls_a_value_from_its_right_prior_leaves_the_prior_in_the_range(tmp_path):
    """The motor is weaker than the model says, by a share that varies. That looks like more mass."""

    def sag(step, model, data):
        model.actuator_gainprm[0, 0] = 0.7 + 0.03 * np.sin(3 * data.time)

    parameters = rigs.BASIC | {"body.arm.mass": {"prior": {"mean": 1, "sigma": 0.08}}}
    fit = rigs.fit(tmp_path, rigs.pendulum_log(each_step=sag), parameters=parameters)
    [finding] = rigs.found(fit, "far_from_prior")
    low, high = fit.parameters["body.arm.mass"]["range"]
    assert finding["subjects"] == ["body.arm.mass"] and low < 1 < 1.3 < rigs.value(fit, "body.arm.mass") < high
    assert high - rigs.value(fit, "body.arm.mass") < 0.6 * (rigs.value(fit, "body.arm.mass") - low)


def test_data_that_is_followed_to_its_noise_overrules_a_prior(tmp_path):
    parameters = rigs.BASIC | {"body.arm.mass": {"prior": {"mean": 1, "sigma": 0.08}}}
    fit = rigs.fit(tmp_path, rigs.pendulum_log(rigs.pendulum(mass=1.4)), parameters=parameters)
    assert fit.grade == "good" and fit.parameters["body.arm.mass"]["range"][0] > 1.3
