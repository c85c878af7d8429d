"""Rollouts by the compiled program, for the plants that have one."""

from __future__ import annotations

import copy
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue import mujoco_warnings
from simtrue.arrays import Array, Values
from simtrue.sim.compiled.assembly import LEADING, Driven, program_of
from simtrue.sim.compiled.drives import Sent, drive_of
from simtrue.sim.compiled.mechanism import Mechanism, mechanism_of
from simtrue.sim.compiled.program import Program
from simtrue.sim.effects.chain import Setting
from simtrue.sim.plant import Plant
from simtrue.sim.simulator import Controls

RECORDED = frozenset({"qpos", "qvel", "act", "hidden", "actuator_force"})
_IDLE_FIELDS = ("key_", "geom_", "pair_", "site_", "actuator_delay")
"""Beginnings of the names of those that have no effect on such a plant."""
_PROBES = 8
_PROBE_STEPS = 3
_AGREEMENT = 1e-6
"""Of the change in the velocities."""
_SOLVED = 1e-12
"""A tolerance at which MuJoCo's solver finds the exact forces, as ours does."""

_building = threading.Lock()
_of_plants: weakref.WeakKeyDictionary[Plant, Compiled | None] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Compiled:
    mechanism: Mechanism
    driven: tuple[Driven, ...]
    settings: list[Setting]
    nominal: dict[str, Array]
    """The model's fields, as the program reads them."""

    def program(self, has_past: bool) -> Program:
        with _building:
            return program_of(self.mechanism, self.driven, has_past)


def compiled_of(plant: Plant) -> Compiled | None:
    """None if the plant needs MuJoCo."""
    with _building:
        if plant not in _of_plants:
            _of_plants[plant] = _compiled(plant)
        return _of_plants[plant]


def rollout(
    plant: Plant,
    values: Values,
    dt: float,
    starts: Array,
    controls: Controls,
    past: Controls | None,
    record: Sequence[str],
    random: np.random.Generator | None,
) -> tuple[dict[str, Array], Array] | None:
    """The fields at the start of each step, and the simulations that diverged. None if this needs MuJoCo."""
    compiled = compiled_of(plant)
    has_changing_gains = any(np.diff(gain, axis=1).any() for gain in controls.pd_gains.values())
    if compiled is None or has_changing_gains or not RECORDED.issuperset(record):
        return None
    size, steps, _ = controls.ctrl.shape
    values = {**values, **{name: gain[:, 0] for name, gain in controls.pd_gains.items()}}
    written = plant.fields_at(values, size)
    if not all(name in compiled.nominal or name.startswith(_IDLE_FIELDS) for name in written):
        return None

    arrays = compiled.nominal | {name: _flat(name, field) for name, field in written.items()}
    arrays["opt.timestep"] = np.array([[dt]])
    parts = np.split(np.asarray(starts, float), np.cumsum(list(plant.state_fields.values()))[:-1], axis=1)
    arrays |= {f"{name} at start": part for name, part in zip(plant.state_fields, parts, strict=True)}
    arrays["ctrl"] = controls.ctrl
    if plant.effects:
        arrays["settings"] = _table(compiled.settings, {**plant.effects.defaults, **values}, size)
        arrays |= _of_effects(controls, past)
        shape = (steps, size, len(compiled.driven))
        noise = random.standard_normal(shape) if random and plant.effects.is_random else np.broadcast_to(0.0, shape)
        arrays["noise"] = np.swapaxes(noise, 0, 1)

    entries = plant.state_fields | {"actuator_force": plant.model.nu}
    recorded = {name: np.empty((size, steps, entries[name])) for name in record}
    is_sound = np.empty((size, plant.model.ntree))
    lengths = {"steps": steps, "past": past.ctrl.shape[1] if past else 0}
    compiled.program(past is not None).run(size, arrays | recorded | {"is_sound": is_sound}, lengths)
    return recorded, np.asarray(is_sound.min(axis=1) == 0)


def _of_effects(controls: Controls, past: Controls | None) -> dict[str, Array]:
    arrays = {}
    for name in Sent._fields:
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


def _compiled(plant: Plant) -> Compiled | None:
    wiring = plant.effects
    mechanism = None if plant.contact_pairs or plant.edits else mechanism_of(plant.model)
    if mechanism is None:
        return None
    if wiring and np.isin(wiring.joints, mechanism.driven) @ np.array(wiring.motors["is_opaque"]):
        return None  # its effects would need the torque of the step before
    bare = program_of(mechanism, (), False)
    model = plant.model
    fields = {
        name: getattr(model.opt, name[4:]) if name.startswith("opt.") else getattr(model, name)
        for name in bare.parameters
    }
    nominal = {name: _flat(name, np.atleast_1d(field)[None]) for name, field in fields.items()}
    if not _agrees_with_mujoco(bare, model, nominal):
        return None

    driven = []
    settings: list[Setting] = []
    for column, joint in enumerate(wiring.joints if wiring else ()):
        assert wiring
        drive, own = drive_of(wiring, column, plant.source.sole_actuators.get(joint) in plant.source.pd)
        hidden = tuple(place for place, (*_, owner) in enumerate(wiring.hidden) if owner == column)
        driven.append(Driven(joint, wiring.controls[column], drive, hidden))
        settings += own
    try:
        program_of(mechanism, tuple(driven), False)
    except (AttributeError, TypeError):  # some effect uses more of NumPy than `tensors` has
        return None
    return Compiled(mechanism, tuple(driven), settings, nominal)


@mujoco_warnings.silenced()
def _agrees_with_mujoco(program: Program, model: mujoco.MjModel, fields: dict[str, Array]) -> bool:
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
    program.run(_PROBES, arrays, {"steps": _PROBE_STEPS + 1})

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
        if not data.warning.number.any() and not np.abs(ours[k, -1] - data.qvel).max() <= _AGREEMENT * change:
            return False
    return True
