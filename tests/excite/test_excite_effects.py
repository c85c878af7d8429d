import numpy as np

import rigs
from rigs import BASIC, SERVO, pendulum
from simtrue.excite.design import Request, design

MODEL = pendulum(actuator=SERVO, friction=0.1)


def designed(folder, effects, **request):
    parameters = {name: {} for name in BASIC} | effects
    job = rigs.job(folder, rigs.pendulum_log(seconds=0.1), MODEL, parameters=parameters)
    return design(job, Request(seconds=8, rate=250, **request))


def test_the_rehearsal_runs_a_known_effect(tmp_path):
    made = designed(tmp_path, {"actuator.drive.slewmax": {"fixed": 0.1}}, signal="prbs", amplitude=0.02)
    goal_speed = np.abs(np.diff(made.commands[:, 0])).max() * 250
    without = rigs.simulate(MODEL, np.repeat(made.commands, 2, axis=0))
    assert goal_speed > 2 and np.abs(made.motion.state[:, 1]).max() < 0.95 * np.abs(without["qvel"]).max()


def test_a_limit_that_may_be_absent_does_not_make_a_signal_look_safe(tmp_path):
    made = designed(tmp_path, {"actuator.drive.slewmax": {"start": 0.3}}, signal="chirp")
    liveliest = pendulum(0.05 / 3, 0.1 / 3, 0.1 / 3, 0.8, SERVO.replace('"20" kv="0.5"', '"40" kv="0.25"'))
    without = rigs.simulate(liveliest, np.repeat(made.commands, 2, axis=0), qpos=made.rehearsal.start[0])
    assert 2 < np.abs(without["qvel"]).max() < 3


def test_a_signal_that_is_designed_for_effects_tells_them_better(tmp_path):
    effects = {"joint.hinge.stiction": {"start": 0.05}, "joint.hinge.load_friction": {"start": 0.1}}
    chirp, best = (designed(tmp_path, effects, **request) for request in ({"signal": "chirp"}, {"optimize": True}))
    for name in effects:
        assert best.expected[name][1] < 0.7 * chirp.expected[name][1]
