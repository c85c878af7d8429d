"""The simulator: a plant with one parameter set per simulation, stepped under given controls.

Replaying a log and running a policy both come here. MuJoCo takes many steps at a time, unless something must run
between them: the optional effects, or a user's controller.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.model.plugins import Step
from simtrue.names import ParameterName
from simtrue.sim.backend import Simulations
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.chain import Chain
from simtrue.sim.plant import Plant
from simtrue.sim.wiring import Wiring

Controller = Callable[[Step], None]


@dataclass(frozen=True)
class Controls:
    """What reaches the actuators at each step, after its delay. The first three are (simulation, step, control)."""

    ctrl: Array
    """What MuJoCo is given: the command, or under a PD loop the loop's feedforward."""
    command: Array | None = None
    gain: Array | None = None
    """The change in `ctrl` per change in `command`: kp under a PD loop, or else 1. Only effects need these two."""
    pd_gains: dict[str, Array] = field(default_factory=dict)
    """The gains that change from step to step, as (simulation, step), by their parameters' names."""
    inputs: dict[str, Array] = field(default_factory=dict)
    """The `input.*` channels, as (simulation, step). Only a controller needs them."""


class Simulator:
    def __init__(
        self, plant: Plant, values: Values, size: int, dt: float | None = None, controller: Controller | None = None
    ) -> None:
        """Each of the values is (size,). `dt` replaces the plant's timestep."""
        self.plant = plant
        self.dt = dt or plant.dt
        self.simulations = plant.simulations(values, size)
        if self.dt != plant.dt:
            self.simulations.model_field("opt.timestep")[:] = self.dt
        self._values = values
        self._controller = controller
        self._controller_memory: dict[str, Any] = {}
        self._effects = _Effects(plant, plant.effects, self.simulations, values, self.dt) if plant.effects else None
        self._effect_states: tuple[Any, ...] | None = None

    @property
    def failed(self) -> Array:
        return self.simulations.failed

    def set_state(self, state: Array) -> None:
        """From (simulation, qpos + qvel + act)."""
        model = self.plant.model
        parts = np.split(state, [model.nq, model.nq + model.nv], axis=1)
        for name, part in zip(("qpos", "qvel", "act"), parts, strict=True):
            self.simulations.data_field(name)[:] = part

    def continue_from(self, other: Simulator) -> None:
        """Take up the motion of a simulator of the same plant, as when a robot changes in mid-episode."""
        self.simulations.state[:] = other.simulations.state
        self.simulations.failed |= other.failed
        self._controller_memory = other._controller_memory
        self._effect_states = other._effect_states
        if self._effects:
            self.simulations.forward()  # the effects read the motors' torques

    def advance(self, controls: Controls, record: Sequence[str]) -> dict[str, Array]:
        """Each recorded field of `MjData` as (simulation, step, ...), as it is after that step."""
        steps = controls.ctrl.shape[1]
        gain_changes = _steps_with_new_gains(controls.pd_gains)
        one_by_one = bool(self._controller or self._effects)
        edges = range(steps + 1) if one_by_one else sorted({0, steps, *gain_changes})

        pieces = []
        for start, stop in itertools.pairwise(edges):
            if start in gain_changes:
                self._write_pd_gains({name: gain[:, start] for name, gain in controls.pd_gains.items()})
            if one_by_one:
                self._prepare_step(controls, start)
            ctrl = None if one_by_one else controls.ctrl[:, start:stop]
            pieces.append(self.simulations.advance(stop - start, ctrl, record))
        if len(pieces) == 1:
            return pieces[0]
        return {name: np.concatenate([piece[name] for piece in pieces], axis=1) for name in record}

    def _write_pd_gains(self, gains: Values) -> None:
        """An actuator is written whole, so its other parameters go along."""
        actuators = {ParameterName(name).element for name in gains}
        names = map(ParameterName, self._values)
        own = [name for name in names if name.kind == "actuator" and name.element in actuators]
        others: Values = {name: self._values[name] for name in own}
        self.plant.catalogue.write(self.simulations.model_field, {**others, **gains})

    def _prepare_step(self, controls: Controls, step: int) -> None:
        self.simulations.data_field("ctrl")[:] = controls.ctrl[:, step]
        self.simulations.data_field("qfrc_applied")[:] = 0.0
        if self._controller:
            self._run_controller(self._controller, {name: x[:, step] for name, x in controls.inputs.items()})
        if self._effects:
            assert controls.command is not None and controls.gain is not None
            command, gain = controls.command[:, step], controls.gain[:, step]
            self._effect_states = self._effects.apply(self._effect_states, command, gain)

    def _run_controller(self, controller: Controller, inputs: Values) -> None:
        data = self.simulations.data_field
        step = Step(
            dt=self.dt,
            qpos=_read_only(data("qpos")),
            qvel=_read_only(data("qvel")),
            ctrl=data("ctrl"),
            qfrc_applied=data("qfrc_applied"),
            inputs=inputs,
            parameters=self._values,
            memory=self._controller_memory,
        )
        controller(step)
        data("ctrl")[:] = step.ctrl  # it may have replaced the arrays, in place of writing into them
        data("qfrc_applied")[:] = step.qfrc_applied


class _Effects:
    """Reads the effects' signals from the simulations, and writes back what the effects change."""

    def __init__(self, plant: Plant, wiring: Wiring, simulations: Simulations, values: Values, dt: float) -> None:
        model = plant.model
        self._simulations = simulations
        self._chain = Chain(np, wiring.links, values, dt)
        self._addresses = model.jnt_qposadr[wiring.joints]
        self._dofs = model.jnt_dofadr[wiring.joints]
        self._driven = [column for column, actuator in enumerate(wiring.actuators) if actuator is not None]
        self._controls = [model.actuator_ctrladr[actuator] for actuator in wiring.actuators if actuator is not None]
        self._motor_torque = simulations.data_field("qfrc_actuator")
        self._friction = simulations.model_field("dof_frictionloss")
        self._frictionloss = self._friction[:, self._dofs]

    def apply(self, states: tuple[Any, ...] | None, command: Array, gain: Array) -> tuple[Any, ...]:
        """Prepare one step, and return the effects' states after it. Before the first step, there are none."""
        data = self._simulations.data_field
        if states is None:
            self._simulations.forward()  # no step has computed the motors' torques yet
        commands = np.zeros(self._frictionloss.shape)
        commands[:, self._driven] = command[:, self._controls]
        before = Signals(
            command=commands,
            position=data("qpos")[:, self._addresses],
            velocity=data("qvel")[:, self._dofs],
            torque=self._motor_torque[:, self._dofs],
            friction=self._frictionloss,
        )
        states, after = self._chain.step(self._chain.initial_state(before) if states is None else states, before)
        command_change = (after.command - before.command)[:, self._driven]
        data("ctrl")[:, self._controls] += gain[:, self._controls] * command_change
        data("qfrc_applied")[:, self._dofs] += after.torque - before.torque
        self._friction[:, self._dofs] = after.friction
        return states


def _steps_with_new_gains(gains: dict[str, Array]) -> set[int]:
    steps = set()
    for gain in gains.values():
        changes = np.diff(gain, axis=1).any(axis=0)
        steps |= {0, *(np.flatnonzero(changes) + 1).tolist()}
    return steps


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
