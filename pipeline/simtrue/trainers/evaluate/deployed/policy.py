"""From the robot's state to the network's inputs, and from its output to commands."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.trainers.evaluate.deployed.network import Network
from simtrue.trainers.evaluate.deployed.robot import Robot
from simtrue.trainers.evaluate.deployed.schema import Deployment, Term
from simtrue.trainers.evaluate.task import State


class Policy:
    def __init__(self, stated: Deployment, robot: Robot, network: Network) -> None:
        self._stated = stated
        self._robot = robot
        self._network = network
        self.pose = robot.per_joint(stated.default_pose, "default_pose")
        self._scale = robot.per_joint(stated.action.scale, "action.scale", default=1.0)
        offset = stated.action.offset
        self._offset = self.pose if offset is None else robot.per_joint(offset, "action.offset")
        self._inputs = [term.input or network.observed[0] for term in stated.observation]
        if set(self._inputs) != set(network.observed):
            raise InputError(
                f"{robot.file}, observation: the network's inputs are {listed(network.observed)}. "
                "Give each term its input, or name a recurrent one under memory."
            )

    def act(self, state: State) -> Array:
        """A plan, as (episode, step, control)."""
        outputs = self._network.run(self._observations(state), state.memory.setdefault("recurrent", []))
        joints = len(self._robot.joints)
        if outputs.shape[1] % joints:
            raise InputError(
                f"{self._robot.file}: the network gives {outputs.shape[1]} numbers for {joints} joints. "
                "List its joints, or name its action.output."
            )
        outputs = _clipped(outputs.reshape(len(outputs), -1, joints), self._stated.action.clip)
        plan = np.zeros((*outputs.shape[:2], self._robot.model.nu))
        plan[..., self._robot.controls] = self._offset + self._scale * outputs
        return plan

    def _observations(self, state: State) -> dict[str, Array]:
        history = self._stated.history
        now = [self._scaled(term, self._value(term, state)) for term in self._stated.observation]
        first = now if history.start == "repeated" else [np.zeros_like(value) for value in now]
        steps = state.memory["observed"] = [*state.memory.get("observed", [first] * history.steps)[1:], now]
        steps = steps if history.newest == "last" else steps[::-1]

        observations = {}
        for name in self._network.observed:
            terms = [k for k, own in enumerate(self._inputs) if own == name]
            by_step = [step[k] for step in steps for k in terms]
            by_term = [step[k] for k in terms for step in steps]
            observations[name] = np.hstack(by_step if history.order == "by_step" else by_term)
        return observations

    def _scaled(self, term: Term, value: Array) -> Array:
        offset = self._robot.per_entry(term.offset, value.shape[1], f"observation, the offset of {term.term}")
        scale = self._robot.per_entry(term.scale, value.shape[1], f"observation, the scale of {term.term}")
        return _clipped((value - offset) * scale, self._stated.clip)

    def _value(self, term: Term, state: State) -> Array:
        robot = self._robot
        count = len(state.qpos)
        match term.term:
            case "joint_position":
                return np.asarray(state.qpos[:, robot.positions] - self.pose)
            case "joint_velocity":
                return state.qvel[:, robot.velocities]
            case "last_action":
                if state.action is None:
                    return np.zeros((count, len(robot.joints)))
                return np.asarray(
                    (state.action[:, robot.controls] - self._offset) / np.where(self._scale, self._scale, 1)
                )
            case "angular_velocity":
                return robot.angular_velocity(state)
            case "linear_velocity":
                return robot.linear_velocity(state)
            case "gravity":
                return robot.gravity(state)
            case "command":
                return np.asarray(state.memory["command"])
            case "goal":
                return np.asarray(state.memory["goal"] - self.pose)
            case "clock" if term.period:
                phase = 2 * np.pi * state.time / term.period
                return np.tile([np.sin(phase), np.cos(phase)], (count, 1))
            case "sensor" if term.name:
                return robot.sensor(state, term.name)
            case "constant" if term.value:
                return np.tile(term.value, (count, 1))
        lacking = {"clock": "period", "sensor": "name", "constant": "value"}[term.term]
        raise InputError(f"{robot.file}, observation: a {term.term} needs its {lacking}. Add it.")


def _clipped(values: Array, limit: float | None) -> Array:
    return values if limit is None else values.clip(-limit, limit)
