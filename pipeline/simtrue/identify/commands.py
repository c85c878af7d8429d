"""What each simulation of a pack is sent at each step: controls, PD gains and a plug-in's inputs."""

from __future__ import annotations

from dataclasses import dataclass

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.identify import held
from simtrue.identify.windows import Pack
from simtrue.model.channels import EXTRA_INPUT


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
        channels = sorted((c for c in plant.source.channels.values() if c.field == "ctrl"), key=lambda c: c.index)
        names, owners = [c.name for c in channels], [c.owner for c in channels]
        delays = self._stated(owners, "delay", plant.delays[owners])
        control = self._logged(names, delays, 0.0)
        if not plant.source.pd:
            return self._flat(control), {}
        pd = [k for k, owner in enumerate(owners) if owner in plant.source.pd]
        torques, gains = self._pd([names[k] for k in pd], [owners[k] for k in pd], delays[..., pd], control[..., pd])
        control = np.broadcast_to(control, (len(torques), *control.shape[1:])).copy()
        control[..., pd] = torques
        return self._flat(control), gains

    def inputs(self) -> dict[str, Array]:
        names = sorted({name for w in self.pack.windows for name in w.segment.commands if name.startswith(EXTRA_INPUT)})
        found = self._flat(self._logged(names, np.zeros((1, len(self.pack.windows), len(names))), 0.0, blend=False))
        return {name: found[..., k] for k, name in enumerate(names)}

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

    def _pd(self, names: list[str], owners: list[int], delays: Array, targets: Array) -> tuple[Array, dict[str, Array]]:
        """The part of the PD loops' torques that does not depend on the state, and the gains that are logged."""
        plant, logged = self.pack.plant, {name for w in self.pack.windows for name in w.segment.commands}
        gain, changing = {}, {}
        for side, prop in enumerate(("kp", "kd")):
            gain[prop] = self._stated(owners, prop, np.array([plant.source.pd[i][side] for i in owners]))[:, :, None]
            if own := [k for k, name in enumerate(names) if f"{name}.{prop}" in logged]:
                sent = self._logged([f"{name}.{prop}" for name in names], delays, np.nan, blend=False)
                gain[prop] = np.where(np.isnan(sent), gain[prop], sent)
                for k in own:
                    changing[f"actuator.{plant.actuators[owners[k]]}.{prop}"] = self._flat(gain[prop][..., k])
        torques = gain["kp"] * targets
        for extra, factor in (("vel", gain["kd"]), ("ff", 1.0)):
            if logged.intersection(own_names := [f"{name}.{extra}" for name in names]):
                torques = torques + factor * self._logged(own_names, delays, 0.0)
        return torques, changing

    def _stated(self, actuators: list[int], prop: str, defaults: Array) -> Array:
        """A property as (candidate, window, actuator), with one row only if all candidates agree."""
        found = np.empty((self.size * len(self.pack.windows), len(actuators)))
        for k, (actuator, default) in enumerate(zip(actuators, defaults, strict=True)):
            found[:, k] = self.pack.plant.value(self.values, actuator, prop, default)
        table = found.reshape(self.size, len(self.pack.windows), len(actuators))
        return table[:1] if (table == table[0]).all() else table

    def _logged(self, names: list[str], delays: Array, default: float, blend: bool = True) -> Array:
        grid = (np.arange(self.steps + 1) - self.before) * self.dt
        return held.table(self.pack, tuple(names), delays, grid, default, blend)
