"""Does a policy that is trained on simtrue's ranges do better on the robot? All of it is simulated.

    python benchmarks/transfer.py [SEEDS] [PLOT.png]

For each hidden robot: excite, record six days, and fit. Then train one policy five ways, and test each on new days.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from matplotlib.figure import Figure
from scipy.stats import t as student

import policies
import simtrue
from experiment import markdown
from hidden_plants import MODELS, PERIOD, Plant, Robot
from simtrue.excite.design import Request, design
from simtrue.job import load_job
from simtrue.settings import load_project
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.episodes import Simulator
from simtrue.trainers.evaluate.scores import worst_tenth
from simtrue.trainers.evaluate.task import State, Task

WAYS = ("1. nominal", "2. identified", "3. broad ranges", "4. our ranges", "5. ours, adapting", "the robot itself")
MEASURES = ("mean", "worst 10%", "mean, abrupt change")
DAYS, TEST_DAYS = 6, 1000
BROAD_DELAYS = {"delay": 0.04, "lag": 0.04}
"""± 50% of a nominal 0 would be no range at all, so the broad ranges run from 0 to these."""


def settings(robot: Robot) -> dict:
    parameters = {"body.cart.mass": {}, "joint.*.damping": {}, "joint.slide.frictionloss": {}}
    parameters |= {f"actuator.motor.{prop}": {"bounds": [0, 0.08]} for prop in ("delay", "lag")}
    parameters |= {"signal.qvel.*.lag": {"bounds": [0, 0.05], "shared": True}}
    parameters |= {"body.pole.com_z": {}} if robot.kind == "cart-pole" else {}
    excite = {"reach": {"*": 1.0}, "max_velocity": {"*": 6, "slide": 1.5}, "band": [0.4, 6]}
    return {"model": "model.xml", "logs": "logs", "parameters": parameters, "excite": excite}


def identify(robot: Robot, folder: Path) -> None:
    (folder / "logs").mkdir()
    (folder / "model.xml").write_text(MODELS[robot.kind])
    (folder / "params.yaml").write_text(json.dumps({"robots": {"robot": settings(robot)}}))
    job, random = load_job(load_project(folder), "robot", with_logs=False), np.random.default_rng([robot.seed, 1])
    commands = np.hstack([design(job, Request(seconds=12, rate=100, seed=day)).commands for day in range(DAYS)])
    plant, readings = Plant(robot.days(DAYS, random), np.zeros((DAYS, len(robot.joints))), random), []
    for command in commands:
        readings.append(np.hstack(plant.read()))
        plant.hold(command, 0.01)
    names = [f"{kind}.{joint}" for kind in ("qpos", "qvel") for joint in robot.joints]
    for day, own in enumerate(np.swapaxes(readings, 0, 1)):
        columns = {"time": np.arange(len(own)) / 100, "ctrl.motor": commands[:, day]}
        pq.write_table(pa.table(columns | dict(zip(names, own.T, strict=True))), folder / f"logs/day{day}.parquet")
    simtrue.fit(folder, "robot")


def distributions(dynamics: Dynamics) -> list[policies.Draw]:
    """The first four ways. All have the sensors' measured noise."""
    entries = dynamics.manifest.parameters
    fitted = {name: entry for name, entry in entries.items() if entry["source"] == "estimated"}

    def identified(n: int, _random: np.random.Generator) -> dict:
        return {name: np.full(n, entry["value"]) for name, entry in entries.items()}

    def nominal(n: int, random: np.random.Generator) -> dict:
        return identified(n, random) | {name: np.full(n, entry["nominal"]) for name, entry in fitted.items()}

    def broad(n: int, random: np.random.Generator) -> dict:
        drawn = {name: entry["nominal"] * random.uniform(0.5, 1.5, n) for name, entry in fitted.items()}
        times = {name: BROAD_DELAYS[prop] for name in fitted if (prop := name.rpartition(".")[2]) in BROAD_DELAYS}
        return identified(n, random) | drawn | {name: random.uniform(0, most, n) for name, most in times.items()}

    return [nominal, identified, broad, dynamics.sample]


def on_robot(robot: Robot, task: Task, days: dict, random: np.random.Generator, later: Callable | None = None):
    """Per episode, the mean cost of a step. After a second, the days change to those that `later` gives."""
    shape, total = (len(days["mass"]), len(robot.joints)), 0.0
    start = State(0.0, np.zeros(shape), np.zeros(shape), np.zeros((shape[0], 0)))
    task.reset(start, random)
    plant, steps = Plant(days, start.qpos, random), round(policies.SECONDS / PERIOD)
    for k in range(steps):
        plant.days = later() if later and k == steps // 3 else plant.days
        action = task.act(State(k * PERIOD, *plant.read(), start.sensordata, start.memory))
        plant.hold(action[:, 0], PERIOD)
        total -= task.reward(State((k + 1) * PERIOD, plant.qpos, plant.qvel, start.sensordata, start.memory), action)
    return total / steps


def tested(robot: Robot, act: Callable) -> list[float]:
    """Every policy meets the same new days, goals and noise."""
    days, later = (robot.days(TEST_DAYS, np.random.default_rng([robot.seed, k])) for k in (2, 3))
    task = Task(act, policies.reward, policies.reset)
    steady, abrupt = (on_robot(robot, task, days, np.random.default_rng(robot.seed), x) for x in (None, lambda: later))
    return [steady.mean(), -worst_tenth(-steady), abrupt.mean()]


def ceiling(robot: Robot) -> list[float]:
    """Training on the hidden robot itself shows how much any ranges could gain."""

    def returns(task: Task, days: dict, seed: int) -> np.ndarray:
        return -on_robot(robot, task, days, np.random.default_rng(seed))

    return tested(robot, policies.policy(policies.train(returns, len(robot.joints), robot.days, robot.seed)))


def study(robot: Robot) -> np.ndarray:
    """(way, measure)."""
    with tempfile.TemporaryDirectory() as name:
        identify(robot, Path(name))
        dynamics = Dynamics(Path(name, "results/robot"))
        simulator = Simulator(load_job(load_project(name), "robot"), dynamics.manifest, 1 / PERIOD)

    def returns(task: Task, samples: dict, seed: int) -> np.ndarray:
        return simulator.run(task, samples, policies.SECONDS, seed).returns

    joints = len(robot.joints)
    acts = [policies.policy(policies.train(returns, joints, draw, robot.seed)) for draw in distributions(dynamics)]
    teacher = policies.train(returns, joints, dynamics.sample, robot.seed, dynamics.normalize)
    samples = dynamics.sample(policies.ENCODER_GENERATIONS * policies.POPULATION * policies.EPISODES, robot.seed)
    acts.append(
        policies.policy(teacher, policies.encoder(simulator, samples, teacher, dynamics.normalize(samples), robot.seed))
    )
    found = [*(tested(robot, act) for act in acts), ceiling(robot)]
    print(robot, np.round(found, 3).T.tolist(), file=sys.stderr, flush=True)
    return np.array(found)


def interval(values: np.ndarray, form: str = ".3f") -> str:
    half = student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():{form}} ± {half:.3f}"


def report(costs: dict[str, np.ndarray]) -> None:
    """`costs` are (seed, way, measure)."""
    rows = [[kind, way, *map(interval, own[:, w].T)] for kind, own in costs.items() for w, way in enumerate(WAYS)]
    print(markdown(["plant", "trained on", *MEASURES], rows), end="\n\n")
    claims, rows = ((3, 0, 0), (3, 2, 0), (3, 1, 1), (4, 3, 2), (5, 3, 0), (5, 3, 1)), []
    for winner, loser, measure in claims:
        gains = [own[:, loser, measure] - own[:, winner, measure] for own in costs.values()]
        cells = [f"{interval(gain, '+.3f')}; {np.sum(gain > 0)} of {len(gain)}" for gain in gains]
        rows.append([f"{WAYS[winner]} beats {WAYS[loser]}: {MEASURES[measure]}", *cells])
    print(markdown(["expected", *costs], rows))


def plot(costs: dict[str, np.ndarray], file: str) -> None:
    figure = Figure((10, 4.6), layout="constrained")
    for row, (kind, own) in zip(figure.subplots(len(costs), len(MEASURES), sharey=True), costs.items(), strict=True):
        for m, axes in enumerate(row):
            ratios = own[..., m] / own[:, 3:4, m]
            axes.axvline(1, color="0.75", zorder=0)
            axes.scatter(ratios.ravel(), np.tile(np.arange(len(WAYS)), len(own)), 22, "#1c62c4", alpha=0.5)
            axes.set(
                title=f"{kind}: {MEASURES[m]}",
                xscale="log",
                yticks=range(len(WAYS)),
                yticklabels=WAYS,
                ylim=(len(WAYS) - 0.5, -0.5),
            )
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("{x:g}")
    figure.supxlabel(
        "Cost on the hidden robot, over that of the policy from our ranges. A dot is a seed; left is better.",
        fontsize=10,
    )
    figure.savefig(file, dpi=110)


def main(seeds: str = "5", file: str = "transfer.png") -> None:
    os.environ["SIMTRUE_THREADS"] = "1"
    with ProcessPoolExecutor(2) as pool:
        found = list(pool.map(study, [Robot(kind, seed) for seed in range(int(seeds)) for kind in MODELS]))
    costs = {kind: np.array(found[k :: len(MODELS)]) for k, kind in enumerate(MODELS)}
    report(costs)
    plot(costs, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
