"""All that a policy is put through."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import mujoco
import numpy as np

from simtrue.errors import InputError, listed
from simtrue.job import Job
from simtrue.sim.mjx import choice
from simtrue.trainers import Dynamics
from simtrue.trainers.evaluate import gate, timing
from simtrue.trainers.evaluate.clusters import Cluster, clusters
from simtrue.trainers.evaluate.episodes import Episodes
from simtrue.trainers.evaluate.plan import Plan, validate
from simtrue.trainers.evaluate.probes import causes
from simtrue.trainers.evaluate.scores import Score, is_clearly_worse, score
from simtrue.trainers.evaluate.simulator import Simulator
from simtrue.trainers.evaluate.task import Task
from simtrue.trainers.evaluate.timing import Curve
from simtrue.trainers.evaluate.trials import Condition, Trials
from simtrue.trainers.regions import Samples

REGIONS = {"inside": "training", "boundary": "boundary", "outside": "outside", "held_out": "held_out"}
"""Each set of episodes, and the region that its dynamics are drawn from."""
EXTRA_DELAYS = (0.005, 0.01, 0.02, 0.04, 0.08)
"""Seconds. They double, so that a few runs show the policy's delay margin."""
_ENOUGH_FAILURES = 5
"""Fewer cannot show a cluster."""
_POOR_QUANTILE = 0.1
"""Without enough failures, this share of the episodes, the lowest in return, stands in for them."""


@dataclass(frozen=True)
class Evaluation:
    verdict: gate.Verdict
    defines_failure: bool
    """If the task does not, the failure rates count only the episodes that diverged."""
    scores: dict[str, Score]
    by_delay: dict[float, Score]
    """Inside the ranges, by the seconds of delay that were added."""
    clusters: list[Cluster]
    notes: list[str]
    shortfalls: list[str]
    """Why it was rejected."""
    doubts: list[str]
    """What the episodes were too few to rule out."""
    references: dict[str, Score] = field(default_factory=dict)
    """On the `vendor`'s model as it was shipped, and on the `twin`, from the same starts."""
    timing: list[Curve] = field(default_factory=list)
    draws: dict[str, Samples] = field(default_factory=dict)
    episodes: dict[str, Episodes] = field(default_factory=dict)
    """These two are by region."""


def evaluate(job: Job, dynamics: Dynamics, task: Task, plan: Plan) -> Evaluation:
    """Run the policy in each region, under an abrupt change of the dynamics, and with worse timing."""
    validate(plan, task)
    simulator = Simulator(job, dynamics.manifest, plan.rate, plan.on_rig, task.gains, with_sensors=task.reads_sensors)
    trials = Trials(simulator, task, plan.seconds, plan.seed)
    draws, notes = _draw_regions(dynamics, plan)
    _require_inputs(job, trials, draws["inside"])
    if job.settings.rig.fix and not plan.on_rig:
        _require_support(job, simulator)

    regions = {name: Condition(samples) for name, samples in draws.items()}
    if "boundary" in draws:
        regions["abrupt"] = Condition(draws["inside"], later=draws["boundary"])
    twin = Condition(simulator.own_values(plan.episodes))
    steady = timing.steady_delays(regions["inside"], [*EXTRA_DELAYS, *timing.latencies_of(simulator.period)])
    faults = timing.faults_of(simulator.period, task.chunk, steady)
    levels = (level for own in faults.values() for level in own.values())
    trials.decide(list(dict.fromkeys([*regions.values(), twin, *steady.values(), *levels])))

    episodes = {name: condition.episodes for name, condition in regions.items()}
    scores = {name: score(outcome) for name, outcome in episodes.items()}
    by_delay = {0.0: scores["inside"]} | {delay: score(steady[delay].episodes) for delay in EXTRA_DELAYS}
    found = _causes(trials, dynamics, draws, episodes)
    if not found and "boundary" in episodes and is_clearly_worse(episodes["boundary"], episodes["inside"]):
        notes.append("It does worse on the boundary, but no one kind of parameter does that alone: it takes several.")

    if simulator.has_used_mjx:
        notes.append(f"Episodes ran in MJX. With {choice.VARIABLE}=0, they all run in MuJoCo.")

    defines_failure = task.failed is not None
    shortfalls = gate.shortfalls(scores["inside"], plan, defines_failure)
    return Evaluation(
        verdict=gate.verdict(shortfalls, defines_failure),
        defines_failure=defines_failure,
        scores=scores,
        by_delay=by_delay,
        references={"vendor": _on_vendors_model(job, dynamics, trials, plan), "twin": score(twin.episodes)},
        timing=[timing.curve_of(fault, simulator.period, own) for fault, own in faults.items()],
        draws=draws,
        episodes=episodes,
        clusters=found,
        notes=notes + _notes_on_abrupt_change(scores),
        shortfalls=shortfalls,
        doubts=gate.doubts(scores["inside"], plan, defines_failure),
    )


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


def _on_vendors_model(job: Job, dynamics: Dynamics, trials: Trials, plan: Plan) -> Score:
    task = trials.task
    vendor = Simulator(job, dynamics.manifest, plan.rate, plan.on_rig, task.gains, True, task.reads_sensors)
    return score(replace(trials, simulator=vendor).run(vendor.own_values(plan.episodes)))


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
        subject = "The lowest returns"
    found = clusters(dynamics, normalized, bad, subject)

    within = [name for name in draws if name != "outside"]
    is_explained = clusters(dynamics, {name: normalized[name] for name in within}, bad, subject)
    if is_explained or "boundary" not in draws or not is_clearly_worse(episodes["boundary"], episodes["inside"]):
        return found
    probed = causes(trials, dynamics, draws["inside"], episodes["inside"], subject)
    return probed + [cluster for cluster in found if cluster.parameter not in {own.parameter for own in probed}]


def _require_inputs(job: Job, trials: Trials, samples: Samples) -> None:
    """With zeros for the inputs that a controller reads, or with no controller, the policy would meet another robot."""
    controller = trials.simulator.controller
    if controller is None:
        return
    replace(trials, seconds=0.0).run(samples)
    if controller.lacking:
        raise InputError(
            f"The plug-in {job.settings.plugins.controller} reads {listed(sorted(controller.lacking))}. "
            "Give that from a function inputs(state), or under task.inputs in the policy's YAML."
        )


def _require_support(job: Job, simulator: Simulator) -> None:
    """A floating robot with neither ground nor thrusters falls freely. Its joints bear no load, and it never tips."""
    plant = simulator.plant
    model = plant.model
    is_static = model.body_weldid == 0
    has_ground = any(is_static[list(pair)].any() for pair in plant.contact_pairs)
    has_thrusters = np.any(model.actuator_trntype == mujoco.mjtTrn.mjTRN_SITE)
    can_fall = np.any(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE) and model.opt.gravity.any()
    if can_fall and not (has_ground or has_thrusters):
        raise InputError(
            f"The robot is off its stand, and {job.settings.model} has no ground for it. "
            "Add one and fit again, or pass --on-rig."
        )


def _notes_on_abrupt_change(scores: dict[str, Score]) -> list[str]:
    if "abrupt" not in scores:
        return []
    steady_at_most = max(scores["inside"].failure_rate.high, scores["boundary"].failure_rate.high)
    if scores["abrupt"].failure_rate.low <= steady_at_most:
        return []
    return [
        "It fails more often when the dynamics change than under any steady ones. Adapt online, "
        "and train with such changes."
    ]
