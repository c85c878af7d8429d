"""The search on a walk's balance. That is nearly linear in every value, so one solve from the start finds them."""

from __future__ import annotations

import time

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError
from simtrue.logs.data import seconds
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.balance import WINDOW
from simtrue.problem.setup import Trial, setup_of
from simtrue.settings.schema import Identify
from simtrue.sim.rollout import Backend
from simtrue.solve import least_squares
from simtrue.solve.estimate import Estimate, Iteration, blocks_of
from simtrue.solve.solution import Effort
from simtrue.solve.window_lengths import BLOCKS, fit_windows

_SHORTEST_WINDOW = 0.4
"""Seconds. Less than a stride is no independent stretch."""


def estimate_of(experiment: Experiment, options: Identify, start: Array) -> Estimate:
    began = time.perf_counter()
    length = float(np.clip(seconds(experiment.aligned.fit) / BLOCKS, _SHORTEST_WINDOW, WINDOW))
    windows = fit_windows(experiment, length)
    if not windows:
        raise InputError("params.yaml: no data is left to fit. Give a log some weight.")
    setup = setup_of(experiment, windows, start)

    history = []

    def record(trial: Trial) -> None:
        history.append(Iteration(f"balance, {len(windows)} × {length:.2g} s", setup.nrmse(trial)))
        progress.say(f"identify: step {len(history)}, {history[-1].phase}, error {history[-1].nrmse:.2%}")

    record(setup.trial(start))
    solution = least_squares.fit(setup, start, Effort(options.max_iterations, on_progress=record))
    equations = solution.equations or setup.linearize(solution.trial, solution.noise).schur_complement
    return Estimate(
        point=solution.trial.point,
        converged=solution.stop.converged,
        stop=str(solution.stop),
        solver=setup.predictor.name,
        nonsmooth=False,
        bias_allowance=np.zeros(len(start)),
        window=length,
        longer=(),
        stable=True,
        memory=None,
        stride=1,
        contacts=True,
        starts=setup.guesses,
        noise=solution.noise,
        blocks=blocks_of(windows, equations),
        history=tuple(history),
        steps=experiment.plants.meter.steps,
        seconds=time.perf_counter() - began,
        backend=Backend("mujoco", "a walk is not replayed"),
        structure=experiment.structure,
    )
