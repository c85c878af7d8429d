"""Covering the error that the model lacks by a random torque on each joint.

A torque of the size s adds c s² to the square of its joint's band width W. One band gives c, and with it the size at
which the band would have the width that it needs. Dry friction and the other joints bend that law, so it is repeated.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from simtrue import residuals
from simtrue.arrays import Array
from simtrue.model.parameters import resolve
from simtrue.names import ParameterName
from simtrue.predict.bands import Band
from simtrue.ranges.folds import CrossValidatedBands
from simtrue.ranges.growth import factors_of_sources
from simtrue.ranges.widening import Mix, for_short_joints, widest_of_the_best
from simtrue.sim.effect_kinds import sizes_of
from simtrue.sim.effects.disturbance import USUAL_TIME

_PARAMETER_SHARES = (0.0, 0.5)
"""Of the widening that would do alone, up to 1. A parameter's error grows with the motion, and a torque's does not."""
_SOURCES = ("disturbance", "disturbance_speed", "disturbance_load")
_TRIAL_SIZES = np.array([1.0, 2.0, 2.0])
"""At its peak, a source that grows is tried at twice the steady size, so that it has about the same RMS."""
CORRECTIONS = 2
_MOST_CHANGE = 3.0
"""Of a size, in one correction."""
_LARGEST = 0.5
"""Of the most that the joint's motor gave. A policy could do nothing against more."""
TIMES = (0.05, 1.0)
"""Seconds. A shorter torque hardly moves a joint, and a longer one is an offset that the parameters have."""
_LEAST_GAIN = 0.05
"""In the logarithm of the CRPS. A trainer must run a torque, and it does not grow with a motion that no log has."""


def size_factors(without: Band, band: Band, target: float) -> Array:
    """(channel,): √((W_needed² - W₀²) / (W² - W₀²)), from the bands without the torques and with them."""
    needed = band.width * band.stretch(target)
    added = np.maximum(band.width**2 - without.width**2, np.finfo(float).tiny)
    return np.asarray(np.sqrt(np.clip((needed**2 - without.width**2) / added, _MOST_CHANGE**-2, _MOST_CHANGE**2)))


class Torques:
    """Sizes are (joint, source): the torque of each source, at the joint's peak speed and its motor's peak torque."""

    def __init__(self, bands: CrossValidatedBands) -> None:
        experiment = bands.experiment
        self._bands = bands
        self._entries = resolve(experiment.job.settings, experiment.catalogue)
        source = experiment.source
        names = [ParameterName.of("joint", source.model.joint(joint).name, "disturbance") for joint in bands.joints]
        self._open = np.array([name in self._entries and self._entries[name].entry.fitted for name in names], bool)
        self._names = [name for name, is_open in zip(names, self._open, strict=True) if is_open]
        sizes = [sizes_of(source, joint) for joint, is_open in zip(bands.joints, self._open, strict=True) if is_open]
        self._usual = np.array([size.friction for size in sizes])
        self._peaks = np.reshape([[1.0, size.speed, size.torque] for size in sizes], (-1, len(_SOURCES)))
        self._largest = _LARGEST * self._peaks[:, -1:]
        self._least, most = np.reshape([self._entries[name].bounds for name in self._names], (-1, 2)).T
        self._most = np.maximum(np.minimum(most, self._largest[:, 0]), self._least)

    def __bool__(self) -> bool:
        """Whether the settings or `auto` allow any."""
        return bool(self._names)

    def best(self, alone: Mix, target: float) -> Mix:
        """The mix with the least loss. `alone` has no torque."""
        widenings = list(dict.fromkeys(share * min(alone.usual, 1) for share in _PARAMETER_SHARES))
        without = self._bands.band(widenings[0])
        steady = self._calibrated(widenings[0], without, np.outer(self._usual, [1, 0, 0]), target, corrections=1)
        growing = self._calibrated(widenings[0], without, self._growing(without, steady), target, CORRECTIONS)
        mixes = [min(steady, growing, key=lambda mix: self._bands.loss(mix.band, target))]
        for widening in widenings[1:]:
            sizes = self._sizes_in(mixes[-1])
            mixes.append(self._calibrated(widening, self._bands.band(widening), sizes, target, corrections=1))
        best = widest_of_the_best(self._bands, mixes, target)
        if best.band.log_crps >= alone.band.log_crps:  # and wider parameters would not make it less
            return alone
        best = for_short_joints(self._bands, best, target)
        gain = self._bands.loss(alone.band, target) - self._bands.loss(best.band, target)
        return best if gain > _LEAST_GAIN else alone

    def _growing(self, without: Band, steady: Mix) -> Array:
        """(joint, source): the sizes that suit each joint, from trials of the `steady` sizes in each source."""
        sizes = self._sizes_in(steady)[:, :1] * _TRIAL_SIZES
        alone = (self._torques(sizes * source) for source in np.eye(len(_SOURCES))[1:])
        trials = [steady.band, *(self._bands.band(steady.usual, torques) for torques in alone)]
        channels = self._bands.channels[self._open]
        return np.asarray(sizes * [factors_of_sources(without, trials, own) for own in channels])

    def _calibrated(self, widening: float, without: Band, sizes: Array, target: float, corrections: int) -> Mix:
        """Each joint keeps its best size. A larger one may hold less, since it shakes a joint that sticks loose."""
        bands = self._bands
        sizes = self._bounded(sizes)
        band = bands.band(widening, self._torques(sizes))
        for _ in range(corrections):
            other_sizes = self._bounded(sizes * self._correction(without, band, target)[:, None])
            other = bands.band(widening, self._torques(other_sizes))
            gains = bands.by_joint(bands.losses(other, target) - bands.losses(band, target))[self._open] < 0
            if not gains.any():
                break
            sizes = np.where(gains[:, None], other_sizes, sizes)
            band = other if gains.all() else bands.band(widening, self._torques(sizes))
        return Mix(widening, np.full(len(bands.experiment.space), widening), band, self._torques(sizes))

    def _bounded(self, sizes: Array) -> Array:
        return np.column_stack([np.clip(sizes[:, 0], self._least, self._most), np.minimum(sizes[:, 1:], self._largest)])

    def _correction(self, without: Band, band: Band, target: float) -> Array:
        """(joint,): by the geometric mean over its channels."""
        factors = size_factors(without, band, target)
        return np.asarray(np.exp(np.nan_to_num(self._bands.by_joint(np.log(factors))))[self._open])

    def _torques(self, sizes: Array) -> dict[str, float]:
        """By name, without the sources that are 0 on every joint. What the settings fix stands."""
        torques: dict[str, float] = {}
        used = [0, *(k for k in range(1, len(_SOURCES)) if sizes[:, k].any())]
        for name, own in zip(self._names, (sizes / self._peaks).tolist(), strict=True):
            found = {_SOURCES[k]: own[k] for k in used} | {"disturbance_time": self._time}
            for prop in (*_SOURCES, "disturbance_time"):
                stated = self._entries.get(name.sibling(prop))
                if stated and not stated.entry.fitted:
                    found[prop] = stated.known_value
            torques |= {str(name.sibling(prop)): value for prop, value in found.items()}
        return torques

    def _sizes_in(self, mix: Mix) -> Array:
        sizes = [[mix.torques.get(name.sibling(prop), 0.0) for prop in _SOURCES] for name in self._names]
        return np.asarray(sizes * self._peaks)

    @cached_property
    def _time(self) -> float:
        """For how long the errors of the joints' positions last. Under a servo, those follow the torque."""
        forecast = self._bands.forecast
        experiment = self._bands.experiment
        times = []
        for column, channel in enumerate(experiment.outputs.channels):
            if channel.field in ("qpos", "torque") and (tracks := forecast.tracks(column)):
                period = experiment.aligned.sampling[channel.name].period
                times.append(residuals.dissect([track.residual for track in tracks], period).correlation_time)
        lasting = [time for time in times if time > 0]
        return float(np.clip(np.median(lasting), *TIMES)) if lasting else USUAL_TIME
