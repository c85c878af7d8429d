"""How well any fit of a robot, the champion or its challenger, predicts today's held-out data."""

from __future__ import annotations

import math
from collections.abc import Mapping

from simtrue.errors import InputError
from simtrue.fleet.pool import merged_estimate
from simtrue.history.replay import experiment_for
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.logs.walks.balance import balance_of
from simtrue.manifest import Manifest
from simtrue.model.bundle import Bundle
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.problem.experiment import experiment_of
from simtrue.solve.estimate import Estimate
from simtrue.verdict import feedback
from simtrue.verdict.evidence import holdout_segments


def holdout_error(
    job: Job, aligned: Aligned, estimates: Mapping[str, Estimate], source: Bundle, fit: Manifest
) -> float:
    """Every fit is scored by the same test: forecasts, a walk's balance, or that under feedback.

    It is the RMS over the kinds of log. If a fit diverges, or lacks today's channels, its error is infinite.
    """
    squares = []
    for kind, estimate in merged_estimate(estimates).kinds(experiment_of(job, aligned)):
        today = kind.of(balance_of(kind.aligned))
        if not (segments := holdout_segments(today)):
            continue
        try:
            experiment = experiment_for(kind, source, fit)
        except InputError:  # its model does not suit today's channels, rig or conditions
            return math.inf
        experiment = experiment.of(today.aligned)
        if noise := estimate.structure.filter:
            squares.append(feedback.holdout_error(experiment.predicted_by(noise), experiment.space.known) ** 2)
            continue
        windows = windows_for(today, estimate, segments, job.settings.verdict.horizon)
        forecast = Forecast(experiment, estimate, windows, experiment.space.known)
        squares.append(forecast.nrmse(today.outputs.spread_in(segments)) ** 2)
    return math.sqrt(sum(squares) / len(squares)) if squares else math.inf
