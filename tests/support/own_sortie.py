"""A quadrotor that idles on a table, flies, and lands on the floor. It is simulated without MuJoCo."""

import numpy as np
from scipy.spatial.transform import Rotation

import feedback_plants
from feedback_plants.forces import Forces
from feedback_plants.machine import GRAVITY, PERIOD, reference, table
from feedback_plants.quadrotor import ACCELEROMETER, GYRO, MASS, POSE, ROTORS, _Pilot

TABLE = 0.8
IDLE = 0.15
"""Of the command at a hover."""


def sortie(idle=3.0, spin_up=2.0, flight=12.0, landed=6.0, sway=1.0, **options):
    """The plant, its log, and whether the ground pushes on it in each row. Times are in seconds.

    The rotors spin up and down evenly, over `spin_up` each. With no `sway`, the flight is a climb, a hover and a descent.
    """
    plant, random = feedback_plants.build("quadrotor", 0, **options), np.random.default_rng(0)
    if not sway:
        plant.centre = [0.0, 0.0, 0.0]
    start = idle + spin_up
    ticks = round((start + flight + landed) / PERIOD)
    time = np.arange(ticks) * PERIOD
    moments = start + np.array([0, 2, flight - 4, flight])
    path = np.column_stack([0.3 * sway * reference(ticks, (0.2, 1.2), 1.2, random) for _ in range(3)])
    path *= np.interp(time, moments + np.array([0.5, 0, 0, -2]), [0, 1, 1, 0])[:, None]
    path[:, 2] += np.interp(time, moments, [TABLE, 3, 3, -0.3])
    goals = np.column_stack([path, np.gradient(path, PERIOD, axis=0), np.zeros((ticks, 4))]).tolist()

    hover, calm = plant.duty(MASS * GRAVITY / 4), Forces("none", plant.force_sizes, ticks)
    state = [0.0, 0.0, TABLE, 0.0, 0.0, 0.0, 1.0] + [0.0] * 6 + [IDLE * hover] * 4
    pilot, touchdown, rows, pushed = _Pilot(plant, state[:3]), np.inf, [], []
    for tick, now in enumerate(time):
        command = pilot.duties(goals[tick], state[:3], state[6:10], state[10:13])
        if now < start or now > touchdown:
            command = [hover * max(IDLE, 1 - max(start - now, now - touchdown) / spin_up)] * 4
        later = plant.advance(state, [*command, 15.0], calm, tick)
        ground = TABLE if now < start + 1 else 0.0
        pushed.append(later[2] <= ground)
        if pushed[-1]:
            later[:13] = [*state[:2], ground, 0.0, 0.0, 0.0, *state[6:10], 0.0, 0.0, 0.0]
            touchdown = touchdown if ground else min(touchdown, now)
        acceleration = np.subtract(later[3:6], state[3:6]) / PERIOD + [0, 0, GRAVITY]
        rows.append([*command, *plant.origin(state), *state[6:13], *acceleration])
        state = later

    log = table([*(f"ctrl.{rotor}" for rotor in ROTORS), *POSE, *GYRO, *ACCELEROMETER], rows)
    turns = Rotation.from_quat(log[POSE[3:]].to_numpy(copy=True), scalar_first=True)
    log[ACCELEROMETER] = turns.inv().apply(log[ACCELEROMETER].to_numpy(copy=True))
    for columns, sigma in ((POSE[:3], 1e-3), (POSE[3:], 5e-4), (GYRO, 5e-3), (ACCELEROMETER, 0.3)):
        log[columns] += random.normal(0, sigma, (ticks, len(columns)))
    return plant, log, np.array(pushed)


def with_gps(log, seed=0):
    """The position at 5 Hz, with 0.3 m of white noise, and as much that wanders over some 5 s."""
    random, fixes = np.random.default_rng(seed), log.index[::40]
    errors = np.zeros((len(fixes), 3))
    for k in range(1, len(fixes)):
        errors[k] = 0.96 * errors[k - 1] + random.normal(0, 0.085, 3)
    positions = log.loc[fixes, POSE[:3]] + errors + random.normal(0, 0.3, errors.shape)
    return log.assign(**positions)
