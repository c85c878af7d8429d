"""The effects of free bodies, and of actuators on a site or a tendon, in a batch of simulations."""

from __future__ import annotations

import functools

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.sim.backend import Simulations
from simtrue.sim.effects.base import between
from simtrue.sim.effects.chain import Draws, Setting
from simtrue.sim.effects.lag import Lag
from simtrue.sim.motors import command_settings
from simtrue.sim.off_joint import OffJoint, OffJointInputs, OffJointState, OffJointWiring, off_joint_places
from simtrue.sim.plant import Plant


class BatchOffJoint:
    """It clips and lags those actuators' commands in MuJoCo's place. Between steps, `act` is the lag's state."""

    def __init__(
        self, plant: Plant, wiring: OffJointWiring, simulations: Simulations, values: Values, dt: float
    ) -> None:
        self._wiring = wiring
        self._simulations = simulations
        self._data = functools.cache(simulations.data_field)  # a view stays live, and making one is slow
        self._places = off_joint_places(wiring, plant.model, lambda element: element.id)
        self._effects = OffJoint(np, wiring, values, dt)
        self._state: OffJointState | None = None

        actuators = [actuator.id for actuator in wiring.actuators]
        self._filtered = np.flatnonzero([i in plant.filters for i in actuators])
        self._act = np.array([plant.filters[i] for i in actuators if i in plant.filters], int)
        self._p = _command_tables(plant, actuators, values)
        self._lag = Lag(np, self._p, dt)
        self._lagged = np.zeros((simulations.size, len(actuators)))
        if actuators:
            simulations.model_field("actuator_ctrllimited")[:, self._places.ctrl] = False

    def apply(self, voltage: Array | float, random: np.random.Generator | None) -> None:
        """Prepare one step, whose `ctrl` has been set. `random` draws any random forces."""
        places = self._places
        data = self._data
        inputs = OffJointInputs(places, data, voltage)
        command = between(np, data("ctrl")[:, places.ctrl], self._p["least_command"], self._p["most_command"])
        earlier = command.copy()
        earlier[:, self._filtered] = data("act")[:, self._act]
        if self._state is None:
            if self._wiring.looks_back:
                self._simulations.forward()  # no step has computed the actuators' motion yet
            self._state = self._effects.initial_state(earlier, inputs)
        if random and self._wiring.is_random:
            inputs = inputs._replace(noise=random.standard_normal((6, len(command), len(self._wiring.bodies))))

        self._lagged, command = self._lag.step(earlier, command)
        self._state, ctrl, load = self._effects.step(self._state, command, inputs)
        data("ctrl")[:, places.ctrl] = ctrl
        data("act")[:, self._act] = ctrl[:, self._filtered]  # which idles MuJoCo's filter
        if load is not None:
            data("qfrc_applied")[:, places.body_dofs] += load

    def finish(self) -> None:
        """After that step."""
        self._data("act")[:, self._act] = self._lagged[:, self._filtered]


def _command_tables(plant: Plant, actuators: list[int], values: Values) -> dict[str, Array]:
    """The limits and the lags of their commands, as (simulation, actuator)."""
    keys = ("least_command", "most_command", "lag", "lag_is_exact", "lag_is_late")
    settings: dict[str, list[Setting]] = {key: [] for key in keys}
    defaults = {}
    for i in actuators:
        constants, named = command_settings(plant.source, i)
        name, defaults[name] = named["lag"]
        for key, column in settings.items():
            column.append(name if key == "lag" else constants[key])
    return Draws(np, values, defaults).tables(settings)
