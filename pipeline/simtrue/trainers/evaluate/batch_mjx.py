"""The robots of an evaluation in MJX. The steps between two actions run on the device, and the policy on the host."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.sim.actuation import Actuation, Layout
from simtrue.sim.effects.chain import Columns
from simtrue.sim.mjx.worlds import Worlds, data_of, have_diverged, precisely, worlds_of
from simtrue.sim.plant import Plant
from simtrue.sim.stepper import Places, integrates_implicitly
from simtrue.trainers.evaluate.batch import RobotBatch, sensor_width


class MjxRobotBatch(RobotBatch):
    """Episodes start in `simulations`, and move to the device with the first command. It may raise `Unsupported`."""

    def __init__(self, plant: Plant, layout: Layout, values: Values, random: np.random.Generator) -> None:
        super().__init__(plant, layout, values, None, random)
        self._layout = layout
        self._random = random
        self._places = self._stepper.places
        values = {**values, **self._passive_values(layout)}
        with precisely():
            self._worlds = worlds_of(plant.model, self.simulations, self._places.wired)
            self._table = jnp.asarray(np.column_stack(list(values.values())))
        self._motion: tuple[Any, Any] | None = None
        """MJX's data and the actuation's state."""
        self._hold = jax.jit(functools.partial(_held, plant, layout, self._places, list(values)))

    def continue_from(self, other: RobotBatch) -> None:
        assert isinstance(other, MjxRobotBatch)
        self._motion, self._hold = other._motion, other._hold
        self.simulations.failed |= other.simulations.failed

    def advance(self, command: Array, lateness: Array, inputs: Values, steps: int) -> Array:
        shape = (self.simulations.size, len(self._places.wired))
        draw = self._random.standard_normal if self._layout.is_random else np.zeros
        noise = np.array([draw(shape) for _ in range(steps)])
        with precisely():
            data, state = self._motion or (data_of(self._worlds, self.simulations), None)
            self._motion, signals = self._hold(self._worlds, self._table, data, state, command, lateness, noise)
        self.simulations.failed |= have_diverged(np.asarray(self._motion[0].qvel))
        return np.array(np.swapaxes(signals, 0, 1))


def _held(
    plant: Plant,
    layout: Layout,
    places: Places,
    names: list[str],
    worlds: Worlds,
    table: Any,
    data: Any,
    state: Any,
    command: Any,
    lateness: Any,
    noise: Any,
) -> tuple[tuple[Any, Any], Any]:
    """As `Stepper.act` and `read`, with a step for each row of `noise`. Without a state, the command has long stood."""
    actuation = Actuation(jnp, layout, Columns(names, table), plant.dt, integrates_implicitly(plant.model))

    def motion(data: Any) -> tuple[Any, Any]:
        return data.qpos[:, places.qpos], data.qvel[:, places.dofs]

    def step(carried: tuple[Any, Any], noise: Any) -> tuple[tuple[Any, Any], Any]:
        data, state = carried
        last_torque = data.qfrc_actuator[:, places.wired]
        state, actions = actuation.step(state, command, *motion(data), last_torque, lateness=lateness, noise=noise)
        data = data.replace(
            ctrl=data.ctrl.at[:, places.ctrl].set(actions.ctrl),
            act=data.act.at[:, places.act].set(actions.ctrl[:, places.filtered]),
        )
        if len(places.wired):
            data = data.replace(qfrc_applied=data.qfrc_applied.at[:, places.wired].set(actions.applied))
        data = worlds.step(data, places.wired, actions.fields)
        twist, rate = actuation.misreading(state, *motion(data))
        readings = data.qpos.at[:, places.qpos].add(twist), data.qvel.at[:, places.dofs].add(rate)
        return (data, state), jnp.hstack([*readings, data.sensordata[:, : sensor_width(plant.model)]])

    state = actuation.initial_state(command, *motion(data)) if state is None else state
    return jax.lax.scan(step, (data, state), noise)
