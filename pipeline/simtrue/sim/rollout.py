"""Open-loop rollouts under logged commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.sim.compiled.rollout import rollout as compiled_rollout
from simtrue.sim.replay import Replay
from simtrue.sim.simulator import Controller, Controls, Simulator


@dataclass(frozen=True)
class Trajectory:
    fields: dict[str, Array]
    """(simulation, step, entry), each at the start of its step; 0 for a simulation that failed."""
    failed: Array


def rollout(
    replay: Replay,
    starts: Array,
    record: Sequence[str],
    controller: Controller | None = None,
    random: np.random.Generator | None = None,
) -> Trajectory:
    """Simulate from `starts`, which is (simulation, `Plant.state_fields`), and record these fields of `MjData`."""
    plant = replay.plant
    if plant.filters:
        starts = starts.copy()
        for address, state in replay.filter_states().items():
            starts[:, plant.model.nq + plant.model.nv + address] = state
    given = (starts, replay.controls(), replay.past_of_effects(), record, random)
    found = (
        compiled_rollout(plant, replay.values, replay.dt, *given) if plant.may_be_compiled and not controller else None
    )
    fields, failed = found or _in_mujoco(Simulator(plant, replay.values, replay.size, replay.dt, controller), *given)
    for array in fields.values():
        last = array[:, -1].reshape(replay.size, -1)
        failed |= ~np.isfinite(last).all(axis=1)
        array[failed] = 0
    return Trajectory(fields, failed)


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
