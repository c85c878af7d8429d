"""The job's own policy, walking on the ground under given joystick commands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import mujoco
import numpy as np

from simtrue.arrays import Array, Values
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.model.channels import Channel
from simtrue.model.policy import PolicyFiles
from simtrue.model.structure import Structure
from simtrue.trainers.evaluate.deployed import schema
from simtrue.trainers.evaluate.deployed.description import described
from simtrue.trainers.evaluate.deployed.network import Network, Opened
from simtrue.trainers.evaluate.deployed.policy import Policy
from simtrue.trainers.evaluate.deployed.robot import Robot
from simtrue.trainers.evaluate.deployed.standing import Standing, standing
from simtrue.trainers.evaluate.episodes import ClosedLoop, robot_of, substeps_of
from simtrue.trainers.evaluate.plan import Plan
from simtrue.trainers.evaluate.task import State, Task

JOYSTICK = ("input.vx", "input.vy", "input.wz")
EASING = 0.5
"""Seconds over which the joystick comes up from 0. The logged robot did not get its command at a standstill."""
_ONLY_WALKERS = "In params.yaml, 'policy' is for a robot that walks under a joystick. Remove it."


@dataclass(frozen=True)
class Walks:
    readings: Array
    """(step, episode, column): qpos, qvel and sensordata end to end, as the policy's sensors read them."""
    is_down: Array
    """(step, episode): whether the robot has fallen by the end of that step, or its simulation has diverged."""


class Walker:
    def __init__(self, job: Job, files: PolicyFiles, highest: Mapping[str, float], structure: Structure) -> None:
        """`highest` has the largest value that each parameter will take."""
        _check_complete(files)
        opened = Opened(Path(files.network), files.contents[files.network])
        if files.description not in files.contents and not opened.metadata:
            raise InputError(
                f"params.yaml, policy: {files.description} cannot be read. "
                f"Write there what {files.network} observes and commands: see docs/training.md."
            )
        plant, layout = robot_of(job, job.settings.rig.off_stand, highest, structure)
        written = schema.from_bytes(files.contents.get(files.description), files.description)
        self._stated = stated = described(written, files.description, opened.metadata, plant.source)
        if any(term.term == "goal" for term in stated.observation):
            raise InputError(f"{files.description} observes a goal, which no log holds. {_ONLY_WALKERS}")
        substeps = substeps_of(stated.rate or Plan.rate, plant.dt, f"{files.description}: a rate of")
        self._loop = ClosedLoop(job, plant, layout, substeps)
        self.period = self._loop.period
        self.source = plant.source
        self._robot = Robot(plant.source, stated.joints, files.description)
        self._policy = Policy(stated, self._robot, Network(opened, stated.action.output, stated.memory))
        self._stand = self._on_the_ground(job.settings.model)
        self._start = self._stand.state

    def column(self, channel: Channel) -> int:
        """Its place in the readings."""
        model = self.source.model
        return {"qpos": 0, "qvel": model.nq, "sensordata": model.nq + model.nv}[channel.field] + channel.index

    def standing(self) -> Array:
        """(column,): what perfect sensors read at the start of a walk."""
        return np.asarray(_readings(self._start)[0])

    def try_policy(self) -> None:
        """One inference, which meets any mistake in the observation or the action."""
        self._policy.act(replace(self._start, memory={"command": np.zeros((1, len(JOYSTICK)))}))

    def walk(self, values: Values, inputs: Mapping[str, Array]) -> Walks:
        """An episode for each entry of the values, from standing still. Each `input.*` channel is (step, episode)."""
        steps, count = inputs[JOYSTICK[0]].shape
        joystick = np.stack([inputs[name] for name in JOYSTICK], axis=-1)
        readings: list[Array] = []
        is_down: list[Array] = []

        def reset(state: State, _: np.random.Generator) -> None:
            state.qpos[:] = self._start.qpos
            state.qvel[:] = self._start.qvel

        def act(state: State) -> Array:
            state.memory["command"] = min(state.time / EASING, 1.0) * joystick[len(readings)]
            readings.append(_readings(state))
            return self._policy.act(state)

        def for_controller(_: State) -> dict[str, Array | float]:
            return {**self._stated.task.inputs, **{name: table[len(is_down)] for name, table in inputs.items()}}

        def failed(state: State) -> Array:
            is_down.append(self._stand.has_fallen(self._robot, state))
            return is_down[-1]

        chunk = self._stated.action.chunk
        task = Task(act, lambda *_: np.zeros(count), reset, failed, inputs=for_controller, chunk=chunk)
        values = values or {"custom.none": np.zeros(count)}  # the values tell the loop how many episodes there are
        episodes = self._loop.run(task, values, steps * self.period, seed=0)
        has_fallen = np.logical_or.accumulate(is_down)
        diverged = episodes.failed & ~has_fallen[-1]
        return Walks(np.array(readings), has_fallen | diverged)

    def _on_the_ground(self, model_file: str) -> Standing:
        model = self._loop.plant.model
        if not np.any(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
            raise InputError(f"{model_file} has no free joint, so no policy can walk in it. {_ONLY_WALKERS}")
        pose = self._policy.pose if "default_pose" in self._stated.model_fields_set else None
        if stand := standing(model, self._robot, pose):
            return stand
        raise InputError(
            f"{model_file} has no ground under the robot, so the policy cannot walk. Add a floor, or remove 'policy'."
        )


def check_policy(job: Job) -> None:
    """Refuse, before the fit, a policy that the verdict could not run."""
    if job.policy:
        Walker(job, job.policy, {}, Structure()).try_policy()


def _readings(state: State) -> Array:
    return np.hstack([state.qpos, state.qvel, state.sensordata])


def _check_complete(files: PolicyFiles) -> None:
    if Path(files.network).suffix.lower() != ".onnx":
        raise InputError(f"params.yaml, policy: '{files.network}' is no ONNX file. Name the network, as in walk.onnx.")
    if files.network not in files.contents:
        raise InputError(f"params.yaml, policy: {files.network} cannot be read. Put it there, or remove 'policy'.")
