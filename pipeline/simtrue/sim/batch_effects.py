"""The optional effects in a batch of simulations: their inputs from it, and their outputs into it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.sim import drive_starts
from simtrue.sim.backend import Simulations
from simtrue.sim.drive_starts import Sent
from simtrue.sim.drives import PASSIVE, Drives, DriveState, Inputs, Outputs, Wiring
from simtrue.sim.effects.base import Tensor
from simtrue.sim.plant import Plant


class Taps:
    """Where a wiring's joints and commands are in the model."""

    def __init__(self, plant: Plant, wiring: Wiring) -> None:
        self.addresses = _as_slice(plant.model.jnt_qposadr[wiring.joints])
        self.dofs = _as_slice(plant.model.jnt_dofadr[wiring.joints])
        self._controls = _as_slice(np.array(wiring.controls))
        self._in_loop = np.array([plant.source.sole_actuators.get(joint) in plant.source.pd for joint in wiring.joints])
        self._has_loops = bool(self._in_loop.any())

    def inputs(self, xp: Any, ctrl: Tensor, sent: Sent, position: Tensor, velocity: Tensor) -> Inputs:
        """From `ctrl`, which a controller may have changed. Under a PD loop, that is kp × target and a rest."""
        own = ctrl[:, self._controls] if ctrl.shape[1] else 0 * position
        torque_on = 1.0 if sent.torque_on is None else sent.torque_on[:, self._controls]
        due = None if sent.due is None else sent.due[:, self._controls]
        inputs = Inputs(own, position, velocity, torque_on=torque_on, due=due)
        if not self._has_loops:
            return inputs
        target = sent.command[:, self._controls]
        feedforward = self._in_loop * (own - sent.gain[:, self._controls] * target)
        return inputs._replace(command=xp.where(self._in_loop, target, own), feedforward=feedforward)


class BatchEffects:
    def __init__(self, plant: Plant, wiring: Wiring, simulations: Simulations, values: Values, dt: float) -> None:
        model = plant.model
        self._wiring = wiring
        self._simulations = simulations
        self._dt = dt
        self._taps = Taps(plant, wiring)
        self._addresses, self._dofs = self._taps.addresses, self._taps.dofs
        self._qpos = simulations.data_field("qpos")
        self._qvel = simulations.data_field("qvel")
        self._ctrl = simulations.data_field("ctrl") if model.nu else np.zeros((simulations.size, 1))
        self._applied = simulations.data_field("qfrc_applied")
        self._last_torque = simulations.data_field("qfrc_actuator") if any(wiring.motors["is_opaque"]) else None

        actuators = [plant.source.sole_actuators.get(joint) for joint in wiring.joints]
        self._driven = [column for column, i in enumerate(actuators) if i is not None]
        self._outputs_of = [model.actuator_outadr[i] for i in actuators if i is not None]
        self._gears = np.array(wiring.motors["gear"], float)
        self._hidden = wiring.hidden
        self._fields = {prop: simulations.model_field(f"dof_{prop}") for prop in PASSIVE}
        self.passive = {prop: field[:, self._dofs].copy() for prop, field in self._fields.items()}
        self.set_values(values)
        self.state: DriveState | None = None
        self._outputs: Outputs | None = None

    def set_values(self, values: Values) -> None:
        self._drives = Drives(np, self._wiring, values, self._dt)
        self._drives.passive = self.passive  # a plug-in may have changed them

    def start(self, past: Iterable[Sent], first: Sent, hidden: Array | None = None) -> None:
        """Before the first step.

        With a past, a goal starts out at the oldest command. With `hidden`, the joints' state is what the encoders
        read, and the links are moved to match.
        """
        self._ctrl[:] = first.ctrl if first.ctrl.shape[1] else 0.0
        if self._last_torque is not None:
            self._simulations.forward()  # no step has computed the motors' torques yet
        drives = self._drives
        early = None
        for sent in past:
            inputs = self._inputs(sent.ctrl, sent)
            if early is None:
                early = drive_starts.at_the_command(drives, inputs)
            early = drives.follow(early, inputs)
        present = self._inputs(self._ctrl, first)
        self.state = drive_starts.after(drives, early, present)
        if hidden is not None and self._hidden:
            self.state, *motion = drive_starts.with_hidden(drives, self._hidden, self.state, hidden, present)
            self._qpos[:, self._addresses], self._qvel[:, self._dofs] = motion

    def apply(self, sent: Sent, random: np.random.Generator | None) -> None:
        """Prepare one step, whose `ctrl` has been set. `random` draws any random torques."""
        assert self.state is not None
        inputs = self._inputs(self._ctrl, sent)
        if random and self._wiring.is_random:
            inputs = inputs._replace(noise=random.standard_normal(inputs.position.shape))
        self.state, self._outputs = self._drives.step(self.state, inputs)
        self._applied[:, self._dofs] += self._outputs.applied
        for prop, field in self._fields.items():
            value = getattr(self._outputs, prop)
            if value is not self.passive[prop]:
                field[:, self._dofs] = value

    def observe(self, recorded: dict[str, Array]) -> None:
        """Turn MuJoCo's fields, as (simulation, entry), into what the robot's sensors would show, and add `hidden`."""
        assert self.state is not None
        if "actuator_force" in recorded and self._outputs:
            change = (self._outputs.torque - self._outputs.plain_torque) / self._gears
            recorded["actuator_force"][:, self._outputs_of] += change[:, self._driven]
        if not self._hidden:
            return
        state, position, velocity = self._drives.read(self.state, *self._motion())
        if "qpos" in recorded:
            recorded["qpos"][:, self._addresses] = position
        if "qvel" in recorded:
            recorded["qvel"][:, self._dofs] = velocity
        if "hidden" in recorded:
            for place, (k, entry, column) in enumerate(self._hidden):
                recorded["hidden"][:, place] = state.torque_effects[k][entry][:, column]

    def _motion(self) -> tuple[Array, Array]:
        """Copies, since an effect may keep them as its state."""
        return self._qpos[:, self._addresses].copy(), self._qvel[:, self._dofs].copy()

    def _inputs(self, ctrl: Array, sent: Sent) -> Inputs:
        inputs = self._taps.inputs(np, ctrl, sent, *self._motion())
        return inputs if self._last_torque is None else inputs._replace(last_torque=self._last_torque[:, self._dofs])


def _as_slice(indices: Array) -> Array | slice:
    """A slice is several times faster to read and to write."""
    if (np.diff(indices) == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices
