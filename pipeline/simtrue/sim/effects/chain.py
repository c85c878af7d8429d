"""Effects in a row, each on some of a robot's joints. Exports copy this too."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simtrue.sim.effects.base import Effect, Signals, Tensor

Setting = str | float
"""The name of a parameter, or a number where there is none."""


class Link(NamedTuple):
    """An effect as one robot has it. Each list has an entry per joint of the chain."""

    effect: Effect
    settings: dict[str, list[Setting]]
    """For each of its properties and facts."""
    acts_on: list[bool]


class Columns(Mapping[str, Tensor]):
    """Values as the columns of one (simulation, name) array. A table of them is then one operation, not one a name."""

    def __init__(self, names: Iterable[str], array: Tensor) -> None:
        self.places = {name: place for place, name in enumerate(names)}
        self.array = array

    def __getitem__(self, name: str) -> Tensor:
        return self.array[:, self.places[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


class Draws:
    """One parameter set per simulation."""

    def __init__(self, xp: Any, values: Mapping[str, Tensor], defaults: Mapping[str, float]) -> None:
        """Each of `values` is (simulation,). There is at least one, which gives the precision and the device."""
        self.xp = xp
        self._values = values
        self._defaults = defaults
        self._zeros = xp.zeros_like(next(iter(values.values())))

    def table(self, row: Sequence[Setting]) -> Tensor:
        """(simulation, entry of the row)."""
        if not row:
            return self._zeros[:, None][:, :0]
        values = self._values
        if not isinstance(values, Columns):
            numbers = (values[setting] if setting in values else self._number(setting) for setting in row)  # type: ignore[index]
            return self.xp.stack([self._zeros + number for number in numbers], 1)
        places = np.array([values.places.get(str(setting), -1) for setting in row])
        fixed = self.constant(
            [0.0 if place >= 0 else self._number(own) for own, place in zip(row, places, strict=True)]
        )
        if (places < 0).all():
            return self._zeros[:, None] + fixed
        return self.xp.where(self.constant(places) >= 0, values.array[:, places], fixed)

    def _number(self, setting: Setting) -> float:
        return self._defaults[setting] if isinstance(setting, str) else float(setting)

    def constant(self, numbers: Any) -> Tensor:
        """With the precision and on the device of the values. Under JAX's transformations they have no device."""
        return self.xp.asarray(numbers, dtype=self._zeros.dtype, device=getattr(self._zeros, "device", None))

    def tables(self, settings: Mapping[str, Sequence[Setting]]) -> dict[str, Tensor]:
        return {prop: self.table(row) for prop, row in settings.items()}


class Chain:
    def __init__(self, links: Sequence[Link], draws: Draws, dt: float) -> None:
        self._xp = draws.xp
        self._dt = dt
        self._effects = [link.effect for link in links]
        self._parameters = [link.effect.prepare(draws.xp, draws.tables(link.settings), dt) for link in links]
        self._masks = [None if all(link.acts_on) else draws.table(link.acts_on) > 0 for link in links]

    def initial_state(self, signals: Signals) -> tuple[Any, ...]:
        states = []
        for k, effect in enumerate(self._effects):
            states.append(effect.initial_state(self._xp, self._parameters[k], signals, self._dt))
            _, after = effect.step(self._xp, self._parameters[k], states[k], signals, self._dt)
            signals = self._masked(k, signals, after)
        return tuple(states)

    def sense(self, states: tuple[Any, ...], signals: Signals) -> tuple[tuple[Any, ...], Signals]:
        next_states = []
        for k, effect in enumerate(self._effects):
            state, after = effect.sense(self._xp, self._parameters[k], states[k], signals)
            signals = self._masked(k, signals, after)
            next_states.append(state)
        return tuple(next_states), signals

    def step(self, states: tuple[Any, ...], signals: Signals) -> tuple[tuple[Any, ...], Signals]:
        next_states = []
        for k, effect in enumerate(self._effects):
            state, after = effect.step(self._xp, self._parameters[k], states[k], signals, self._dt)
            signals = self._masked(k, signals, after)
            next_states.append(state)
        return tuple(next_states), signals

    def _masked(self, k: int, before: Signals, after: Signals) -> Signals:
        """An effect runs on all joints at once, and its changes are kept only on its own."""
        if self._masks[k] is None or after is before:
            return after
        kept = list(before)
        for place, new in enumerate(after):
            if new is not before[place]:
                kept[place] = self._xp.where(self._masks[k], new, before[place])
        return Signals._make(kept)


def restarted(xp: Any, fresh: Tensor, initial: Any, state: Any) -> Any:
    """`initial` in the simulations that are `fresh`, which is (simulation, 1), and `state` in the others."""
    if isinstance(state, tuple):
        parts = [restarted(xp, fresh, *pair) for pair in zip(initial, state, strict=True)]
        return getattr(state, "_make", tuple)(parts)
    return None if state is None else xp.where(fresh, initial, state)
