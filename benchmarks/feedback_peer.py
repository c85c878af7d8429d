"""A project of `feedback_plants`, fitted by `mujoco.sysid` on short windows.

It fits the same logs and values as simtrue does, but is told more: the motors' true lag, each sensor's true noise, and
that the quadrotor's axes are its principal ones. Each window starts from the smoothed readings.
"""

from __future__ import annotations

import contextlib
import io
import time
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
from mujoco import sysid
from scipy.signal import lfilter, savgol_filter

from experiment import Result
from feedback_plants import arm, balancer, quadrotor
from feedback_plants.machine import PERIOD, Machine

WINDOW = 50
"""In samples: a quarter of a second, about the time in which the balancer's lean grows by a factor of e."""
SMOOTHING = 15
"""Samples in the local cubic that gives a window's first state."""
SENSORS = {
    arm.Arm: (
        '<jointpos name="q1" joint="shoulder"/><jointpos name="q2" joint="elbow"/>'
        '<jointvel name="v1" joint="shoulder"/><jointvel name="v2" joint="elbow"/>',
        [arm.POSITION_NOISE] * 2 + [arm.SPEED_NOISE] * 2,
    ),
    balancer.Balancer: (
        '<jointpos name="x" joint="roll"/><jointpos name="q" joint="pitch"/><jointvel name="v" joint="pitch"/>',
        balancer.NOISE,
    ),
    quadrotor.Quadrotor: (
        '<framepos name="p" objtype="site" objname="imu"/><framequat name="q" objtype="site" objname="imu"/>'
        '<gyro name="w" site="imu"/>',
        [quadrotor.POSITION_NOISE] * 3 + [quadrotor.ANGLE_NOISE / 2] * 4 + [quadrotor.GYRO_NOISE] * 3,
    ),
}
"""Those that give the logs' readings, in their order, and the noise of each."""
MOMENTS = [f"body.drone.{prop}" for prop in quadrotor.MOMENTS]


def fit(plant: Machine, logs: list[Path]) -> Result:
    sensors, noise = SENSORS[type(plant)]
    parameters = _parameters(plant)
    model = _model(plant, sensors, parameters)
    every = round(PERIOD / model.opt.timestep)
    windows = []
    for path in logs:
        windows += _windows(plant, model, pd.read_parquet(path))

    def weighted(_parameters, predicted, measured, _model, _return_all, state):
        rows = len(predicted.data)
        return ((predicted.data - measured.data[:rows])[::every] / noise).ravel(), predicted, predicted

    def build(current: sysid.ParameterDict) -> mujoco.MjModel:
        return _model(plant, sensors, current)

    def residuals(x: np.ndarray, current: sysid.ParameterDict):
        """All windows in one call, so that a model is compiled once for them all."""
        found = sysid.model_residual(x, current, build, windows, weighted, n_threads=1, resample_true=False)
        return [found[0]], [found[1]], [found[2]]

    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        found, result = sysid.optimize(parameters, residuals, "mujoco", verbose=False, x_scale="jac", max_iters=30)
    _, half_widths = sysid.calculate_intervals(residuals(result.x, found)[0], result.jac)
    values, intervals = dict(zip(parameters.keys(), result.x, strict=True)), {}
    for (name, value), half in zip(values.items(), half_widths, strict=True):
        if np.isfinite(half):
            intervals[name] = (value - half, value + half)
    seconds = time.process_time() - began
    return Result(values, intervals, seconds, 0, seconds)


def _parameters(plant: Machine) -> sysid.ParameterDict:
    """The first rotor's strength stands for all four."""
    parameters = sysid.ParameterDict()
    for name, guess in plant.guess.items():
        if name.endswith(".lag") or name.startswith(("actuator.m2", "actuator.m3", "actuator.m4")):
            continue
        if name.endswith(("com_x", "com_y")):
            parameters.add(sysid.Parameter(name, 1e-4, -0.05, 0.05))  # MuJoCo rounds a step from 0 back to 0
        else:
            parameters.add(sysid.Parameter(name, guess, guess / 100, guess * 100))
    return parameters


def _model(plant: Machine, sensors: str, parameters: sysid.ParameterDict) -> mujoco.MjModel:
    values = plant.guess | {name: float(parameter.value[0]) for name, parameter in parameters.items()}
    is_quadrotor = isinstance(plant, quadrotor.Quadrotor)
    if is_quadrotor:  # its moments are set after compiling, since a trial step may break the triangle inequality
        moments = [values[name] for name in MOMENTS]
        values |= {name: plant.guess[name] for name in MOMENTS}
        values |= {f"actuator.{rotor}.strength": values["actuator.m1.strength"] for rotor in quadrotor.ROTORS}
    spec = mujoco.MjSpec.from_string(plant.mjcf(values).replace("</mujoco>", f"<sensor>{sensors}</sensor></mujoco>"))
    if is_quadrotor:
        spec.delete(spec.sensor("acc"))
    model = spec.compile()
    if is_quadrotor:
        model.body("drone").inertia = moments
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def _windows(plant: Machine, model: mujoco.MjModel, log: pd.DataFrame) -> list[sysid.SystemTrajectory]:
    step = model.opt.timestep
    every = round(PERIOD / step)
    commands = np.repeat(log.filter(like="ctrl.").to_numpy(), every, axis=0)
    lags = [value for name, value in plant.truth.items() if name.endswith(".lag")]
    if lags:
        kept = np.exp(-step / lags[0])
        commands = lfilter([1 - kept], [1, -kept], commands - commands[0], axis=0) + commands[0]
    readings = np.repeat(log.filter(regex="^(qpos|qvel)").to_numpy(), every, axis=0)
    qpos, qvel = _smoothed_states(plant, log)

    windows, times = [], np.arange(WINDOW * every) * step
    for start in range(0, len(log) - WINDOW + 1, WINDOW):
        rows = slice(start * every, (start + WINDOW) * every)
        control = sysid.TimeSeries.from_control_names(times, commands[rows], model)
        measured = sysid.TimeSeries.from_names(times, readings[rows], model)
        state = sysid.create_initial_state(model, qpos[start], qvel[start])
        windows.append(sysid.SystemTrajectory(model, control, measured, state, None))
    return windows


def _smoothed_states(plant: Machine, log: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The speeds that are logged are the last ones of `qvel`. The others are the positions' slopes."""
    positions, speeds = log.filter(like="qpos.").to_numpy(), log.filter(like="qvel.").to_numpy()
    unlogged = len(plant.force_sizes) - speeds.shape[1]
    slopes = savgol_filter(positions, 2 * SMOOTHING + 1, 3, deriv=1, delta=PERIOD, axis=0)[:, :unlogged]
    smooth_speeds = savgol_filter(speeds, SMOOTHING, 3, axis=0)
    return savgol_filter(positions, SMOOTHING, 3, axis=0), np.hstack([slopes, smooth_speeds])
