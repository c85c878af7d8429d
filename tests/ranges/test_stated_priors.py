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
