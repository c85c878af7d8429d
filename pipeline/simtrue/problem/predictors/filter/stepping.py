"""The plant as a filter needs it: one interval at a time, under further forces, from states that can be corrected."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.filter.grid import GridPack
from simtrue.problem.predictors.rollout.states import StateSpace
from simtrue.sim.plant import Plant
from simtrue.sim.replay import Replay
from simtrue.sim.simulator import Controls, Simulator

LONG_STEP = 0.0105
"""Seconds: a physics step that does for derivatives. The state is corrected at every update, so no error adds up."""
_NO_LAG = 1 / 500
"""In steps. It keeps the exponential finite."""
_STATE = ("qpos", "qvel")


class Intervals:
    """Arrays are (candidate, window, …)."""

    def __init__(
        self, experiment: Experiment, plant: Plant, pack: GridPack, values: Values, starts: Array, step: float = 0.0
    ) -> None:
        """`values` come from `Conditions.per_window`. `starts` has each simulation's `qpos` and `qvel`.

        The physics `step` may be so long, if that is longer than the model's.
        """
        channels = experiment.outputs.channels
        self._fields = list(dict.fromkeys(channel.field for channel in channels))
        fewest = 1 if set(self._fields) <= set(_STATE) else 2  # so that a sensor has a slope
        self._substeps = max(pack.substeps(max(plant.dt, step)), fewest)
        self.dt = pack.interval / self._substeps
        self._lead = self.dt / 2 * plant.staggers_velocity
        self._shares = np.arange(1, self._substeps + 1)[:, None] / self._substeps
        self._weights = pack.weights(self._substeps)
        self._shape = starts.shape[:2]
        self._space = StateSpace(plant)
        self._meter = experiment.plants.meter
        self._places = {
            field: np.array([(k, each.index) for k, each in enumerate(channels) if each.field == field]).T
            for field in self._fields
        }

        replay = Replay(
            plant,
            pack.commands,
            _without_lead(plant, values, self.dt),
            len(starts),
            self.dt,
            pack.rows * self._substeps,
        )
        self._controls = replay.controls()
        self._simulator = Simulator(plant, values, replay.size, self.dt)
        self._simulator.random = experiment.plants.random
        state = np.zeros((replay.size, plant.state_size))
        state[:, : starts.shape[2]] = starts.reshape(replay.size, -1)
        for address, filtered in replay.filter_states().items() if plant.filters else ():
            state[:, starts.shape[2] + address] = filtered
        self._simulator.set_state(state, replay.past_of_effects())
        self._live = {field: self._simulator.simulations.data_field(field) for field in _STATE}

    @property
    def motion(self) -> Array:
        """`qpos` and `qvel`."""
        return np.concatenate(list(self._live.values()), axis=1).reshape(*self._shape, -1)

    @motion.setter
    def motion(self, motion: Array) -> None:
        qpos, qvel = self._live.values()
        qpos[:], qvel[:] = np.split(motion.reshape(len(qpos), -1), [qpos.shape[1]], axis=1)

    @property
    def inertias(self) -> Array:
        """The mass matrix's diagonal, in the model's own pose."""
        return self._simulator.simulations.model_field("dof_M0").reshape(*self._shape, -1).copy()

    @property
    def failed(self) -> Array:
        return self._simulator.failed.reshape(self._shape)

    def sample_evenly(self) -> None:
        """From now on, as if every channel had a sample in every interval, at its usual place there."""
        total = self._weights.sum(axis=1, keepdims=True)
        usual = total / np.maximum(total.sum(axis=2, keepdims=True), 1)
        self._weights = np.broadcast_to(usual, self._weights.shape)

    def correct(self, moves: Array) -> None:
        """By so much in the tangent space of `qpos`, and in `qvel`."""
        self.motion = self._space.motion_moved(self.motion, moves)

    def advance(self, row: int, forces: Array) -> tuple[Array, Array]:
        """Through one interval: each channel's mean at its stamps, and by how much it rises from start to end."""
        steps = self._substeps
        first = {field: live.copy() for field, live in self._live.items()}
        self._simulator.load = forces.reshape(-1, forces.shape[-1])
        recorded = self._simulator.advance(_during(self._controls, slice(row * steps, (row + 1) * steps)), self._fields)
        self._meter.add(forces[..., 0].size * steps)
        if self._lead:
            self._take_back_lead(first["qvel"], recorded)

        series = np.empty((forces[..., 0].size, steps + 1, self._weights.shape[-1]))
        for field, (columns, entries) in self._places.items():
            if field in first:
                series[:, 0, columns] = first[field][:, entries]
                series[:, 1:, columns] = recorded[field][..., entries]
            else:  # MuJoCo computes these before it steps
                series[:, :-1, columns] = recorded[field][..., entries]
                series[:, -1, columns] = 2 * series[:, -2, columns] - series[:, -3, columns]
        series = series.reshape(*self._shape, steps + 1, -1)
        return np.einsum("kwsc,wsc->kwc", series, self._weights[:, row]), series[:, :, -1] - series[:, :, 0]

    def _take_back_lead(self, first_velocity: Array, recorded: dict[str, Array]) -> None:
        """A semi-implicit step moves by dt v[n + 1], and the robot by dt (v[n] + v[n + 1]) / 2. Encoders see that."""
        qpos, qvel = self._live.values()
        overshoot = self._lead * (qvel - first_velocity)
        true = self._space.positions_moved(qpos, -overshoot)
        if "qpos" in recorded:
            recorded["qpos"] += (true - qpos)[:, None] * self._shares
        qpos[:] = true


def _without_lead(plant: Plant, values: Values, dt: float) -> Values:
    """With longer delays. A lag τ that acts in the step that feeds it is late by only dt / (exp(dt / τ) - 1)."""
    model = plant.model
    later = dict(values)
    for i in (i for i in plant.filters if model.actuator_actearly[i]):
        lag = np.maximum(plant.actuator_value(values, i, "lag", model.actuator_dynprm[i, 0]), dt * _NO_LAG)
        delay = plant.actuator_value(values, i, "delay", plant.delays[i])
        later[ParameterName.of("actuator", plant.actuators[i], "delay")] = delay + lag - dt / np.expm1(dt / lag)
    return later


def _during(controls: Controls, steps: slice) -> Controls:
    def part(table: Any) -> Any:
        if isinstance(table, dict):
            return {name: part(each) for name, each in table.items()}
        return None if table is None else table[:, steps]

    return Controls(*(part(getattr(controls, field.name)) for field in dataclasses.fields(controls)))
