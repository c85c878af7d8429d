"""Bands on the fit data, cross-validated: each window is predicted from around the estimate that the others give."""

from __future__ import annotations

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import seconds
from simtrue.predict.bands import Band, band, for_each_window
from simtrue.predict.cross_validation import without_blocks
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.problem.experiment import Experiment
from simtrue.problem.informative import most_informative
from simtrue.problem.owners import channels_of, measured_joints
from simtrue.problem.windows import Window, cut, spanning
from simtrue.ranges.law import Law
from simtrue.solve.comparison import folds_of
from simtrue.solve.estimate import Blocks, Estimate
from simtrue.solve.sample import FEWEST_WINDOWS

BAND_STEPS = 30_000
"""Physics steps times degrees of freedom that each sample of a band simulates, roughly. It bounds the run time."""
_LEAST_BAND_SECONDS = 8.0
_LEAST_BAND_WINDOWS = 3
"""However large the model, a band is scored on this much data, and in this many places."""
_LEAST_FOLDS = 3
"""A window spans at most a third of the fit data, so that the estimate without it still rests on most of it."""
_FOLDS = 8
"""An estimate from fewer parts of the data errs by clearly more than the one that ships: from three of four, by 15%."""
_STABLE_WINDOW = 2.0
_WINDOWS_PER_JOINT = 1.5
_WINDOWS_PER_LOG = 2
_MOST_WINDOWS = 24
"""Where the model leaves an error, each joint is calibrated, so each must move in some windows of most recordings. A
stable system's error has stopped growing after those seconds."""
_SHORTFALL = 0.15
"""Of coverage. The first point below the target is then worth 7% of the CRPS, and the fifteenth three times as much."""
_MOST_HELD = 0.98
"""Beyond this share, single samples at the start of a window would set the band."""


class CrossValidatedBands:
    def __init__(
        self,
        experiment: Experiment,
        estimate: Estimate,
        uncertainty: Uncertainty,
        law: Law,
        noise: Array,
        samples: int,
        horizon: float | None,
    ) -> None:
        self.experiment = experiment
        self.joints = measured_joints(experiment)
        self.channels = np.array([channels_of(experiment, [joint]) for joint in self.joints], bool)
        """(joint, channel)"""
        self._law = law
        self._noise = noise
        self._samples = samples
        self._names = uncertainty.names
        self._alike: dict[float, Band] = {}
        self._kept_samples: dict[bytes, dict[str, Array]] = {}
        is_off = bool(uncertainty.unexplained.any())
        windows = _calibration_windows(experiment, estimate, is_off, horizon)
        self.forecast = Forecast(experiment, estimate, windows, experiment.space.at(estimate.point))
        self._draws = math.inf if estimate.stable else len(windows)
        if is_off:
            self._shifts = _shifts_without_folds(experiment, estimate, windows)
        else:
            self._shifts = np.array([_shift_without(window, estimate.blocks, uncertainty) for window in windows]).T

    @property
    def is_usable(self) -> bool:
        return not self.forecast.diverged and any(scored.any() for scored in self.forecast.scored)

    def band(self, widening: float | Array, torques: Mapping[str, float] = {}) -> Band:
        """With the same draws each time, so that only the widening and the random torques change it."""
        if torques or not np.isscalar(widening):
            return self._band(widening, torques)
        usual = float(np.max(widening))
        if usual not in self._alike:
            self._alike[usual] = self._band(usual, {})
        return self._alike[usual]

    def _band(self, widening: float | Array, torques: Mapping[str, float]) -> Band:
        progress.say(
            f"ranges: trying a widening of {np.max(widening, initial=0):.2g}{' and a random torque' * bool(torques)}"
        )
        sizes = {name: np.full(self._samples, x) for name, x in torques.items()}
        return band(self.forecast, self._samples_at(widening) | sizes, self._noise)

    def _samples_at(self, widening: float | Array) -> dict[str, Array]:
        """(sample, window) each. They are kept, since many random torques are tried at one widening."""
        key = np.asarray(widening, float).tobytes()
        if key not in self._kept_samples:
            law = self._law
            distribution = law.distribution(widening, with_assumed=False)
            draws = distribution.sample(self._samples * len(self.forecast.windows), np.random.default_rng(0))
            samples = for_each_window(draws, self.forecast)
            self._kept_samples[key] = {
                name: np.clip(samples[name] + self._shifts[i], law.reach.lower[i], law.reach.upper[i])
                for i, name in enumerate(self._names)
            }
        return self._kept_samples[key]

    def to_hold(self, target: float) -> float:
        """The share of the samples that a band must hold here, if it is to hold `target` of new ones.

        Without servos an error only grows, so each of n windows is one draw. A new draw falls below the k-th of those
        with the chance k / (n + 1), which makes the share target (n + 1) / n.
        """
        return min(target * (1 + 1 / self._draws), max(target, _MOST_HELD))

    def losses(self, band: Band, target: float) -> Array:
        """(channel,): log CRPS + s + s², which calibration lowers. NaN if it was never scored.

        s is the shortfall from the target, in units of `_SHORTFALL`. Its square puts the worst channel first.

        The CRPS alone would leave a band too narrow. Coverage alone would widen it without end, for the sake of an
        error that nothing in the law expresses.
        """
        shortfall = np.maximum(target - band.inside, 0) / _SHORTFALL
        return np.asarray(np.log(np.maximum(band.crps, np.finfo(float).tiny)) + shortfall + shortfall**2)

    def loss(self, band: Band, target: float) -> float:
        """Their mean. It is infinite if some draw diverged."""
        return np.inf if band.diverged.any() else float(np.nanmean(self.losses(band, target)))

    def by_joint(self, by_channel: Array) -> Array:
        """The mean over each joint's channels that were scored; NaN if none was."""
        own = self.channels & np.isfinite(by_channel)
        return np.asarray(own @ np.nan_to_num(by_channel) / np.where(own.any(axis=1), own.sum(axis=1), np.nan))


def affordable_windows(windows: list[Window], model: mujoco.MjModel, least: int = _LEAST_BAND_WINDOWS) -> list[Window]:
    """As many of the windows as a band can afford, evenly spaced."""
    budget_seconds = BAND_STEPS * float(model.opt.timestep) / model.nv
    return spanning(windows, max(budget_seconds, _LEAST_BAND_SECONDS), least)


def tested_windows(experiment: Experiment, windows: list[Window], is_off: bool, is_stable: bool) -> list[Window]:
    """Of held-out windows, those on which a band is scored. Where the model leaves an error, each joint is judged.

    A stable system forgets, so one long window of it is as good as several.
    """
    if not (is_off and is_stable):
        return affordable_windows(windows, experiment.plant.model, 1 if is_stable else _LEAST_BAND_WINDOWS)
    least = max(len(affordable_windows(windows, experiment.plant.model)), FEWEST_WINDOWS)
    return spanning(windows, _STABLE_WINDOW * _windows_for_each_joint(experiment, windows), least)


def _calibration_windows(
    experiment: Experiment, estimate: Estimate, is_off: bool, horizon: float | None
) -> list[Window]:
    fit_data = experiment.aligned.fit
    segments = [segment for segment in fit_data if experiment.conditions.weights[segment.log] > 0]
    longest = max(seconds(fit_data) / _LEAST_FOLDS, estimate.window)
    windows = cut(windows_for(experiment, estimate, segments, horizon), longest)
    if estimate.stable:
        windows = cut(windows, _STABLE_WINDOW)
    affordable = affordable_windows(windows, experiment.plant.model)
    if not is_off or not estimate.stable:
        return affordable
    return most_informative(experiment, windows, max(_windows_for_each_joint(experiment, windows), len(affordable)))


def _windows_for_each_joint(experiment: Experiment, windows: list[Window]) -> int:
    recordings = len({id(window.segment) for window in windows})
    wanted = max(_WINDOWS_PER_JOINT * len(measured_joints(experiment)), _WINDOWS_PER_LOG * recordings)
    return int(min(wanted, _MOST_WINDOWS))


def _shifts_without_folds(experiment: Experiment, estimate: Estimate, windows: list[Window]) -> Array:
    """(parameter, window). A wrong model suits the motion that it was fitted to, so that whole motion is left out."""
    space = experiment.space
    of_blocks = folds_of(experiment, estimate.blocks.logs, _FOLDS)
    own = [int(of_blocks[estimate.blocks.overlapping(window).argmax()]) for window in windows]
    points = {fold: without_blocks(of_blocks == fold, space, estimate) for fold in set(own)}
    values = space.values(np.array([*(points[fold] for fold in own), estimate.point]))
    return np.array([column[:-1] - column[-1] for column in values.values()])


def _shift_without(window: Window, blocks: Blocks, uncertainty: Uncertainty) -> Array:
    """(parameter,): how the estimate moves, to first order, without the jackknife's groups that overlap the window."""
    groups = np.unique(uncertainty.groups[blocks.overlapping(window)])
    return np.asarray(uncertainty.jackknife_shifts[:, groups].sum(axis=1))
