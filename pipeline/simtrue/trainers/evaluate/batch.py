"""The robots of an evaluation, one per episode. Commands reach them through a `Stepper`, as in training."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from simtrue import mujoco_warnings
from simtrue.arrays import Array, Values
from simtrue.model.channels import BATTERY
from simtrue.sim.actuation import Layout
from simtrue.sim.compiled.stepper import CompiledStepper
from simtrue.sim.drives import PASSIVE
from simtrue.sim.plant import Plant
from simtrue.sim.simulator import Controller, run_controller


def sensor_width(model: mujoco.MjModel) -> int:
    return 0 if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_SENSOR) else int(model.nsensordata)


class RobotBatch:
    def __init__(
        self, plant: Plant, layout: Layout, values: Values, controller: Controller | None, random: np.random.Generator
    ) -> None:
        """`plant` has plain motors and no effects, which the `layout` adds. `random` draws the random torques."""
        size = len(next(iter(values.values())))
        self.simulations = plant.simulations(values, size)
        self._data = self.simulations.data_field
        self._dt = plant.dt
        self._has_sensors = sensor_width(plant.model) > 0
        self._values = values
        self._controller = controller
        self._controller_memory: dict[str, Any] = {}
        self._stepper = CompiledStepper(
            layout, plant.model, self.simulations.model_field, self._data, lambda part: part.id
        )
        self._stepper.random = random
        self._stepper.start({**values, **self._passive_values(layout)}, holds_pose=False)

    def continue_from(self, other: RobotBatch) -> None:
        """Take up the motion of robots with other values, as when a robot changes in mid-episode."""
        self.simulations.state[:] = other.simulations.state
        self.simulations.failed |= other.simulations.failed
        self.simulations.forward()  # the effects may read the motors' torques
        self._controller_memory = other._controller_memory
        self._stepper.continue_from(other._stepper)

    @mujoco_warnings.silenced()
    def advance(self, command: Array, lateness: Array, inputs: Values, steps: int) -> Array:
        """Hold a command. Return qpos, qvel and sensordata end to end, after each step: (episode, step, column)."""
        signals = []
        with np.errstate(all="ignore"):  # a simulation that diverges is marked as failed
            for _ in self._holding(command, lateness, inputs, steps):
                self.simulations.step()
                signals.append(np.concatenate([*self._stepper.read(), self.sensordata], axis=1))
        return np.stack(signals, axis=1)

    @property
    def sensordata(self) -> Array:
        if not self._has_sensors:
            return np.zeros((self.simulations.size, 0))
        return self._data("sensordata")

    def _holding(self, command: Array, lateness: Array, inputs: Values, steps: int) -> Iterator[None]:
        """Each item prepares a physics step."""
        if self._controller is None:
            yield from self._stepper.holding(command, steps, lateness=lateness, voltage=inputs.get(BATTERY, 0.0))
            return
        for _ in range(steps):
            self._act_through(self._controller, command, lateness, inputs)
            yield

    def _act_through(self, controller: Controller, command: Array, lateness: Array, inputs: Values) -> None:
        applied = self._data("qfrc_applied")
        of_controller = np.zeros_like(applied)

        def control(ctrl: Array) -> Array:
            self._data("ctrl")[:] = ctrl
            run_controller(controller, self.simulations, self._dt, inputs, self._values, self._controller_memory)
            of_controller[:] = applied
            applied[:] = 0.0
            return self._data("ctrl").copy()

        applied[:] = 0.0
        self._stepper.act(command, lateness=lateness, controller=control, voltage=inputs.get(BATTERY, 0.0))
        applied += of_controller

    def _passive_values(self, layout: Layout) -> Values:
        """The friction, damping and armature that effects start from. A plug-in may have changed them in each draw."""
        values = {}
        if layout.wiring:
            for prop in PASSIVE:
                field = self.simulations.model_field(f"dof_{prop}")
                for name, dof in zip(layout.wiring.motors[prop], self._stepper.places.wired, strict=True):
                    values[str(name)] = field[:, dof].copy()
        return values
