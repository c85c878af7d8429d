"""A pack's samples on the filter's grid: for each interval between two updates, each channel's mean."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.experiment import Experiment
from simtrue.problem.packs import Pack
from simtrue.problem.windows import Window

EARLY = 1e-3
"""In intervals. A stamp that rounding has put just before an update still belongs to it."""


class GridPack(Pack):
    """Its rows are the intervals. A channel that is slower, or has a gap, is not `sampled` in some of them."""

    def __init__(self, experiment: Experiment, windows: list[Window], ids: Array, interval: float) -> None:
        super().__init__(windows, ids)
        self.interval = interval
        position = self.elapsed / interval
        self._row = np.floor(position + EARLY).astype(np.intp)
        self._phase = np.maximum(position - self._row, 0.0)
        self._is_sample = self.sampled
        self._weights: dict[int, Array] = {}

        for columns in experiment.outputs.quaternions:  # q and -q are one orientation, and only one can be averaged
            self.measured[..., columns] *= _signs(self.measured[..., columns])
        self.counts = self._sums(np.ones(1))
        """(window, row, channel): the samples behind each mean."""
        self.measured = self._sums(self.measured) / np.maximum(self.counts, 1)
        self.sampled = self.counts > 0
        self.elapsed = np.tile(interval * np.arange(self.rows), (len(windows), 1))

    @cached_property
    def rows(self) -> int:
        return int(self._row.max()) + 1

    def substeps(self, dt: float) -> int:
        """The fewest physics steps to an interval that are no longer than `dt`."""
        return max(math.ceil(self.interval / dt - EARLY), 1)

    def weights(self, substeps: int) -> Array:
        """(window, row, substep + 1, channel): from a signal at the steps of an interval, to its mean at the stamps."""
        if substeps not in self._weights:
            nearness = 1 - np.abs(substeps * self._phase[..., None] - np.arange(substeps + 1))
            sums = [self._sums(each[..., None]) for each in np.moveaxis(np.maximum(nearness, 0.0), -1, 0)]
            self._weights[substeps] = np.stack(sums, axis=2) / np.maximum(self.counts, 1)[:, :, None]
        return self._weights[substeps]

    def _sums(self, by_sample: Array) -> Array:
        """From (window, sample, channel) to (window, row, channel)."""
        windows, _, channels = self._is_sample.shape
        places = (self._row + self.rows * np.arange(windows)[:, None])[..., None] * channels + np.arange(channels)
        sums = np.bincount(places.ravel(), (by_sample * self._is_sample).ravel(), windows * self.rows * channels)
        return sums.reshape(windows, self.rows, channels)


def _signs(quaternions: Array) -> Array:
    """(window, sample, 1): they put each sample on the side of the one before. One that is missing is all 0."""
    is_sample = quaternions.any(axis=-1)
    latest = np.maximum.accumulate(is_sample * np.arange(is_sample.shape[1]), axis=1)
    before = np.take_along_axis(quaternions, latest[:, :-1, None], axis=1)
    flips = np.sum(quaternions[:, 1:] * before, axis=-1) < 0
    return np.cumprod(np.where(np.pad(flips, ((0, 0), (1, 0))), -1.0, 1.0), axis=1)[..., None]
