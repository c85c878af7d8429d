"""Covering the error that the model lacks by a random torque on each joint.

A torque of the size s adds c s² to the square of its joint's band width W. One band gives c, and with it the size at
which the band would have the width that it needs. Dry friction and the other joints bend that law, so it is repeated.
"""

from __future__ import annotations

import numpy as np

from simtrue import residuals
from simtrue.arrays import Array
from simtrue.model.parameters import resolve
from simtrue.names import ParameterName
from simtrue.predict.bands import Band
from simtrue.ranges.folds import CrossValidatedBands
from simtrue.ranges.widening import Mix
from simtrue.sim.effect_kinds import sizes_of
from simtrue.sim.effects.disturbance import USUAL_TIME

_PARAMETER_SHARES = (0.0, 0.5)
"""Of the widening that would do alone, up to 1. A parameter's error grows with the motion, and a torque's does not."""
CORRECTIONS = 2
_MOST_CHANGE = 3.0
"""Of a size, in one correction."""
_LARGEST = 0.5
"""Of the most that the joint's motor gave. A policy could do nothing against more."""
TIMES = (0.05, 1.0)
"""Seconds. A shorter torque hardly moves a joint, and a longer one is an offset that the parameters have."""
_BETTER = 0.02
"""In the logarithm of the CRPS. A trainer must run a torque and need not run ranges, so a tie goes to those."""


def size_factors(without: Band, band: Band, target: float) -> Array:
    """(channel,): √((W_needed² - W₀²) / (W² - W₀²)), from the bands without the torques and with them."""
    needed = band.width * band.stretch(target)
    added = np.maximum(band.width**2 - without.width**2, np.finfo(float).tiny)
    return np.asarray(np.sqrt(np.clip((needed**2 - without.width**2) / added, _MOST_CHANGE**-2, _MOST_CHANGE**2)))


class Torques:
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
        self._least, most = np.reshape([self._entries[name].bounds for name in self._names], (-1, 2)).T
        self._most = np.maximum(np.minimum(most, [_LARGEST * size.torque for size in sizes]), self._least)

    def __bool__(self) -> bool:
        """Whether the settings or `auto` allow any."""
        return bool(self._names)

    def best(self, alone: Mix, target: float) -> Mix:
        """The mix with the least CRPS, which is a proper score. `alone` has no torque."""
        time = self._time()
        sizes = self._usual
        mixes: list[Mix] = []
        for widening in dict.fromkeys(share * min(alone.usual, 1) for share in _PARAMETER_SHARES):
            mix, sizes = self._calibrated(widening, sizes, time, target, CORRECTIONS - bool(mixes))
            mixes.append(mix)
        stable = [mix for mix in mixes if not mix.band.diverged.any()]
        best = min(stable, key=lambda mix: mix.band.log_crps, default=alone)
        return best if best.band.log_crps < alone.band.log_crps - _BETTER else alone

    def _calibrated(
        self, widening: float, sizes: Array, time: float, target: float, corrections: int
    ) -> tuple[Mix, Array]:
        bands = self._bands
        without = bands.band(widening)
        band = bands.band(widening, self._torques(sizes, time))
        for _ in range(corrections):
            sizes = np.clip(sizes * self._correction(without, band, target), self._least, self._most)
            band = bands.band(widening, self._torques(sizes, time))
        return Mix(widening, np.full(len(bands.experiment.space), widening), band, self._torques(sizes, time)), sizes

    def _correction(self, without: Band, band: Band, target: float) -> Array:
        """(joint,): by the geometric mean over its channels."""
        factors = size_factors(without, band, target)
        return np.asarray(np.exp(np.nan_to_num(self._bands.by_joint(np.log(factors))))[self._open])

    def _torques(self, sizes: Array, time: float) -> dict[str, float]:
        torques: dict[str, float] = {}
        for name, size in zip(self._names, sizes.tolist(), strict=True):
            stated = self._entries.get(name.sibling("disturbance_time"))
            own_time = stated.known_value if stated and not stated.entry.fitted else time
            torques |= {str(name): size, str(name.sibling("disturbance_time")): own_time}
        return torques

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
