"""The two tasks that need no Python: follow a commanded velocity of the base, or bring the joints to a goal.

    reward = exp(-(error / width)²),  per step

The error is the distance of (vx, vy, wz) from the command, or that of the joint that is furthest from its goal.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.model.source import Source
from simtrue.trainers.evaluate.deployed import schema
from simtrue.trainers.evaluate.deployed.network import Network
from simtrue.trainers.evaluate.deployed.policy import Policy
from simtrue.trainers.evaluate.deployed.robot import Robot
from simtrue.trainers.evaluate.task import State, Task, with_reward

_VELOCITY_WIDTH = 0.5
"""m/s and rad/s. It is the usual one of legged trainers."""
_GOAL_WIDTH = 0.1
"""rad or m."""


def is_deployed(policy: str) -> bool:
    return Path(policy).suffix.lower() in (".onnx", ".yaml", ".yml")


def stated_rate(policy: str) -> float | None:
    return schema.read(_yaml_of(policy)).rate


def load_deployed(policy: str, reward: str | None, source: Source) -> Task:
    """`policy` is the YAML file, or the network, with a YAML file of the same name beside it."""
    file = _yaml_of(policy)
    stated = schema.read(file)
    if not (reward or stated.task.command or stated.task.goal):
        raise InputError(
            f"{file} does not say what the policy is for. Add task.command or task.goal, or give --reward."
        )
    network_file = (
        file.parent / (stated.onnx or file.with_suffix(".onnx").name) if file == Path(policy) else Path(policy)
    )
    robot = Robot(source, stated.joints, str(file))
    network = Network(network_file, stated.action.output, stated.memory)
    acting = Policy(stated, robot, network)
    has_pose = "default_pose" in stated.model_fields_set
    aim = _Aim(stated.task, robot, acting.pose, has_pose)
    can_fail = any(limit is not None for limit in (stated.task.min_height, stated.task.max_tilt, stated.task.max_error))
    task = Task(
        acting.act,
        aim.reward,
        aim.reset,
        failed=aim.failed if can_fail else None,
        inputs=lambda _: stated.task.inputs,
        chunk=stated.action.chunk,
        judged_from=0.0 if stated.task.max_error is None else stated.task.settle,
    )
    return with_reward(task, Path.cwd(), reward) if reward else task


def _yaml_of(policy: str) -> Path:
    file = Path(policy)
    return file.with_suffix(".yaml") if file.suffix.lower() == ".onnx" else file


class _Aim:
    def __init__(self, stated: schema.Aim, robot: Robot, pose: Array, starts_in_pose: bool) -> None:
        self._stated = stated
        self._robot = robot
        self._start = pose if starts_in_pose else None
        self._commands = np.array([stated.command.get(axis, (0.0, 0.0)) for axis in ("vx", "vy", "wz")]).T
        winners = robot.winners(list(stated.goal), "task.goal")
        self._goals = np.array([stated.goal[own] if own else (x, x) for own, x in zip(winners, pose, strict=True)]).T

    def reset(self, state: State, random: np.random.Generator) -> None:
        for key, (low, high) in (("command", self._commands), ("goal", self._goals)):
            state.memory[key] = low + (high - low) * random.random((len(state.qpos), len(low)))
        if self._start is not None:
            state.qpos[:, self._robot.positions] = self._start

    def reward(self, state: State, _action: Array) -> Array:
        width = _VELOCITY_WIDTH if self._stated.command else _GOAL_WIDTH
        return np.asarray(np.exp(-((self._error(state) / width) ** 2)))

    def failed(self, state: State) -> Array:
        stated = self._stated
        failed = np.zeros(len(state.qpos), bool)
        if stated.min_height is not None:
            failed |= self._robot.height(state) < stated.min_height
        if stated.max_tilt is not None:
            failed |= -self._robot.gravity(state)[:, 2] < np.cos(stated.max_tilt)
        if stated.max_error is not None and state.time >= stated.settle:
            failed |= self._error(state) > stated.max_error
        return failed

    def _error(self, state: State) -> Array:
        robot = self._robot
        if not self._stated.command:
            return np.asarray(np.abs(state.qpos[:, robot.positions] - state.memory["goal"]).max(axis=1))
        velocity = np.hstack([robot.linear_velocity(state)[:, :2], robot.angular_velocity(state)[:, 2:]])
        return np.asarray(np.linalg.norm(velocity - state.memory["command"], axis=1))
