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
from simtrue.logs.data import Aligned
from simtrue.model.structure import FilterNoise
from simtrue.names import by_text
from simtrue.posterior.linalg import TINY
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.filter import Filter, kalman
from simtrue.problem.predictors.filter.likelihood import Record, Score
from simtrue.problem.predictors.filter.stepping import LONG_STEP
from simtrue.problem.predictors.rollout.states import StateSpace
from simtrue.problem.windows import Window
from simtrue.sensor_noise import noise_in_readings

_SHORTEST_INTERVAL = 0.004
"""Seconds. Faster samples are averaged: a rigid body's model says nothing at such frequencies."""
_SEES_THE_LOOP = 0.5
_ALIASED_INTERVAL = 0.02
"""If the log shows a smaller share of what the commands answer to, the loop is faster than the log. The commands'
highest frequencies are then not those that the motors got, so the filter averages over these seconds, in long steps."""
_PERSISTS = 0.4
"""The autocorrelation of innovations that calls for a drift."""
_BELOW_THE_FLOOR = 0.7
"""A sensor's noise is at least this share of what shows in its readings. A filter that takes one for exact is frail."""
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
_CONVERGED = 0.002
_PATIENCE = 3
"""A rise in the log-likelihood per update and degree of freedom, over so many iterations. It stands for a few percent
in any size."""
_LONGEST_STEP = 3.0
_TIME_STEP = 0.4
"""In the logarithm of a variance, and at first in that of a time constant."""
_FASTER = 1.4
"""A step grows so while its direction stays, and is halved when that turns."""


def shows_the_loop(aligned: Aligned) -> bool:
    """Whether the logs have most of what each controller answered to. Only then is a filter exact."""
    return min(aligned.feedback.values(), default=1.0) > _SEES_THE_LOOP


def first_guess(experiment: Experiment, values: Mapping[str, float]) -> FilterNoise:
    """With an update for each sample of the fastest channel."""
    aligned = experiment.aligned
    period = min(aligned.sampling[name].period for name, w in zip(aligned.channels, aligned.weights, strict=True) if w)
    sees_the_loop = shows_the_loop(aligned)
    interval = period * math.ceil(0.99 * (_SHORTEST_INTERVAL if sees_the_loop else _ALIASED_INTERVAL) / period)
    step = 0.0 if sees_the_loop else LONG_STEP
    force = tuple(_usual_force(experiment).tolist())
    sensor = dict(zip(aligned.channels, _white_floor(experiment).tolist(), strict=True))
    return FilterNoise(interval, force, (_FIRST_TIME,) * len(force), force, sensor, by_text(values), step=step)


def likeliest(
    experiment: Experiment, windows: Sequence[Window], values: Mapping[str, float]
) -> tuple[FilterNoise, float]:
    """For these values, from the experiment's own noise; and by how much the log-likelihood rose.

    If the filter diverges, the noise stays as it is.
    """
    assert experiment.structure.filter
    noise = replace(experiment.structure.filter, values=by_text(values))
    predictor = Filter(experiment.predicted_by(noise))
    records = [Record.of(predictor, pack, values) for pack in predictor.packed(windows)]
    if not records or None in records:
        return noise, 0.0
    return _ascended(predictor, [record for record in records if record])


def with_drifts(experiment: Experiment, windows: Sequence[Window], values: Mapping[str, float]) -> FilterNoise:
    """The experiment's noise, with a drift in each channel whose innovations persist although the forces are fitted.

    Real sensors disagree: a gyro with motion capture, or GPS with an accelerometer. No force can explain that.
    """
    predictor = Filter(experiment)
    noise = predictor.noise
    records = filter(None, (Record.of(predictor, pack, values) for pack in predictor.packed(windows)))
    lagged, squares = sum((record.persistence() for record in records), np.zeros((2, len(noise.sensor))))
    names = (experiment.aligned.channels[column] for column in np.flatnonzero(lagged > _PERSISTS * squares))
    drift = {name: noise.sensor[name] for name in names} | noise.drift
    return replace(noise, drift=drift, drift_time={name: noise.drift_time.get(name, _FIRST_TIME) for name in drift})


def _ascended(predictor: Filter, records: list[Record]) -> tuple[FilterNoise, float]:
    """A point has the logarithms of the time constants, the increments, the white forces and the sensors' noise."""
    experiment = predictor.experiment
    noise = predictor.noise
    first = predictor.variances
    nv, slow = len(first.white_force), len(first.slow)
    least_force = (_LEAST_FORCE * _usual_force(experiment)) ** 2
    least_noise = (_BELOW_THE_FLOOR * _white_floor(experiment)) ** 2
    least_drift = _LEAST_FORCE * least_noise[first.drifting]
    lower = np.log([*np.full(slow, noise.interval), *least_force, *least_drift, *least_force, *least_noise])
    upper = np.where(np.arange(len(lower)) < slow, np.log(_LONGEST_TIME), np.inf)

    def variances(point: Array) -> kalman.Variances:
        time, increment, white_force, sensor = np.split(np.exp(point), [slow, 2 * slow, 2 * slow + nv])
        retention = np.exp(-noise.interval / time)
        return first._replace(
            slow=increment / (1 - retention**2), retention=retention, white_force=white_force, sensor=sensor
        )

    times = [*noise.time, *noise.drift_time.values()]
    points = [np.log(np.concatenate([times, first.increment, first.white_force, first.sensor]))]
    likelihoods: list[float] = []
    speeds = np.ones(len(lower))
    before = np.zeros(len(lower))
    while True:
        score = Score.total([record.score(variances(points[-1])) for record in records])
        likelihoods.append(score.likelihood / max(score.updates, 1))
        has_settled = len(points) > _PATIENCE and max(likelihoods) - max(likelihoods[:-_PATIENCE]) < _CONVERGED * nv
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
    sizes, times = np.sqrt(found.slow).tolist(), np.exp(best[:slow]).tolist()
    fitted = replace(
        noise,
        force=tuple(sizes[:nv]),
        time=tuple(times[:nv]),
        white_force=tuple(np.sqrt(found.white_force).tolist()),
        sensor=dict(zip(experiment.aligned.channels, np.sqrt(found.sensor).tolist(), strict=True)),
        drift=dict(zip(noise.drift, sizes[nv:], strict=True)),
        drift_time=dict(zip(noise.drift, times[nv:], strict=True)),
    )
    return fitted, (max(likelihoods) - likelihoods[0]) / nv


def _usual_force(experiment: Experiment) -> Array:
    model = experiment.plant.model
    return np.asarray(_FIRST_ACCELERATION * model.dof_M0 * StateSpace(experiment.plant).motion_widths[model.nv :])


def _white_floor(experiment: Experiment) -> Array:
    """(channel,): the noise that shows in the readings themselves."""
    aligned = experiment.aligned
    spread = experiment.outputs.usual_spread(experiment.outputs.spread)
    floors = _LEAST_NOISE * np.where(spread > 0, spread, 1.0)
    for column, name in enumerate(aligned.channels):
        readings = [own[np.isfinite(own)] for own in (segment.measured[:, column] for segment in aligned.fit)]
        floors[column] = max(floors[column], noise_in_readings(readings, aligned.sampling[name].quantum).size)
    return np.asarray(floors)
