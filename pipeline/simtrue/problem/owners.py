"""The joints that parameters and channels belong to."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.sensor_noise import noise_in_readings

HARDLY_MOVES = 0.1
"""A channel with less than this share of the spread that it has elsewhere, or that its like have, says nothing of its
joint. All that it shows is how the others shake it."""
_ONLY_NOISE = 2.0
"""A spread within this many times the noise is no motion. A reading that flickers between two ticks has 1.7."""


def joint_of(experiment: Experiment, name: str) -> int | None:
    """That of a joint's parameter, or of its actuator's."""
    entry = experiment.catalogue.entries.get(name)
    if entry is None or entry.kind.name not in ("joint", "actuator"):
        return None
    return entry.id if entry.kind.name == "joint" else experiment.source.driven_joint(entry.id)


def channels_of(experiment: Experiment, joints: Collection[int | None]) -> Array:
    """(channel,): whether it reads the position or the velocity of one of these joints."""
    channels = experiment.outputs.channels
    return np.array([channel.joint is not None and channel.joint in joints for channel in channels])


def own_channels(experiment: Experiment) -> Array:
    """(coordinate, channel): whether it reads a joint to which the coordinate belongs."""
    coordinates = experiment.space.coordinates
    own = [channels_of(experiment, {joint_of(experiment, name) for name in each.moves}) for each in coordinates]
    return np.array(own, bool).reshape(len(coordinates), len(experiment.outputs.channels))


def idle_joints(experiment: Experiment) -> list[int]:
    """Those of the measured joints whose readings in the fit data are all noise, though they may rest in many poses."""
    aligned = experiment.aligned
    is_idle = np.zeros(len(aligned.channels), bool)
    for column, name in enumerate(aligned.channels):
        readings = [own[np.isfinite(own)] for own in (segment.measured[:, column] for segment in aligned.fit)]
        if readings := [own - own.mean() for own in readings if len(own)]:
            noise = noise_in_readings(readings, aligned.sampling[name].quantum)
            is_idle[column] = np.concatenate(readings).std() <= _ONLY_NOISE * noise.size
    return [joint for joint in measured_joints(experiment) if is_idle[channels_of(experiment, [joint])].all()]


def measured_joints(experiment: Experiment) -> list[int]:
    """Those with a channel that is fitted."""
    channels = zip(experiment.outputs.channels, experiment.aligned.weights, strict=True)
    return sorted({channel.owner for channel, weight in channels if weight and channel.joint is not None})
