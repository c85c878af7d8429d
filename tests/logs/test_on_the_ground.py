"""Flights that begin and end on the ground. The simulator that made them knows when the ground pushed."""

import numpy as np
import pytest
from pytest import approx

import feedback_plants
import own_sortie
import rigs
from feedback_plants.machine import PERIOD
from feedback_plants.quadrotor import ACCELEROMETER, GYRO, POSE, ROTORS
from simtrue.errors import InputError
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.data import seconds
from simtrue.settings import load_project

PARAMETERS = {"actuator.*.strength": {"shared": True}}
SENSORS = {
    "all": lambda log: log,
    "motion capture": lambda log: log.drop(columns=GYRO + ACCELEROMETER),
    "GPS and IMU": own_sortie.with_gps,
    "GPS and attitude": lambda log: own_sortie.with_gps(log).drop(columns=ACCELEROMETER),
    "IMU": lambda log: log.drop(columns=POSE),
    "gyro": lambda log: log.drop(columns=POSE + ACCELEROMETER),
}


@pytest.fixture(scope="module")
def sortie():
    return own_sortie.sortie()


def model(plant, thrust=1.0):
    """With that many times the true thrust."""
    return plant.mjcf(plant.truth | {f"actuator.{rotor}.strength": thrust * plant.strength for rotor in ROTORS})


def notes(aligned):
    return [finding for finding in aligned.findings if finding.code == "on_the_ground"]


def assert_only_the_flight_is_kept(aligned, pushed):
    flight = np.flatnonzero(~pushed)[[0, -1]] * PERIOD
    assert flight[0] + 0.3 < aligned.fit[0].time[0] < flight[0] + 2
    assert flight[1] - 2.5 < aligned.holdout[-1].time[-1] < flight[1] - 0.3
    assert len(aligned.fit) == len(aligned.holdout) == 1
    assert seconds(aligned.holdout) / seconds(aligned.fit) == approx(3 / 7, rel=0.01)
    (note,) = notes(aligned)
    assert note.severity == "note" and "at 0.0 to " in note.message


@pytest.mark.parametrize("thrust", [0.6, 1.4])
@pytest.mark.parametrize("sensors", SENSORS)
def test_only_the_flight_is_fitted_and_held_out(tmp_path, sortie, sensors, thrust):
    plant, log, pushed = sortie
    assert_only_the_flight_is_kept(
        rigs.aligned(tmp_path, SENSORS[sensors](log), model(plant, thrust), PARAMETERS), pushed
    )


@pytest.mark.parametrize("options", [{"sway": 0.0}, {"idle": 1.0, "spin_up": 12.0, "landed": 25.0, "exponent": True}])
def test_a_still_hover_and_a_long_spin_up(tmp_path, options):
    plant, log, pushed = own_sortie.sortie(**options)
    for sensors in ("all", "GPS and IMU"):
        assert_only_the_flight_is_kept(rigs.aligned(tmp_path, SENSORS[sensors](log), model(plant), PARAMETERS), pushed)


def test_a_rest_too_short_for_gps_to_show_is_cut_at_the_ends_of_a_log(tmp_path):
    plant, log, pushed = own_sortie.sortie(idle=0.6, spin_up=0.3, landed=1.0)
    aligned = rigs.aligned(tmp_path, SENSORS["GPS and attitude"](log), model(plant), PARAMETERS)
    assert_only_the_flight_is_kept(aligned, pushed)


def test_the_ground_does_not_pass_for_thrust(tmp_path, sortie):
    plant, log, _ = sortie
    parameters = PARAMETERS | {"actuator.*.lag": {"fixed": plant.lag}}
    fit = rigs.fit(tmp_path, log.drop(columns=ACCELEROMETER), model(plant, 0.7), parameters)
    assert rigs.value(fit, "actuator.m1.strength") == approx(1 / 0.7, rel=0.01)
    assert rigs.found(fit, "on_the_ground")


@pytest.mark.parametrize("until", [3.0, 4.8])
@pytest.mark.parametrize("sensors", ["all", "GPS and IMU"])
def test_a_log_that_only_idles_or_spins_up_is_refused(tmp_path, sortie, sensors, until):
    plant, log, _ = sortie
    logs = {"flight": log, "armed": SENSORS[sensors](log[log.time < until])}
    with pytest.raises(InputError, match=r"armed\.parquet.* no flight to fit\. Remove the log"):
        rigs.aligned(tmp_path, logs, model(plant, 1.3), PARAMETERS)


def test_a_log_from_a_stand_need_not_fly(tmp_path, sortie):
    plant, log, _ = sortie
    arm = '<body pos="0 0 -0.1"><joint name="gimbal"/><geom size="0.01"/></body><site name="imu"/>'
    xml = model(plant).replace('<site name="imu"/>', arm)
    log = log.assign(**{"qpos.gimbal": rigs.noisy(np.zeros(len(log)), 1e-3)})
    logs = {"flight": log, "stand": log[log.time < 3]}
    aligned = rigs.aligned(tmp_path, logs, xml, PARAMETERS, conditions={"stand": {"rig": {"fix": ["drone"]}}})
    assert notes(aligned)[0].subjects == ("flight",)


def test_a_drop_with_the_rotors_off_is_flight(tmp_path, sortie):
    """A hover, a second of free fall, and a second at twice the weight to stop it."""
    plant, log, _ = sortie
    time = log.time.to_numpy()
    lift = np.select([time < 10, time < 11, time < 12], [1.0, 0.0, 2.0], 1.0)
    log = log.assign(**{f"ctrl.{rotor}": lift * plant.duty(9.81 / 4) for rotor in ROTORS})
    log[POSE[:2]] = 0.0
    log["qpos.base.z"] = 30 + np.cumsum(np.cumsum(9.81 * (lift - 1))) * PERIOD**2
    log[ACCELEROMETER] = rigs.noisy(np.outer(9.81 * lift, [0, 0, 1]), 0.3)
    for sensors in SENSORS.values():
        assert not notes(rigs.aligned(tmp_path, sensors(log), model(plant, 0.6), PARAMETERS))


def test_a_log_that_is_airborne_throughout_stays_whole(tmp_path):
    feedback_plants.write_project(tmp_path, "quadrotor", "gusts", 0, seconds=6.0, runs=2, multi_rate=True)
    aligned = align(load_job(load_project(tmp_path), "quadrotor"))
    assert not notes(aligned)
    assert seconds(aligned.fit) == seconds(aligned.holdout) == approx(6.0 - PERIOD)


def test_a_vehicle_that_its_fans_only_push_may_stand_still(tmp_path, sortie):
    plant, log, _ = sortie
    fans_level = model(plant).replace('<site name="m', '<site zaxis="1 0 0" name="m')
    aligned = rigs.aligned(tmp_path, log, fans_level, PARAMETERS)
    assert not notes(aligned) and aligned.fit[0].time[0] == 0
