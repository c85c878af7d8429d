"""The same experiment, fitted by `mujoco.sysid` at its best.

It gets the true initial state, no contacts, no geoms, scaled parameters, and residuals that are weighted by the
sensors' true white noise and compared on the simulation's own grid, which spares it all resampling.
"""

from __future__ import annotations

import contextlib
import io
import time

import mujoco
import numpy as np
from mujoco import sysid

from experiment import Experiment, Result


def _parameter(model: mujoco.MjModel, name: str) -> sysid.Parameter:
    kind, element, prop = name.split(".")
    nominal = float(getattr(getattr(model, kind)(element), prop)[0])

    def modify(spec: mujoco.MjSpec, parameter: sysid.Parameter) -> None:
        value = parameter.value[0]
        if kind == "body":
            spec.body(element).mass, spec.body(element).inertia = value, model.body(element).inertia * value / nominal
        elif prop == "damping":
            spec.joint(element).damping[0] = value
        else:
            setattr(spec.joint(element), prop, value)

    return sysid.Parameter(name, nominal, nominal / 10 if kind == "body" else 0.0, 10 * nominal, modifier=modify)


def fit(
    experiment: Experiment,
    noise: np.ndarray,
    threads: int,
    backend: str = "mujoco",
    with_intervals: bool = False,
    iterations: int = 30,
) -> Result:
    """The time is that of the optimization alone."""
    spec = mujoco.MjSpec.from_string(experiment.xml)
    for body in spec.bodies[1:]:
        spec.adopt_inertial(body)
    for geom in list(spec.geoms):
        spec.delete(geom)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    spec.add_sensor(name="clock", type=mujoco.mjtSensor.mjSENS_CLOCK)
    model = spec.compile()
    times = np.arange(len(experiment.commands)) * model.opt.timestep
    measured = experiment.qpos if experiment.qvel is None else np.hstack([experiment.qpos, experiment.qvel])
    steps = 0

    def residual(_parameters, predicted, _measured, _model, _return_all, state):
        nonlocal steps
        steps += len(state)
        rows = min(len(state), len(measured) - 1)
        return (
            ((state[:rows, 1 : 1 + measured.shape[1]] - measured[1 : rows + 1]) / noise).ravel(),
            predicted,
            predicted,
        )

    parameters = sysid.ParameterDict()
    for name in experiment.truth:
        parameters.add(_parameter(model, name))
    for body in experiment.inertial_bodies:
        parameters.add(sysid.body_inertia_param(spec, model, body, sysid.InertiaType.Pseudo))
    sequences = sysid.ModelSequences(
        "robot",
        spec,
        "log",
        sysid.create_initial_state(model, experiment.start, np.zeros(model.nv)),
        sysid.TimeSeries.from_control_names(times, experiment.commands, model),
        sysid.TimeSeries.from_names(times, times[:, None], model),
    )
    function = sysid.build_residual_fn(
        models_sequences=[sequences], modify_residual=residual, n_threads=threads, resample_true=False
    )
    began = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        found, result = sysid.optimize(
            parameters, function, backend, verbose=False, x_scale="jac", max_iters=iterations
        )
    seconds, counted = time.perf_counter() - began, steps
    names, widths = list(experiment.truth), {}
    if with_intervals:
        _, half = sysid.calculate_intervals(function(result.x, found)[0], result.jac)
        widths = {n: (x - w, x + w) for n, x, w in zip(names, result.x, half, strict=True) if np.isfinite(w)}
    return Result(dict(zip(names, result.x, strict=False)), widths, seconds, counted)
