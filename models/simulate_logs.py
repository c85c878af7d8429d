"""Simulate an example robot's logs from true values that simtrue never sees.

    python models/simulate_logs.py ROBOT FOLDER

This uses plain MuJoCo and nothing of simtrue, so that the examples are a fair test of it.
"""

from __future__ import annotations

import sys
from pathlib import Path

import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.transform import Rotation

HERE = Path(__file__).parent
CART = {"mass": 1.35, "damping": 2.4, "frictionloss": 0.55, "delay": 0.012, "lag": 0.025, "sensor_lag": 0.015}
QUADROTOR = {"inertia": (0.0028, 0.0033, 0.0052), "strength": 0.85, "lag": 0.035}
ENCODER = 2 * np.pi / 2**14


def true_joints(count: int, nominal: tuple[float, float, float], seed: int) -> np.ndarray:
    """Each joint's armature, damping and frictionloss, up to twice off."""
    return nominal * 2 ** np.random.default_rng(seed).uniform(-1, 1, (count, 3))


def multisine(time: np.ndarray, channels: int, top: float, random: np.random.Generator) -> np.ndarray:
    """Eight tones per channel, up to `top` Hz, within about ±1 and with a soft start."""
    tones = np.geomspace(0.23, top, 8) * random.uniform(0.9, 1.1, (channels, 8))
    waves = np.sin(2 * np.pi * (tones * time[:, None, None] + random.random((channels, 8)))) / np.sqrt(tones / 0.23)
    return waves.sum(axis=2) / 3 * np.minimum(time, 1)[:, None]


def play(model: mujoco.MjModel, commands: np.ndarray, start: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    data, qpos, qvel = mujoco.MjData(model), [], []
    data.qpos[:] = start
    for command in commands:
        qpos.append(data.qpos.copy())
        qvel.append(data.qvel.copy())
        data.ctrl[:] = command
        mujoco.mj_step(model, data)
    return np.array(qpos), np.array(qvel)


def record(
    time: np.ndarray, commands: dict, readings: dict, every: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Commands on their own rows, and readings at jittery stamps. `readings` holds (signal, noise, quantum)."""
    sent = time[::every]
    read = np.clip(sent + 0.0007 + random.normal(0, 0.0002, len(sent)), 0, time[-1])
    nothing, order = np.full(len(sent), np.nan), np.argsort(np.concatenate([sent, read]), kind="stable")
    columns = {"time": np.concatenate([sent, read])}
    columns |= {name: np.concatenate([values[::every], nothing]) for name, values in commands.items()}
    for name, (signal, noise, quantum) in readings.items():
        noisy = np.interp(read, time, signal) + random.normal(0, noise, len(read))
        columns[name] = np.concatenate([nothing, np.round(noisy / quantum) * quantum])
    return {name: column[order] for name, column in columns.items()}


def cart(seed: int) -> dict[str, np.ndarray]:
    """Dry and viscous friction, a late and sluggish motor, and a low-passed velocity sensor."""
    random, spec = np.random.default_rng(seed), mujoco.MjSpec.from_file(str(HERE / "cart.xml"))
    spec.geoms[1].mass, motor, joint = CART["mass"], spec.actuator("motor"), spec.joint("slide")
    joint.damping[0], joint.frictionloss = CART["damping"], CART["frictionloss"]
    motor.dyntype, motor.dynprm[0], motor.actearly = mujoco.mjtDyn.mjDYN_FILTEREXACT, CART["lag"], True
    model = spec.compile()
    dt = model.opt.timestep
    time = np.arange(round(15 / dt)) * dt
    steps = np.repeat(random.choice([-1.5, 1.5], len(time) // 75), 75)
    force = np.repeat((5 * multisine(time, 1, 6.0, random)[:, 0] + steps)[::2], 2)
    late = round(CART["delay"] / dt)
    qpos, qvel = play(model, np.concatenate([np.zeros(late), force[:-late]]))
    fine, speed, state = np.interp(np.arange(20 * len(time)) / 20, np.arange(len(time)), qvel[:, 0]), [], 0.0
    for value in fine:
        state += (value - state) * dt / 20 / (CART["sensor_lag"] + dt / 20)
        speed.append(state)
    readings = {"qpos.slide": (qpos[:, 0], 1e-4, 5e-5), "qvel.slide": (np.array(speed[::20]), 3e-3, 1e-3)}
    return record(time, {"ctrl.motor": force}, readings, 2, random)


def servos(model: mujoco.MjModel, centre: np.ndarray, swing: float, seconds: float, seed: int) -> dict[str, np.ndarray]:
    random, names = np.random.default_rng(seed), [model.joint(j).name for j in range(model.njnt)]
    time = np.arange(round(seconds / model.opt.timestep)) * model.opt.timestep
    targets = np.repeat((centre + swing * multisine(time, model.nu, 4.0, random))[::2], 2, axis=0)
    qpos, _ = play(model, targets, centre)
    commands = {f"q_des.{name}": targets[:, j] for j, name in enumerate(names)}
    return record(time, commands, {f"q.{name}": (qpos[:, j], 2e-4, ENCODER) for j, name in enumerate(names)}, 2, random)


def arm(seed: int) -> dict[str, np.ndarray]:
    model = mujoco.MjModel.from_xml_path(str(HERE / "arm.xml"))
    model.dof_armature, model.dof_damping, model.dof_frictionloss = true_joints(7, (0.05, 0.5, 0.3), seed=1).T
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return servos(model, np.array([0, 0.4, 0, 1.0, 0, 0.5, 0]), 0.6, 20, seed)


def quadruped(seed: int) -> dict[str, np.ndarray]:
    """On a stand, under its on-board PD loop."""
    spec = mujoco.MjSpec.from_file(str(HERE / "quadruped.xml"))
    spec.delete(spec.joint("base"))
    spec.body("trunk").pos = [0, 0, 1]
    for motor in spec.actuators:
        motor.set_to_position(kp=25, kv=0.6)
        motor.forcerange = motor.ctrlrange
    model = spec.compile()
    model.dof_armature, model.dof_damping, model.dof_frictionloss = true_joints(12, (0.01, 0.2, 0.2), seed=2).T
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return servos(model, np.tile([0, 0.7, -1.4], 4), 0.45, 20, seed)


def gusts(time: np.ndarray, sizes: list[float], random: np.random.Generator) -> np.ndarray:
    """Bumps of 1 − cos, about two a second in each column."""
    total = np.zeros((len(time), len(sizes)))
    for _ in range(round(2 * time[-1])):
        starts, lengths = random.uniform(0, time[-1], len(sizes)), random.uniform(0.2, 0.8, len(sizes))
        progress = np.clip((time[:, None] - starts) / lengths, 0, 1)
        total += random.normal(0, sizes) * (1 - np.cos(2 * np.pi * progress))
    return total


def autopilot(model: mujoco.MjModel, goal: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """The thrust and the three torques. A position loop sets the tilt, and `goal` is x, y, z and the heading."""
    drone, attitude = model.body("drone"), Rotation.from_quat(qpos[3:], scalar_first=True).as_matrix()
    acceleration = attitude.T @ (6 * (goal[:3] - qpos[:3]) - 3.5 * qvel[:3] - model.opt.gravity)
    turn = np.array([-acceleration[1], acceleration[0], 0]) / np.linalg.norm(acceleration)
    turn[2] = goal[3] - np.arctan2(attitude[1, 0], attitude[0, 0])
    torque = drone.inertia * (turn * [120, 120, 20] - qvel[3:] * [18, 18, 8])
    return np.concatenate([drone.mass * acceleration[2], torque])


def quadrotor(seed: int) -> dict[str, np.ndarray]:
    """In gusts that are not logged. Its autopilot was tuned on the first guess, and sees the noisy readings."""
    random, spec = np.random.default_rng(seed), mujoco.MjSpec.from_file(str(HERE / "quadrotor.xml"))
    guess = spec.compile()
    lifts = guess.actuator_gear[:, 2]
    x, y, _ = guess.site_pos.T
    mixer = np.linalg.inv([lifts, y * lifts, -x * lifts, guess.actuator_gear[:, 5]])

    spec.body("drone").inertia = QUADROTOR["inertia"]
    for motor in spec.actuators:
        motor.gainprm[0] = QUADROTOR["strength"]
        motor.dyntype, motor.dynprm[0], motor.actearly = mujoco.mjtDyn.mjDYN_FILTEREXACT, QUADROTOR["lag"], True
    model, every = spec.compile(), 2
    data = mujoco.MjData(model)
    data.act[:] = mixer @ autopilot(guess, np.append(data.qpos[:3], 0), data.qpos, data.qvel) / QUADROTOR["strength"]

    time = np.arange(0, 8, every * model.opt.timestep)
    goals = np.append(data.qpos[:3], 0) + multisine(time, 4, 2.5, random) * [0.6, 0.6, 0.4, 0.7]
    rows = []
    for goal, gust in zip(goals, gusts(time, [0.15, 0.15, 0.15, 0.008, 0.008, 0.002], random), strict=True):
        qpos, qvel = data.qpos.copy(), data.qvel + random.normal(0, 5e-3, 6)
        mujoco.mj_integratePos(model, qpos, random.normal(0, 1e-3, 6), 1.0)
        data.ctrl[:] = np.clip(mixer @ autopilot(guess, goal, qpos, qvel), 0, 1)
        rows.append(np.concatenate([data.ctrl, qpos, qvel]))
        data.qfrc_applied[:] = gust
        mujoco.mj_step(model, data, every)

    names = [f"ctrl.{motor.name}" for motor in spec.actuators]
    names += [f"qpos.base.{part}" for part in ("x", "y", "z", "qw", "qx", "qy", "qz")]
    names += [f"qvel.base.{part}" for part in ("vx", "vy", "vz", "wx", "wy", "wz")]
    return {"time": time} | dict(zip(names, np.transpose(rows), strict=True))


def main(robot: str, folder: str) -> None:
    robots = {"cart": (cart, 2), "arm": (arm, 1), "quadruped": (quadruped, 1), "quadrotor": (quadrotor, 2)}
    simulate, runs = robots[robot]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for run in range(1, runs + 1):
        pq.write_table(pa.table(simulate(run)), Path(folder) / f"simulated_{run}.parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
