"""The `identify` stage."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np

from simtrue.arrays import Array
from simtrue.identify import contacts
from simtrue.identify.checkpoints import Checkpoints
from simtrue.identify.estimate import Estimate, blocks_of
from simtrue.identify.search import Search
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.shooting.experiment import Experiment, experiment_of


def identify(job: Job, aligned: Aligned, checkpoints: Path | None = None, key: str = "") -> Estimate:
    """`checkpoints` is a folder in which a run with the same `key` can resume."""
    return estimate_of(experiment_of(job, aligned), checkpoints, key)


def estimate_of(
    full: Experiment, checkpoints: Path | None, key: str, near: Array | None = None, is_fitted: bool = False
) -> Estimate:
    """`near` is a point that is known to lie near the estimate. It `is_fitted` if a sample of the data gave it."""
    began = time.perf_counter()
    kept = Checkpoints(checkpoints, key)
    start = full.space.start if near is None else near
    for experiment in contacts.simplest_first(full):
        search = Search(experiment, kept, start, is_near=near is not None, is_fitted=is_fitted)
        problem, solution = search.run()
        if experiment is full or contacts.meets_no_contact(full, problem, solution.trial):
            break
        if contacts.stays_clear(full):  # so the fit without contacts is nearly right, where the model's may flail
            start = solution.trial.point
    equations = solution.equations or problem.linearize(solution.trial, solution.noise).schur_complement
    kept.discard()
    no_bias = np.zeros(len(experiment.space))
    return Estimate(
        point=solution.trial.point,
        converged=solution.stop.converged,
        stop=str(solution.stop),
        solver=search.solver,
        nonsmooth=search.nonsmooth,
        bias_allowance=no_bias if solution.bias_allowance is None else solution.bias_allowance,
        window=search.length,
        stable=search.stable,
        memory=problem.memory,
        stride=problem.stride,
        contacts=bool(experiment.plant.contact_pairs),
        starts=problem.starts(solution.trial.offsets),
        noise=solution.noise,
        blocks=blocks_of(problem.windows, equations),
        history=tuple(search.history),
        steps=experiment.plants.meter.steps,
        seconds=time.perf_counter() - began,
        rivals=search.rivals,
        structure=problem.experiment.structure,
    )
