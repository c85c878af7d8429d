"""Where a policy can be run: on the hidden plant, on the vendor's model, and on the fit of the plant's logs."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
import yaml

import simtrue
from simtrue.job import load_job
from simtrue.model.structure import Structure
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.episodes import ClosedLoop, robot_of
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import State, Task
from walkers import plant
from walkers.policies import PERIOD

LOGGED_SECONDS, PUSH = 60, 0.1

Scores = Callable[[Task, int, float, int], np.ndarray]
"""Each episode's mean reward, from a task, the number of episodes, their seconds, and a seed."""


@dataclass(frozen=True)
class Deployment:
    """Factors on the servos' gains, and seconds of more delay."""

    kp: float = 1.0
    kd: float = 1.0
    delay: float = 0.0


def on_plant(walker: plant.Walker, deployment: Deployment = Deployment()) -> Scores:
    """This uses nothing of simtrue but the shape of a task."""
    model = walker.model()
    vendor = mujoco.MjModel.from_xml_path(str(walker.folder / "model.xml"))
    model.actuator_gainprm[:, 0] *= deployment.kp
    model.actuator_biasprm[:, 1] *= deployment.kp
    added = walker.vector("actuator.*.strength") * (deployment.kd - 1) * vendor.dof_damping[6:]
    model.dof_damping[6:] = np.maximum(model.dof_damping[6:] + added, 0)
    offsets = walker.vector("joint.*.encoder_bias")
    per_action = round(PERIOD / model.opt.timestep)
    late, early_steps = divmod(
        round((walker.vector("actuator.*.delay")[0] + deployment.delay) / model.opt.timestep), per_action
    )

    def scores(task: Task, count: int, seconds: float, seed: int) -> np.ndarray:
        worlds = [mujoco.MjData(model) for _ in range(count)]
        state = State(0.0, np.zeros((count, model.nq)), np.zeros((count, model.nv)), np.zeros((count, 0)))
        task.reset(state, np.random.default_rng([seed, 0]))
        for data, qpos in zip(worlds, state.qpos, strict=True):
            data.qpos[:] = qpos
        random, sent, rewards = np.random.default_rng([seed, 1]), [], []
        for step in range(round(seconds / PERIOD)):
            qpos, qvel = state.qpos.copy(), state.qvel.copy()
            qpos[:, 7:] += offsets + random.normal(0, plant.NOISE["qpos"], (count, model.nu))
            qvel[:, 6:] += random.normal(0, plant.NOISE["qvel"], (count, model.nu))
            targets = task.act(State(step * PERIOD, qpos, qvel, state.sensordata, state.memory))
            sent.append(np.clip(targets, *model.actuator_ctrlrange.T) - offsets)
            for k in np.flatnonzero(~state.memory["fallen"]):
                for age, steps in ((late + 1, early_steps), (late, per_action - early_steps)):
                    worlds[k].ctrl[:] = sent[max(step - age, 0)][k]
                    mujoco.mj_step(model, worlds[k], steps)
                state.qpos[k], state.qvel[k] = worlds[k].qpos, worlds[k].qvel
            rewards.append(task.reward(state, targets))
        return np.mean(rewards, axis=0)

    return scores


class Lab:
    """It logs a minute of the plant's walk, and fits that under `auto`."""

    def __init__(self, walker: plant.Walker, folder: Path, random: np.random.Generator) -> None:
        if not (folder / "results" / walker.name / "manifest.json").exists():
            plant.write_walks(walker, LOGGED_SECONDS, random, folder / "logs", push=PUSH)
            shutil.copyfile(walker.folder / "model.xml", folder / "model.xml")
            robots = {walker.name: {"model": "model.xml", "logs": "logs", "auto": True}}
            (folder / "params.yaml").write_text(yaml.safe_dump({"robots": robots}), encoding="utf-8")
            simtrue.fit(folder, walker.name)
        self.dynamics = Dynamics(folder / "results" / walker.name, stale=True)
        self._job = load_job(load_project(folder), walker.name, with_logs=False)
        self._ranges = Simulator(self._job, self.dynamics.manifest, 1 / PERIOD)

    def on_model(self, deployment: Deployment, as_shipped: bool) -> Scores:
        """The twin, or the vendor's model, as `simtrue evaluate` runs them."""
        logged = self._ranges.logged_gains.items()
        gains = {joint: (deployment.kp * own.kp, deployment.kd * own.kd) for joint, own in logged}
        simulator = Simulator(self._job, self.dynamics.manifest, 1 / PERIOD, gains=gains, as_shipped=as_shipped)

        def scores(task: Task, count: int, seconds: float, seed: int) -> np.ndarray:
            episodes = simulator.run(task, simulator.own_values(count), seconds, seed, extra_delay=deployment.delay)
            return episodes.returns * PERIOD / seconds

        return scores

    def on_ranges(self) -> Scores:
        return _in_pairs(self._ranges, self.dynamics.sample)

    def on_stock_ranges(self) -> Scores:
        """The vendor's model under Playground's `domain_randomize` of that robot."""
        model = self._ranges.source.model
        trunk = model.body(1)

        def draw(count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
            drawn = {"geom.floor.friction": random.uniform(0.4, 1.0, count)}
            for joint in map(model.joint, range(1, model.njnt)):
                drawn[f"joint.{joint.name}.frictionloss"] = joint.frictionloss * random.uniform(0.9, 1.1, count)
                drawn[f"joint.{joint.name}.armature"] = joint.armature * random.uniform(1.0, 1.05, count)
                drawn[f"joint.{joint.name}.encoder_bias"] = random.uniform(-0.05, 0.05, count)
            for body in map(model.body, range(1, model.nbody)):
                drawn[f"body.{body.name}.mass"] = body.mass * random.uniform(0.9, 1.1, count)
            drawn[f"body.{trunk.name}.mass"] += random.uniform(-1, 1, count)
            for axis, place in zip("xyz", trunk.ipos, strict=True) if self._job.name == "go1" else ():
                drawn[f"body.{trunk.name}.com_{axis}"] = place + random.uniform(-0.05, 0.05, count)
            return drawn

        some = {name: float(column[0]) for name, column in draw(1, np.random.default_rng(0)).items()}
        robot, layout = robot_of(self._job, self._job.settings.rig, some, Structure(sound_solver=False))
        return _in_pairs(ClosedLoop(self._job, robot, layout, round(PERIOD / robot.dt)), draw)


def _in_pairs(loop: ClosedLoop, draw: Callable[[int, np.random.Generator], dict]) -> Scores:
    """The second half of the episodes meets the draws of the first."""

    def scores(task: Task, count: int, seconds: float, seed: int) -> np.ndarray:
        drawn = {name: np.tile(x, 2) for name, x in draw(count // 2, np.random.default_rng([seed, 9])).items()}
        return loop.run(task, drawn, seconds, seed).returns * PERIOD / seconds

    return scores
