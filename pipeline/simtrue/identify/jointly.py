"""Logs from several rigs in one fit. Each kind has its own plant, windows and noise, and their costs add."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue import progress
from simtrue.problem.experiment import Experiment
from simtrue.problem.normal_equations import SchurComplement
from simtrue.problem.problem import Problem
from simtrue.settings.schema import Identify
from simtrue.solve import least_squares
from simtrue.solve.estimate import Estimate, blocks_of
from simtrue.solve.fit import estimate_of
from simtrue.solve.solution import Effort


def with_other_kinds(experiment: Experiment, estimate: Estimate, options: Identify) -> Estimate:
    """From the `estimate` on the first kind. A fit to each other kind alone only finds its windows and states."""
    if not experiment.aligned.others or not estimate.converged:
        return estimate
    structure = replace(estimate.structure, dispersion=1.0, filter=None, span=None)
    as_chosen = options.model_copy(update={"friction": "sticks" if structure.sticks else "creeps"})
    estimates = [estimate]
    setups = [estimate.setup(experiment)]
    for kind in experiment.aligned.others:
        estimates.append(estimate_of(experiment.of(kind, structure), as_chosen, near=estimate.point, is_fitted=True))
        setups.append(estimates[-1].setup(experiment.of(kind, estimates[-1].structure)))

    progress.say("identify: all the kinds of log together")
    problem = Problem(setups)
    solution = least_squares.solve(problem, problem.trial(estimate.point), Effort(options.max_iterations))
    blocks = blocks_of([window for setup in setups for window in setup.windows], solution.equations or _flat(problem))

    moved = []
    for own, setup, (trial, noise) in zip(
        estimates, setups, problem.by_setup(solution.trial, solution.noise), strict=True
    ):
        moved.append(
            replace(
                own,
                point=trial.point,
                converged=solution.stop.converged,
                stop=str(solution.stop),
                starts=setup.starts(trial.offsets),
                noise=noise,
                blocks=blocks,
                rivals=(),
            )
        )
    return replace(moved[0], others=tuple(moved[1:]))


def _flat(problem: Problem) -> SchurComplement:
    """For a fit that diverged."""
    size = len(problem.space)
    return SchurComplement(np.zeros((problem.window_count, size, size)), np.zeros((problem.window_count, size)))
