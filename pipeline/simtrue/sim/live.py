"""Commands that a policy sends as it goes, on their way to the actuators. Arrays are (simulation, control)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simtrue.arrays import Array, Values
from simtrue.names import ParameterName
from simtrue.sim.effects.base import Signals
from simtrue.sim.effects.delay import Delay
from simtrue.sim.effects.lag import Lag

JITTER_REACH = 4
"""Standard deviations of jitter that a delay's history has room for. One draw in 30,000 goes further."""


def gather(values: Values, kind: str, elements: Sequence[str | None], prop: str, default: Array | float = 0.0) -> Array:
    """A property as (simulation, element). An element that has no such value, or is None, takes its default."""
    size = len(next(iter(values.values()))) if values else 1
    table = np.full((size, len(elements)), default, float)
    for column, element in enumerate(elements):
        if element is not None and (name := ParameterName.of(kind, element, prop)) in values:
            table[:, column] = values[name]
    return table


def usual_jitter(parameters: Mapping[str, Mapping[str, Any]]) -> float:
    """From a manifest's entries. Commands are taken to be as punctual as the readings were."""
    jitters = [entry["value"] for name, entry in parameters.items() if ParameterName(name).is_a("signal", "jitter")]
    return float(np.median(jitters)) if jitters else 0.0


class LiveCommands:
    """A delay with jitter, and then a lag."""

    def __init__(self, first: Array, dt: float, longest_delay: float, jitter: float) -> None:
        """Nothing is known of earlier commands, and a servo's 0 would be a jolt, so `first` is taken to have stood."""
        signals = Signals(command=np.array(first, float))
        self._dt = dt
        self._jitter = jitter
        self._delay = Delay(longest_delay + JITTER_REACH * jitter)
        self._lag = Lag()
        self._history = self._delay.initial_state(np, {}, signals, dt)
        self._filtered = self._lag.initial_state(np, {}, signals, dt)

    def send(self, command: Array, steps: int, delay: Array, lag: Array | float, random: np.random.Generator) -> Array:
        """What arrives of a command that is held for `steps`, as (simulation, step, control)."""
        lateness = self._jitter * random.standard_normal((len(command), 1))  # the controls travel in one packet
        p = {"delay": delay + lateness, "lag": lag}
        arrived = np.empty((len(command), steps, command.shape[1]))
        for step in range(steps):
            self._history, signals = self._delay.step(np, p, self._history, Signals(command=command), self._dt)
            self._filtered, signals = self._lag.step(np, p, self._filtered, signals, self._dt)
            arrived[:, step] = signals.command
        return arrived
