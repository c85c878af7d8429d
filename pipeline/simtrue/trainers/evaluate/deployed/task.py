"""The two tasks that need no Python: follow a commanded velocity of the base, or bring the joints to a goal.

    reward = exp(-(error / width)²),  per step

The error is the distance of (vx, vy, wz) from the command, or that of the joint that is furthest from its goal.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.model.source import Source
from simtrue.trainers.evaluate.deployed import schema
from simtrue.trainers.evaluate.deployed.description import deployed_gains, described
from simtrue.trainers.evaluate.deployed.network import Network, Opened
from simtrue.trainers.evaluate.deployed.policy import Policy
from simtrue.trainers.evaluate.deployed.robot import Robot
from simtrue.trainers.evaluate.deployed.standing import Standing, standing
from simtrue.trainers.evaluate.task import State, Task, with_reward
from simtrue.trainers.gains import Gains

_VELOCITY_WIDTH = 0.5
"""m/s and rad/s. It is the usual one of legged trainers."""
_GOAL_WIDTH = 0.1
"""rad or m."""


def is_deployed(policy: str) -> bool:
    return Path(policy).suffix.lower() in (".onnx", ".yaml", ".yml")


def stated_rate(policy: str) -> float | None:
    file = _yaml_of(policy)
    return schema.loading(schema.read(file), str(file)).rate


def load_deployed(policy: str, reward: str | None, source: Source, logged: Mapping[str, Gains] = {}) -> Task:
    """`policy` is the YAML file or the network, which have the same name. `logged` are the fitted robot's gains."""
    file = _yaml_of(policy)
    written = schema.read(file)
    network_file = Path(policy)
    if file == network_file:
        if written is None:
            raise InputError(f"There is no {file}. Name the policy's ONNX file, or its YAML file.")
        network_file = file.parent / (schema.loading(written, str(file)).onnx or file.with_suffix(".onnx").name)
    opened = Opened(network_file)
    stated = described(written, str(file), opened.metadata, source)
    if not (reward or stated.task.command or stated.task.goal):
        raise InputError(
            f"{file} does not say what the policy is for. Add task.command or task.goal, or give --reward."
        )
    robot = Robot(source, stated.joints, str(file))
    gains = deployed_gains(stated, opened.metadata, robot, logged)
    acting = Policy(stated, robot, Network(opened, stated.action.output, stated.memory))
    pose = acting.pose if "default_pose" in stated.model_fields_set else None
    is_stock_walk = stated.task.command and "task" not in (written or {})
    aim = _Aim(
        stated.task,
        robot,
        acting.pose,
        pose is not None,
        standing(source.model, robot, pose) if is_stock_walk else None,
    )
    task = Task(
        acting.act,
        aim.reward,
        aim.reset,
        failed=aim.failed if aim.can_fail else None,
        error=aim.error if stated.task.command or stated.task.goal else None,
        inputs=lambda _: stated.task.inputs,
        chunk=stated.action.chunk,
        judged_from=0.0 if stated.task.max_error is None else stated.task.settle,
        settles=not stated.task.command,
        gains=gains,
        takes_any_rows=True,
        reads_sensors=any(term.term == "sensor" for term in stated.observation),
    )
    return with_reward(task, Path.cwd(), reward) if reward else task


def _yaml_of(policy: str) -> Path:
    file = Path(policy)
    return file.with_suffix(".yaml") if file.suffix.lower() == ".onnx" else file


class _Aim:
    def __init__(
        self, stated: schema.Aim, robot: Robot, pose: Array, starts_in_pose: bool, stand: Standing | None
    ) -> None:
        """With `stand`, episodes start there and fail by falling."""
        self._stand = stand
        limits = (stated.min_height, stated.max_tilt, stated.max_error)
        self.can_fail = bool(stand) or any(limit is not None for limit in limits)
        self._stated = stated
        self._robot = robot
        self._start = pose if starts_in_pose else None
        self._commands = np.array([stated.command.get(axis, (0.0, 0.0)) for axis in ("vx", "vy", "wz")]).T
        winners = robot.winners(list(stated.goal), "task.goal")
        self._goals = np.array([stated.goal[own] if own else (x, x) for own, x in zip(winners, pose, strict=True)]).T

    def reset(self, state: State, random: np.random.Generator) -> None:
        for key, (low, high) in (("command", self._commands), ("goal", self._goals)):
            state.memory[key] = low + (high - low) * random.random((len(state.qpos), len(low)))
        if self._stand:
            state.qpos[:] = self._stand.state.qpos
        elif self._start is not None:
            state.qpos[:, self._robot.positions] = self._start

    def reward(self, state: State, _action: Array) -> Array:
        width = _VELOCITY_WIDTH if self._stated.command else _GOAL_WIDTH
        return np.asarray(np.exp(-((self.error(state) / width) ** 2)))

    def failed(self, state: State) -> Array:
        stated = self._stated
        failed = self._stand.has_fallen(self._robot, state) if self._stand else np.zeros(len(state.qpos), bool)
        if stated.min_height is not None:
            failed |= self._robot.height(state) < stated.min_height
        if stated.max_tilt is not None:
            failed |= -self._robot.gravity(state)[:, 2] < np.cos(stated.max_tilt)
        if stated.max_error is not None and state.time >= stated.settle:
            failed |= self.error(state) > stated.max_error
        return failed

    def error(self, state: State) -> Array:
        robot = self._robot
        if not self._stated.command:
            return np.asarray(np.abs(state.qpos[:, robot.positions] - state.memory["goal"]).max(axis=1))
        velocity = np.hstack([robot.linear_velocity(state)[:, :2], robot.angular_velocity(state)[:, 2:]])
        return np.asarray(np.linalg.norm(velocity - state.memory["command"], axis=1))
