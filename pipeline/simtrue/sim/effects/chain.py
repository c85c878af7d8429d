"""Effects in a row, each on some of a robot's joints. Exports copy this too."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from simtrue.sim.effects.base import Effect, Signals, Tensor


class Link(NamedTuple):
    """An effect as one robot has it. Each list has an entry per joint of the chain."""

    effect: Effect
    settings: dict[str, list[str | float]]
    """For each of its properties: the name of the parameter, or a number where there is none."""
    acts_on: list[bool]


class Chain:
    def __init__(self, xp: Any, links: Sequence[Link], values: Mapping[str, Tensor], dt: float) -> None:
        """`values` has an array of (simulation,) for each parameter that the links name."""
        self._xp = xp
        self._dt = dt
        self._effects = [link.effect for link in links]
        self._parameters = []
        self._masks = []
        for link in links:
            names = [setting for row in link.settings.values() for setting in row if isinstance(setting, str)]
            zeros = xp.zeros_like(values[names[0]])  # of the right length, precision and device
            self._parameters.append({prop: self._table(row, values, zeros) for prop, row in link.settings.items()})
            self._masks.append(self._table([float(acts) for acts in link.acts_on], values, zeros) > 0)

    def initial_state(self, signals: Signals) -> tuple[Any, ...]:
        """Each effect's, as if these signals had stood for a long time."""
        states = []
        for k, effect in enumerate(self._effects):
            states.append(effect.initial_state(self._xp, self._parameters[k], signals, self._dt))
            _, signals = self._step_one(k, states[k], signals)
        return tuple(states)

    def step(self, states: tuple[Any, ...], signals: Signals) -> tuple[tuple[Any, ...], Signals]:
        next_states = []
        for k, state in enumerate(states):
            next_state, signals = self._step_one(k, state, signals)
            next_states.append(next_state)
        return tuple(next_states), signals

    def _step_one(self, k: int, state: Any, before: Signals) -> tuple[Any, Signals]:
        """The effect runs on all joints at once, and its changes are kept only on its own."""
        state, after = self._effects[k].step(self._xp, self._parameters[k], state, before, self._dt)
        masked = (
            old if new is old else self._xp.where(self._masks[k], new, old)
            for old, new in zip(before, after, strict=True)
        )
        return state, Signals(*masked)

    def _table(self, row: Sequence[str | float], values: Mapping[str, Tensor], zeros: Tensor) -> Tensor:
        """(simulation, joint)."""
        columns = [values[setting] if isinstance(setting, str) else zeros + setting for setting in row]
        return self._xp.stack(columns, 1)
