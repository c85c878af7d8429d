"""A throttle's dead zone and its droop with speed, on a simulated car that is integrated without MuJoCo."""

import numpy as np
import pytest
from pytest import approx

import rigs
from simtrue import InputError

MASS, GEAR, DAMPING, FRICTION = 2.0, 20.0, 0.4, 1.2
DEAD_ZONE, DROOP = 0.15, 0.14
TRUTH = {"actuator.throttle.dead_zone": DEAD_ZONE, "actuator.throttle.speed_droop": DROOP}
PERIOD, STEP = 0.1, 0.001


def model(actuator=f'<motor name="throttle" joint="x" gear="{GEAR}"/>', timestep=0.005):
    return f"""<mujoco><option timestep="{timestep}" integrator="implicitfast"/>
      <worldbody><body name="car"><joint name="x" type="slide" axis="1 0 0" damping="1" frictionloss="1"/>
        <geom size="0.1" mass="{MASS}"/></body></worldbody><actuator>{actuator}</actuator></mujoco>"""


def speeds(throttles, gear=GEAR, strength=1.0, offset=0.0, lag=0.0, limit=np.inf):
    """At the start of each period, from rest."""
    kept = np.exp(-STEP / lag) if lag else 0.0
    speed = command = 0.0
    found = []
    for throttle in np.repeat(throttles, round(PERIOD / STEP)).tolist():
        found.append(speed)
        command = throttle + kept * (command - throttle)
        drooped = command - DROOP * abs(command) * speed * np.sign(gear)
        acting = np.sign(drooped) * max(abs(drooped) - DEAD_ZONE, 0.0)
        force = gear * (strength * max(-limit, min(limit, acting)) + offset)
        free = speed + STEP * (force - DAMPING * speed) / MASS
        speed = np.sign(free) * max(abs(free) - STEP * FRICTION / MASS, 0.0)
    return np.array(found[:: round(PERIOD / STEP)])


def step_logs(wait):
    """Each run waits, takes one step of throttle, and coasts to rest. A wheel's encoder has noise only in motion."""
    random = np.random.default_rng(0)
    logs = {}
    for k, size in enumerate([0.25, -0.3, 0.4, -0.5, 0.6, -0.7, 0.9, -0.24, 0.35, -0.8]):
        throttles = np.repeat([0, size, 0], [round(wait / PERIOD), 25, 55])
        measured = speeds(throttles)
        measured[measured != 0] += random.normal(scale=0.03, size=np.count_nonzero(measured))
        logs[f"run_{k}"] = rigs.table({"ctrl.throttle": throttles, "qvel.x": measured}, PERIOD)
    return logs


@pytest.mark.parametrize("wait", [1, 12])
def test_auto_finds_both_however_long_the_car_waits(tmp_path, wait):
    manifest = rigs.fit(tmp_path, step_logs(wait), model(), auto=True, holdout=["run_8", "run_9"])
    assert manifest["verdict"]["accepted"]
    for name, true in TRUTH.items():
        low, high = manifest.parameters[name]["interval"]
        assert 0.85 * true < low < true < high < 1.15 * true


@pytest.mark.parametrize("gear", [GEAR, -GEAR])
def test_they_act_after_the_lag_and_before_the_limit_the_strength_and_the_offset(tmp_path, gear):
    drive = {"strength": 0.8, "offset": 0.03, "lag": 0.2}
    values = TRUTH | {"joint.x.damping": DAMPING, "joint.x.frictionloss": FRICTION}
    values |= {f"actuator.throttle.{prop}": value for prop, value in drive.items()}
    xml = model(f'<motor name="throttle" joint="x" gear="{gear}" forcerange="-0.5 0.5"/>', STEP)
    ranges = {name: (value, value, value) for name, value in values.items()}
    twin = rigs.twin_of(rigs.results(tmp_path, xml, ranges, structure={"friction": "sticks"}))

    throttles = np.repeat([0, 0.1, 1, 0, -1, -0.1, 0.4], 10)
    found = []
    for throttle in throttles:
        found.append(twin.qvel[0])
        rigs.played(twin, np.full((round(PERIOD / STEP), 1), throttle))
    assert found == approx(speeds(throttles, gear, limit=0.5, **drive), abs=0.005)


@pytest.mark.parametrize("name", TRUTH)
def test_a_position_servo_has_neither(tmp_path, name):
    servo = model('<position name="throttle" joint="x" kp="20"/>')
    with pytest.raises(InputError, match="no position servo"):
        rigs.fit(tmp_path, step_logs(1), servo, {name: {}})
