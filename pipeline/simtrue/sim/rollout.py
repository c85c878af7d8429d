"""Open-loop rollouts under logged commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.sim.replay import Replay
from simtrue.sim.simulator import Controller, Simulator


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
    """Simulate from `starts`, which is (simulation, `Plant.state_fields`), and record these fields of `MjData`.

    After `mj_step` the state is at t + dt, while sensors, forces and contacts still describe the time t.
    """
    simulator = Simulator(replay.plant, replay.values, replay.size, replay.dt, controller)
    simulator.random = random
    data = simulator.simulations.data_field
    simulator.set_state(starts, replay.past_of_effects())
    if replay.plant.filters:
        for address, state in replay.filter_states().items():
            data("act")[:, address] = state
    state_fields = replay.plant.state_fields
    initial = {name: data(name)[:, None].copy() for name in record if name in state_fields and name != "hidden"}
    if "hidden" in record:
        initial["hidden"] = starts[:, None, -state_fields["hidden"] :]

    fields = simulator.advance(replay.controls(), record)
    for name, first in initial.items():
        fields[name] = np.concatenate([first, fields[name]], axis=1)[:, :-1]
    failed = simulator.failed
    for array in fields.values():
        last = array[:, -1].reshape(replay.size, -1)
        failed |= ~np.isfinite(last).all(axis=1)
        array[failed] = 0
    return Trajectory(fields, failed)
