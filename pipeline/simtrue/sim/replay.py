"""What each simulation is sent at each step when logged commands are replayed, for many candidates at once.

Simulations are ordered by candidate, and then by window. Tables are (candidate, window, step, column), with one
candidate only where all agree.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.channels import EXTRA_INPUT, Channel
from simtrue.names import ParameterName
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.lag import Lag
from simtrue.sim.effects.pd_loop import PdLoop
from simtrue.sim.logged_commands import LoggedCommands
from simtrue.sim.plant import Plant
from simtrue.sim.simulator import Controls
from simtrue.sim.zero_order_hold import step_means, step_values, times_to_next

_FILTER_MEMORY = 14
"""Time constants after which a filter has forgotten all but a millionth of its past."""
_LONGEST_FILTER_MEMORY = 2.0
"""Seconds."""


@dataclass(frozen=True)
class Replay:
    plant: Plant
    commands: LoggedCommands
    values: Values
    """(simulation,) each."""
    candidates: int
    dt: float
    steps: int
    lead_in: int = 0
    """How many of the steps come before each window's start."""

    @property
    def size(self) -> int:
        return self.candidates * len(self.commands)

    def controls(self) -> Controls:
        plant = self.plant
        channels = [channel for channel in plant.source.channels.values() if channel.field == "ctrl"]
        channels.sort(key=lambda channel: channel.index)
        owners = [channel.owner for channel in channels]
        delays = self._actuator_table(owners, "delay", plant.delays[owners])
        names = [channel.name for channel in channels]
        command = self.commands.table(names, delays, self._grid, step_means)

        in_loop = [column for column, owner in enumerate(owners) if owner in plant.source.pd]
        ctrl = command
        pd_gains: dict[str, Array] = {}
        if in_loop:
            motors = [channels[column] for column in in_loop]
            targets = command if len(in_loop) == len(channels) else command[..., in_loop]
            gains, pd_gains = self._pd_gains(motors, delays[..., in_loop])
            feedforward = self._feedforward(motors, delays[..., in_loop], targets, gains)
            ctrl = _with_columns(command, in_loop, feedforward)
        controls = Controls(self._per_simulation(ctrl), pd_gains=pd_gains, inputs=self._inputs())
        if not plant.effects:
            return controls

        if any(link.effect.needs_timing for link in plant.effects.links):
            due = self.commands.table(names, delays, self._grid, times_to_next)
            controls = replace(controls, due=self._per_simulation(due))
        if plant.source.switches:
            switches = [plant.source.switches.get(owner, "") for owner in owners]
            torque_on = self.commands.table(switches, delays, self._grid, step_means, default=1.0)
            controls = replace(controls, torque_on=self._per_simulation(torque_on.clip(0, 1)))
        if not in_loop:
            return replace(controls, command=controls.ctrl, gain=np.broadcast_to(1.0, controls.ctrl.shape))
        gain = self._per_simulation(_with_columns(np.ones((1, 1, 1, len(channels))), in_loop, gains["kp"]))
        return replace(controls, command=self._per_simulation(command), gain=np.broadcast_to(gain, controls.ctrl.shape))

    def past_of_effects(self) -> Controls | None:
        """The controls before the replay, if the state of some effect follows from them."""
        wiring = self.plant.effects
        if wiring is None:
            return None
        longest_lag = 0.0
        for setting in wiring.motors["lag"]:
            lag = self.values.get(setting, wiring.defaults[setting]) if isinstance(setting, str) else setting
            longest_lag = max(longest_lag, float(np.max(lag)))
        seconds = min(_FILTER_MEMORY * longest_lag, _LONGEST_FILTER_MEMORY)
        seconds = max(seconds, wiring.memory)
        return self._past(seconds) if seconds else None

    def _past(self, seconds: float) -> Controls:
        steps = int(seconds / self.dt) + 1
        return replace(self, steps=steps, lead_in=self.lead_in + steps).controls()

    def filter_states(self) -> dict[int, Array]:
        """The state of each of MuJoCo's command filters as the replay begins, by its address in `act`.

        `Lag.step`, run over the n commands before, sums to a^(n-1) u[0] + (1 - a) Σ a^(n-1-k) u[k], from k = 1 on.
        """
        plant = self.plant
        model = plant.model
        lags = {i: plant.actuator_value(self.values, i, "lag", model.actuator_dynprm[i, 0]) for i in plant.filters}
        longest = max(lag.max() for lag in lags.values())
        past = self._past(min(_FILTER_MEMORY * longest, _LONGEST_FILTER_MEMORY)).ctrl
        steps = past.shape[1]

        states = {}
        for i, lag in lags.items():
            is_exact = model.actuator_dyntype[i] == mujoco.mjtDyn.mjDYN_FILTEREXACT
            pole = Lag(np, {"lag": lag, "lag_is_exact": is_exact, "lag_is_late": False}, self.dt).pole[:, None]
            ages = np.arange(steps)[::-1]
            weights = pole**ages
            weights[:, 1:] *= 1 - pole
            commands = plant.clipped(i, past[..., model.actuator_ctrladr[i]])
            states[plant.filters[i]] = np.sum(weights * commands, axis=1)
        return states

    @property
    def _grid(self) -> Array:
        return (np.arange(self.steps + 1) - self.lead_in) * self.dt

    def _inputs(self) -> dict[str, Array]:
        names = sorted(name for name in self.commands.names if name.startswith(EXTRA_INPUT))
        if not names:
            return {}
        no_delays = np.zeros((1, len(self.commands), len(names)))
        table = self._per_simulation(self.commands.table(names, no_delays, self._grid, step_values))
        return {name: table[..., column] for column, name in enumerate(names)}

    def _pd_gains(self, motors: list[Channel], delays: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """The tables of kp and kd; and those gains that were logged, as `Controls.pd_gains` has them."""
        owners = [motor.owner for motor in motors]
        stated = np.array([self.plant.source.pd[owner] for owner in owners])
        tables = {}
        logged = {}
        for prop, defaults in zip(("kp", "kd"), stated.T, strict=True):
            tables[prop] = self._actuator_table(owners, prop, defaults)[:, :, None]
            names = [f"{motor.name}.{prop}" for motor in motors]
            if self.commands.names.isdisjoint(names):
                continue
            sent = self.commands.table(names, delays, self._grid, step_values, default=np.nan)
            tables[prop] = np.where(np.isnan(sent), tables[prop], sent)
            for column, owner in enumerate(owners):
                if names[column] in self.commands.names:
                    parameter = ParameterName.of("actuator", self.plant.actuators[owner], prop)
                    logged[str(parameter)] = self._per_simulation(tables[prop][..., column])
        return tables, logged

    def _feedforward(self, motors: list[Channel], delays: Array, targets: Array, gains: dict[str, Array]) -> Array:
        def further_input(suffix: str) -> Array | float:
            names = [f"{motor.name}.{suffix}" for motor in motors]
            if self.commands.names.isdisjoint(names):
                return 0.0
            return self.commands.table(names, delays, self._grid, step_means)

        signals = Signals(command=targets, velocity_command=further_input("vel"), torque_command=further_input("ff"))
        return np.asarray(PdLoop.feedforward(gains, signals))

    def _actuator_table(self, actuators: list[int], prop: str, defaults: Array) -> Array:
        """A property as (candidate or 1, window, actuator)."""
        columns = np.empty((self.size, len(actuators)))
        for column, (actuator, default) in enumerate(zip(actuators, defaults, strict=True)):
            columns[:, column] = self.plant.actuator_value(self.values, actuator, prop, default)
        table = columns.reshape(self.candidates, len(self.commands), len(actuators))
        return table[:1] if (table == table[0]).all() else table

    def _per_simulation(self, table: Array) -> Array:
        every = np.broadcast_to(table, (self.candidates, len(self.commands), *table.shape[2:]))
        return every.reshape(self.size, *table.shape[2:])


def _with_columns(table: Array, columns: list[int], values: Array) -> Array:
    """Both are broadcast along their other axes."""
    if len(columns) == table.shape[-1]:
        return values
    shape = np.broadcast_shapes(table.shape[:-1], values.shape[:-1])
    merged = np.broadcast_to(table, (*shape, table.shape[-1])).copy()
    merged[..., columns] = values
    return merged
