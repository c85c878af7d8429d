"""Predictions that know no physics. A model that they beat is worthless."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment
from simtrue.logs.joints import is_main_command
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack

_DELAYS = np.linspace(0, 0.4, 81)
"""Seconds. A hobby servo follows its command about a tenth of a second late."""
_ENOUGH_SAMPLES = 2000
"""Of each segment, to choose a delay on."""


@dataclass(frozen=True)
class Servo:
    column: int
    """That of its joint's position."""
    command: str
    gear: float
    """The command per unit of position."""
    delay: float
    """The one that suits the fit data best."""


def of_holding(experiment: Experiment, pack: Pack, leads: Array) -> Array:
    """The residuals if each channel keeps the last reading that a forecast may see."""
    seen = pack.sampled & (pack.elapsed <= leads[:, None])[..., None]
    rows = np.arange(seen.shape[1])[:, None]
    last_seen = np.where(seen.any(axis=1), (seen * rows).max(axis=1), pack.sampled.argmax(axis=1))
    held = np.take_along_axis(pack.measured, last_seen[:, None], axis=1)
    with np.errstate(invalid="ignore"):  # the padding holds no orientation
        return experiment.outputs.difference(np.broadcast_to(held, pack.measured.shape), pack.measured)


def of_delayed_commands(pack: Pack, servos: Sequence[Servo]) -> Array:
    """The residuals if each servo's joint is where it was told to be, a little later."""
    predicted = np.full(pack.measured.shape, np.nan)
    for w, window in enumerate(pack.windows):
        for servo in servos:
            if servo.command in window.segment.commands:
                times = window.start + pack.elapsed[w] - servo.delay
                predicted[w, :, servo.column] = _command_at(window.segment, servo.command, times) / servo.gear
    return np.asarray(predicted - pack.measured)


def servos_of(experiment: Experiment) -> list[Servo]:
    """Those whose joint's position is measured."""
    source = experiment.source
    states = [channel.state for channel in experiment.outputs.channels]
    servos = []
    for name, channel in source.channels.items():
        joint = source.servo_joint(channel.owner) if is_main_command(channel) else None
        if joint is not None and (position := ("qpos", source.model.jnt_qposadr[joint])) in states:
            column = states.index(position)
            gear = 1.0 if channel.owner in source.pd else source.gear(channel.owner)
            servos.append(Servo(column, name, gear, _best_delay(experiment.aligned.fit, column, name, gear)))
    return servos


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
