"""Servos that follow a hand, as in teleoperation."""

import numpy as np
from pytest import approx

import rigs
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.solve.window_lengths import lengths


def swaying(hertz, seconds=60):
    commands = 0.5 * np.sin(2 * np.pi * hertz * np.arange(0, seconds, 0.002))[:, None]
    angles = rigs.simulate(rigs.pendulum(actuator=rigs.SERVO), commands)["qpos"][:, 0]
    return rigs.table({"ctrl.drive": commands[:, 0], "qpos.hinge": rigs.noisy(angles, 1e-4)})


def first_length(folder, hertz):
    job = rigs.job(folder, swaying(hertz), rigs.pendulum(actuator=rigs.SERVO), holdout=0)
    return lengths(experiment_of(job, align(job)))[0]


def test_the_first_windows_hold_a_tenth_of_the_motions_period(tmp_path):
    assert first_length(tmp_path / "fast", 2.0) == approx(0.1)
    assert 0.1 / 0.15 <= first_length(tmp_path / "slow", 0.15) <= 0.2 / 0.15


def test_a_servo_that_is_far_softer_than_the_vendors_is_found(tmp_path):
    vendors = rigs.pendulum(actuator=rigs.SERVO.replace('kp="20"', 'kp="1000"'))
    manifest = rigs.fit(tmp_path, swaying(0.15), vendors, auto=True)
    assert not rigs.failed(manifest) and manifest["evidence"]["nrmse"] < 0.005
