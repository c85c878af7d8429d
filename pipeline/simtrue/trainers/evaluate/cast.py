"""Which episodes the rows of a run are.

An evaluation has `count` episodes, each with a start and noise of its own. A run may hold only some of them, and one
episode several times under different conditions. Every row is still the same episode, so runs compare row by row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.trainers.evaluate.task import State, Task, as_plan, shaped


@dataclass(frozen=True)
class Cast:
    episodes: Array
    """(row,)"""
    count: int

    def random(self, seed: int, stream: int) -> Any:
        """Like a generator, of which each row gets the numbers of its episode."""
        return _EpisodeRandom(np.random.default_rng([seed, stream]), self)

    def task_for(self, task: Task, seed: int) -> tuple[Task, Any]:
        """The task on these rows, and the generator for its `reset`."""
        if task.takes_any_rows:
            return task, self.random(seed, 0)
        is_whole = np.array_equal(self.episodes, np.arange(self.count))
        return task if is_whole else _OnAllEpisodes(task, self).task, np.random.default_rng([seed, 0])


class _EpisodeRandom:
    """A shape is (row,) or (…, row, column)."""

    def __init__(self, random: np.random.Generator, cast: Cast) -> None:
        self._random = random
        self._cast = cast

    def standard_normal(self, shape: tuple[int, ...]) -> Array:
        return self._drawn(self._random.standard_normal, shape)

    def random(self, shape: tuple[int, ...]) -> Array:
        return self._drawn(self._random.random, shape)

    def _drawn(self, draw: Callable[[tuple[int, ...]], Array], shape: tuple[int, ...]) -> Array:
        axis = max(len(shape) - 2, 0)
        return draw((*shape[:axis], self._cast.count, *shape[axis + 1 :])).take(self._cast.episodes, axis)


class _OnAllEpisodes:
    """A user's functions may keep arrays of their own, so they always get every episode. Those not run stand still."""

    def __init__(self, task: Task, cast: Cast) -> None:
        self._own = task
        self._cast = cast
        optional: dict[str, Any] = {
            name: self._by_episode(name) for name in ("failed", "settled", "error") if getattr(task, name)
        }
        inputs = self._inputs if task.inputs else None
        self.task = replace(task, act=self._act, reward=self._reward, reset=self._reset, inputs=inputs, **optional)

    def _reset(self, state: State, random: np.random.Generator) -> None:
        first = np.zeros(self._cast.count, int)
        self._start = State(0.0, state.qpos[first], state.qvel[first], state.sensordata[first])
        self._start = start = self._whole(state)
        if self._own.reset:
            self._own.reset(start, random)
        for name in ("qpos", "qvel"):
            shape = (self._cast.count, getattr(state, name).shape[1])
            setattr(start, name, shaped(getattr(start, name), shape, f"After reset, {name}"))
            setattr(state, name, getattr(start, name)[self._cast.episodes])

    def _act(self, state: State) -> Array:
        answer = self._own.act(self._whole(state))
        controls = np.shape(answer)[-1] if np.ndim(answer) > 1 else 1
        return as_plan(answer, self._cast.count, controls)[self._cast.episodes]

    def _reward(self, state: State, _action: Array) -> Array:
        whole = self._whole(state)
        return self._own_rows(self._own.reward(whole, whole.action), "The reward")  # type: ignore[arg-type]

    def _by_episode(self, name: str) -> Callable[[State], Array]:
        return lambda state: self._own_rows(getattr(self._own, name)(self._whole(state)), name)

    def _inputs(self, state: State) -> dict[str, Array]:
        assert self._own.inputs
        given = self._own.inputs(self._whole(state))
        return {name: np.broadcast_to(np.ravel(x), self._cast.count)[self._cast.episodes] for name, x in given.items()}

    def _own_rows(self, answer: object, who: str) -> Array:
        return shaped(answer, (self._cast.count,), who)[self._cast.episodes]

    def _whole(self, state: State) -> State:
        def among(others: Array, rows: Array) -> Array:
            whole = others.copy()
            whole[self._cast.episodes] = rows
            return whole

        start = self._start
        motion = among(start.qpos, state.qpos), among(start.qvel, state.qvel)
        whole = State(state.time, *motion, among(start.sensordata, state.sensordata), state.memory)
        if state.action is not None:
            whole.action = among(np.zeros((self._cast.count, state.action.shape[1])), state.action)
        return whole
