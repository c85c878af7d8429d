"""How well any fit of a robot, the champion or its challenger, predicts today's held-out data."""

from __future__ import annotations

import math
from collections.abc import Mapping

from simtrue.errors import InputError
from simtrue.fleet.pool import merged_estimate
from simtrue.history.replay import experiment_for
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.manifest import Manifest
from simtrue.model.bundle import Bundle
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.problem.experiment import experiment_of
from simtrue.solve.estimate import Estimate
from simtrue.verdict.evidence import holdout_segments


def holdout_error(
    job: Job, aligned: Aligned, estimates: Mapping[str, Estimate], source: Bundle, fit: Manifest
) -> float:
    """Every fit is scored on the same forecasts. If it diverges, or lacks today's channels, its error is infinite."""
    today = experiment_of(job, aligned)
    try:
        experiment = experiment_for(today, source, fit)
    except InputError:  # its model does not suit today's channels, rig or conditions
        return math.inf
    estimate = merged_estimate(estimates)
    segments = holdout_segments(today)
    windows = windows_for(today, estimate, segments, job.settings.verdict.horizon)
    return Forecast(experiment, estimate, windows, experiment.space.known).nrmse(today.outputs.spread_in(segments))
