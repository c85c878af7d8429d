"""The measured channels, which the simulation must predict, and the score of such a prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simtrue import rotations
from simtrue.arrays import Array
from simtrue.job import Job
from simtrue.logs.data import Aligned, Segment
from simtrue.logs.walks import balance
from simtrue.model.channels import Channel
from simtrue.model.plugins import Transform
from simtrue.model.source import Source


@dataclass(frozen=True)
class Outputs:
    channels: list[Channel]
    """In the order of the columns of `Segment.measured`."""
    spread: Array
    """Each channel's standard deviation in the fit data."""
    transform: Transform | None

    @cached_property
    def quaternions(self) -> list[list[int]]:
        """The columns of w, x, y and z, for each orientation."""
        columns: dict[str, list[int]] = {}
        for column, channel in enumerate(self.channels):
            if channel.quaternion:
                columns.setdefault(channel.quaternion, []).append(column)
        return list(columns.values())

    def difference(self, readings: Array, reference: Array) -> Array:
        """Of two arrays whose last axis is the channels. That of orientations is a rotation vector, in x, y and z."""
        residuals = readings - reference
        for columns in self.quaternions:
            residuals[..., columns[0]] = 0.0
            residuals[..., columns[1:]] = rotations.difference(readings[..., columns], reference[..., columns])
        return np.asarray(residuals)

    def nrmse(self, squares: Array, count: Array, spread: Array) -> float:
        """√(Σ mean squared residual / Σ spread²) over the channels of one unit, averaged over the units.

        `squares` is each channel's sum over `count` residuals. Pooling keeps a joint that hardly moves, whose spread
        is only noise, from counting as badly predicted.
        """
        ratios = []
        for own in self.by_unit(count > 0):
            if spread[own].any():
                ratios.append(np.sqrt(np.sum(squares[own] / count[own]) / np.sum(spread[own] ** 2)))
        return float(np.mean(ratios)) if ratios else 1.0

    def spread_in(self, segments: Sequence[Segment]) -> Array:
        return _spread_of(self.channels, segments)

    def usual_spread(self, spread: Array) -> Array:
        """(channel,): the RMS of `spread` over the channels of its unit."""
        usual = np.zeros(len(spread))
        for own in self.by_unit(np.ones(len(spread), bool)):
            usual[own] = np.sqrt(np.mean(spread[own] ** 2))
        return usual

    def by_unit(self, among: Array) -> list[Array]:
        """A mask of channels per unit. A sensor of an unknown unit stands alone."""
        units = np.array(
            [
                channel.field if channel.field in balance.UNJUDGED else channel.unit or f"sensor {channel.owner}"
                for channel in self.channels
            ]
        )
        return [(units == unit) & among for unit in sorted(set(units[among]))]


def outputs_of(job: Job, aligned: Aligned, source: Source) -> Outputs:
    known = source.channels | balance.channels_of(source) if aligned.is_balance else source.channels
    channels = [known[name] for name in aligned.channels]
    plugin = job.settings.plugins.transform
    transform = Transform(plugin, job.plugins[plugin].load()) if plugin else None
    return Outputs(channels, _spread_of(channels, aligned.fit), transform)


def _spread_of(channels: Sequence[Channel], segments: Sequence[Segment]) -> Array:
    """A quaternion's components move half as far as its angle. A channel that is not judged has none."""
    spreads = np.zeros(len(channels))
    for column, channel in enumerate(channels):
        readings = np.concatenate([segment.measured[:, column] for segment in segments])
        sampled = readings[np.isfinite(readings)]
        if len(sampled) and channel.field not in balance.UNJUDGED:
            spreads[column] = sampled.std() * (2 if channel.quaternion else 1)
    return spreads
