"""The `identify` stage: the plain fit, then the effects from it, and last any learned torque."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

from simtrue.arrays import Array
from simtrue.identify import effect_starts
from simtrue.identify.estimate import Estimate
from simtrue.identify.stage import estimate_of
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.model.structure import Structure
from simtrue.predict.residual_torque import with_residual
from simtrue.predict.selection import selected
from simtrue.shooting.experiment import Experiment, experiment_of


def identify_and_select(job: Job, aligned: Aligned, checkpoints: Path | None = None, key: str = "") -> Estimate:
    """`checkpoints` is a folder in which a run with the same `key` can resume."""
    experiment = experiment_of(job, aligned)
    if experiment.plant.effects:
        estimate = _with_effects(experiment, checkpoints, key)
    else:
        estimate = selected(job, aligned, estimate_of(experiment, checkpoints, key))
    share = job.settings.identify.residual
    return estimate if share is None else with_residual(job, aligned, estimate, share)


def _with_effects(experiment: Experiment, checkpoints: Path | None, key: str) -> Estimate:
    """The plain fit comes first: `model.xml` needs it, and it is the effects' start. Both have one kind of friction."""
    began = time.perf_counter()
    job = experiment.job
    aligned = experiment.aligned
    fits = []

    def fit(job: Job, structure: Structure, name: str, near: Array | None = None) -> Estimate:
        folder = checkpoints / name if checkpoints else None
        estimate = estimate_of(experiment_of(job, aligned, structure=structure), folder, key, near)
        fits.append(selected(job, aligned, estimate))
        return fits[-1]

    plain = fit(job, replace(experiment.structure, plain=True), "plain")
    plain_values = experiment_of(job, aligned, structure=plain.structure).space.at(plain.point)
    structure = Structure(sticks=plain.structure.sticks)
    start = effect_starts.from_plain_fit(experiment.rebuilt(structure=structure), plain_values, plain)
    whole = fit(job, structure, "", start)
    if whole.structure.sticks != plain.structure.sticks:
        near = plain.point if plain.converged else None
        plain = fit(_with_friction_as_it_is(job), replace(whole.structure, plain=True), "plain-again", near)

    steps = experiment.plants.meter.steps + sum(each.steps for each in fits)
    return replace(whole, plain=plain, steps=steps, seconds=time.perf_counter() - began)


def _with_friction_as_it_is(job: Job) -> Job:
    """Any setting but `auto` keeps the search from choosing."""
    identify = job.settings.identify.model_copy(update={"friction": "creeps"})
    return replace(job, settings=job.settings.model_copy(update={"identify": identify}))
