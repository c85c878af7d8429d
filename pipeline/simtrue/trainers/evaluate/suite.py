"""All that a policy is put through, and the gate before a hardware trial."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from simtrue import progress
from simtrue.errors import InputError
from simtrue.job import Job
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.clusters import Cluster, clusters
from simtrue.trainers.evaluate.episodes import Episodes, Simulator
from simtrue.trainers.evaluate.scores import Score, score
from simtrue.trainers.evaluate.task import Task

REGIONS = {"inside": "training", "boundary": "boundary", "outside": "outside", "held_out": "held_out"}
EXTRA_DELAYS = (0.005, 0.01, 0.02, 0.04, 0.08)
MAX_SECONDS, MAX_EPISODES, MAX_STEPS = 600, 20_000, 50_000_000
"""The last is episodes times the policy's steps."""
_ENOUGH_FAILURES = 5


@dataclass(frozen=True)
class Plan:
    episodes: int = 256
    seconds: float = 5.0
    rate: float = 50.0
    seed: int = 0
    on_rig: bool = False
    min_return: float | None = None
    min_worst_return: float | None = None
    max_failure_rate: float | None = None


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Score]
    by_delay: dict[float, Score]
    """Inside the ranges, by the seconds of delay that were added."""
    clusters: list[Cluster]
    notes: list[str]
    shortfalls: list[str]
    """The thresholds that were missed."""


def evaluate(job: Job, dynamics: Dynamics, task: Task, plan: Plan) -> Evaluation:
    _validate(plan)
    if plan.max_failure_rate is not None and task.failed is None:
        raise InputError("--max-failure-rate needs a function failed(state), beside the policy or the reward. Add it.")
    simulator, notes = Simulator(job, dynamics.manifest, plan.rate, plan.on_rig), _not_simulated(job)
    plant = simulator.plant
    if (
        job.settings.rig.fix
        and not plan.on_rig
        and all(plant.model.body_weldid[list(pair)].all() for pair in plant.touching())
    ):
        notes.append("The robot is off its stand, and the model has no ground for it. Add one, or pass --on-rig.")
    drawn, ran = {}, dict[str, Episodes]()
    for k, (name, region) in enumerate(REGIONS.items()):
        try:
            drawn[name] = dynamics.sample(plan.episodes, np.random.default_rng([plan.seed, k]), region)
        except InputError as error:
            notes.append(str(error))
    jumps = {"abrupt": drawn["boundary"]} if "boundary" in drawn else {}
    for name in (*drawn, *jumps):
        progress.say(f"evaluating: {name}")
        ran[name] = simulator.run(task, drawn.get(name, drawn["inside"]), plan.seconds, plan.seed, jumps.get(name))
    scores = {name: score(episodes) for name, episodes in ran.items()}
    by_delay = {0.0: scores["inside"]}
    for extra in EXTRA_DELAYS:
        progress.say(f"evaluating: {extra * 1000:g} ms more delay")
        by_delay[extra] = score(simulator.run(task, drawn["inside"], plan.seconds, plan.seed, extra_delay=extra))
    bad, what = {name: ran[name].failed for name in drawn}, "Failures"
    if sum(marks.sum() for marks in bad.values()) < _ENOUGH_FAILURES:
        poor = np.quantile(np.concatenate([ran[name].returns for name in drawn]), 0.1)
        bad, what = (
            {name: ran[name].returns < poor for name in drawn},
            "There are hardly any failures. The lowest returns",
        )
    found = clusters(dynamics, {name: dynamics.normalize(samples) for name, samples in drawn.items()}, bad, what)
    if jumps and scores["abrupt"].failure_rate.low > max(scores[n].failure_rate.high for n in ("inside", "boundary")):
        notes.append(
            "It fails more often when the dynamics change than under any steady ones. Adapt online, "
            "and train with such changes."
        )
    if task.failed is None:
        notes.append("The task has no function failed(state), so only an episode that diverges counts as a failure.")
    return Evaluation(scores, by_delay, found, notes, _shortfalls(scores["inside"], plan))


def _validate(plan: Plan) -> None:
    if not (20 <= plan.episodes <= MAX_EPISODES and 0 < plan.seconds <= MAX_SECONDS and 0 < plan.rate < math.inf):
        raise InputError(
            f"--episodes must be from 20 to {MAX_EPISODES:,}, "
            f"--seconds above 0 and at most {MAX_SECONDS}, and --rate above 0."
        )
    if plan.episodes * plan.seconds * plan.rate > MAX_STEPS:
        raise InputError(f"--episodes × --seconds × --rate is above {MAX_STEPS:,}. Lower one of them.")
    if not all(x is None or math.isfinite(x) for x in (plan.min_return, plan.min_worst_return, plan.max_failure_rate)):
        raise InputError("A threshold is not a finite number. Correct it.")


def _not_simulated(job: Job) -> list[str]:
    plugins = job.settings.plugins
    return [
        f"The plug-in {name} needs the logs' own signals, and was not run."
        for name in (plugins.controller, plugins.transform)
        if name
    ]


def _shortfalls(inside: Score, plan: Plan) -> list[str]:
    """A threshold holds only if the whole interval clears it."""
    found = []
    for name, figure, least in (
        ("mean return", inside.mean_return, plan.min_return),
        ("return of the worst 10%", inside.worst_return, plan.min_worst_return),
    ):
        if least is not None and figure.low < least:
            found.append(f"Inside the ranges, the {name} may be as low as {figure.low:.4g}, below {least:g}.")
    if plan.max_failure_rate is not None and (rate := inside.failure_rate).high > plan.max_failure_rate:
        more = " More --episodes would narrow that." * (rate.value <= plan.max_failure_rate)
        found.append(
            f"Inside the ranges, the failure rate may be as high as {rate.high:.1%}, "
            f"above {plan.max_failure_rate:.1%}.{more}"
        )
    return found
