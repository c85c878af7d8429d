"""Predictors that know no physics, scored on the same forecasts as the model. A model that they beat is worthless."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment
from simtrue.logs.joints import is_main_command
from simtrue.predict.forecast import Forecast
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.residuals import difference

_DELAYS = np.linspace(0, 0.4, 81)
"""Seconds. A hobby servo follows its command about a tenth of a second late."""
_ENOUGH_SAMPLES = 2000
"""Of each segment, to choose a delay on."""


@dataclass(frozen=True)
class Baseline:
    description: str
    mean_squares: Array
    """(channel,): NaN where it does not apply."""


def baselines(forecast: Forecast) -> list[Baseline]:
    return [
        Baseline("holding the first reading", _of_holding(forecast)),
        Baseline("repeating the command a little later", _of_delayed_commands(forecast)),
    ]


def _of_holding(forecast: Forecast) -> Array:
    """Each channel keeps the last reading that the forecast was allowed to see."""
    squares = np.zeros(len(forecast.experiment.outputs.channels))
    count = np.zeros(len(squares))
    for pack, scored in zip(forecast.problem.packs, forecast.scored, strict=True):
        seen = pack.sampled & (pack.elapsed <= forecast.leads[pack.ids, None])[..., None]
        rows = np.arange(seen.shape[1])[:, None]
        last_seen = np.where(seen.any(axis=1), (seen * rows).max(axis=1), pack.sampled.argmax(axis=1))
        held = np.take_along_axis(pack.measured, last_seen[:, None], axis=1)
        with np.errstate(invalid="ignore"):  # the padding holds no orientation
            residuals = difference(forecast.experiment, np.broadcast_to(held, pack.measured.shape), pack.measured)
        squares += np.sum(np.where(scored, residuals, 0.0) ** 2, axis=(0, 1))
        count += scored.sum(axis=(0, 1))
    return np.where(count > 0, squares / np.maximum(count, 1), np.nan)


def _of_delayed_commands(forecast: Forecast) -> Array:
    """A servo's joint is where it was told to be, after the delay that suits the fit data best."""
    experiment = forecast.experiment
    mean_squares = np.full(len(experiment.outputs.channels), np.nan)
    for column, (command, gear) in _servo_commands(experiment).items():
        tracks = [track for track in forecast.tracks(column) if command in track.window.segment.commands]
        if not tracks:
            continue
        delay = _best_delay(experiment.aligned.fit, column, command, gear)
        residuals = [
            _command_at(track.window.segment, command, track.window.start + track.elapsed - delay) / gear
            - track.measured
            for track in tracks
        ]
        mean_squares[column] = np.mean(np.concatenate(residuals) ** 2)
    return mean_squares


def _servo_commands(experiment: Experiment) -> dict[int, tuple[str, float]]:
    """By the column of a servoed joint's position: its command, and the command per unit of position."""
    source = experiment.source
    states = [channel.state for channel in experiment.outputs.channels]
    commands = {}
    for name, channel in source.channels.items():
        joint = source.servo_joint(channel.owner) if is_main_command(channel) else None
        if joint is not None and (position := ("qpos", source.model.jnt_qposadr[joint])) in states:
            gear = 1.0 if channel.owner in source.pd else source.gear(channel.owner)
            commands[states.index(position)] = (name, gear)
    return commands


def _best_delay(segments: Sequence[Segment], column: int, command: str, gear: float) -> float:
    squares = np.zeros(len(_DELAYS))
    for segment in segments:
        rows = np.flatnonzero(np.isfinite(segment.measured[:, column]))
        rows = rows[:: 1 + len(rows) // _ENOUGH_SAMPLES]
        if command in segment.commands:
            predicted = _command_at(segment, command, segment.time[rows] - _DELAYS[:, None]) / gear
            squares += np.sum((predicted - segment.measured[rows, column]) ** 2, axis=1)
    return float(_DELAYS[squares.argmin()])


def _command_at(segment: Segment, name: str, times: Array) -> Array:
    command = segment.commands[name]
    return np.asarray(command.values[np.maximum(command.time.searchsorted(times, side="right") - 1, 0)])
