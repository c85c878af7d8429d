"""The torques that a logged motion needs, against a closed form."""

import numpy as np

import rigs
from simtrue.logs.align import align
from simtrue.model.structure import Structure
from simtrue.predict.torques import torque_errors
from simtrue.problem.experiment import experiment_of

COUPLED = """<mujoco><option timestep="0.001" gravity="0 0 0"/><worldbody>
  <body><joint name="a" type="slide"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body>
  <body><joint name="b" type="slide"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body></worldbody>
  <tendon><fixed name="belt" frictionloss="2"><joint joint="a" coef="1"/><joint joint="b" coef="1"/></fixed></tendon>
  <actuator><motor name="a" joint="a"/><motor name="b" joint="b"/></actuator></mujoco>"""


def test_a_tendons_friction_is_averaged_over_its_reversals(tmp_path):
    time = np.arange(6000)[:, None] * 0.001
    rates = np.array([5.0, 7.3])
    position = 0.1 * np.sin(rates * time)
    belt_speed = np.sum(0.1 * rates * np.cos(rates * time), axis=1, keepdims=True)
    force = -(rates**2) * position + 2 * np.sign(belt_speed)
    columns = {
        f"{kind}.{name}": x[:, j] for kind, x in (("qpos", position), ("ctrl", force)) for j, name in enumerate("ab")
    }
    job = rigs.job(tmp_path, rigs.table(columns, 0.001), COUPLED, {"tendon.belt.frictionloss": {}})
    experiment = experiment_of(job, align(job), structure=Structure(sticks=True))
    errors = torque_errors(experiment, {"tendon.belt.frictionloss": 2.0}, experiment.aligned.fit)
    assert errors.rms.max() < 0.1  # without averaging, 0.3
