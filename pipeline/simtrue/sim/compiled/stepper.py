"""A `Stepper` whose work between two physics steps is one call of machine code.

NumPy takes 0.1 to 0.4 ms for that work however few the simulations are, which is many times MuJoCo's own step. So all
that follows the delay is recorded from its one source, `Actuation.after_delay`, and compiled for the whole robot.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simtrue.arrays import Array
from simtrue.sim.actuation import Actions, Actuation, ActuationState, Layout
from simtrue.sim.compiled.program import Program
from simtrue.sim.compiled.tensors import XP, as_tensors, each_array, tensor
from simtrue.sim.compiled.unsupported import Unsupported
from simtrue.sim.effects.delay import Delay
from simtrue.sim.stepper import Stepper, integrates_implicitly


@dataclass(frozen=True)
class _Robot:
    """All that a kernel depends on."""

    layout: Layout = field(compare=False)
    described: str
    names: tuple[str, ...]
    dt: float
    implicit: bool


@dataclass(frozen=True)
class _Machine:
    """The code, and the arrays that it has beside MuJoCo's. Each has a row per simulation."""

    run: Callable[[], None]
    names: tuple[str, ...]
    values: Array
    arrived: Array
    noise: Array
    state: ActuationState
    """Without a history. The code overwrites its arrays."""


class CompiledStepper(Stepper):
    _machine: _Machine | None = None
    _is_supported = True

    def start(self, values: Mapping[str, Array], *arguments: Any, **options: Any) -> None:
        super().start(values, *arguments, **options)
        self._values = values
        self._has_new_values = True

    def holding(
        self,
        command: Any,
        steps: int,
        velocity_command: Any = 0.0,
        torque_command: Any = 0.0,
        lateness: Any = 0.0,
        voltage: Any = 0.0,
    ) -> Iterator[None]:
        """As `act`, so many times. Step the physics after each item."""
        command = self._for_all(command)
        machine = self._loaded(command)
        if machine is None or steps < 1:
            for _ in range(steps):
                self.act(command, velocity_command, torque_command, lateness, voltage=voltage)
                yield
            return
        feedforward = self._actuation.feedforward(velocity_command, torque_command)
        arrivals = self._arrivals(self._actuation.packet(command, feedforward), lateness, steps)
        for step in range(steps):
            if step < len(arrivals):
                machine.arrived[:] = arrivals[step]
            if self.random and machine.noise.size:
                machine.noise[:] = self.random.standard_normal(machine.noise.shape)
            machine.run()
            yield

    def _arrivals(self, packet: Array, lateness: Any, steps: int) -> Array:
        """(step, simulation, entry): what leaves the delay, until that is the packet itself. The history moves on."""
        assert self._state is not None
        history = self._state.history
        steps = min(steps, len(history))
        longer = np.concatenate([np.broadcast_to(packet, (steps, *packet.shape)), history])
        self._state = self._state._replace(history=longer[: len(history)])
        by_step = np.moveaxis(sliding_window_view(longer[:-1], len(history), axis=0)[::-1], -1, 0)
        delays = self._actuation.delays + lateness
        return np.asarray(Delay.recall(np, by_step, delays[None], self._model.opt.timestep))

    def _loaded(self, command: Array) -> _Machine | None:
        """With the present values and state. None if this robot cannot be compiled."""
        if self._layout.off_joint or not self._is_supported:
            return None
        if self._state is None or self._fresh.any():
            self._state = self._restarted(command, *self._motion(), None)
        try:
            machine = self._machine = self._machine or self._compiled(self._state)
        except Unsupported:
            self._is_supported = False
            return None
        if self._has_new_values:
            for column, name in enumerate(machine.names):
                machine.values[:, column] = self._values[name]
            self._has_new_values = False
        if self._state.command is not machine.state.command:
            for own, given in zip(_arrays(machine.state), _arrays(self._state._replace(history=None)), strict=True):
                own[:] = given
            self._state = machine.state._replace(history=self._state.history)
        return machine

    def _compiled(self, like: ActuationState) -> _Machine:
        size, layout, places = len(self._fresh), self._layout, self.places
        described = repr(layout._replace(longest_delay=0.0))
        names = tuple(name for name in self._values if repr(str(name)) in described)
        robot = _Robot(layout, described, names, float(self._model.opt.timestep), integrates_implicitly(self._model))

        program = Program()
        arrays = {
            "values": np.zeros((size, len(names))),
            "arrived": np.zeros(like.history.shape[1:]),
            "noise": np.zeros((size, len(places.wired) * layout.is_random)),
        }
        values = program.parameter("values", np.arange(len(names)))
        program.begin("step")

        def kept(array: Array) -> Array:
            if np.shape(array)[:1] != (size,) or array.ndim != 2:
                raise Unsupported("an effect has a state that is not (simulation, joint)")
            return np.array(array, float)

        def read(name: str, entries: Array) -> Array:
            return np.asarray(program.read(name, entries[None]))

        state = each_array(kept, like._replace(history=None))
        named = {id(array): f"state {number}" for number, array in enumerate(_arrays(state))}
        arrays |= {named[id(array)]: array for array in _arrays(state)}
        following, actions = program.call(
            _after_delay,
            values,
            each_array(lambda array: read(named[id(array)], np.arange(array.shape[1])), state),
            read("arrived", np.arange(arrays["arrived"].shape[1])),
            read("qpos", places.qpos),
            read("qvel", places.dofs),
            read("qfrc_actuator", places.wired),
            read("noise", np.arange(arrays["noise"].shape[1])),
            robot=robot,
        )
        for array, slots in zip(_arrays(state), _arrays(following), strict=True):
            program.write(named[id(array)], np.broadcast_to(slots, array[:1].shape))
        program.write("ctrl", actions.ctrl, places.ctrl)
        program.write("act", actions.ctrl[:, places.filtered], places.act)
        program.write("qfrc_applied", actions.applied, places.wired)
        for name, slots in actions.fields.items():
            program.write(name, slots, places.wired)
            arrays[name] = self._model_field(name)
        used = {"qpos": places.qpos, "qvel": places.dofs, "ctrl": places.ctrl, "act": places.act}
        used |= {"qfrc_actuator": places.wired, "qfrc_applied": places.wired}
        arrays |= {name: self._data_field(name) for name, entries in used.items() if len(entries)}
        return _Machine(program.bound(size, arrays), names, arrays["values"], arrays["arrived"], arrays["noise"], state)


def _after_delay(
    values: Array, state: ActuationState, arrived: Array, *motion: Array, robot: _Robot
) -> tuple[ActuationState, Actions]:
    """`motion` is the positions, the velocities, the last torques and the noise."""
    position, velocity, last_torque, noise = map(tensor, motion)
    by_name = {"": tensor([0.0])} | {name: tensor([value]) for name, value in zip(robot.names, values, strict=True)}
    try:
        actuation = Actuation(XP, robot.layout, by_name, robot.dt, robot.implicit)
        return actuation.after_delay(
            as_tensors(state), tensor(arrived), position, velocity, last_torque, noise if noise.size else 0.0
        )
    except ArithmeticError:
        raise Unsupported("an effect relies on NumPy's infinities") from None


def _arrays(state: Any) -> list[Array]:
    if isinstance(state, tuple):
        return [array for part in state for array in _arrays(part)]
    return [] if state is None else [state]
