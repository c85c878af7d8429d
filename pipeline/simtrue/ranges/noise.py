"""Each channel's noise, which a band adds to its draws as a trainer would."""

from __future__ import annotations

import numpy as np

from simtrue.logs.data import Aligned
from simtrue.problem.experiment import Experiment
from simtrue.problem.tracks import noise_of, tracks_of
from simtrue.sensor_noise import SensorNoise, noise_in_readings
from simtrue.solve.estimate import Estimate
from simtrue.solve.sample import sample_of_fit

_SECONDS = 30.0
"""Of the fit data that is simulated again. It bounds the run time on long logs."""


def sensor_noises(logged: Aligned, fitted: list[tuple[Experiment, Estimate]]) -> dict[str, SensorNoise]:
    """By channel. A replay's residuals tell it best, and of several kinds of log the first."""
    noise: dict[str, SensorNoise] = {}
    for experiment, estimate in fitted:
        if estimate.structure.filter is None:
            noise = _in_residuals(experiment, estimate.by_shooting()) | noise
    for kind in logged.kinds:
        for column, name in enumerate(kind.channels):
            if name not in noise:
                readings = [own[np.isfinite(own)] for own in (segment.measured[:, column] for segment in kind.fit)]
                noise[name] = noise_in_readings(readings, kind.sampling[name].quantum)
    return noise


def _in_residuals(experiment: Experiment, estimate: Estimate) -> dict[str, SensorNoise]:
    aligned = experiment.aligned
    setup = sample_of_fit(experiment, estimate, seconds=_SECONDS)
    residuals = setup.trial(estimate.point).residuals
    noise = {}
    for column, name in enumerate(aligned.channels):
        tracks = tracks_of(setup, residuals, setup.scored, column)
        noise[name] = noise_of(tracks, aligned.sampling[name]) if tracks else SensorNoise(0.0, 0.0)
    return noise
