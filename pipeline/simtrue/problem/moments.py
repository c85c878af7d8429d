"""Moments of an arm's logs: its motion from a parabola through the positions, and its commands weighted alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.windows import Window, cut, evenly_spaced, whole
from simtrue.sensor_noise import noise_in_readings
from simtrue.sim.zero_order_hold import step_means

_SPAN = 0.06
_SPAN_PERIODS = 7
"""Seconds, and at least sampling periods, of positions behind each estimate of velocity and acceleration."""
_FEWEST_ROWS = 4
"""One more than a parabola has coefficients."""
_EDGES = np.linspace(-1, 1, 13)
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_BELL = (1 - _MIDDLES**2) ** 2
KERNEL = _BELL / _BELL.sum()
"""The weights, over the parts of a sample's window, with which a parabola's curvature averages the acceleration."""
_SLOPE = _MIDDLES * (1 - _MIDDLES**2) / np.sum(_MIDDLES**2 * (1 - _MIDDLES**2))
"""Likewise, those that give that average's rate of change, per half a window."""
_LONGER_SPANS = np.array([1, 1.4, 2, 2.8, 4])
_NOISE_SHARE = 0.02
"""Of the accelerations' mean square. Inertia comes out too low by that share."""
_ENOUGH_SAMPLES = 100


@dataclass(frozen=True)
class Sample:
    window: Window
    qpos: Array
    qvel: Array
    qacc: Array
    ctrl: Array
    ctrl_rate: Array

    @property
    def log(self) -> str:
        return self.window.segment.log


class Table:
    """Samples side by side. Each array is (sample, entry)."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.logs = [sample.log for sample in samples]
        self.durations = np.array([sample.window.duration for sample in samples])
        self.qpos, self.qvel, self.qacc, self.ctrl, self.ctrl_rate = (
            np.array([getattr(sample, name) for sample in samples])
            for name in ("qpos", "qvel", "qacc", "ctrl", "ctrl_rate")
        )

    def __len__(self) -> int:
        return len(self.logs)

    def sliding(self, along: Array) -> Array:
        """The share of its dry friction that each coordinate feels on average. It is less than 1 where that turns.

        `along` is (joint, coordinate): each one's travel per travel of the joints.
        """
        velocity, acceleration = self.qvel @ along, self.qacc @ along
        speeds = velocity[..., None] + (acceleration * self.durations[:, None] / 2)[..., None] * _MIDDLES
        return np.asarray(np.abs(np.sign(speeds) @ KERNEL))


def shortest_span(experiment: Experiment) -> float:
    aligned = experiment.aligned
    period = max(aligned.sampling[aligned.channels[column]].period for column in position_columns(experiment))
    return max(_SPAN, _SPAN_PERIODS * period)


def quiet_span(experiment: Experiment) -> float:
    """The shortest at which the encoders' noise is a small part of the accelerations, or else the longest.

    A parabola through n samples over the span T has the variance 720 σ² / (n T⁴) in its acceleration.
    """
    aligned = experiment.aligned
    columns = position_columns(experiment)
    per_sample = 0.0
    for column in columns:
        sampling = aligned.sampling[aligned.channels[column]]
        readings = [own[np.isfinite(own)] for own in (segment.measured[:, column] for segment in aligned.fit)]
        per_sample += noise_in_readings(readings, sampling.quantum).size ** 2 * sampling.period
    for span in shortest_span(experiment) * _LONGER_SPANS:
        windows = evenly_spaced(cut(whole(aligned.fit), span), _ENOUGH_SAMPLES)
        samples = filter(None, (sample_of(window, columns, []) for window in windows))
        if 720 * per_sample / span**5 <= _NOISE_SHARE * np.mean([np.sum(each.qacc**2) for each in samples] or [0.0]):
            break
    return float(span)


def samples_of(experiment: Experiment, most: int, with_commands: bool = True) -> list[Sample]:
    columns = position_columns(experiment)
    commands = command_names(experiment) if with_commands else []
    windows = evenly_spaced(cut(whole(experiment.aligned.fit), shortest_span(experiment)), most)
    samples = (sample_of(window, columns, commands) for window in windows)
    return [sample for sample in samples if sample]


def position_columns(experiment: Experiment) -> list[int]:
    states = [channel.state for channel in experiment.outputs.channels]
    return [states.index(("qpos", k)) for k in range(experiment.plant.model.nq)]


def command_names(experiment: Experiment) -> list[str]:
    return [name for name, channel in experiment.source.channels.items() if channel.field == "ctrl"]


def sample_of(window: Window, columns: list[int], commands: list[str]) -> Sample | None:
    """The motion from a parabola through the positions, and the commands under the same weighting."""
    half = window.duration / 2
    middle = window.start + half
    time = (window.time - middle) / half
    positions = window.measured[:, columns]
    sampled = np.isfinite(positions)
    if sampled.sum(axis=0).min() < _FEWEST_ROWS:
        return None
    powers = np.vander(time, 3) * sampled.T[..., None]  # (joint, row, power)
    readings = np.where(sampled, positions, 0.0).T[..., None]
    quadratic, linear, constant = np.linalg.solve(powers.mT @ powers, powers.mT @ readings)[..., 0].T

    means = [step_means([window.segment.commands[name]], middle + half * _EDGES)[:, 0] for name in commands]
    ctrl, rise = (np.reshape(means, (-1, len(KERNEL))) @ np.column_stack([KERNEL, _SLOPE])).T
    return Sample(window, constant, linear / half, 2 * quadratic / half**2, ctrl, rise / half)
