"""Rollouts by the compiled program, for the plants that have one."""

from __future__ import annotations

import copy
import math
import operator
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import mujoco_warnings
from simtrue.arrays import Array, Values
from simtrue.errors import listed
from simtrue.names import ParameterName
from simtrue.sim.compiled.assembly import LEADING, Driven, Gain, program_of
from simtrue.sim.compiled.drives import drive_of
from simtrue.sim.compiled.mechanism import Mechanism, Sensor, mechanism_of, sensor_of
from simtrue.sim.compiled.program import Program
from simtrue.sim.compiled.sensors import ON_A_LINK
from simtrue.sim.compiled.unsupported import Unsupported
from simtrue.sim.drive_starts import Sent
from simtrue.sim.effects.chain import Setting
from simtrue.sim.plant import Plant
from simtrue.sim.simulator import Controls

RECORDED = frozenset({"qpos", "qvel", "act", "hidden", "actuator_force", "sensordata"})
_IDLE_FIELDS = ("key_", "geom_", "pair_", "site_", "actuator_delay")
"""Beginnings of the names of those that have no effect on such a plant."""
_BIAS_ENTRIES = {"kp": 1, "kd": 2}
_ROUNDING = 1e-9
_PROBES = 8
_PROBE_STEPS = 3
_AGREEMENT = 1e-6
"""Of the change in the velocities."""
_SOLVED = 1e-12
"""A tolerance at which MuJoCo's solver finds the exact forces, as ours does."""

_building = threading.Lock()
_of_plants: weakref.WeakKeyDictionary[Plant, Compiled | str] = weakref.WeakKeyDictionary()
"""Or why a plant cannot be compiled."""


@dataclass(frozen=True)
class Compiled:
    mechanism: Mechanism
    driven: tuple[Driven, ...]
    settings: list[Setting]
    nominal: dict[str, Array]
    """The model's fields, as the program reads them."""

    sensed: tuple[Sensor, ...]

    def program(self, has_past: bool, gains: tuple[Gain, ...]) -> Program:
        with _building:
            return program_of(self.mechanism, self.driven, has_past, self.sensed, gains)


def compiled_of(plant: Plant) -> Compiled | None:
    """None if the plant needs MuJoCo."""
    try:
        return compile_plant(plant)
    except Unsupported:
        return None


def compile_plant(plant: Plant, record: Sequence[str] = ()) -> Compiled:
    """It raises `Unsupported` if the plant needs MuJoCo, or if recording these fields does."""
    if not plant.may_be_compiled:
        raise Unsupported("MuJoCo itself was asked for")
    if unknown := set(record) - RECORDED:
        raise Unsupported(f"only MuJoCo computes {listed(sorted(unknown))}")
    with _building:
        if plant not in _of_plants:
            try:
                _of_plants[plant] = _compiled(plant)
            except Unsupported as reason:
                _of_plants[plant] = str(reason)
        outcome = _of_plants[plant]
    if isinstance(outcome, str):
        raise Unsupported(outcome)
    return outcome


def rollout(
    plant: Plant,
    values: Values,
    dt: float,
    starts: Array,
    controls: Controls,
    past: Controls | None,
    record: Sequence[str],
    random: np.random.Generator | None,
    hold: float = 0.0,
) -> tuple[dict[str, Array], Array]:
    """The fields at the start of each step, and the simulations that diverged. It may raise `Unsupported`.

    The links' inertia, weight and Coriolis forces may be held for `hold` seconds. They are two thirds of a step's work.
    """
    compiled = compile_plant(plant, record)
    size, steps, _ = controls.ctrl.shape
    values = {**values, **{name: gain[:, 0] for name, gain in controls.pd_gains.items()}}
    changing = {name: gain for name, gain in controls.pd_gains.items() if (gain != gain[:, :1]).any()}
    written = plant.fields_at(values | dict.fromkeys(changing, np.ones(size)), size)
    for name in written:
        if name not in compiled.nominal and not name.startswith(_IDLE_FIELDS):
            raise Unsupported(f"a parameter sets the model's {name}")

    arrays = compiled.nominal | {name: _flat(name, field) for name, field in written.items()}
    arrays["opt.timestep"] = np.array([[dt]])
    for name, part in plant.split_state(np.asarray(starts, float)).items():
        arrays[f"{name} at start"] = part
    arrays["ctrl"] = controls.ctrl
    arrays |= {name: gain[..., None] for name, gain in changing.items()}
    if plant.effects:
        arrays["settings"] = _table(compiled.settings, {**plant.effects.defaults, **values}, size)
        arrays |= _of_effects(controls, past)
        shape = (steps, size, len(compiled.driven))
        noise = np.broadcast_to(0.0, shape)
        if random and plant.effects.is_random:
            noise = random.standard_normal(shape)
        arrays["noise"] = np.swapaxes(noise, 0, 1)

    entries = plant.state_fields | {"actuator_force": plant.model.nu, "sensordata": plant.model.nsensordata}
    recorded = {name: np.empty((size, steps, entries[name])) for name in record}
    if "sensordata" in record:
        arrays |= _by_sensor(plant.model, compiled.sensed, recorded["sensordata"])
    is_sound = np.empty((size, plant.model.ntree))
    lengths = {"steps": steps, "past": past.ctrl.shape[1] if past else 0}
    gains = tuple(_gain(plant, compiled, ParameterName(name)) for name in changing)
    program = compiled.program(past is not None, gains)
    program.run(size, arrays | recorded | {"is_sound": is_sound}, lengths, _hold(compiled, hold / dt))
    return recorded, np.asarray(is_sound.min(axis=1) == 0)


def _hold(compiled: Compiled, steps: float) -> int:
    """A sensor on a link needs that link's motion at every step."""
    if steps < 1 or any(sensor.kind in ON_A_LINK for sensor in compiled.sensed):
        return 1
    return 1 << int(math.log2(steps + _ROUNDING))


def _gain(plant: Plant, compiled: Compiled, name: ParameterName) -> Gain:
    entries = tuple(entry for entry, setting in enumerate(compiled.settings) if setting == name)
    return Gain(str(name), plant.actuators.index(name.element), _BIAS_ENTRIES[name.prop], entries)


def _by_sensor(model: mujoco.MjModel, sensed: Sequence[Sensor], sensordata: Array) -> dict[str, Array]:
    """The columns that each writes. The others are 0."""
    sensordata[:] = 0.0
    ends = np.append(model.sensor_adr, model.nsensordata)
    return {f"sensor {each.id}": sensordata[..., ends[each.id] : ends[each.id + 1]] for each in sensed}


def _of_effects(controls: Controls, past: Controls | None) -> dict[str, Array]:
    arrays = {}
    for name in (name for name in Sent._fields if getattr(controls, name) is not None):
        arrays[name] = _or_zeros(getattr(controls, name))
        arrays[f"{name} first"] = arrays[name][:, 0]
        if past:
            arrays[f"{name} past"] = _or_zeros(getattr(past, name))
            arrays[f"{name} oldest"] = arrays[f"{name} past"][:, 0]
    return arrays


def _or_zeros(table: Array) -> Array:
    """A joint without an actuator reads the first control, and ignores it."""
    return table if table.shape[2] else np.zeros((*table.shape[:2], 1))


def _table(settings: Sequence[Setting], values: Mapping[str, Array | float], size: int) -> Array:
    table = np.empty((len(settings), size))
    for row, setting in zip(table, settings, strict=True):
        row[:] = values[setting] if isinstance(setting, str) else setting
    return table.T


def _flat(name: str, field: Array) -> Array:
    """(simulation, entry)"""
    return np.asarray(field[..., : LEADING.get(name)], float).reshape(len(field), -1)


def _compiled(plant: Plant) -> Compiled:
    if plant.contact_pairs:
        raise Unsupported("the model has contacts")
    if plant.edits:
        raise Unsupported("a plug-in edits the model")
    mechanism = mechanism_of(plant.model)
    driven, settings = _drives(plant, mechanism)

    sensed = tuple(sensor_of(plant.model, sensor) for sensor in plant.logged_sensors)

    without_effects = program_of(mechanism, (), False, sensed, ())
    nominal = {}
    for name in without_effects.parameters:
        field = operator.attrgetter(name)(plant.model)
        nominal[name] = _flat(name, np.atleast_1d(field)[None])
    if not _agrees_with_mujoco(without_effects, plant.model, nominal, sensed):
        raise Unsupported("compiled steps of this model differ from MuJoCo's")

    program_of(mechanism, driven, False, sensed, ())  # which finds any effect that cannot be traced
    return Compiled(mechanism, driven, settings, nominal, sensed)


def _drives(plant: Plant, mechanism: Mechanism) -> tuple[tuple[Driven, ...], list[Setting]]:
    """The joints with effects, and all their settings in turn."""
    wiring = plant.effects
    if wiring is None:
        return (), []
    driven = []
    settings: list[Setting] = []
    for column, joint in enumerate(wiring.joints):
        is_only_shaken = all(link.effect.is_random for link in wiring.links if link.acts_on[column])
        if wiring.motors["is_opaque"][column] and joint in mechanism.driven and not is_only_shaken:
            raise Unsupported("an effect needs its motor's torque of the step before")
        in_loop = plant.source.sole_actuators.get(joint) in plant.source.pd
        drive, own_settings = drive_of(wiring, column, in_loop)
        hidden = tuple(place for place, (*_, owner) in enumerate(wiring.hidden) if owner == column)
        driven.append(Driven(joint, wiring.controls[column], drive, hidden))
        settings += own_settings
    return tuple(driven), settings


@mujoco_warnings.silenced()
def _agrees_with_mujoco(
    program: Program, model: mujoco.MjModel, fields: dict[str, Array], sensed: Sequence[Sensor]
) -> bool:
    """For a few steps from random states. It guards against a feature of MuJoCo's that `mechanism_of` does not know."""
    random = np.random.default_rng(0)
    sizes = np.geomspace(0.01, 3, _PROBES)[:, None]
    starts = {
        name: sizes * random.normal(size=(_PROBES, n))
        for name, n in {"qpos": model.nq, "qvel": model.nv, "act": model.na}.items()
    }
    ctrl = sizes[..., None] * random.normal(size=(_PROBES, _PROBE_STEPS + 1, model.nu))
    ours = np.empty((_PROBES, _PROBE_STEPS + 1, model.nv))
    arrays = fields | {f"{name} at start": start for name, start in starts.items()} | {"ctrl": ctrl, "qvel": ours}
    readings = _by_sensor(model, sensed, np.empty((_PROBES, _PROBE_STEPS + 1, model.nsensordata)))
    program.run(_PROBES, arrays | readings, {"steps": _PROBE_STEPS + 1})

    model = copy.copy(model)
    model.opt.tolerance = model.opt.ls_tolerance = _SOLVED
    data = mujoco.MjData(model)
    for k in range(_PROBES):
        mujoco.mj_resetData(model, data)
        for name, start in starts.items():
            setattr(data, name, start[k])
        for step in range(_PROBE_STEPS):
            data.ctrl = ctrl[k, step]
            mujoco.mj_step(model, data)
        change = np.abs(ours[k] - ours[k, 0]).max()
        agrees = np.abs(ours[k, -1] - data.qvel).max() <= _AGREEMENT * change
        for sensor, reading in zip(sensed, readings.values(), strict=True):
            theirs = data.sensor(sensor.id).data  # of the last step's start
            sign = np.sign(reading[k, -2] @ theirs) if sensor.kind == "FRAMEQUAT" else 1
            agrees &= np.allclose(sign * reading[k, -2], theirs, rtol=0, atol=_AGREEMENT * (1 + np.abs(theirs).max()))
        if not agrees and not data.warning.number.any():
            return False
    return True
