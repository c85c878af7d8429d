"""A MuJoCo model, or a batch of them, as the whole identified robot: with its delays, PD loops and effects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import mujoco
import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.sim.actuation import Layout
from simtrue.sim.backend import Batch
from simtrue.sim.compiled.stepper import CompiledStepper
from simtrue.sim.stepper import Locate, as_batch

Write = Callable[[Mapping[str, Any], Array], Mapping[str, Array]]
"""Puts samples into those simulations' models, and returns every parameter's values there."""


class Robots:
    """Made by `Dynamics.robots`. Arrays have a row per simulation."""

    def __init__(
        self, layout: Layout, target: mujoco.MjModel | Batch, data: mujoco.MjData | None, locate: Locate, write: Write
    ) -> None:
        self._write = write
        self._advance: Callable[[], object]
        if isinstance(target, Batch):
            self._stepper = CompiledStepper(layout, target.model, target.expand, target.bind, locate)
            self._advance = target.step
            self._every = np.arange(target.nsim)
        elif data is None:
            raise InputError("A single model needs its data. Call robots(model, data).")
        else:
            self._stepper = CompiledStepper(layout, target, as_batch(target), as_batch(data), locate)
            self._advance = lambda: mujoco.mj_step(target, data)
            self._every = np.arange(1)
        self._values = {name: np.array(column) for name, column in write({}, self._every).items()}
        self._stepper.start(self._values)
        self.seed(None)

    def seed(self, seed: int | np.random.Generator | None) -> None:
        """For the random torques, if the robot has any."""
        self._stepper.random = np.random.default_rng(seed)

    @property
    def has_gears(self) -> bool:
        return self._stepper.is_geared

    @property
    def controls(self) -> Array:
        """The entries of the model's `ctrl` that a command stands for, in its order."""
        return self._stepper.places.ctrl

    def reset(self, samples: Mapping[str, Any], ids: Any = None, jitter_reach: float = 0.0) -> None:
        """Give each simulation, or each of `ids`, its sample, and start an episode there. Their state is yours to set.

        Until the first command arrives, servos hold their pose and motors idle. `jitter_reach` is the most `lateness`.
        """
        simulations = self._every if ids is None else self._every[ids].reshape(-1)
        self._stepper.restore_armature(simulations)
        for name, column in self._write(samples, simulations).items():
            self._values[name][simulations] = column
        self._stepper.start(self._values, simulations, jitter_reach=jitter_reach)

    def act(
        self, command: Any, velocity: Any = 0.0, torque: Any = 0.0, lateness: Any = 0.0, voltage: Any = 0.0
    ) -> None:
        """Prepare one physics step. `command` is `ctrl`; under `rig.pd`, position targets, with two further inputs.

        `voltage` is the rotors' supply, for all simulations or for each; by default their nominal voltage.
        """
        next(self._stepper.holding(command, 1, velocity, torque, lateness, voltage))

    def holding(self, command: Any, steps: int, lateness: Any = 0.0) -> Iterator[None]:
        """As `act`, so many times and faster. Step the physics after each item."""
        return self._stepper.holding(command, steps, lateness=lateness)

    def step(self, command: Any, steps: int = 1) -> None:
        """Hold a command for some physics steps."""
        for _ in self.holding(command, steps):
            self._advance()

    @property
    def qpos(self) -> Array:
        """As the encoders read it. Behind a gear, MuJoCo's own is the link's."""
        return self._stepper.read()[0]

    @property
    def qvel(self) -> Array:
        return self._stepper.read()[1]
