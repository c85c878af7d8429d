"""All that lies between a policy's command and the joints, for a simulator that runs the user's own model.

    command → delay → lag → on-board PD loop → `ctrl`,        and beside it `Drives`, for the optional effects

It is pure, like an effect, so the twin, `Dynamics`, the wrapper and the exports all run this one source. A fit's plant
has its PD loops built into the model instead, where MuJoCo may integrate their kd implicitly. Here the same is had by
adding kd to the joint's damping, and kd v to its applied force.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from simtrue.model.catalogue.writing import Element
from simtrue.sim.drives import CommandFilter, Drives, DriveState, Inputs, Outputs, Wiring
from simtrue.sim.effects.base import Signals, Tensor, between
from simtrue.sim.effects.chain import Draws, Setting
from simtrue.sim.effects.delay import Delay
from simtrue.sim.effects.pd_loop import PdLoop


class Layout(NamedTuple):
    """One robot's actuation. A control is an entry of its `ctrl`."""

    controls: list[tuple[Element, int]]
    """The actuator of each, and which of its inputs it is."""
    settings: dict[str, list[Setting]]
    """Per control."""
    joints: list[Element]
    """Those of the `wiring`, and then the other servos'."""
    columns: list[int]
    """Per control, its place among the `joints`; 0 if it has none."""
    wiring: Wiring | None
    defaults: dict[str, float]
    """For the names in the settings that a draw may lack."""
    longest_delay: float

    @property
    def is_random(self) -> bool:
        """Whether each step needs standard normal draws, one per wired joint."""
        return self.wiring is not None and self.wiring.is_random


class ActuationState(NamedTuple):
    history: Tensor
    filtered: Tensor
    """These two hold the commands, and beside them what the PD loops add to kp × target."""
    drives: DriveState | None


class Actions(NamedTuple):
    """What to set for one physics step."""

    ctrl: Tensor
    """(simulation, control). It has its lag, so a filter's `act` is set to it too, which idles that filter."""
    applied: Tensor
    """(simulation, joint of the wiring), for `qfrc_applied`; None without a wiring."""
    fields: dict[str, Tensor]
    """Likewise, the model's `dof_` fields that change."""


class Actuation:
    def __init__(self, xp: Any, layout: Layout, values: Mapping[str, Tensor], dt: float, implicit: bool) -> None:
        """Each of `values` is (simulation,). `implicit` says whether kd is to be integrated so."""
        self._xp = xp
        self._dt = dt
        self._columns = np.array(layout.columns, int)
        self._has_loops = any(layout.settings["is_loop"])
        self._p = Draws(xp, values, layout.defaults).tables(layout.settings)
        self._p_of_both = {key: xp.concatenate([table, table], 1) for key, table in self._p.items()}
        self._delay = Delay(layout.longest_delay)
        self._filter = CommandFilter(xp, self._p_of_both, dt)
        self.drives = None
        if layout.wiring:
            self.drives = Drives(xp, layout.wiring, values, dt)
            self._wired = len(layout.wiring.joints)
            self._controls = np.array(layout.wiring.controls, int)
            self._is_implicit = implicit and self._has_loops

    def still(self, position: Tensor) -> Tensor:
        """The command under which servos stay where they are, and motors idle."""
        holding = self._p["holding"]
        return holding * position[:, self._columns] if position.shape[1] else holding

    def initial_state(self, command: Tensor, position: Tensor, velocity: Tensor) -> ActuationState:
        """As if the command had stood for a long time. `position` and `velocity` are (simulation, joint)."""
        sent = self._sent(command, 0.0)
        history = self._delay.initial_state(self._xp, {}, Signals(command=sent), self._dt)
        if self.drives is None:
            return ActuationState(history, sent, None)
        inputs = self._inputs(sent[:, : command.shape[1]], 0 * command, position, velocity, 0.0)
        return ActuationState(history, sent, self.drives.initial_state(inputs))

    def step(
        self,
        state: ActuationState,
        command: Tensor,
        position: Tensor,
        velocity: Tensor,
        last_torque: Tensor = 0.0,
        feedforward: Tensor = 0.0,
        lateness: Tensor = 0.0,
        noise: Tensor = 0.0,
    ) -> tuple[ActuationState, Actions]:
        """`last_torque` and `noise` are per wired joint, and `feedforward` per control. `lateness` is jitter."""
        delay = {"delay": self._p_of_both["delay"] + lateness}
        sent = Signals(command=self._sent(command, feedforward))
        history, late = self._delay.step(self._xp, delay, state.history, sent, self._dt)
        filtered, acting = self._filter.step(state.filtered, late.command)
        command, feedforward = acting[:, : command.shape[1]], acting[:, command.shape[1] :]

        ctrl = self._closed(command, feedforward, position, velocity) if self._has_loops else command
        if self.drives is None or state.drives is None:
            return ActuationState(history, filtered, None), Actions(ctrl, None, {})
        inputs = self._inputs(command, feedforward, position, velocity, last_torque)._replace(noise=noise)
        drive_state, outputs = self.drives.step(state.drives, inputs)
        return ActuationState(history, filtered, drive_state), self._actions(self.drives, ctrl, inputs, outputs)

    def feedforward(self, velocity_command: Tensor, torque_command: Tensor) -> Tensor:
        """From a PD loop's further inputs."""
        signals = Signals(command=0.0, velocity_command=velocity_command, torque_command=torque_command)
        return self._p["is_loop"] * PdLoop.feedforward(self._p, signals)

    def misreading(self, state: ActuationState, position: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
        """(simulation, joint): what the encoders read, less the joints' own position and velocity."""
        if self.drives is None or state.drives is None:
            return 0 * position, 0 * velocity
        own = position[:, : self._wired], velocity[:, : self._wired]
        _, *read = self.drives.read(state.drives, *own)
        others = 0 * position[:, self._wired :]
        twist, rate = (self._xp.concatenate([seen - true, others], 1) for seen, true in zip(read, own, strict=True))
        return twist, rate

    def _sent(self, command: Tensor, feedforward: Tensor) -> Tensor:
        clipped = between(self._xp, command, self._p["least_command"], self._p["most_command"])
        return self._xp.concatenate([clipped, self._xp.zeros_like(clipped) + feedforward], 1)

    def _closed(self, command: Tensor, feedforward: Tensor, position: Tensor, velocity: Tensor) -> Tensor:
        motion = position[:, self._columns], velocity[:, self._columns]
        at_motor = Signals(command, *motion, torque_command=feedforward)
        _, closed = PdLoop().step(self._xp, self._p, None, at_motor, self._dt)
        return self._xp.where(self._p["is_loop"] > 0, closed.command / self._p["gear"], command)

    def _inputs(
        self, command: Tensor, feedforward: Tensor, position: Tensor, velocity: Tensor, last_torque: Tensor
    ) -> Inputs:
        position, velocity = position[:, : self._wired], velocity[:, : self._wired]
        if not command.shape[1]:
            return Inputs(0 * position, position, velocity, last_torque)
        return Inputs(command[:, self._controls], position, velocity, last_torque, feedforward[:, self._controls])

    def _actions(self, drives: Drives, ctrl: Tensor, inputs: Inputs, outputs: Outputs) -> Actions:
        if self._is_implicit:
            law = drives.law
            is_free = (outputs.plain_torque > law.low) & (outputs.plain_torque < law.high)
            kd = law.kd * self._p["is_loop"][:, self._controls] * is_free
            outputs = outputs._replace(applied=outputs.applied + kd * inputs.velocity, damping=outputs.damping + kd)
        changed = (prop for prop, passive in drives.passive.items() if getattr(outputs, prop) is not passive)
        return Actions(ctrl, outputs.applied, {f"dof_{prop}": getattr(outputs, prop) for prop in changed})
