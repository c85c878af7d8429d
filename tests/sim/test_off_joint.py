"""Rotors, drag and motors on tendons in a fit's simulator, against a plant that is not MuJoCo and closed forms."""

import mujoco
import numpy as np
import pytest
from pytest import approx

import own_drone
from own_drone import MASS, OF_BODY, OF_ROTORS, START
from simtrue.errors import InputError
from simtrue.model.source import Source
from simtrue.sim.effect_kinds import catalogue_of, is_random
from simtrue.sim.plant import build_plant
from simtrue.sim.simulator import Controls, Simulator

DT, STEPS = 0.001, 250
SENT = own_drone.commands(STEPS, DT)
VOLTS = np.linspace(4.1, 3.2, STEPS)
EVERY = OF_ROTORS | OF_BODY


def simulator(xml, values, start, size=1, dt=None):
    spec = mujoco.MjSpec.from_string(xml)
    plant = build_plant(spec, catalogue_of(Source(spec.compile())), list(values), {})
    own = Simulator(plant, {name: np.full(size, x) for name, x in values.items()}, size, dt)
    own.set_state(np.tile(np.concatenate(start), (size, 1)))
    return own


def drone(own, dt=None):
    return simulator(own_drone.mjcf(DT), own_drone.named(own), (*START, SENT[0] if "lag" in own else []), dt=dt)


def advanced(own, sent, field="qvel", volts=None):
    inputs = {} if volts is None else {"input.battery": volts[None]}
    return own.advance(Controls(sent[None], sent[None], np.ones(sent[None].shape), inputs=inputs), [field])[field][0]


@pytest.mark.parametrize(
    ("base", "props"),
    [
        ((), ["exponent"]),
        ((), ["supply_exponent", "nominal_voltage"]),
        ((), ["rotor_inertia"]),
        (["com_x", "com_z"], ["drag"]),
        (["com_x", "com_z"], ["drag_z"]),
        (["drag"], ["drag_height"]),
        (["lag", "exponent"], ["rotor_inertia"]),
        (["lag"], list(EVERY)),
    ],
)
def test_an_effect_changes_the_flight_as_it_does_our_own_drones(base, props):
    """The change is compared, since the timestep's own error is as large as a mild effect."""
    without, with_it = ({prop: EVERY[prop] for prop in each} for each in (base, [*base, *props]))
    expected = own_drone.fly(with_it, SENT, DT, VOLTS)[1] - own_drone.fly(without, SENT, DT, VOLTS)[1]
    found = advanced(drone(with_it), SENT, volts=VOLTS) - advanced(drone(without), SENT, volts=VOLTS)
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)


def test_neutral_values_leave_mujocos_own_limits_and_lag_also_at_a_long_step():
    neutral = {"exponent": 1.0, "rotor_inertia": 0.0, "drag": 0.0}
    plain, found = (advanced(drone({"lag": 0.03} | own, dt=0.01), SENT[::10]) for own in ({}, neutral))
    np.testing.assert_allclose(found, plain, atol=1e-9)


def test_the_effects_keep_their_state_between_calls():
    own = drone(EVERY)
    pieces = [advanced(own, SENT[k : k + 5], volts=VOLTS[k : k + 5]) for k in range(0, STEPS, 5)]
    np.testing.assert_array_equal(np.concatenate(pieces), advanced(drone(EVERY), SENT, volts=VOLTS))


def test_the_accelerometer_reads_thrust_and_the_drag_of_a_state_that_was_just_written():
    own = drone({"exponent": 2.0, "drag": 0.012})
    advanced(own, SENT[:3])
    own.simulations.data_field("qpos")[:, 3:] = [0.5**0.5, 0, 0, 0.5**0.5]  # its y axis points along the world's -x
    own.simulations.data_field("qvel")[:] = [2, 0, 0, 0, 0, 0]
    thrust = 4 * own_drone.THRUST * own_drone.FULL * 0.5**2
    assert advanced(own, np.ones((1, 4)), "sensordata")[0] == approx([0, 0.012 * 2 / MASS, thrust / MASS], abs=1e-9)


def test_the_random_force_and_torque_have_their_sizes_and_need_a_generator():
    sizes = {"disturbance": 0.01, "disturbance_torque": 2e-6, "disturbance_torque_z": 5e-7, "disturbance_time": 0.005}
    values = {f"body.drone.{prop}": x for prop, x in sizes.items()}
    idle = Controls(np.zeros((400, 10, 4)))
    own = simulator(own_drone.mjcf(DT), values, (START[0], np.zeros(6)), size=400)
    assert all(is_random(own.plant.catalogue, name) for name in values)
    assert not own.advance(idle, ["qfrc_applied"])["qfrc_applied"].any()
    own = simulator(own_drone.mjcf(DT), values, (START[0], np.zeros(6)), size=400)
    own.random = np.random.default_rng(0)
    load = own.advance(idle, ["qfrc_applied"])["qfrc_applied"]
    assert load.std(axis=(0, 1)) == approx([0.01] * 3 + [2e-6, 2e-6, 5e-7], rel=0.1)
    assert np.corrcoef(load[:, 0, 0], load[:, 5, 0])[0, 1] == approx(np.exp(-1), abs=0.12)


CART = """<mujoco><option timestep="0.002" integrator="implicitfast" gravity="0 0 0"/><worldbody>
  <site name="far" pos="-50 0 0"/><body name="cart">{joint}<geom size="0.1" mass="2"/><site name="hook"/></body>
  </worldbody><tendon>{tendon}</tendon><actuator><general name="drive" {on} {law}/></actuator></mujoco>"""
SLIDE = '<joint name="x" type="slide" axis="1 0 0"/>'
FIXED = '<fixed name="t"><joint joint="x" coef="1.5"/></fixed>'
SPATIAL = '<spatial name="t"><site site="far"/><site site="hook"/></spatial>'
TRANSMISSIONS = {
    "fixed tendon": (SLIDE, FIXED, 'tendon="t" gear="2"'),
    "spatial tendon": (SLIDE, SPATIAL, 'tendon="t" gear="3"'),
    "site on a slide": (SLIDE, "", 'site="hook" gear="3 0 0 0 0 0"'),
    "site on a free body": ("<freejoint/>", "", 'site="hook" gear="3 0 0 0 0 0"'),
}


def cart(transmission, values, law='gainprm="4" ctrlrange="-1 1"'):
    joint, tendon, on = TRANSMISSIONS[transmission]
    start = ([0], [0]) if joint == SLIDE else ([0, 0, 0, 1, 0, 0, 0], np.zeros(6))
    xml = CART.format(joint=joint, tendon=tendon, on=on, law=law)
    return simulator(xml, {f"actuator.drive.{prop}": x for prop, x in values.items()}, start)


@pytest.mark.parametrize("transmission", TRANSMISSIONS)
def test_a_drives_effects_act_in_the_actuators_own_force_and_velocity(transmission):
    values = {"strength": 0.8, "back_emf": 0.7, "saturation": 0.1, "stall_torque": 2.0, "no_load_speed": 9.0}
    sent = 1.3 * np.sin(np.linspace(0, 9, 400))
    speed, expected = 0.0, []
    for command in sent:
        force = 0.8 * 4 * np.clip(command, -1, 1) - 0.7 * 3 * speed
        force = np.clip(force / (1 + 0.1 * abs(force)), -2 * (1 + 3 * speed / 9), 2 * (1 - 3 * speed / 9))
        speed += 0.002 * 3 * force / 2
        expected.append(speed)
    is_a_step_old = transmission in ("spatial tendon", "site on a slide")
    found = advanced(cart(transmission, values), sent[:, None])[:, 0]
    np.testing.assert_allclose(found, expected, atol=3e-3 if is_a_step_old else 1e-9)


def test_a_motor_on_a_tendon_has_a_dead_zone_and_a_droop():
    own = cart("fixed tendon", {"dead_zone": 0.1, "speed_droop": 0.2})
    own.set_state(np.array([[0.0, 0.5]]))
    assert advanced(own, np.full((1, 1), 0.8), "actuator_force")[0] == approx(4 * (0.8 * (1 - 0.2 * 3 * 0.5) - 0.1))


def test_a_servo_on_a_tendon_has_its_force_shaped_too():
    own = cart("fixed tendon", {"saturation": 0.2}, 'gainprm="50" biastype="affine" biasprm="0 -50 -2"')
    own.set_state(np.array([[0.1, 0.5]]))
    force = 50 * (1 - 3 * 0.1) - 2 * 3 * 0.5
    assert advanced(own, np.ones((1, 1)), "actuator_force")[0] == approx(force / (1 + 0.2 * force))


def test_what_a_model_cannot_have_is_refused_with_the_reason():
    catalogue = cart("site on a slide", {"exponent": 2.0}).plant.catalogue
    assert "needs a body with a free joint" in catalogue.explain_absence("body.cart.drag")
    assert "site of a free body" in catalogue.explain_absence("actuator.drive.rotor_inertia")
    on_tendon = cart("fixed tendon", {"back_emf": 1.0}).plant.catalogue
    assert "needs a motor on a site" in on_tendon.explain_absence("actuator.drive.exponent")
    with pytest.raises(InputError, match=r"means nothing without body\.drone\.drag\."):
        drone({"drag_height": 0.01})
