"""The robot's own policy on the source model, the twin and draws, with their gaits held against the held-out log's.

Each walk starts from standing, and gets the logged joystick commands from shortly before one stretch to its end.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations, islice

import numpy as np

from simtrue import progress
from simtrue.arrays import Array, Values
from simtrue.job import Job
from simtrue.logs.data import Segment
from simtrue.manifest.gait import GaitEvidence, GaitGap, Walked
from simtrue.model.catalogue import Catalogue
from simtrue.model.channels import EXTRA_INPUT
from simtrue.model.structure import Structure
from simtrue.problem.conditions import Conditions
from simtrue.sim.effect_kinds import catalogue_of, is_effect
from simtrue.stages.gait_statistics import Gait, GaitChannels, rms_distance
from simtrue.stages.gait_stretches import SECONDS, SETTLING, Stretch, held, steadiest_first
from simtrue.trainers.evaluate.walks import EASING, Walker

DRAWS = 12
"""How many to pass to `gait_evidence`."""
_STRETCHES = 6
_WALKS_PER_DRAW = 2
"""With `DRAWS`, these two bound the cost, whatever the logs' length."""
_REPEATS = 3
"""Walks of the twin in each stretch. They give the scatter that is chance."""
_LEAD_IN = (EASING + SETTLING, EASING + SETTLING + 0.75)
"""Seconds from a walk's start to its stretch. They are drawn over a slow stride, so that the steps' timing varies."""


def gait_evidence(
    job: Job,
    segments: Sequence[Segment],
    channels: Sequence[str],
    *,
    nominal: Mapping[str, float],
    values: Mapping[str, float],
    draws: Values,
    structure: Structure,
    conditions: Conditions | None = None,
) -> GaitEvidence | None:
    """None without a policy, or without a stretch of upright walking under a joystick.

    `segments` are held out and were recorded on the ground, and `channels` are their columns. `nominal` and `values`
    are the parameters in the source model and as fitted. With `conditions`, each walk has the values of its log.
    """
    policy = job.policy
    if policy is None:
        return None
    if conditions:
        segments = [segment for segment in segments if _is_judged(job, conditions, segment.log)]
    source_model = Walker(job, policy, {}, Structure())
    read = GaitChannels(source_model.source, channels)
    upright = source_model.standing()[[source_model.column(channel) for channel in read.channels]]
    walking = (stretch for stretch in steadiest_first(segments) if not read.shows_a_fall(stretch, upright))
    stretches = list(islice(walking, _STRETCHES))
    if not stretches:
        return None

    def walked(robots: Values, places: Array, structure: Structure) -> list[Gait | None]:
        own = [stretches[place] for place in places]
        if conditions:
            by_walk = {name: column[None] for name, column in robots.items()}
            robots = conditions.per_window(by_walk, [stretch.segment.log for stretch in own], 1)
        highest = {name: float(column.max()) for name, column in robots.items()}
        return _gaits(Walker(job, policy, highest, structure), robots, own, read)

    progress.say("verdict: walking under the policy")
    catalogue = catalogue_of(source_model.source)
    once = np.arange(len(stretches))
    as_shipped = {name: np.full(len(once), x) for name, x in nominal.items() if not is_effect(catalogue, name)}
    on_vendor = walked(as_shipped, once, Structure(sound_solver=False))

    of_twin = np.repeat(once, _REPEATS)
    of_draws = np.arange(len(next(iter(draws.values()))) * _WALKS_PER_DRAW) % len(stretches)
    robots = _twin_then_draws(catalogue, values, len(of_twin), draws)
    together = walked(robots, np.concatenate([of_twin, of_draws]), structure)
    on_twin, on_draws = together[: len(of_twin)], together[len(of_twin) :]

    logged = [read.logged_gait(stretch) for stretch in stretches]
    return GaitEvidence(
        stretches=len(stretches),
        seconds=len(stretches) * SECONDS,
        vendor=_against_log(on_vendor, once, logged),
        twin=_against_log(on_twin, of_twin, logged),
        draws=_against_log(on_draws, of_draws, logged, _WALKS_PER_DRAW),
        chance=_chance(on_twin),
    )


def _is_judged(job: Job, conditions: Conditions, log: str) -> bool:
    """The twin is made of the robot's own model file, so it says nothing of a log that has another."""
    return conditions.weights[log] > 0 and conditions.model_files[log] == job.settings.model


def _twin_then_draws(catalogue: Catalogue, values: Mapping[str, float], twins: int, draws: Values) -> dict[str, Array]:
    """A value per walk. What only the draws have, such as a random torque, the twin has as the source model does."""
    count = len(next(iter(draws.values())))
    robots = {}
    for name in {**values, **draws}:
        fitted = values[name] if name in values else catalogue.entries[name].about.nominal
        drawn = draws.get(name, np.full(count, fitted))
        robots[name] = np.concatenate([np.full(twins, fitted), np.repeat(drawn, _WALKS_PER_DRAW)])
    return robots


def _gaits(walker: Walker, robots: Values, stretches: list[Stretch], read: GaitChannels) -> list[Gait | None]:
    """Of one walk per robot, each in its stretch; None after a fall."""
    leads = np.random.default_rng(0).uniform(*_LEAD_IN, len(stretches))
    times = np.arange(0, _LEAD_IN[1] + SECONDS, walker.period)[:, None] - leads
    inputs = {}
    for name in stretches[0].segment.commands:
        if name.startswith(EXTRA_INPUT) and all(name in stretch.segment.commands for stretch in stretches):
            commands = [held(own.segment, name, own.start + times[:, k]) for k, own in enumerate(stretches)]
            inputs[name] = np.column_stack(commands)
    walks = walker.walk(robots, inputs)

    columns = [walker.column(channel) for channel in read.channels]
    gaits: list[Gait | None] = []
    for k, time in enumerate(times.T):
        inside = (time >= 0) & (time < SECONDS)
        fell = walks.is_down[inside, k].any()
        gaits.append(None if fell else read.gait(time[inside], walks.readings[inside, k][:, columns]))
    return gaits


def _against_log(gaits: list[Gait | None], places: Array, logged: list[Gait], walks_each: int = 1) -> Walked:
    """`places` are the walks' stretches. Each robot has `walks_each` of the walks, in a row."""
    fell = np.array([gait is None for gait in gaits]).reshape(-1, walks_each)
    pairs = [(gait, logged[place]) for gait, place in zip(gaits, places, strict=True) if gait is not None]
    return Walked(tried=len(fell), fell=int(fell.any(axis=1).sum()), gap=GaitGap(**rms_distance(pairs)))


def _chance(on_twin: list[Gait | None]) -> GaitGap:
    pairs: list[tuple[Gait, Gait]] = []
    for first in range(0, len(on_twin), _REPEATS):
        pairs += combinations([gait for gait in on_twin[first : first + _REPEATS] if gait is not None], 2)
    return GaitGap(**rms_distance(pairs))
