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

HERE = Path(__file__).parent
CART = {"mass": 1.35, "damping": 2.4, "frictionloss": 0.55, "delay": 0.012, "lag": 0.025, "sensor_lag": 0.015}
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


def main(robot: str, folder: str) -> None:
    simulate, runs = {"cart": (cart, 2), "arm": (arm, 1), "quadruped": (quadruped, 1)}[robot]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for run in range(1, runs + 1):
        pq.write_table(pa.table(simulate(run)), Path(folder) / f"simulated_{run}.parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
