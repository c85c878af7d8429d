"""The machines under feedback are an oracle themselves, so they are held to closed forms and to MuJoCo."""

import mujoco
import numpy as np
import pytest

import feedback_plants
import rigs
from feedback_plants import arm, quadrotor
from feedback_plants.forces import KINDS, Forces
from feedback_plants.machine import GRAVITY, PERIOD

TICKS = 60


def replay(plant, state, commands):
    """The state at the start of each period, with no unlogged force."""
    calm, states = Forces("none", plant.force_sizes, len(commands)), []
    for tick, command in enumerate(commands.tolist()):
        states.append(state)
        state = plant.advance(state, command, calm, tick)
    return np.array(states)


def in_mujoco(spec, commands, lag=0.0, qpos=None, qvel=None):
    """The same, for the true values in MuJoCo at a tiny timestep."""
    every = 100
    spec.option.timestep = PERIOD / every
    if lag:
        for motor in spec.actuators:
            motor.dyntype, motor.dynprm[0] = mujoco.mjtDyn.mjDYN_FILTEREXACT, lag
    model = spec.compile()
    data, rows = mujoco.MjData(model), []
    data.qpos[:], data.qvel[:] = qpos, qvel
    for command in commands:
        data.ctrl[:] = command
        mujoco.mj_forward(model, data)
        rows.append(np.concatenate([data.qpos, data.qvel, data.sensordata]))
        mujoco.mj_step(model, data, every)
    return np.array(rows)


def true_spec(plant):
    return mujoco.MjSpec.from_string(plant.mjcf(plant.truth))


def test_the_arm_keeps_its_energy_without_friction():
    plant = feedback_plants.build("arm", 0)
    plant.damping = plant.friction = [0.0, 0.0]
    states = replay(plant, [1.5, -1.0, 0.0, 0.0], np.zeros((400, 2)))
    angles, rates = np.cumsum(states[:, :2], axis=1).T, np.cumsum(states[:, 2:], axis=1).T
    down, along = np.exp(1j * angles), rates * np.exp(1j * angles)
    energy = 0.0
    for j, levers in enumerate([[arm.CENTRES[0], 0], [arm.LENGTHS[0], arm.CENTRES[1]]]):
        energy += arm.MASSES[j] * (np.abs(levers @ along) ** 2 / 2 - GRAVITY * (levers @ down).real)
        energy += (arm.INERTIAS[j] * rates[j] ** 2 + plant.armature[j] * states[:, 2 + j] ** 2) / 2
    assert np.ptp(energy) < 1e-6


def test_the_arm_with_a_payload_and_drives_is_mujoco():
    plant = feedback_plants.build("arm", 1, payload=True, drives=True)
    commands, start = rigs.tones(TICKS * PERIOD, 2, 3.0, dt=PERIOD), [0.8, -0.5, -1.0, 2.0]
    spec = true_spec(plant)
    spec.body("tool").add_geom(size=[1e-4, 0, 0], mass=plant.truth["body.tool.mass"])
    expected = in_mujoco(spec, commands * plant.strength + plant.offset, qpos=start[:2], qvel=start[2:])
    assert replay(plant, start, commands) == pytest.approx(expected, abs=0.01)


def test_the_balancer_is_mujoco():
    plant = feedback_plants.build("balancer", 1)
    commands, start = rigs.tones(TICKS * PERIOD, 1, 0.5, dt=PERIOD), [0.0, 0.1, 0.5, -0.5, 0.0]
    expected = in_mujoco(true_spec(plant), commands, plant.truth["actuator.drive.lag"], start[:2], start[2:4])
    assert replay(plant, start, commands)[:, :4] == pytest.approx(expected, abs=0.005)


def test_the_quadrotor_and_its_accelerometer_are_mujoco():
    plant = feedback_plants.build("quadrotor", 1)
    duties = 0.4 + rigs.tones(TICKS * PERIOD, 4, 0.1, dt=PERIOD)
    commands = np.column_stack([duties, np.full(TICKS, quadrotor.VOLTS)])
    spin = [1.0, -2.0, 3.0]
    start = [*plant.centre, *np.cross(spin, plant.centre), 1, 0, 0, 0, *spin, 0, 0, 0, 0]
    expected = in_mujoco(true_spec(plant), duties, plant.lag, [0, 0, 0, 1, 0, 0, 0], [0, 0, 0, *spin])

    states = replay(plant, start, commands)
    slopes = np.array([plant.rates(state, command, [0] * 6) for state, command in zip(states, commands, strict=True)])
    assert np.array([plant.origin(state) for state in states]) == pytest.approx(expected[:, :3], abs=2e-4)
    assert states[:, 6:10] == pytest.approx(expected[:, 3:7], abs=5e-4)
    assert states[:, 10:13] == pytest.approx(expected[:, 10:13], abs=0.005)
    assert plant.specific_force(states, slopes) == pytest.approx(expected[:, 13:], abs=0.02)


def test_the_quadrotors_drag_and_thrust_follow_their_laws():
    plant = feedback_plants.build("quadrotor", 2, drag=True, exponent=True, battery=True)
    drag, drag_z, height = (plant.truth[f"body.drone.{prop}"] for prop in ("drag", "drag_z", "drag_height"))
    power, supply = plant.truth["actuator.m1.exponent"], plant.truth["actuator.m1.supply_exponent"]
    level = [0, 0, 0, 2.0, -1.0, 0.5, 1, 0, 0, 0, 0, 0, 0, *[0.5] * 4]
    slopes = np.array(plant.rates(level, [*[0.5] * 4, 0.9 * quadrotor.VOLTS], [0] * 6))

    thrust = np.array([0, 0, 4 * quadrotor.THRUST * plant.strength * (0.5 * 0.9**supply) ** power])
    resistance = -np.array([drag, drag, drag_z]) * level[3:6]
    torque = np.cross([0, 0, height], resistance) - np.cross(plant.centre, thrust)
    assert slopes[3:6] == pytest.approx((thrust + resistance) / quadrotor.MASS - [0, 0, GRAVITY])
    assert slopes[10:13] == pytest.approx(torque / plant.moments)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_force_has_the_size_that_is_asked(kind):
    ticks = 40_000
    forces = Forces(kind, np.array([3.0]), ticks)
    series = np.array([forces.at(tick, [0.01 * tick]) for tick in range(ticks)])
    assert np.sqrt(np.mean(series**2)) == pytest.approx(3.0, rel=0.15)


def test_only_a_closed_loop_answers_to_the_forces():
    def torques(kind, open_loop):
        plant = feedback_plants.build("arm", 0, open_loop=open_loop)
        log = plant.record(200, Forces(kind, plant.force_sizes, 200), np.random.default_rng(0))
        return log["ctrl.shoulder"]

    assert torques("steps", open_loop=True).equals(torques("none", open_loop=True))
    assert not torques("steps", open_loop=False).equals(torques("none", open_loop=False))


@pytest.mark.parametrize("machine", feedback_plants.MACHINES)
def test_each_machine_gives_a_project_that_loads(tmp_path, machine):
    truth = feedback_plants.write_project(tmp_path, machine, "gusts", seed=0, seconds=1.0)
    job = rigs.load_job(rigs.load_project(tmp_path), machine)
    assert job.settings.holdout == ("run3",)
    assert set(feedback_plants.MACHINES[machine].inertias) <= set(truth)
