"""The transfer study's task, its small feedback policy, and how that is trained.

The cart is to follow a goal that jumps every 1.5 s; the cart-pole must also stay upright. The policy is linear in the
error, the velocities and its last three actions. A teacher also scales its gains by what it is told of the dynamics.
"""

from __future__ import annotations

from collections.abc import Callable

import cma
import numpy as np

from hidden_plants import MAX_FORCE
from simtrue.trainers.evaluate.episodes import Simulator
from simtrue.trainers.evaluate.task import State, Task

SECONDS, HISTORY = 3.0, 50
POPULATION, EPISODES, GENERATIONS = 16, 16, 40
ENCODER_GENERATIONS = 4
"""The share of the same budget that goes to the encoder's data."""
_START = {1: np.array([-30.0, -6]), 2: np.array([5.0, -45, 6, -7])}
"""Gains that hold the nominal model, by the number of joints: on the positions, then on the velocities."""
_FALLEN = 3.0

Knowledge = Callable[[State], np.ndarray]
Draw = Callable[[int, np.random.Generator], dict[str, np.ndarray]]


def reset(state: State, random: np.random.Generator, copies: int = 1) -> None:
    """Each of `copies` candidates meets the same episodes."""
    count, joints = len(state.qpos) // copies, state.qpos.shape[1]
    goals = random.uniform(0.1, 0.25, (count, 2)) * [1, -1] * random.choice([-1, 1], (count, 1))
    state.qpos[:, 1:] = np.tile(np.pi + random.uniform(-0.1, 0.1, (count, joints - 1)), (copies, 1))
    state.memory |= {"goals": np.tile(goals, (copies, 1)), "fallen": np.zeros(len(state.qpos), bool)}
    state.memory["past"] = np.zeros((len(state.qpos), HISTORY, 2 * joints + 1))


def errors(state: State) -> np.ndarray:
    goal = state.memory["goals"][:, int(state.time + 1e-9 >= SECONDS / 2)]
    return np.column_stack([state.qpos[:, 0] - goal, state.qpos[:, 1:] - np.pi])


def reward(state: State, action: np.ndarray) -> np.ndarray:
    away = np.abs(errors(state))
    state.memory["fallen"] |= (away > [1.0, 0.8][: away.shape[1]]).any(axis=1)
    cost = away.sum(axis=1) / 0.2 + 0.5 * (action[:, 0] / MAX_FORCE) ** 2
    return -np.where(state.memory["fallen"], _FALLEN, np.minimum(cost, _FALLEN))


def policy(weights: np.ndarray, knowledge: Knowledge | None = None) -> Callable[[State], np.ndarray]:
    """`weights` is one row for all episodes, or one for each."""

    def act(state: State) -> np.ndarray:
        seen, past = np.hstack([errors(state), state.qvel]), state.memory["past"]
        past[:, :-1] = past[:, 1:]
        past[:, -1, :-1], size = seen, seen.shape[1]
        terms = _START[size // 2] * np.exp(weights[:, :size]) * seen
        if knowledge:
            told = knowledge(state)
            both = np.sum(weights[:, size + 3 :].reshape(len(weights), 2, -1) * told[:, None], axis=2) / 3
            terms *= np.exp(np.repeat(both, size // 2, axis=1))
        action = terms.sum(axis=1) + np.sum(weights[:, size : size + 3] * past[:, -4:-1, -1], axis=1) / 2
        past[:, -1, -1] = action = np.clip(action, -MAX_FORCE, MAX_FORCE)
        return action[:, None]

    return act


def train(returns: Callable, joints: int, draw: Draw, seed: int, normalize: Callable | None = None) -> np.ndarray:
    """CMA-ES on the mean of `returns(task, samples, seed)`. With `normalize`, it trains a teacher."""
    random, plain = np.random.default_rng(seed), 2 * joints + 3
    told = 2 * normalize(draw(1, random)).shape[1] if normalize else 0
    options = {"popsize": POPULATION, "seed": seed + 1, "verbose": -9, "CMA_stds": [1.0] * plain + [0.5] * told}
    search = cma.CMAEvolutionStrategy(np.zeros(plain + told), 0.3, options)
    for generation in range(GENERATIONS - ENCODER_GENERATIONS * bool(normalize)):
        candidates = search.ask()
        samples = {name: np.tile(column, POPULATION) for name, column in draw(EPISODES, random).items()}
        knowledge = (lambda _, z=normalize(samples): z) if normalize else None  # noqa: B008
        act = policy(np.repeat(candidates, EPISODES, axis=0), knowledge)
        task = Task(act, reward, lambda state, own: reset(state, own, POPULATION))
        found = returns(task, samples, 1000 * seed + generation)
        search.tell(candidates, -found.reshape(POPULATION, EPISODES).mean(axis=1))
    return np.array(search.mean)[None]


def _regression(past: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal equations for the cart's change of speed, from the five actions and the state before it."""
    joints, rows = past.shape[2] // 2, slice(4, -1)
    actions = [past[:, 4 - k : -1 - k, -1] / 10 for k in range(5)]
    speed = past[:, rows, joints]
    causes = np.stack([*actions, speed, np.tanh(speed / 0.05) / 4, *np.moveaxis(5 * past[:, rows, 1:joints], 2, 0)], 2)
    transposed = np.swapaxes(causes, 1, 2)
    return transposed @ causes, transposed @ (past[:, 5:, joints] - speed)[..., None]


def encoder(simulator: Simulator, samples: dict, teacher: np.ndarray, truth: np.ndarray, seed: int) -> Knowledge:
    """Infers the teacher's knowledge from the last 50 steps: a regression on them, and a linear map from its result."""
    seen = []

    def watching(state: State) -> np.ndarray:
        if round(state.time / simulator.period) % 10 == 9:
            seen.append(_regression(state.memory["past"]))
        return truth

    simulator.run(Task(policy(teacher, watching), reward, reset), samples, SECONDS, seed)
    left, right = (np.concatenate(part) for part in zip(*seen, strict=True))
    usual = np.linalg.solve(left.sum(axis=0), right.sum(axis=0))

    def features(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        shift = np.linalg.solve(left + 0.02 * np.eye(len(usual)), right - left @ usual)[..., 0]
        return np.column_stack([shift, np.ones(len(shift))])

    mapping = np.linalg.lstsq(features(left, right), np.tile(truth, (len(seen), 1)), rcond=None)[0]
    return lambda state: np.clip(features(*_regression(state.memory["past"])) @ mapping, -1, 1)
