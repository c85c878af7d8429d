"""Logged commands as one value per physics step."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.identify.windows import Pack
from simtrue.logs.data import Series
from simtrue.model.channels import EXTRA_INPUT


def step_means(command: Series, edges: Array) -> Array:
    """The mean of the held command between neighbouring `edges`: exact on the grid, and continuous in a delay."""
    low, high = edges.min(), edges.max()
    first, last = command.time.searchsorted([low, high], side="right")
    knots = np.concatenate([[low], command.time[first:last], [high]]) - low
    held = command.values[first - 1 : last] if first else np.concatenate([command.values[:1], command.values[:last]])
    area = np.zeros(len(knots))
    np.cumsum(held * (knots[1:] - knots[:-1]), out=area[1:])
    since = edges - low
    total = np.interp(since, knots, area)
    return np.asarray((total[..., 1:] - total[..., :-1]) / (since[..., 1:] - since[..., :-1]))


def held_values(command: Series, edges: Array) -> Array:
    """The value in the middle of each step, for gains and flags, which must not be blended."""
    middle = (edges[..., 1:] + edges[..., :-1]) / 2
    return command.values[np.maximum(np.searchsorted(command.time, middle, side="right") - 1, 0)]


@dataclass(frozen=True)
class Schedule:
    """The commands of a pack's windows, for `size` candidates, over `steps` steps that begin `before` the start."""

    pack: Pack
    values: Values
    size: int
    dt: float
    steps: int
    before: int = 0

    def control(self) -> tuple[Array, dict[str, Array]]:
        """`ctrl` as (simulation, step, control), and the PD gains that come from the logs as (simulation, step)."""
        plant = self.pack.plant
        control = np.empty((self.size, len(self.pack.windows), self.steps, plant.model.nu))
        gains: dict[str, Array] = {}
        shared, own = np.zeros(control.shape[1:]), []
        for channel in plant.source.channels.values():
            if channel.field == "ctrl":
                command = self._command(channel.name, channel.owner, gains)
                shared[..., channel.index] = command[0]
                own += [
                    (k, channel.index, command[k]) for k in range(1, len(command)) if (command[k] != command[0]).any()
                ]
        control[:] = shared
        for k, index, command in own:
            control[k, ..., index] = command
        return self._flat(control), {name: self._flat(gain) for name, gain in gains.items()}

    def inputs(self) -> dict[str, Array]:
        names = dict.fromkeys(
            name for w in self.pack.windows for name in w.segment.commands if name.startswith(EXTRA_INPUT)
        )
        return {name: self._flat(self._logged(name, np.zeros(1), 0.0, blend=False)) for name in names}

    def filter_states(self, act: Array) -> None:
        """Set each command filter's state in `act`, from the commands that came before the start."""
        plant = self.pack.plant
        model = plant.model
        lags = {i: plant.value(self.values, i, "lag", model.actuator_dynprm[i, 0]) for i in plant.filters}
        steps = int(min(14 * max(lag.max() for lag in lags.values()), 2.0) / self.dt) + 1
        past, _ = Schedule(self.pack, self.values, self.size, self.dt, steps, self.before + steps).control()
        for i, lag in lags.items():
            ratio = self.dt / np.maximum(lag, 1e-9)
            keep = (
                np.exp(-ratio)
                if model.actuator_dyntype[i] == mujoco.mjtDyn.mjDYN_FILTEREXACT
                else np.maximum(1 - ratio, 0)
            )
            weights = keep[:, None] ** np.arange(steps)[::-1]
            weights[:, 1:] *= 1 - keep[:, None]
            address = model.actuator_ctrladr[i]
            command = past[..., address]
            if model.actuator_ctrllimited[address]:
                command = np.clip(command, *model.actuator_ctrlrange[address])
            act[:, model.actuator_actadr[i] + model.actuator_actnum[i] - 1] = np.sum(weights * command, axis=1)

    def _flat(self, array: Array) -> Array:
        shape = (self.size, len(self.pack.windows), *array.shape[2:])
        return np.broadcast_to(array, shape).reshape(shape[0] * shape[1], *shape[2:])

    def _command(self, name: str, actuator: int, gains: dict[str, Array]) -> Array:
        plant = self.pack.plant
        delay = plant.value(self.values, actuator, "delay", plant.delays[actuator])
        target = self._logged(name, delay, 0.0)
        if actuator not in plant.source.pd:
            return target
        gain = {}
        for prop, stated in zip(("kp", "kd"), plant.source.pd[actuator], strict=True):
            gain[prop] = self._per_candidate(plant.value(self.values, actuator, prop, stated))[..., None]
            if any(f"{name}.{prop}" in window.segment.commands for window in self.pack.windows):
                logged = self._logged(f"{name}.{prop}", delay, np.nan, blend=False)
                gain[prop] = np.where(np.isnan(logged), gain[prop], logged)
                gains[f"actuator.{plant.actuators[actuator]}.{prop}"] = gain[prop]
        velocity, feedforward = (self._logged(f"{name}.{extra}", delay, 0.0) for extra in ("vel", "ff"))
        return np.asarray(gain["kp"] * target + gain["kd"] * velocity + feedforward)

    def _per_candidate(self, column: Array) -> Array:
        """A flat column as (candidate, window), with one row only if all candidates agree."""
        if len(column) == 1:
            return np.full((1, len(self.pack.windows)), column[0])
        table = np.broadcast_to(column, self.size * len(self.pack.windows)).reshape(self.size, -1)
        return table[:1] if (table == table[0]).all() else table

    def _logged(self, name: str, delay: Array, default: float, blend: bool = True) -> Array:
        """(candidate or 1, window, step)."""
        delays, windows = self._per_candidate(delay), self.pack.windows
        key, stamp = (name, self.dt), delays.tobytes() + bytes(f"{self.steps} {self.before}", "ascii")
        if self.pack.commands.get(key, (b"",))[0] == stamp:
            return self.pack.commands[key][1]
        distinct, which = np.unique(delays, axis=0, return_inverse=True) if len(delays) > 1 else (delays, slice(None))
        found = np.full((len(distinct), len(windows), self.steps), default)
        grid = (np.arange(self.steps + 1) - self.before) * self.dt
        for w, window in enumerate(windows):
            if command := window.segment.commands.get(name):
                found[:, w] = (step_means if blend else held_values)(
                    command, window.start + grid - distinct[:, w, None]
                )
        if len(delays) == 1 and not self.before and self.pack.keeps_commands:
            self.pack.commands[key] = stamp, found
        return found[which]
