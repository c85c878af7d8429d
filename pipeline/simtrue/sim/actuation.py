"""All that lies between a policy's command and the joints, for a simulator that runs the user's own model.

    command → delay → limits → lag → on-board PD loop → `ctrl`,    and beside it `Drives`, for the optional effects

`OffJoint` then reshapes the `ctrl` of actuators on a site or a tendon, and loads the free bodies.

It is pure, like an effect, so the twin, `Dynamics`, the wrapper, `evaluate` and the exports all run this one source.
A fit's plant has its PD loops built into the model instead, where MuJoCo may integrate their kd implicitly. Here the
same is had by adding kd to the joint's damping, and kd v to its applied force.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from simtrue.model.catalogue.writing import Element
from simtrue.sim.drives import Drives, DriveState, Inputs, Outputs, Wiring
from simtrue.sim.effects.base import Signals, Tensor, between
from simtrue.sim.effects.chain import Draws, Setting
from simtrue.sim.effects.delay import Delay
from simtrue.sim.effects.lag import Lag
from simtrue.sim.effects.pd_loop import PdLoop
from simtrue.sim.off_joint import OffJoint, OffJointInputs, OffJointState, OffJointWiring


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
    off_joint: OffJointWiring | None = None

    @property
    def is_random(self) -> bool:
        """Whether each step needs standard normal draws, one per wired joint."""
        return self.wiring is not None and self.wiring.is_random


class ActuationState(NamedTuple):
    history: Tensor
    """The delay's: the commands, and beside them the feedforward, which is what the PD loops add to kp × target."""
    command: Tensor
    feedforward: Tensor
    """These two are the lag's."""
    drives: DriveState | None
    off_joint: OffJointState | None = None


class Actions(NamedTuple):
    """What to set for one physics step."""

    ctrl: Tensor
    """(simulation, control). It has its lag, so a filter's `act` is set to it too, which idles that filter."""
    applied: Tensor
    """(simulation, joint of the wiring), for `qfrc_applied`; None without a wiring."""
    fields: dict[str, Tensor]
    """Likewise, the model's `dof_` fields that change."""
    body_load: Tensor = None
    """(simulation, 6, free body with effects), for `qfrc_applied`; None without any."""


class Actuation:
    def __init__(self, xp: Any, layout: Layout, values: Mapping[str, Tensor], dt: float, implicit: bool) -> None:
        """Each of `values` is (simulation,). `implicit` says whether kd is to be integrated so."""
        self._xp = xp
        self._dt = dt
        self._columns = np.array(layout.columns, int)
        self._has_loops = any(layout.settings["is_loop"])
        self._p = Draws(xp, values, layout.defaults).tables(layout.settings)
        self.delays = self.packet(self._p["delay"], self._p["delay"])
        self._delay = Delay(layout.longest_delay)
        self._lag = Lag(xp, self._p, dt)
        lags = [*layout.settings["lag"], *layout.settings["lag_is_late"]]
        self._has_lag = any(lag in values or layout.defaults.get(str(lag), lag) for lag in lags)
        self.drives = None
        if layout.wiring:
            self.drives = Drives(xp, layout.wiring, values, dt)
            self._wired = len(layout.wiring.joints)
            self._controls = np.array(layout.wiring.controls, int)
            self._is_implicit = implicit and self._has_loops
        self._off_joint = None
        if layout.off_joint:
            self._off_joint = OffJoint(xp, layout.off_joint, values, dt)
            shaped = layout.off_joint.controls
            controls = len(layout.controls)
            self._shaped = np.array(shaped, int)
            self._merged = np.arange(controls)
            """For each control, its place in the row of all the controls and then the shaped ones."""
            self._merged[self._shaped] = controls + np.arange(len(shaped))

    def still(self, position: Tensor) -> Tensor:
        """The command under which servos stay where they are, and motors idle."""
        holding = self._p["holding"]
        return holding * position[:, self._columns] if position.shape[1] else holding

    def initial_state(
        self, command: Tensor, position: Tensor, velocity: Tensor, off_joint: OffJointInputs | None = None
    ) -> ActuationState:
        """As if the command had stood for a long time. `position` and `velocity` are (simulation, joint)."""
        feedforward = self._xp.zeros_like(command)
        sent = Signals(command=self.packet(command, feedforward))
        history = self._delay.initial_state(self._xp, {}, sent, self._dt)
        command = self._limited(command)
        drive_state = None
        if self.drives:
            drive_state = self.drives.initial_state(self._inputs(command, feedforward, position, velocity, 0.0))
        off_joint_state = None
        if self._off_joint:
            assert off_joint
            off_joint_state = self._off_joint.initial_state(command[:, self._shaped], off_joint)
        return ActuationState(history, command, feedforward, drive_state, off_joint_state)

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
        controller: Callable[[Tensor], Tensor] | None = None,
        off_joint: OffJointInputs | None = None,
    ) -> tuple[ActuationState, Actions]:
        """`last_torque` and `noise` are per wired joint, and `feedforward` per control. `lateness` adds to the delays.

        A `controller` gets the `ctrl` that has arrived, and returns the one to use. A layout that has `off_joint`
        effects needs their inputs.
        """
        sent = Signals(command=self.packet(command, feedforward))
        history, arrived = self._delay.step(self._xp, {"delay": self.delays + lateness}, state.history, sent, self._dt)
        state = state._replace(history=history)
        return self.after_delay(state, arrived.command, position, velocity, last_torque, noise, controller, off_joint)

    def after_delay(
        self,
        state: ActuationState,
        arrived: Tensor,
        position: Tensor,
        velocity: Tensor,
        last_torque: Tensor,
        noise: Tensor,
        controller: Callable[[Tensor], Tensor] | None = None,
        off_joint: OffJointInputs | None = None,
    ) -> tuple[ActuationState, Actions]:
        """The rest of `step`, for the `packet` that has arrived."""
        controls = len(self._columns)
        command = arrived[:, :controls]
        feedforward = arrived[:, controls:] if self._has_loops else state.feedforward
        if controller:
            command, feedforward = self._controlled(controller, command, feedforward)

        command = self._limited(command)
        lagged_command, lagged_feedforward = state.command, state.feedforward
        if self._has_lag:
            lagged_command, command = self._lag.step(state.command, command)
            lagged_feedforward, feedforward = self._lag.step(state.feedforward, feedforward)
        ctrl = self._closed(command, feedforward, position, velocity) if self._has_loops else command

        drive_state = None
        actions = Actions(ctrl, None, {})
        if self.drives and state.drives:
            inputs = self._inputs(command, feedforward, position, velocity, last_torque)._replace(noise=noise)
            drive_state, outputs = self.drives.step(state.drives, inputs)
            actions = self._actions(self.drives, ctrl, inputs, outputs)
        off_joint_state = None
        if self._off_joint:
            assert off_joint and state.off_joint
            off_joint_state, shaped, load = self._off_joint.step(state.off_joint, ctrl[:, self._shaped], off_joint)
            actions = actions._replace(ctrl=self._xp.concatenate([ctrl, shaped], 1)[:, self._merged], body_load=load)
        return ActuationState(state.history, lagged_command, lagged_feedforward, drive_state, off_joint_state), actions

    def feedforward(self, velocity_command: Tensor, torque_command: Tensor) -> Tensor:
        """From a PD loop's further inputs."""
        if not self._has_loops:
            return 0.0
        signals = Signals(command=0.0, velocity_command=velocity_command, torque_command=torque_command)
        return self._p["is_loop"] * PdLoop.feedforward(self._p, signals)

    def misreading(self, state: ActuationState, position: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
        """(simulation, joint): what the encoders read, less the joints' own position and velocity."""
        if self.drives is None or state.drives is None:
            return 0 * position, 0 * velocity
        wired_position = position[:, : self._wired]
        wired_velocity = velocity[:, : self._wired]
        _, reading, reading_velocity = self.drives.read(state.drives, wired_position, wired_velocity)
        others = 0 * position[:, self._wired :]
        twist = self._xp.concatenate([reading - wired_position, others], 1)
        rate = self._xp.concatenate([reading_velocity - wired_velocity, others], 1)
        return twist, rate

    def packet(self, command: Tensor, feedforward: Tensor) -> Tensor:
        """All that is delayed, side by side."""
        if not self._has_loops:
            return command
        return self._xp.concatenate([command, self._xp.zeros_like(command) + feedforward], 1)

    def _limited(self, command: Tensor) -> Tensor:
        return between(self._xp, command, self._p["least_command"], self._p["most_command"])

    def _controlled(
        self, controller: Callable[[Tensor], Tensor], command: Tensor, feedforward: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Under a PD loop the controller's `ctrl` is kp × target + feedforward, as in a fit. The target stays."""
        is_loop = self._p["is_loop"] > 0
        from_target = self._p["kp"] * command
        ctrl = controller(self._xp.where(is_loop, from_target + feedforward, command))
        return self._xp.where(is_loop, command, ctrl), is_loop * (ctrl - from_target)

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
        changed_fields = {}
        for prop, passive in drives.passive.items():
            if getattr(outputs, prop) is not passive:
                changed_fields[f"dof_{prop}"] = getattr(outputs, prop)
        return Actions(ctrl, outputs.applied, changed_fields)
