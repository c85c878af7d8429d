"""Starts that are far off, second minima, and fits that must not be called converged. All logs are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import rigs
from rigs import BASIC, SERVO, pendulum, pendulum_log
from simtrue.fleet.units import split
from simtrue.identify.stage import identify
from simtrue.intervals.alarms import rival_fit
from simtrue.intervals.local import LocalCost
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.problem.problem import Problem
from simtrue.problem.setup import setup_of
from simtrue.problem.windows import cut, whole
from simtrue.settings import load_project
from simtrue.solve import least_squares, stalls
from simtrue.solve.initial_states import fit_initial_states
from simtrue.solve.solution import Effort, Solution, Stop

PASSIVE = BASIC | {"joint.hinge.frictionloss": {}}


def identified(folder, log, model, parameters):
    job = rigs.job(folder, log, model, parameters, holdout=0)
    estimate = identify(job, aligned := align(job))
    space = experiment_of(job, aligned).space
    return estimate, space, space.at(estimate.point)


def light(actuator, armature=0, damping=0, friction=0, joint=""):
    """A link of 2.5e-5 kg m²."""
    link = pendulum(armature, damping, friction, mass=0.05, actuator=actuator, joint=joint).replace("-0.3", "-0.01")
    return link.replace("0.0005", "2e-5")


def steps(seconds, size, seed=0):
    return np.random.default_rng(seed).uniform(-size, size, (2 * seconds, 1)).repeat(250, axis=0)


def positions_log(truth, commands, delay_steps=0):
    """The first `delay_steps` commands are sent before the log begins."""
    run = rigs.simulate(truth, commands[: len(commands) - delay_steps])
    return rigs.table({"ctrl.drive": commands[delay_steps:, 0], "qpos.hinge": rigs.noisy(run["qpos"][:, 0], 2e-4)})


@pytest.mark.parametrize(
    ("motor", "joint"),
    [('gear="54" ctrlrange="-1 1"', ""), ('gear="54"', 'actuatorfrcrange="-54 54"'), ('gear="54"', "")],
    ids=["ctrlrange", "actuatorfrcrange", "no limit"],
)
def test_a_geared_wrist_behind_a_light_link_is_within_reach(tmp_path, motor, joint):
    actuator = f'<motor name="drive" joint="hinge" {motor}/>'
    log = pendulum_log(light(actuator, 0.3, 1.5, 2.3, joint), seconds=4, size=8 / 54)
    _, _, values = identified(tmp_path, log, light(actuator, joint=joint), PASSIVE)
    assert list(values.values()) == approx([1.5, 0.3, 2.3], rel=0.02)


def test_a_fleets_units_share_scales_that_come_from_the_data(tmp_path):
    truth = light(rigs.MOTOR, 0.3, 1.5)
    logs = {f"{size}/run": pendulum_log(truth, seconds=1, size=size) for size in (2, 8)}
    rigs.project(tmp_path, logs, light(rigs.MOTOR), fleet={"gentle": "2/*", "hard": "8/*"}, holdout=0)
    job = load_job(load_project(tmp_path), "rig")
    aligned = align(job)
    torques = np.concatenate([log["ctrl.drive"] for log in logs.values()])
    assert aligned.forces == approx({"drive": np.sqrt(np.mean(torques**2))}, rel=0.01)
    gentle, hard = (experiment_of(job, unit).space.scale for unit in split(job, aligned).values())
    assert list(gentle) == list(hard) == list(experiment_of(job, aligned).space.scale)


def test_a_start_that_blows_up_is_left(tmp_path):
    log = pendulum_log(light(SERVO, 0.004, 0.05).replace("implicitfast", "Euler"), seconds=4, size=0.3)
    _, _, values = identified(tmp_path, log, light(SERVO).replace("implicitfast", "Euler"), BASIC)
    assert list(values.values()) == approx([0.05, 0.004], rel=0.02)


@pytest.mark.parametrize(("kind", "model_kp"), [("position", 998), ("pid", 998), ("position", 0.3)])
def test_a_gain_that_is_fifty_times_off_is_found_although_the_servo_saturates(tmp_path, kind, model_kp):
    def servo(kp, *passive):
        return pendulum(*passive, mass=0.1, actuator=f'<{kind} name="drive" joint="hinge" kp="{kp}" forcerange="-2.94 2.94"/>')  # fmt: skip

    log = positions_log(servo(17.8, 0.02, 0.8, 0.08), steps(6, 0.4))[::10]
    _, _, values = identified(tmp_path, log, servo(model_kp, 0.028, 0.6, 0.05), PASSIVE | {"actuator.drive.kp": {}})
    assert list(values.values()) == approx([0.8, 0.02, 0.08, 17.8], rel=0.05)


@pytest.mark.parametrize("model_slew", [6, 40])
def test_a_slew_limit_is_found_from_afar(tmp_path, model_slew):
    def servo(slew):
        return pendulum(0.03, 0.6, mass=0.1, actuator=f'<pid name="drive" joint="hinge" kp="15" slewmax="{slew}"/>')

    log = positions_log(servo(1.5), steps(6, 0.4, seed=1))[::10]
    _, _, values = identified(tmp_path, log, servo(model_slew), {"actuator.drive.kp": {}, "actuator.drive.slewmax": {}})
    assert list(values.values()) == approx([15, 1.5], rel=0.02)


def delayed(folder, other_tone):
    """By 0.3 s, under a tone whose period is 0.25 s."""
    time = np.arange(2650)[:, None] * 0.002
    commands = 0.2 * np.sin(2 * np.pi * 4 * time) + other_tone * np.sin(2 * np.pi * 1.3 * time)
    log = positions_log(pendulum(damping=0.3, actuator=SERVO), commands, delay_steps=150)[500:]
    log.loc[:700, "qpos.hinge"] = np.nan  # the commands are logged from earlier on
    parameters = {"joint.hinge.damping": {}, "actuator.drive.delay": {"bounds": [0, 0.4]}}
    return identified(folder, log, pendulum(actuator=SERVO), parameters)


def test_a_delay_beyond_a_period_of_the_commands_is_found(tmp_path):
    estimate, _space, values = delayed(tmp_path, other_tone=0.005)
    assert values["actuator.drive.delay"] == approx(0.3, abs=0.001)
    assert not estimate.rivals


def test_commands_that_repeat_exactly_leave_a_rival(tmp_path):
    estimate, space, values = delayed(tmp_path, other_tone=0.0)
    [rival] = estimate.rivals
    delays = values["actuator.drive.delay"], space.at(rival.point)["actuator.drive.delay"]
    assert sorted(delays) == approx([0.05, 0.3], abs=0.001)
    [finding] = rival_fit(LocalCost.around(space, estimate), estimate.rivals)
    assert (finding.code, finding.subjects) == ("rival_fit", ("actuator.drive.delay",))
    assert "do not repeat" in finding.message


def test_a_curved_valley_is_no_rival(tmp_path):
    """Only kp × strength shows. The dry friction that is not fitted makes the search look elsewhere."""
    servo = '<position name="drive" joint="hinge" kp="{}"/>'
    log = pendulum_log(pendulum(damping=0.5, friction=0.2, actuator=servo.format(4)), seconds=4, size=0.3)
    parameters = {"actuator.drive.kp": {}, "actuator.drive.strength": {}}
    estimate, _, _ = identified(tmp_path, log, pendulum(damping=0.5, actuator=servo.format(40)), parameters)
    assert estimate.converged
    assert not estimate.rivals


def test_an_arm_that_touched_nothing_is_fitted_without_contacts(tmp_path):
    """The model's rotor is too light, so under the logged torques it swings into a wall that the robot never met."""

    def arm(armature, damping):
        tip = '<geom size="0.03" pos="0 0 -0.3"/>'
        walls = "".join(f'<geom type="box" size="0.01 1 1" pos="{x} 0 0"/>' for x in (-0.1, 0.1))
        return pendulum(armature, damping, mass=0.02, inside=tip).replace("<worldbody>", f"<worldbody>{walls}")

    log = pendulum_log(arm(0.5, 4.0), seconds=4, size=1.5)
    assert log["qpos.hinge"].abs().max() < 0.18
    estimate, _, values = identified(tmp_path, log, arm(0, 0), BASIC)
    assert not estimate.contacts and not estimate.nonsmooth
    assert list(values.values()) == approx([4.0, 0.5], rel=0.02)


def test_a_simulation_that_chatters_whatever_is_fitted_has_not_converged(tmp_path):
    """Without armature the servo is unstable, and bounces between its force limits. No mass within bounds cures that."""
    servo = '<position name="drive" joint="hinge" kp="200" forcerange="-3 3"/>'
    log = pendulum_log(light(servo, 0.01, 0.5), seconds=2, size=0.3)
    estimate, _, _ = identified(tmp_path, log, light(servo), {"body.arm.mass": {"scale_bounds": [0.5, 2]}})
    assert (estimate.converged, estimate.stop) == (False, Stop.ROUGH)


def test_dry_friction_that_is_not_fitted_is_no_stall(tmp_path):
    log = pendulum_log(pendulum(0.03, 0.17, friction=0.4), seconds=4)
    estimate, _, _ = identified(tmp_path, log, pendulum(friction=0.2), BASIC)
    assert estimate.converged


def test_a_solver_that_gives_up_on_a_slope_has_stalled(tmp_path):
    job = rigs.job(tmp_path, pendulum_log(seconds=4), holdout=0)
    experiment = experiment_of(job, align(job))
    start = experiment.space.start
    setup = setup_of(experiment, cut(whole(experiment.aligned.fit), 0.25), start)
    trial = setup.trial(start)
    trial = fit_initial_states(setup, trial, noise := setup.noise(trial))
    early = Solution(trial, Stop.FLAT, noise, setup.linearize(trial, noise).schur_complement)
    assert stalls.stop_of(setup, early) is Stop.STALLED
    finished = least_squares.solve(Problem([setup]), trial, Effort())
    assert stalls.stop_of(setup, replace(finished, stop=Stop.FLAT)) is Stop.FLAT
