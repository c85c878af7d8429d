"""One channel's residuals, window by window, for plots and for looking at their structure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from simtrue.arrays import Array
from simtrue.logs.data import Sampling
from simtrue.problem.setup import Setup
from simtrue.problem.windows import Window
from simtrue.sensor_noise import SensorNoise, sensor_noise


@dataclass(frozen=True)
class Track:
    """One channel over one window, where it counts."""

    window: Window
    elapsed: Array
    measured: Array
    residual: Array


def tracks_of(setup: Setup, residuals: Sequence[Array], scored: Sequence[Array], column: int) -> list[Track]:
    """In the order of the problem's windows. One in which the channel never counts is left out."""
    tracks = {}
    for pack, own, counts in zip(setup.packs, residuals, scored, strict=True):
        for k, (w, window) in enumerate(zip(pack.ids, pack.windows, strict=True)):
            rows = counts[k, :, column]
            if rows.any():
                tracks[w] = Track(window, pack.elapsed[k, rows], pack.measured[k, rows, column], own[k, rows, column])
    return [tracks[w] for w in sorted(tracks)]


def noise_of(tracks: Sequence[Track], sampling: Sampling) -> SensorNoise:
    residuals = [track.residual for track in tracks]
    return sensor_noise(residuals, [track.measured for track in tracks], sampling.period, sampling.quantum)
