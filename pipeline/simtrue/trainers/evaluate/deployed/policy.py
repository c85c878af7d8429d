"""From the robot's state to the network's inputs, and from its output to commands."""

from __future__ import annotations

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, listed
from simtrue.trainers.evaluate.deployed.network import Network
from simtrue.trainers.evaluate.deployed.robot import Robot
from simtrue.trainers.evaluate.deployed.schema import ByJoint, Deployment, Term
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
        self._scalings: dict[int, tuple[list[int], Array, Array]] = {}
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
        now = [self._scaled(k, self._value(term, state)) for k, term in enumerate(self._stated.observation)]
        first = now if history.start == "repeated" else [np.zeros_like(value) for value in now]
        steps = state.memory["observed"] = [*state.memory.get("observed", [first] * history.steps)[1:], now]
        ages = range(history.steps - 1, -1, -1) if history.newest == "last" else range(history.steps)
        lengths = [term.history or history.steps for term in self._stated.observation]

        observations = {}
        for name in self._network.observed:
            terms = [k for k, own in enumerate(self._inputs) if own == name]
            by_step = [steps[-1 - age][k] for age in ages for k in terms if age < lengths[k]]
            by_term = [steps[-1 - age][k] for k in terms for age in ages if age < lengths[k]]
            observations[name] = np.hstack(by_step if history.order == "by_step" else by_term)
        return observations

    def _scaled(self, k: int, value: Array) -> Array:
        """The observation's term `k`."""
        if k not in self._scalings:
            self._scalings[k] = self._scaling(self._stated.observation[k], value.shape[1])
        columns, offset, scale = self._scalings[k]
        within = self._stated.observation[k].within
        value = value.clip(*within) if within else value
        return _clipped((value[:, columns] - offset) * scale, self._stated.clip)

    def _scaling(self, term: Term, width: int) -> tuple[list[int], Array, Array]:
        """The columns of the term's value that the policy sees, with the offset and the scale of each."""
        robot = self._robot
        columns = robot.places(term.joints, f"observation, {term.term}") if term.joints else list(range(width))

        def per_column(stated: ByJoint, key: str, default: float) -> Array:
            where = f"observation, the {key} of {term.term}"
            if isinstance(stated, dict):
                return robot.per_joint(stated, where, default)[columns]
            return robot.per_entry(stated, len(columns), where)

        return columns, per_column(term.offset, "offset", 0.0), per_column(term.scale, "scale", 1.0)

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
                return robot.angular_velocity(state, term.site)
            case "linear_velocity":
                return robot.linear_velocity(state, term.site)
            case "gravity":
                return robot.gravity(state, term.site)
            case "command":
                return np.asarray(state.memory["command"])
            case "goal":
                return np.asarray(state.memory["goal"] - self.pose)
            case "clock" if term.period:
                phases = 2 * np.pi * (state.time / term.period + np.array(term.phases))
                waves = (np.sin, np.cos) if term.first == "sin" else (np.cos, np.sin)
                return np.tile(np.concatenate([wave(phases) for wave in waves]), (count, 1))
            case "sensor" if term.name:
                return robot.sensor(state, term.name)
            case "constant" if term.value:
                return np.tile(term.value, (count, 1))
        lacking = {"clock": "period", "sensor": "name", "constant": "value"}[term.term]
        raise InputError(f"{robot.file}, observation: a {term.term} needs its {lacking}. Add it.")


def _clipped(values: Array, limit: float | None) -> Array:
    return values if limit is None else values.clip(-limit, limit)
