"""One simulation of the whole identified robot. `model/twin.py` is a copy of this, with a robot's tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.model.catalogue.fields import ModelTarget
from simtrue.model.catalogue.writing import Writer
from simtrue.sim.actuation import Layout
from simtrue.sim.effects.chain import Draws, Setting
from simtrue.sim.readout import Readout
from simtrue.sim.stepper import Stepper, as_batch

RANDOM_SIZES = tuple(f".disturbance{part}" for part in ("", "_speed", "_load", "_torque", "_torque_z"))
_SENSOR_NOISE = (".noise", ".noise_time", ".quantum", ".jitter", ".dropout")


class Build(NamedTuple):
    """The robot, on its rig or off it."""

    xml: str
    """The source model, with a place for each parameter but not yet its value."""
    writers: list[tuple[Writer, dict[str, str]]]
    layout: Layout
    readings: dict[str, list[Setting]]
    """`delay`, `lag`, `gain` and `bias` of each entry of qpos and then qvel. Empty if all are read perfectly."""
    names: list[str]
    """The parameters that can be given another value."""


class Simulation:
    def __init__(
        self, build: Build, folder: Path, identified: Mapping[str, float], given: Mapping[str, Any], seed: Any = None
    ) -> None:
        """`folder` holds the model's assets. Random torques act only with a `seed`, or if `given` has their size."""
        _refuse_unknown(build, identified, given)
        self._values = {name: np.array([float(value)]) for name, value in {**identified, **given}.items()}
        self.model = _model_of(build, folder, self._values)
        self.data = mujoco.MjData(self.model)
        self.dt = float(self.model.opt.timestep)
        fields = as_batch(self.model), as_batch(self.data)
        self._stepper = Stepper(build.layout, self.model, *fields, locate=lambda element: element.id)
        if seed is not None or any(name.endswith(RANDOM_SIZES) for name in given):
            self._stepper.random = np.random.default_rng(seed)
        self._sensors = Draws(np, self._values, {}).tables(build.readings)
        self.reset()

    def reset(self, qpos: Any = None, qvel: Any = None) -> None:
        """To these readings; by default, to rest in the model's `qpos0`. The first command will have stood for long."""
        model = self.model
        mujoco.mj_resetData(model, self.data)
        state = np.concatenate([self.data.qpos, self.data.qvel])[None]
        gain = self._sensors.get("gain", np.ones(state.shape))
        bias = self._sensors.get("bias", np.zeros(state.shape))
        for part, readings in ((slice(model.nq), qpos), (slice(model.nq, None), qvel)):
            if readings is not None:
                state[:, part] = (np.reshape(readings, state[:, part].shape) - bias[:, part]) / gain[:, part]
        self.data.qpos[:], self.data.qvel[:] = np.split(state[0], [model.nq])
        mujoco.mj_forward(model, self.data)
        self._stepper.start(self._values, holds_pose=False)
        self._readout = Readout(state, self.dt, float(self._sensors["delay"].max())) if self._sensors else None

    def step(self, ctrl: Any = 0.0, velocity: Any = 0.0, torque: Any = 0.0, voltage: float = 0.0) -> None:
        """One physics step. Under a PD loop, `ctrl` is the position target, and the next two are its further inputs.

        `voltage` is the rotors' supply; by default their nominal voltage.
        """
        self._stepper.act(np.asarray(ctrl), np.asarray(velocity), np.asarray(torque), voltage=voltage)
        mujoco.mj_step(self.model, self.data)
        if self._readout:
            self._readout.feed(self._sensors, np.hstack(self._stepper.read()))

    @property
    def qpos(self) -> Array:
        """As the encoders read it, without noise."""
        return self._readings()[: self.model.nq]

    @property
    def qvel(self) -> Array:
        return self._readings()[self.model.nq :]

    def _readings(self) -> Array:
        if self._readout is None:
            return np.asarray(np.hstack(self._stepper.read())[0])
        p = self._sensors
        return np.asarray(p["gain"] * self._readout.late(p["delay"]) + p["bias"])[0]


def _refuse_unknown(build: Build, identified: Mapping[str, float], given: Mapping[str, Any]) -> None:
    """A whole draw can be passed. That has the identified values' names, and the sensors' noise, which a twin lacks."""
    unknown = [name for name in given if name not in build.names and name not in identified]
    unknown = [name for name in unknown if not (name.startswith("signal.") and name.endswith(_SENSOR_NOISE))]
    if unknown:
        raise ValueError(f"The twin has no {', '.join(unknown)}. To give it one, list that in params.yaml and refit.")
    unset = [name for name, value in build.layout.defaults.items() if np.isnan(value)]
    if lacking := [name for name in unset if name not in given and name not in identified]:
        raise ValueError(f"rig.pd states no {', '.join(lacking)}. Pass it in `values`.")


def _model_of(build: Build, folder: Path, values: Mapping[str, Array]) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(build.xml)
    spec.modelfiledir = str(folder)
    model = spec.compile()
    target = ModelTarget(as_batch(model), model)
    for writer, names in build.writers:
        if own := {prop: values[name] for prop, name in names.items() if name in values}:
            writer.write(target, own)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
