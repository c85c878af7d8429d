"""Open-loop rollouts under logged commands, in compiled code where that supports them, or else in MuJoCo or MJX."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from simtrue.arrays import Array
from simtrue.sim.compiled import rollout as compiled
from simtrue.sim.compiled.unsupported import Unsupported
from simtrue.sim.plant import Plant
from simtrue.sim.replay import Replay
from simtrue.sim.simulator import Controller, Controls, Simulator


@dataclass(frozen=True)
class Backend:
    name: Literal["compiled", "mujoco", "mjx"]
    why_not_compiled: str = ""
    """A clause, such as "the model has contacts"."""


@dataclass(frozen=True)
class Trajectory:
    fields: dict[str, Array]
    """(simulation, step, entry), each at the start of its step; 0 for a simulation that failed."""
    failed: Array
    backend: Backend | None = None
    """The one that ran."""


def backend_of(plant: Plant, record: Sequence[str] = (), controller: Controller | None = None) -> Backend:
    """The back end that `rollout` takes for these arguments.

    Some parameters may still need MuJoCo. `Trajectory.backend` then says so.
    """
    if controller:
        return Backend("mujoco", "a controller plug-in runs between the steps")
    try:
        compiled.compile_plant(plant, record)
    except Unsupported as reason:
        return Backend("mujoco", str(reason))
    return Backend("compiled")


def rollout(
    replay: Replay,
    starts: Array,
    record: Sequence[str],
    controller: Controller | None = None,
    random: np.random.Generator | None = None,
    hold: float = 0.0,
    in_mjx: bool = False,
) -> Trajectory:
    """Simulate from `starts`, which is (simulation, `Plant.state_fields`), and record these fields of `MjData`.

    `hold` is that of a compiled rollout. `in_mjx` takes that in place of MuJoCo, if it supports the plant.
    """
    plant = replay.plant
    if plant.filters:
        starts = starts.copy()
        for address, state in replay.filter_states().items():
            starts[:, plant.model.nq + plant.model.nv + address] = state
    arguments = (starts, replay.controls(), replay.past_of_effects(), record, random)

    backend = backend_of(plant, record, controller)
    if backend.name == "compiled":
        try:
            fields, failed = compiled.rollout(plant, replay.values, replay.dt, *arguments, hold)
        except Unsupported as reason:
            backend = Backend("mujoco", str(reason))
    if backend.name == "mujoco" and in_mjx and not controller:
        from simtrue.sim.mjx import rollout as on_device  # it imports JAX

        with contextlib.suppress(Unsupported):
            fields, failed = on_device.rollout(Simulator(plant, replay.values, replay.size, replay.dt), *arguments)
            backend = replace(backend, name="mjx")
    if backend.name == "mujoco":
        simulator = Simulator(plant, replay.values, replay.size, replay.dt, controller)
        fields, failed = _in_mujoco(simulator, *arguments)

    for array in fields.values():
        last = array[:, -1].reshape(replay.size, -1)
        failed |= ~np.isfinite(last).all(axis=1)
        array[failed] = 0
    return Trajectory(fields, failed, backend)


def _in_mujoco(
    simulator: Simulator,
    starts: Array,
    controls: Controls,
    past: Controls | None,
    record: Sequence[str],
    random: np.random.Generator | None,
) -> tuple[dict[str, Array], Array]:
    """After `mj_step` the state is at t + dt, while sensors, forces and contacts still describe the time t."""
    simulator.random = random
    data = simulator.simulations.data_field
    simulator.set_state(starts, past)
    state_fields = simulator.plant.state_fields
    initial = {name: data(name)[:, None].copy() for name in record if name in state_fields and name != "hidden"}
    if "hidden" in record:
        initial["hidden"] = starts[:, None, -state_fields["hidden"] :]

    fields = simulator.advance(controls, record)
    for name, first in initial.items():
        fields[name] = np.concatenate([first, fields[name]], axis=1)[:, :-1]
    return fields, simulator.failed
