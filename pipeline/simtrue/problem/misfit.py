"""How far a trial's residuals are above the sensors' noise, channel by channel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue.arrays import Array
from simtrue.problem.setup import Setup, Trial
from simtrue.problem.tracks import noise_of, tracks_of
from simtrue.sensor_noise import rms_without_spikes

_OVER_WHITE_NOISE = 1.15
"""A right model's error is its noise, to within the few percent to which a sample tells either."""
_OVER_COLOURED_NOISE = 1.5
"""Low-passed noise is told only to within a factor of √2: see `residuals.dissect`."""
_LEAST_EXCESS = 0.2
"""The error beyond the noise is taken as at least this share of the whole, or chance gains would look large."""
_WINDOWS_PER_OUTLIER = 8
"""The worst one in so many is left out. A log's first window follows commands that were not logged, and a joint that
sticks can trap a window's initial state. Neither is the model's fault."""


@dataclass(frozen=True)
class Misfit:
    """Each array is (channel,), and 0 for a channel that is not scored."""

    error: Array
    """The RMS residual."""
    noise: Array
    """The part of it that is the sensor's noise."""
    is_coloured: Array
    """Whether that noise is correlated in time."""

    @property
    def excess(self) -> Array:
        """The RMS error beyond the noise, or 0 where it is not clearly above it."""
        least_ratio = np.where(self.is_coloured, _OVER_COLOURED_NOISE, _OVER_WHITE_NOISE)
        above_noise = self.error > least_ratio * self.noise
        return np.asarray(np.sqrt(np.maximum(self.error**2 - self.noise**2, 0)) * above_noise)

    def share_removed(self, after: Misfit, weights: Array) -> float:
        """Of the squared error beyond the noise, the share that is gone `after`.

        Each channel counts in units of its own error before. Those at their noise do not dilute the share.
        """
        scored = self.error > 0
        weights = weights * scored / np.where(scored, self.error, 1.0) ** 2
        removed = weights @ (self.error**2 - after.error**2)
        if self.excess.any():
            weights = weights * (self.excess > 0)
        beyond_noise = weights @ (self.error**2 - np.minimum(self.noise, after.noise) ** 2)
        return float(np.clip(removed / max(beyond_noise, _LEAST_EXCESS * weights @ self.error**2), 0, 1))

    def is_less_than(self, other: Misfit) -> bool:
        """By Σ log(error), which is the likelihood with each channel's variance left free."""
        scored = (self.error > 0) & (other.error > 0)
        return bool(np.sum(np.log(self.error[scored] / other.error[scored])) < 0)


def misfit_of(setup: Setup, trial: Trial) -> Misfit:
    aligned = setup.experiment.aligned
    error = np.zeros(len(aligned.channels))
    noise = np.zeros(len(aligned.channels))
    is_coloured = np.zeros(len(aligned.channels), bool)
    for column, name in enumerate(aligned.channels):
        if tracks := tracks_of(setup, trial.residuals, setup.scored, column):
            tracks.sort(key=lambda track: np.mean(track.residual**2))
            tracks = tracks[: len(tracks) - len(tracks) // _WINDOWS_PER_OUTLIER]
            error[column] = rms_without_spikes([track.residual for track in tracks])
            found = noise_of(tracks, aligned.sampling[name])
            noise[column] = error[column] if setup.predictor.whitens else found.size
            is_coloured[column] = found.time > 0
    return Misfit(error, noise, is_coloured)
