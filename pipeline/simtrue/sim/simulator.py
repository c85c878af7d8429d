"""The simulator: a plant with one parameter set per simulation, stepped under given controls.

Logs are replayed here, unless compiled code can do it. MuJoCo takes many steps at a time, unless something must run
between them: the optional effects, or a user's controller.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simtrue import mujoco_warnings
from simtrue.arrays import Array, Values
from simtrue.model.channels import BATTERY
from simtrue.model.plugins import Step
from simtrue.names import ParameterName
from simtrue.sim.backend import Simulations
from simtrue.sim.batch_effects import BatchEffects
from simtrue.sim.batch_off_joint import BatchOffJoint
from simtrue.sim.drive_starts import Sent
from simtrue.sim.plant import Plant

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
    """The `input.*` channels, as (simulation, step). Only a controller needs them, and rotors `input.battery`."""
    torque_on: Array | None = None
    due: Array | None = None
    """These two are (simulation, step, control), as in `Signals`. They are None unless some effect reads them."""

    def at(self, step: int) -> Sent:
        """For the effects."""
        tables = (getattr(self, name) for name in Sent._fields)
        return Sent(*(None if table is None else table[:, step] for table in tables))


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
        self.values = values
        self._controller = controller
        self._memory: dict[str, Any] = {}
        """The controller's."""
        self._effects = BatchEffects(plant, plant.effects, self.simulations, values, self.dt) if plant.effects else None
        self._off_joint = None
        if plant.off_joint:
            self._off_joint = BatchOffJoint(plant, plant.off_joint, self.simulations, values, self.dt)
        self._hidden: Array | None = None
        self._past: Controls | None = None
        self.random: np.random.Generator | None = None
        """It draws the random torques. Without one there are none."""
        self.load: Array | float = 0.0
        """(simulation, degree of freedom): further forces, which act until they are changed."""

    @property
    def failed(self) -> Array:
        return self.simulations.failed

    def set_state(self, state: Array, past: Controls | None = None) -> None:
        """From (simulation, `Plant.state_fields`). The effects' goals follow from the controls of the `past`."""
        parts = self.plant.split_state(state)
        self._hidden = parts.pop("hidden", None)
        self._past = past
        for name, part in parts.items():
            self.simulations.data_field(name)[:] = part

    def advance(self, controls: Controls, record: Sequence[str]) -> dict[str, Array]:
        """Each recorded field of `MjData`, or `hidden`, as (simulation, step, ...), as it is after that step."""
        steps = controls.ctrl.shape[1]
        gain_changes = steps_with_new_gains(controls.pd_gains)
        if self._controller or self._effects or self._off_joint:
            return self._step_by_step(controls, record, gain_changes)
        self.simulations.data_field("qfrc_applied")[:] = self.load
        pieces = []
        for start, stop in itertools.pairwise(sorted({0, steps, *gain_changes})):
            if start in gain_changes:
                self._write_pd_gains({name: gain[:, start] for name, gain in controls.pd_gains.items()})
            pieces.append(self.simulations.advance(stop - start, controls.ctrl[:, start:stop], record))
        if len(pieces) == 1:
            return pieces[0]
        return {name: np.concatenate([piece[name] for piece in pieces], axis=1) for name in record}

    def started_effects(self, controls: Controls) -> BatchEffects:
        """Ready for the first step of these controls."""
        assert self._effects
        past = map(self._past.at, range(self._past.ctrl.shape[1])) if self._past else ()
        self._effects.start(past, controls.at(0), self._hidden)
        return self._effects

    @mujoco_warnings.silenced()
    def _step_by_step(self, controls: Controls, record: Sequence[str], gain_changes: set[int]) -> dict[str, Array]:
        simulations = self.simulations
        effects = self._effects
        steps = controls.ctrl.shape[1]
        live = {name: simulations.data_field(name) for name in record if name != "hidden"}
        recorded = {name: np.empty((len(x), steps, *x.shape[1:]), x.dtype) for name, x in live.items()}
        if "hidden" in record:
            recorded["hidden"] = np.empty((simulations.size, steps, self.plant.state_fields["hidden"]))
        ctrl = simulations.data_field("ctrl")
        applied = simulations.data_field("qfrc_applied")
        battery = controls.inputs.get(BATTERY)

        with np.errstate(all="ignore"):  # a simulation that diverges is marked as failed
            for step in range(steps):
                if step in gain_changes:
                    self._write_pd_gains({name: gain[:, step] for name, gain in controls.pd_gains.items()})
                if effects and effects.state is None:
                    self.started_effects(controls)
                ctrl[:] = controls.ctrl[:, step]
                applied[:] = self.load
                if self._controller:
                    inputs = {name: table[:, step] for name, table in controls.inputs.items()}
                    run_controller(self._controller, simulations, self.dt, inputs, self.values, self._memory)
                if effects:
                    effects.apply(controls.at(step), self.random)
                if self._off_joint:
                    self._off_joint.apply(0.0 if battery is None else battery[:, step, None], self.random)
                simulations.step()
                if self._off_joint:
                    self._off_joint.finish()
                for name, field_ in live.items():
                    recorded[name][:, step] = field_
                if effects:
                    effects.observe({name: array[:, step] for name, array in recorded.items()})
        return recorded

    def _write_pd_gains(self, gains: Values) -> None:
        """An actuator is written whole, so its other parameters go along."""
        actuators = {ParameterName(name).element for name in gains}
        names = map(ParameterName, self.values)
        own = [name for name in names if name.kind == "actuator" and name.element in actuators]
        others: Values = {name: self.values[name] for name in own}
        self.plant.catalogue.write(self.simulations.model_field, {**others, **gains})
        if self._effects:
            self._effects.set_values({**self.values, **gains})


def run_controller(
    controller: Controller,
    simulations: Simulations,
    dt: float,
    inputs: Values,
    parameters: Values,
    memory: dict[str, Any],
) -> None:
    """Let a user's plug-in set `ctrl` and `qfrc_applied`, for one step."""
    data = simulations.data_field
    step = Step(
        dt=dt,
        qpos=_read_only(data("qpos")),
        qvel=_read_only(data("qvel")),
        ctrl=data("ctrl"),
        qfrc_applied=data("qfrc_applied"),
        inputs=inputs,
        parameters=parameters,
        memory=memory,
    )
    controller(step)
    data("ctrl")[:] = step.ctrl  # it may have replaced the arrays, in place of writing into them
    data("qfrc_applied")[:] = step.qfrc_applied


def steps_with_new_gains(gains: dict[str, Array]) -> set[int]:
    steps = set()
    for gain in gains.values():
        changes = np.diff(gain, axis=1).any(axis=0)
        steps |= {0, *(np.flatnonzero(changes) + 1).tolist()}
    return steps


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
