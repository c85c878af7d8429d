"""All that a policy is put through, and the gate before a hardware trial."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from simtrue import progress
from simtrue.errors import InputError, listed
from simtrue.job import Job
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate.clusters import Cluster, clusters
from simtrue.trainers.evaluate.episodes import Episodes, Simulator
from simtrue.trainers.evaluate.probes import causes
from simtrue.trainers.evaluate.scores import Score, is_clearly_worse, score
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.evaluate.timing import Curve, curves
from simtrue.trainers.evaluate.trials import Trials
from simtrue.trainers.regions import Samples

REGIONS = {"inside": "training", "boundary": "boundary", "outside": "outside", "held_out": "held_out"}
"""Each set of episodes, and the region that its dynamics are drawn from."""
EXTRA_DELAYS = (0.005, 0.01, 0.02, 0.04, 0.08)
"""Seconds. They double, so that a few runs show the policy's delay margin."""
MIN_EPISODES = 20
"""With fewer, the worst tenth is hardly more than one episode."""
MAX_EPISODES = 20_000
MAX_SECONDS = 600
MAX_STEPS = 50_000_000
"""Episodes times the policy's steps. These three bound the memory, since every step's reward is kept."""
_ENOUGH_FAILURES = 5
"""Fewer cannot show a cluster."""
_POOR_QUANTILE = 0.1
"""Without enough failures, this share of the episodes, the lowest in return, stands in for them."""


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
    timing: list[Curve] = field(default_factory=list)
    draws: dict[str, Samples] = field(default_factory=dict)
    episodes: dict[str, Episodes] = field(default_factory=dict)
    """These two are by region."""


def evaluate(job: Job, dynamics: Dynamics, task: Task, plan: Plan) -> Evaluation:
    """Run the policy in each region, under an abrupt change of the dynamics, and with worse timing."""
    _validate(plan, task)
    simulator = Simulator(job, dynamics.manifest, plan.rate, plan.on_rig)
    trials = Trials(simulator, task, plan.seconds, plan.seed)
    draws, missing_regions = _draw_regions(dynamics, plan)
    notes = _without_idle_controller(job, trials, draws["inside"]) + _notes_on_ground(job, simulator, plan)
    notes += missing_regions

    episodes = _run_regions(trials, draws)
    scores = {name: score(outcome) for name, outcome in episodes.items()}
    by_delay = {0.0: scores["inside"]}
    for delay in EXTRA_DELAYS:
        progress.say(f"evaluating: {delay * 1000:g} ms more delay")
        by_delay[delay] = score(trials.run(draws["inside"], extra_delay=delay))

    found = _causes(trials, dynamics, draws, episodes)
    if not found and "boundary" in episodes and is_clearly_worse(episodes["boundary"], episodes["inside"]):
        notes.append("It does worse on the boundary, but no one kind of parameter does that alone: it takes several.")

    return Evaluation(
        scores=scores,
        by_delay=by_delay,
        timing=curves(trials, draws["inside"], episodes["inside"]),
        draws=draws,
        episodes=episodes,
        clusters=found,
        notes=notes + _notes_on_failures(task, scores),
        shortfalls=_shortfalls(scores["inside"], plan),
    )


def _validate(plan: Plan, task: Task) -> None:
    valid_episodes = MIN_EPISODES <= plan.episodes <= MAX_EPISODES
    valid_seconds = 0 < plan.seconds <= MAX_SECONDS
    valid_rate = 0 < plan.rate < math.inf
    if not (valid_episodes and valid_seconds and valid_rate):
        raise InputError(
            f"--episodes must be from {MIN_EPISODES} to {MAX_EPISODES:,}, "
            f"--seconds above 0 and at most {MAX_SECONDS}, and --rate above 0."
        )
    if plan.episodes * plan.seconds * plan.rate > MAX_STEPS:
        raise InputError(f"--episodes × --seconds × --rate is above {MAX_STEPS:,}. Lower one of them.")
    for threshold in (plan.min_return, plan.min_worst_return, plan.max_failure_rate):
        if threshold is not None and not math.isfinite(threshold):
            raise InputError("A threshold is not a finite number. Correct it.")
    if plan.max_failure_rate is not None and task.failed is None:
        raise InputError("--max-failure-rate needs a function failed(state), beside the policy or the reward. Add it.")


def _draw_regions(dynamics: Dynamics, plan: Plan) -> tuple[dict[str, Samples], list[str]]:
    """The draws of each region that this manifest has, and a note on each that it lacks."""
    draws = {}
    notes = []
    for stream, (name, region) in enumerate(REGIONS.items()):
        random = np.random.default_rng([plan.seed, stream])
        try:
            draws[name] = dynamics.sample(plan.episodes, random, region)
        except InputError as error:
            notes.append(str(error))
    return draws, notes


def _run_regions(trials: Trials, draws: dict[str, Samples]) -> dict[str, Episodes]:
    """Each region's episodes; and `abrupt` ones, whose dynamics jump from inside to the boundary halfway."""
    episodes = {}
    for name, samples in draws.items():
        progress.say(f"evaluating: {name}")
        episodes[name] = trials.run(samples)
    if "boundary" in draws:
        progress.say("evaluating: abrupt")
        episodes["abrupt"] = trials.run(draws["inside"], draws["boundary"])
    return episodes


def _causes(
    trials: Trials, dynamics: Dynamics, draws: dict[str, Samples], episodes: dict[str, Episodes]
) -> list[Cluster]:
    """The bad episodes are those that failed; or, if hardly any did, those with the lowest returns.

    Where the boundary is worse, and the draws inside the ranges do not say why, that is found by experiment.
    """
    normalized = {name: dynamics.normalize(samples) for name, samples in draws.items()}
    failed = {name: episodes[name].failed for name in draws}
    if sum(marks.sum() for marks in failed.values()) >= _ENOUGH_FAILURES:
        bad, subject = failed, "Failures"
    else:
        poor_return = np.quantile(np.concatenate([episodes[name].returns for name in draws]), _POOR_QUANTILE)
        bad = {name: episodes[name].returns < poor_return for name in draws}
        subject = "There are hardly any failures. The lowest returns"
    found = clusters(dynamics, normalized, bad, subject)

    within = [name for name in draws if name != "outside"]
    is_explained = clusters(dynamics, {name: normalized[name] for name in within}, bad, subject)
    if is_explained or "boundary" not in draws or not is_clearly_worse(episodes["boundary"], episodes["inside"]):
        return found
    probed = causes(trials, dynamics, draws["inside"], episodes["inside"], subject)
    return probed + [cluster for cluster in found if cluster.parameter not in {own.parameter for own in probed}]


def _without_idle_controller(job: Job, trials: Trials, samples: Samples) -> list[str]:
    """A controller that reads inputs which the task does not give would act on zeros. It is left out, with a note."""
    controller = trials.simulator.controller
    if controller is None:
        return []
    replace(trials, seconds=0.0).run(samples)
    if not controller.lacking:
        return []
    trials.simulator.controller = None
    return [
        f"The plug-in {job.settings.plugins.controller} reads {listed(sorted(controller.lacking))}, and was not run. "
        "Give that from a function inputs(state), or under task.inputs in the policy's YAML."
    ]


def _notes_on_ground(job: Job, simulator: Simulator, plan: Plan) -> list[str]:
    notes = []
    is_off_stand = job.settings.rig.fix and not plan.on_rig
    if is_off_stand and not _has_ground(simulator):
        notes.append("The robot is off its stand, and the model has no ground for it. Add one, or pass --on-rig.")
    return notes


def _has_ground(simulator: Simulator) -> bool:
    """Whether any two bodies that can touch include one that is fixed to the world."""
    plant = simulator.plant
    is_static = plant.model.body_weldid == 0
    return any(is_static[list(pair)].any() for pair in plant.contact_pairs)


def _notes_on_failures(task: Task, scores: dict[str, Score]) -> list[str]:
    notes = []
    if "abrupt" in scores:
        steady_at_most = max(scores["inside"].failure_rate.high, scores["boundary"].failure_rate.high)
        if scores["abrupt"].failure_rate.low > steady_at_most:
            notes.append(
                "It fails more often when the dynamics change than under any steady ones. Adapt online, "
                "and train with such changes."
            )
    if task.failed is None:
        notes.append("The task has no function failed(state), so only an episode that diverges counts as a failure.")
    return notes


def _shortfalls(inside: Score, plan: Plan) -> list[str]:
    """A threshold holds only if the whole interval clears it."""
    shortfalls = []
    for name, figure, minimum in (
        ("mean return", inside.mean_return, plan.min_return),
        ("return of the worst 10%", inside.worst_return, plan.min_worst_return),
    ):
        if minimum is not None and figure.low < minimum:
            shortfalls.append(f"Inside the ranges, the {name} may be as low as {figure.low:.4g}, below {minimum:g}.")
    rate = inside.failure_rate
    maximum = plan.max_failure_rate
    if maximum is not None and rate.high > maximum:
        message = f"Inside the ranges, the failure rate may be as high as {rate.high:.1%}, above {maximum:.1%}."
        if rate.value <= maximum:
            message += " More --episodes would narrow that."
        shortfalls.append(message)
    return shortfalls
