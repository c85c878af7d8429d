"""Stepping a pack's windows for many candidates, with no compile per candidate."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from simtrue.arrays import Array, Values
from simtrue.identify.commands import Schedule
from simtrue.identify.setup import Setup
from simtrue.identify.windows import Pack
from simtrue.model.plugins import Step

_BEFORE_THE_STEP = ("sensordata", "actuator_force", "ncon")
"""After `mj_step`, these describe the time t, while the state is already at t + dt."""


@dataclass(frozen=True)
class Trajectory:
    fields: dict[str, Array]
    """(simulation, step, entry), each at the start of its step."""
    failed: Array
    """The simulations that diverged. MuJoCo resets those and goes on, so their numbers look sound."""


def roll(
    setup: Setup,
    pack: Pack,
    values: Values,
    starts: Array,
    record: Sequence[str],
    dt: float,
    steps: int,
    before: int = 0,
) -> Trajectory:
    """Simulate from `starts`, which is (candidate, window, qpos + qvel + act). `values` are flat columns to match."""
    plant, model, size = pack.plant, pack.plant.model, len(starts)
    state = starts.reshape(size * len(pack.windows), -1)
    batch, failed = plant.batch(values, len(state))
    if dt != plant.dt:
        batch.expand("opt.timestep")[:] = dt
    for name, part in zip(
        ("qpos", "qvel", "act"), np.split(state, [model.nq, model.nq + model.nv], axis=1), strict=True
    ):
        batch.bind(name)[:] = part
    schedule = Schedule(pack, values, size, dt, steps, before)
    if plant.filters:
        schedule.filter_states(batch.bind("act"))
    first = {name: batch.bind(name)[:, None].copy() for name in record if name not in _BEFORE_THE_STEP}
    control, gains = schedule.control()
    steer = _steering(setup.controller, batch, schedule) if setup.controller else None
    changes = {0, steps, *(int(k) + 1 for gain in gains.values() for k in np.flatnonzero(np.diff(gain).any(axis=0)))}
    pieces: dict[str, list[Array]] = {name: [first[name]] if name in first else [] for name in record}
    for a, b in itertools.pairwise(range(steps + 1) if steer else sorted(changes)):
        if gains and a in changes:
            stems = tuple(name.rpartition(".")[0] + "." for name in gains)
            others = {name: column for name, column in values.items() if name.startswith(stems)}
            plant.catalogue.write(batch.expand, others | {name: gain[:, a] for name, gain in gains.items()})
        out = {name: _buffer(model, name, len(state), b - a) for name in record}
        controls = steer(a, control[:, a]) if steer else control[:, a:b]
        try:
            batch.rollout(b - a, controls, record=record, out=out)
        except SimulationError as error:
            failed[error.ids] = True
        for name in record:
            pieces[name].append(out[name])
    setup.meter.add(len(state) * steps)
    failed |= batch.warning[..., 1].any(axis=1)
    fields = {
        name: (np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0])[:, :steps]
        for name, parts in pieces.items()
    }
    for array in fields.values():
        failed |= ~np.isfinite(array[:, -1]).all(axis=tuple(range(1, array.ndim - 1)))
        array[failed] = 0
    return Trajectory(fields, failed)


_SIZES = {"qpos": "nq", "qvel": "nv", "act": "na", "sensordata": "nsensordata", "actuator_force": "nout"}


def _buffer(model: mujoco.MjModel, name: str, size: int, steps: int) -> Array:
    if name == "ncon":
        return np.empty((size, steps), np.int32)
    return np.empty((size, steps, getattr(model, _SIZES[name])))


def _steering(controller: Callable[[Step], None], batch: Batch, schedule: Schedule) -> Callable[[int, Array], None]:
    """A function that lets the plug-in set one step's controls, for the whole batch."""
    inputs, ctrl, applied = schedule.inputs(), batch.bind("ctrl"), batch.bind("qfrc_applied")
    qpos, qvel = batch.bind("qpos").view(), batch.bind("qvel").view()
    qpos.flags.writeable = qvel.flags.writeable = False
    memory: dict[str, object] = {}

    def steer(k: int, logged: Array) -> None:
        ctrl[:], applied[:] = logged, 0.0
        step = Step(
            schedule.dt, qpos, qvel, ctrl, applied, {n: x[:, k] for n, x in inputs.items()}, schedule.values, memory
        )
        controller(step)
        ctrl[:], applied[:] = step.ctrl, step.qfrc_applied

    return steer
