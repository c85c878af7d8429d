"""Rotors and drag from logs to results, on simulated open-loop flights of a drone that is not MuJoCo's."""

import numpy as np
import pytest
from pytest import approx

import own_drone
import rigs
import simtrue
from simtrue.errors import InputError
from simtrue.history.replay import experiment_for
from simtrue.identify.auto.basic import candidates_of
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.problem.experiment import experiment_of
from simtrue.settings import load_project

DT, STEPS = 0.004, 300
TRUTH = {"exponent": 1.6, "supply_exponent": 0.7, "nominal_voltage": 3.6, "drag": 0.012}
LISTED = {"actuator.*.exponent": {"shared": True}, "actuator.*.supply_exponent": {"shared": True}}
OF_FLIGHT = {"body.drag", "body.drag_z", "body.drag_height", "actuator.exponent", "actuator.rotor_inertia"}


def flight(seed, volts):
    sent = own_drone.commands(STEPS, DT, seed)
    battery = volts + np.linspace(0.2, -0.2, STEPS)
    states = np.hstack(own_drone.fly(TRUTH, sent, DT, battery, substeps=1))
    states = rigs.noisy(np.vstack([np.concatenate(own_drone.START), states[:-1]]), 1e-3, seed)
    names = [f"qpos.base.{axis}" for axis in ("x", "y", "z", "qw", "qx", "qy", "qz")]
    names += [f"qvel.base.{axis}" for axis in ("vx", "vy", "vz", "wx", "wy", "wz")]
    commands = {f"ctrl.m{k}": sent[:, k] for k in range(4)}
    return rigs.table({**dict(zip(names, states.T, strict=True)), **commands, "input.battery": battery}, DT)


@pytest.fixture(scope="module")
def logs():
    return {"full": flight(0, 3.9), "flat": flight(1, 3.3), "held": flight(2, 3.1)}


def experiment(folder):
    job = load_job(load_project(folder), "rig")
    return experiment_of(job, align(job))


def test_a_fit_finds_the_law_at_the_fit_datas_voltage_and_later_logs_keep_that(tmp_path, logs):
    rigs.project(tmp_path, logs, own_drone.mjcf(), LISTED | {"body.drone.drag": {}}, holdout=["held"])
    fit = simtrue.fit(tmp_path, "rig")
    for name, truth in own_drone.named(TRUTH).items():
        assert rigs.value(fit, name) == approx(truth, rel=0.03)
    assert rigs.value(fit, "actuator.m0.nominal_voltage") == 3.6

    (tmp_path / "logs" / "full.parquet").unlink()
    today = experiment(tmp_path)
    assert today.space.known["actuator.m0.nominal_voltage"] == 3.3
    assert experiment_for(today, today.job.bundle, fit).space.known["actuator.m0.nominal_voltage"] == 3.6


def test_the_supply_needs_its_channel(tmp_path, logs):
    rigs.project(tmp_path, logs["full"].drop(columns="input.battery"), own_drone.mjcf(), LISTED)
    with pytest.raises(InputError, match=r"supply_exponent': the fit data has no input\.battery"):
        experiment(tmp_path)


def test_auto_is_offered_the_terms_of_flight_only_for_what_flies(tmp_path, logs):
    def offered(name, log, model):
        candidates = candidates_of(experiment(rigs.project(tmp_path / name, log, model, auto=True)))
        return {family for family in candidates.elements if candidates.is_effect(family)}

    assert offered("drone", logs["full"], own_drone.mjcf()) == OF_FLIGHT | {"actuator.supply_exponent"}
    assert offered("mains", logs["full"].drop(columns="input.battery"), own_drone.mjcf()) == OF_FLIGHT
    box = """<mujoco><worldbody><geom type="plane" size="1 1 1" pos="0 0 -20"/><body name="box">
      <freejoint name="base"/><geom type="box" size="0.1 0.1 0.1"/></body></worldbody></mujoco>"""
    assert not offered("box", logs["full"].filter(regex="^(time|q)"), box)


def test_a_fit_leaves_out_a_bodys_random_force_and_a_band_runs_it(tmp_path, logs):
    gusts = [f"body.drone.{prop}" for prop in ("disturbance", "disturbance_torque", "disturbance_time")]
    listed = {name: {} for name in ("body.drone.mass", *gusts)}
    own = experiment(rigs.project(tmp_path, logs["full"], own_drone.mjcf(), listed))
    assert list(own.space.parameters) == ["body.drone.mass"] and not own.plant.has_effects
    shaken = own.shaken_by(gusts).drawing_from(np.random.default_rng(0))
    assert shaken.plant.off_joint.is_random and shaken.plants.random
