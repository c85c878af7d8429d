"""What a lab does with the hidden robot: record it on a stand, run a policy on it, and fit the logs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import simtrue
from experiment import multisine
from hopper import robot, task
from hopper.robot import Plant
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import State, Task

STAND_DAYS, STAND_SECONDS = 4, 8.0
POLICY_DAYS, POLICY_SECONDS = 4, 3.0
_LOGGED_EVERY = 0.004
STAND = {"fix": {"carriage": {"pos": [0, 0, 1]}}}
UNSEEN_ON_A_STAND = {"body.carriage.mass": [1.2, 1.8], "geom.foot.friction": [0.6, 1.2]}
PLAIN = {f"joint.{joint}.{prop}": {} for joint in ("hip", "knee") for prop in ("armature", "damping", "frictionloss")}
PLAIN |= {"actuator.*.delay": {"shared": True}}


class Fit:
    def __init__(self, folder: Path, logs: dict[str, pd.DataFrame], **settings) -> None:
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        (folder / "model.xml").write_text(robot.MODEL)
        for name, log in logs.items():
            log.to_parquet(folder / f"logs/{name}.parquet")
        (folder / "params.yaml").write_text(
            json.dumps({"robots": {"leg": {"model": "model.xml", "logs": "logs", **settings}}})
        )
        self.manifest = simtrue.fit(folder, "leg")
        if self.manifest.accepted:
            self.draw = Dynamics(folder / "results/leg").sample
            self._simulator = Simulator(load_job(load_project(folder), "leg"), self.manifest, 1 / task.PERIOD)

    def returns(self, own: Task, samples: dict, seed: int) -> np.ndarray:
        return self._simulator.run(own, samples, task.SECONDS, seed).returns

    def identified(self, count: int, _random: np.random.Generator) -> dict:
        """The values alone, without a random torque."""
        return dict(self._simulator.own_values(count))

    def nominal(self, count: int, random: np.random.Generator) -> dict:
        entries = self.manifest.parameters.items()
        own = {name: np.full(count, entry["nominal"]) for name, entry in entries if not name.startswith("signal.")}
        return self.identified(count, random) | own

    def broad(self, count: int, random: np.random.Generator) -> dict:
        """± 50%, and a delay of up to 30 ms. What a stand cannot show has the ranges that every fit is given."""
        drawn = self.nominal(count, random)
        drawn |= {name: drawn[name] * random.uniform(0.5, 1.5, count) for name in drawn if name.startswith("joint.")}
        drawn |= dict.fromkeys(("actuator.hip.delay", "actuator.knee.delay"), random.uniform(0, 0.03, count))
        return drawn | {name: random.uniform(*span, count) for name, span in UNSEEN_ON_A_STAND.items()}


def stand_logs(seed: int) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng([seed, 1])
    plant = Plant(robot.days(seed, STAND_DAYS, random), np.tile(robot.START, (STAND_DAYS, 1)), random, on_stand=True)
    steps = round(STAND_SECONDS / task.PERIOD)
    sways = multisine(steps, task.PERIOD, 2 * STAND_DAYS, random).reshape(steps, STAND_DAYS, 2)
    kicks = (
        np.repeat(random.uniform(-1, 1, (steps // 8, STAND_DAYS, 2)), 8, axis=0)
        * (np.arange(steps) // 50 % 2)[:, None, None]
    )
    rows = [row for targets in robot.STANCE + 0.6 * sways + 0.45 * kicks for row in _recorded(plant, targets)]
    return {name: log.drop(columns=["qpos.x", "qpos.z"]) for name, log in _logs(rows, "stand").items()}


def on_stand(folder: Path, seed: int, **settings) -> Fit:
    unseen = {name: {"randomize": span} for name, span in UNSEEN_ON_A_STAND.items()}
    settings["parameters"] = settings.get("parameters", {}) | unseen
    return Fit(folder, stand_logs(seed), rig=STAND, **settings)


def policy_logs(policy: task.Policy, seed: int, number: int) -> dict[str, pd.DataFrame]:
    """On days of their own, each until the leg falls."""
    random = np.random.default_rng([seed, 10 + number])
    rows: list[np.ndarray] = []
    rewards = np.array(
        list(on_robot(policy.task(), robot.days(seed, POLICY_DAYS, random), random, POLICY_SECONDS, rows))
    )
    upright = (rewards > 0).sum(axis=0) * task.PERIOD
    return {
        name: log[log.time < end]
        for (name, log), end in zip(_logs(rows, f"round{number}").items(), upright, strict=True)
    }


def refit(folder: Path, seed: int, logs: dict[str, pd.DataFrame]) -> Fit:
    """The stand's logs and these from the ground, in one fit."""
    of_ground = {"geom.foot.contact_time": {}, "geom.foot.contact_damping": {}}
    for name, (low, high) in UNSEEN_ON_A_STAND.items():
        of_ground[name] = {"prior": {"mean": (low + high) / 2, "sigma": (high - low) / 4}}
    return Fit(folder, stand_logs(seed) | logs, auto=True, parameters=of_ground, conditions={"stand*": {"rig": STAND}})


def on_robot(
    own: Task,
    days: dict,
    random: np.random.Generator,
    seconds: float,
    rows: list | None = None,
    later: dict | None = None,
) -> Iterator[np.ndarray]:
    """Each step's rewards. Halfway, the days become the `later` ones. `rows` collects a log."""
    count = len(days["mass"])
    start = State(0.0, np.zeros((count, 4)), np.zeros((count, 4)), np.zeros((count, 0)))
    own.reset(start, random)
    plant, steps = Plant(days, start.qpos, random), round(seconds / task.PERIOD)
    for k in range(steps):
        plant.days = later if later and k == steps // 2 else plant.days
        targets = own.act(State(k * task.PERIOD, *plant.read(), start.sensordata, start.memory))
        if rows is None:
            plant.hold(targets, task.PERIOD)
        else:
            rows += _recorded(plant, targets)
        yield own.reward(State((k + 1) * task.PERIOD, plant.qpos, plant.qvel, start.sensordata, start.memory), targets)


def _recorded(plant: Plant, targets: np.ndarray) -> list[np.ndarray]:
    rows = []
    for _ in range(round(task.PERIOD / _LOGGED_EVERY)):
        rows.append(np.hstack([targets, plant.read()[0]]))
        plant.hold(targets, _LOGGED_EVERY)
    return rows


def _logs(rows: list[np.ndarray], stem: str) -> dict[str, pd.DataFrame]:
    columns = ["ctrl.hip", "ctrl.knee", *(f"qpos.{joint}" for joint in robot.JOINTS)]
    time = np.arange(len(rows)) * _LOGGED_EVERY
    return {
        f"{stem}_day{day}": pd.DataFrame(own, columns=columns).assign(time=time)
        for day, own in enumerate(np.swapaxes(rows, 0, 1))
    }
