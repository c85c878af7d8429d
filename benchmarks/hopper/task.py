"""The study's task, its small policies, and how they are trained.

The leg is to hop to a set height and forward at a set speed. It knows only a clock and its own joints, as a legged
robot does, so how high and how fast it goes depends on its drives. It fails if its carriage comes down to the knee.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cma
import numpy as np

from hopper.robot import STANCE, START
from simtrue.trainers.evaluate.task import State, Task

PERIOD, CYCLE, SECONDS = 0.02, 20, 2.0
"""Of the policy, s; of a hop, in those periods; and of a training episode, s."""
APEX, SPEED, LOWEST = 0.38, 0.5, 0.14
POPULATION, EPISODES, GENERATIONS = 14, 4, 25
GAIT, CONTEXT = 12, 6
"""The numbers of weights. Context is three features of the last hop, each of which changes two sizes of the gait."""
FIRST_GAIT = np.array([1.09, 0.87, -0.75, -0.54, -0.68, 0.72, 0.27, -0.52, 0.15, -0.06, -0.37, 0.57])
"""Every training starts here. It is from a long one on broad ranges, before any policy met the hidden robots."""

Returns = Callable[[Task, dict, int], np.ndarray]
Draw = Callable[[int, np.random.Generator], dict]


def reset(state: State, random: np.random.Generator, copies: int = 1) -> None:
    """Each of `copies` candidates meets the same starts."""
    count = len(state.qpos)
    state.qpos[:] = START + np.tile(random.uniform(-1, 1, (count // copies, 4)) * [0, 0.02, 0.05, 0.05], (copies, 1))
    state.memory |= {"fallen": np.zeros(count, bool), "places": [state.qpos[:, :2].copy()], "felt": []}


def reward(state: State, _action: np.ndarray) -> np.ndarray:
    """Up to 1, by the last hop's height and speed. It is 0 once the leg has fallen."""
    places = state.memory["places"] = [*state.memory["places"][-CYCLE:], state.qpos[:, :2].copy()]
    state.memory["fallen"] |= state.qpos[:, 1] < LOWEST
    apex = np.max([place[:, 1] for place in places], axis=0)
    speed = (places[-1][:, 0] - places[0][:, 0]) / (CYCLE * PERIOD)
    closeness = 1 / (1 + ((apex - APEX) / 0.02) ** 2) + 1 / (1 + ((speed - SPEED) / 0.15) ** 2)
    return closeness / 2 * ~state.memory["fallen"]


def failed(state: State) -> np.ndarray:
    return state.memory["fallen"]


@dataclass(frozen=True)
class Policy:
    """Each array of weights has one row for all episodes, or one for each."""

    gait: np.ndarray
    adaptation: np.ndarray | None = None
    residual: np.ndarray | None = None
    bound: float = 0.0
    history: str = "own"
    """Or `frozen` after the first hop, or `shuffled` among the episodes."""

    def task(self, copies: int = 1) -> Task:
        return Task(self.act, reward, lambda state, random: reset(state, random, copies), failed)

    def act(self, state: State) -> np.ndarray:
        """In the leg's swing and its bend, which are its polar coordinates."""
        hip, knee = (state.qpos[:, 2:] - STANCE).T
        hip_speed, knee_speed = state.qvel[:, 2:].T / 10
        felt = np.column_stack([hip + knee / 2, knee, hip_speed + knee_speed / 2, knee_speed])
        context = self._context(state, felt)
        phase = 2 * np.pi * state.time / (CYCLE * PERIOD)
        w = (FIRST_GAIT + self.gait).T

        sizes = np.ones((2, 1))
        if self.adaptation is not None:
            sizes = np.exp(np.sum(self.adaptation.reshape(-1, 2, 3) * context[:, None], axis=2).clip(-1, 1)).T
        swing = (
            sizes[0] * (w[0] + w[1] * np.sin(phase) + w[2] * np.cos(phase)) / 4
            + w[3] * felt[:, 0]
            + w[4] * felt[:, 2] / 2
        )
        bend = w[5] / 2 + sizes[1] * (w[6] * np.sin(phase) + (w[7] - 0.6) * np.cos(phase)) / 2
        bend = (
            bend
            + w[8] * felt[:, 1]
            + w[9] * felt[:, 3] / 2
            + (w[10] * np.sin(2 * phase) + w[11] * np.cos(2 * phase)) / 4
        )
        targets = STANCE + np.column_stack([swing - bend / 2, bend])
        if self.residual is not None:
            seen = np.hstack([context * np.cos(phase), felt[:, 2:], np.ones((len(felt), 1))])
            push = np.sum(self.residual.reshape(-1, 2, CONTEXT) * seen[:, None], axis=2) / 4
            targets += self.bound * np.tanh(push / self.bound)
        return targets.clip([-0.6, -2.6], [2.0, -0.5])

    def _context(self, state: State, felt: np.ndarray) -> np.ndarray:
        """Over the last hop: the mean swing, the mean bend, and the bend's range, each near 0 for a usual one."""
        past = state.memory["felt"]
        if self.history != "frozen" or len(past) < CYCLE:
            past[:] = [*past[1 - CYCLE :], felt[:, :2]]
        if len(past) < CYCLE or (self.adaptation is None and self.residual is None):
            return np.zeros((len(felt), 3))
        context = np.column_stack([5 * np.mean(past, axis=0), 2 * (np.ptp(past, axis=0)[:, 1] - 0.8)])
        return np.roll(context, 1, axis=0) if self.history == "shuffled" else context


def train(returns: Returns, draw: Draw, seed: int, policy: Callable[[np.ndarray], Policy], size: int) -> Policy:
    """CMA-ES on the mean return, from zero weights, with the same budget for every policy."""
    random = np.random.default_rng(seed)
    search = cma.CMAEvolutionStrategy(np.zeros(size), 0.15, {"popsize": POPULATION, "seed": seed + 1, "verbose": -9})
    for generation in range(GENERATIONS):
        candidates = search.ask()
        samples = {name: np.tile(column, POPULATION) for name, column in draw(EPISODES, random).items()}
        task = policy(np.repeat(candidates, EPISODES, axis=0)).task(POPULATION)
        found = returns(task, samples, 1000 * seed + generation)
        search.tell(candidates, -found.reshape(POPULATION, EPISODES).mean(axis=1))
    return policy(np.array(search.mean)[None])
