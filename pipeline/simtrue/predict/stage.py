"""The `identify` stage: the plain fit, then the effects from it, and last any learned torque."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from simtrue.arrays import Array
from simtrue.identify import effect_starts
from simtrue.identify.estimate import Estimate
from simtrue.identify.stage import estimate_of
from simtrue.intervals.pooling import pooled
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.model.structure import Pool, Structure
from simtrue.predict.residual_torque import with_residual
from simtrue.predict.selection import selected
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.space import Space


@dataclass(frozen=True)
class Start:
    """What a fit to a sample of the data has found already."""

    values: dict[str, float]
    plain_values: dict[str, float]
    pools: dict[str, Pool] = field(default_factory=dict)


def identify_and_select(
    job: Job, aligned: Aligned, checkpoints: Path | None = None, key: str = "", start: Start | None = None
) -> Estimate:
    """`checkpoints` is a folder in which a run with the same `key` can resume."""
    structure = Structure(sticks=job.settings.identify.friction == "sticks", pools=start.pools if start else {})
    experiment = experiment_of(job, aligned, structure=structure)
    if experiment.plant.effects:
        estimate = _with_effects(experiment, checkpoints, key, start)
    else:
        estimate = _fitted(experiment, checkpoints, key, start.values if start else None)
    share = job.settings.identify.residual
    return estimate if share is None else with_residual(job, aligned, estimate, share)


def _fitted(
    experiment: Experiment, checkpoints: Path | None, key: str, near: Array | dict[str, float] | None
) -> Estimate:
    """`near` is a point, or the values of a `Start`."""
    point = Space(experiment.space.parameters, around=near).start if isinstance(near, dict) else near
    estimate = pooled(experiment, estimate_of(experiment, checkpoints, key, point, is_fitted=isinstance(near, dict)))
    return selected(experiment.job, experiment.aligned, estimate)


def _with_effects(experiment: Experiment, checkpoints: Path | None, key: str, start: Start | None) -> Estimate:
    """The plain fit comes first: `model.xml` needs it, and it is the effects' start. Both have one kind of friction."""
    began = time.perf_counter()
    job = experiment.job
    aligned = experiment.aligned
    fits = []

    def fit(job: Job, structure: Structure, name: str, near: Array | dict[str, float] | None) -> Estimate:
        own = experiment_of(job, aligned, structure=structure)
        fits.append(_fitted(own, checkpoints / name if checkpoints else None, key, near))
        return fits[-1]

    plain = fit(job, replace(experiment.structure, plain=True), "plain", start.plain_values if start else None)
    structure = replace(experiment.structure, sticks=plain.structure.sticks)
    if start:
        whole = fit(job, structure, "", start.values)
    else:
        plain_values = experiment_of(job, aligned, structure=plain.structure).space.at(plain.point)
        near = effect_starts.from_plain_fit(experiment.rebuilt(structure=structure), plain_values, plain)
        whole = fit(job, structure, "", near)
    if whole.structure.sticks != plain.structure.sticks:
        again = replace(experiment.structure, sticks=whole.structure.sticks, plain=True)
        plain = fit(_with_friction_as_it_is(job), again, "plain-again", plain.point if plain.converged else None)

    steps = experiment.plants.meter.steps + sum(each.steps for each in fits)
    return replace(whole, plain=plain, steps=steps, seconds=time.perf_counter() - began)


def _with_friction_as_it_is(job: Job) -> Job:
    """Any setting but `auto` keeps the search from choosing."""
    identify = job.settings.identify.model_copy(update={"friction": "creeps"})
    return replace(job, settings=job.settings.model_copy(update={"identify": identify}))
