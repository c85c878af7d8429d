"""One experiment's estimate."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.settings.schema import Identify
from simtrue.solve import balance, by_filter, contacts, feedback
from simtrue.solve.checkpoints import Checkpoints
from simtrue.solve.estimate import Estimate, blocks_of
from simtrue.solve.search import Search


def estimate_of(
    full: Experiment,
    options: Identify,
    checkpoints: Path | None = None,
    key: str = "",
    near: Array | None = None,
    is_fitted: bool = False,
) -> Estimate:
    """`near` is a point that is known to lie near the estimate. It `is_fitted` if a sample of the data gave it.

    `checkpoints` is a folder in which a run with the same `key` can resume.
    """
    start = full.space.start if near is None else near
    if full.aligned.is_balance:
        return balance.estimate_of(full, options, start)
    if feedback.is_modelled(full):
        return by_filter.estimate_of(full, options, start, is_near=is_fitted)

    began = time.perf_counter()
    kept = Checkpoints(checkpoints, key)
    for experiment in contacts.simplest_first(full):
        search = Search(experiment, options, kept, start, is_near=near is not None, is_fitted=is_fitted)
        setup, solution = search.run()
        if experiment is full or contacts.does_without(full, setup, solution.trial):
            break
        if contacts.stays_clear(full):  # so the fit without contacts is nearly right, where the model's may flail
            start = solution.trial.point
    equations = solution.equations or setup.linearize(solution.trial, solution.noise).schur_complement
    kept.discard()
    no_bias = np.zeros(len(experiment.space))
    estimate = Estimate(
        point=solution.trial.point,
        converged=solution.stop.converged,
        stop=str(solution.stop),
        solver=search.solver,
        nonsmooth=search.nonsmooth,
        bias_allowance=no_bias if solution.bias_allowance is None else solution.bias_allowance,
        window=search.length,
        longer=search.longer,
        stable=search.stable,
        memory=setup.memory,
        stride=setup.stride,
        contacts=bool(experiment.plant.contact_pairs),
        starts=setup.starts(solution.trial.offsets),
        noise=solution.noise,
        blocks=blocks_of(setup.windows, equations),
        history=tuple(search.history),
        steps=experiment.plants.meter.steps,
        seconds=time.perf_counter() - began,
        backend=experiment.plants.meter.backend,
        rivals=search.rivals,
        structure=setup.experiment.structure,
    )
    return by_filter.estimate_of(full, options, start) if feedback.has_misled(full, estimate) else estimate
