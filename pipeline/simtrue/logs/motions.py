"""How far and how fast each joint went in the logs. That tells where a stop or a limit on speed could show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simtrue.logs.data import Segment
from simtrue.model.source import Motion, Source

_SPAN = 0.04
"""Seconds over which a position is differenced, so that its noise does not count as speed."""
_FAST = 0.99
"""The quantile of the speeds that stands for the fastest."""


def motions_of(source: Source, channels: Sequence[str], segments: Sequence[Segment]) -> dict[str, Motion]:
    """By joint, for the hinges and slides whose position was logged."""
    motions = {}
    for column, channel in enumerate(source.channels[name] for name in channels):
        if channel.field != "qpos" or not source.is_scalar(channel.owner):
            continue
        positions = []
        speeds = []
        for segment in segments:
            sampled = np.isfinite(segment.measured[:, column])
            if sampled.sum() > 1:
                time = segment.time[sampled]
                own = segment.measured[sampled, column]
                positions += [own.min(), own.max()]
                speeds.append(
                    np.abs(np.diff(np.interp(np.arange(time[0], time[-1] + _SPAN, _SPAN), time, own))) / _SPAN
                )
        if positions:
            fastest = float(np.quantile(np.concatenate(speeds), _FAST))
            motions[source.model.joint(channel.owner).name] = Motion(min(positions), max(positions), fastest)
    return motions
