"""The sizes and time constants of a filter's noise, by maximum likelihood.

`filter.likelihood` gives the slope along each variance as the difference of two sums. So each variance is multiplied by
their ratio, until all are 1 (MacKay, 1992). A time constant moves by the sign of its slope.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.model.structure import FilterNoise
from simtrue.posterior.linalg import TINY
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.filter import Filter, kalman
from simtrue.problem.predictors.filter.likelihood import Record, Score
from simtrue.problem.predictors.rollout.states import StateSpace
from simtrue.problem.windows import Window
from simtrue.sensor_noise import noise_in_readings

_SHORTEST_INTERVAL = 0.004
"""Seconds. Faster samples are averaged: a rigid body's model says nothing at such frequencies."""
_LONGEST_TIME = 3.0
"""Seconds. A force that lasts longer is a constant within any window."""
_FIRST_TIME = 0.3
_FIRST_ACCELERATION = 1.0
"""The first guess of a force changes the velocity by so many of its prior's widths in a second."""
_LEAST_NOISE = 1e-5
"""Of a signal's spread. No model predicts better, and a covariance of more digits cannot be factorized."""
_LEAST_FORCE = 1e-4
"""Of the first guess. Some is needed for the filter to keep following an unstable robot."""
_ITERATIONS = 25
_CONVERGED = 0.003
_PATIENCE = 3
"""A rise in the log-likelihood of an update, over so many iterations. It stands for a few percent in any size."""
_LONGEST_STEP = 3.0
_TIME_STEP = 0.4
"""In the logarithm of a variance, and at first in that of a time constant."""
_FASTER = 1.4
"""A step grows so while its direction stays, and is halved when that turns."""


def first_guess(experiment: Experiment, values: Mapping[str, float]) -> FilterNoise:
    """With an update for each sample of the fastest channel."""
    aligned = experiment.aligned
    period = min(aligned.sampling[name].period for name, w in zip(aligned.channels, aligned.weights, strict=True) if w)
    sensor = {}
    for column, (name, least) in enumerate(zip(aligned.channels, _least_noise(experiment), strict=True)):
        readings = [own[np.isfinite(own)] for own in (segment.measured[:, column] for segment in aligned.fit)]
        sensor[name] = max(noise_in_readings(readings, aligned.sampling[name].quantum).size, float(least))
    force = tuple(_usual_force(experiment).tolist())
    interval = period * math.ceil(0.99 * _SHORTEST_INTERVAL / period)
    return FilterNoise(interval, force, (_FIRST_TIME,) * len(force), force, sensor, _by_text(values))


def likeliest(
    experiment: Experiment, windows: Sequence[Window], values: Mapping[str, float]
) -> tuple[FilterNoise, float]:
    """For these values, from the experiment's own noise; and by how much the log-likelihood of an update rose.

    If the filter diverges, the noise stays as it is.
    """
    assert experiment.structure.filter
    noise = replace(experiment.structure.filter, values=_by_text(values))
    predictor = Filter(experiment.predicted_by(noise))
    records = [Record.of(predictor, pack, values) for pack in predictor.packed(windows)]
    if any(record is None for record in records):
        return noise, 0.0

    nv = len(noise.force)
    first = predictor.variances
    least_force = (_LEAST_FORCE * _usual_force(experiment)) ** 2
    lower = np.log([*np.full(nv, noise.interval), *least_force, *least_force, *_least_noise(experiment) ** 2])
    upper = np.where(np.arange(len(lower)) < nv, np.log(_LONGEST_TIME), np.inf)

    def variances(logarithms: Array) -> kalman.Variances:
        time, increment, white_force, sensor = np.split(np.exp(logarithms), [nv, 2 * nv, 3 * nv])
        retention = np.exp(-noise.interval / time)
        return kalman.Variances(increment / (1 - retention**2), retention, white_force, sensor, first.start)

    points = [np.log(np.concatenate([noise.time, first.increment, first.white_force, first.sensor]))]
    likelihoods: list[float] = []
    speeds = np.ones(len(lower))
    before = np.zeros(len(lower))
    while True:
        score = Score.total([record.score(variances(points[-1])) for record in records if record])
        likelihoods.append(score.likelihood / max(score.updates, 1))
        has_settled = len(points) > _PATIENCE and max(likelihoods) - max(likelihoods[:-_PATIENCE]) < _CONVERGED
        if has_settled or len(points) == _ITERATIONS:
            break
        ratios = (score.observed + TINY) / (score.expected + TINY)
        direction = np.concatenate([_TIME_STEP * np.sign(score.by_retention), np.log(np.maximum(ratios, TINY))])
        speeds *= np.select([direction * before > 0, direction * before < 0], [_FASTER, 0.5], 1.0)
        before = direction
        step = np.clip(speeds * direction, -_LONGEST_STEP, _LONGEST_STEP)
        points.append(np.clip(points[-1] + step, lower, upper))

    best = points[int(np.argmax(likelihoods))]
    found = variances(best)
    likeliest = replace(
        noise,
        force=tuple(np.sqrt(found.force).tolist()),
        time=tuple(np.exp(best[:nv]).tolist()),
        white_force=tuple(np.sqrt(found.white_force).tolist()),
        sensor=dict(zip(experiment.aligned.channels, np.sqrt(found.sensor).tolist(), strict=True)),
    )
    return likeliest, max(likelihoods) - likelihoods[0]


def _usual_force(experiment: Experiment) -> Array:
    model = experiment.plant.model
    return np.asarray(_FIRST_ACCELERATION * model.dof_M0 * StateSpace(experiment.plant).motion_widths[model.nv :])


def _least_noise(experiment: Experiment) -> Array:
    outputs = experiment.outputs
    spread = outputs.usual_spread(outputs.spread)
    return np.asarray(_LEAST_NOISE * np.where(spread > 0, spread, 1.0))


def _by_text(values: Mapping[str, float]) -> dict[str, float]:
    return {str(name): value for name, value in values.items()}
