"""The `ranges` stage: spread the simulations until they enclose the fit data. Held-out data is not read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from simtrue import threads
from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.manifest.distribution import Distribution
from simtrue.problem.experiment import fitted_experiment
from simtrue.ranges import forces, widening
from simtrue.ranges.folds import CrossValidatedBands
from simtrue.ranges.law import Law
from simtrue.ranges.noise import sensor_noises
from simtrue.ranges.replay import without_ruled_out
from simtrue.ranges.torques import Torques
from simtrue.ranges.widening import Mix
from simtrue.sensor_noise import SensorNoise
from simtrue.solve.estimate import Estimate


@dataclass(frozen=True)
class Ranges:
    distribution: Distribution
    variances: Array
    """(source, parameter): estimation, between logs, between units, model error."""
    floored: Array
    """(parameter,): whether its model error is only the floor that the settings ask for."""
    widening: float
    """That of most coordinates."""
    coverage: float | None
    """On the fit data, cross-validated."""
    noise: dict[str, SensorNoise]
    """By channel: of all that were logged, and of a walk's balance."""
    plain: Ranges | None = None
    """Those for a trainer that runs no effect and no random torque, if they are others."""
    widenings: Array | None = None
    """(coordinate,)"""
    torques: dict[str, float] = field(default_factory=dict)
    """The size and the time constant of each random torque or force."""
    crps_without_torques: float | None = None
    """If they were tried: the CRPS with wider parameters in their place, over that of these ranges."""

    @classmethod
    def of(
        cls, law: Law, usual: float, widenings: Array, coverage: float | None, noise: dict[str, SensorNoise]
    ) -> Ranges:
        variances = law.variances(widenings)
        return cls(
            law.distribution(widenings), variances, law.floored(widenings), usual, coverage, noise, None, widenings
        )

    def noise_of(self, aligned: Aligned) -> Array:
        """(channel,): the standard deviations."""
        return _sizes(self.noise, aligned)

    def sample(self, count: int, random: np.random.Generator) -> dict[str, Array]:
        return self.distribution.sample(count, random) | {name: np.full(count, x) for name, x in self.torques.items()}


def ranges(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty) -> Ranges:
    """Those of the fit, and of the plain fit if that is another. They are calibrated over the verdict's horizon."""
    if not estimate.plain or not uncertainty.plain:
        return _calibrated(job, aligned, estimate, uncertainty)
    fits = [(estimate, uncertainty, False), (estimate.plain, uncertainty.plain, True)]
    side_by_side = map if job.plugins else threads.overlapped  # a user's code runs on one thread
    own, plain = side_by_side(lambda fit: _calibrated(job, aligned, *fit), fits)
    return replace(own, plain=plain)


def _calibrated(
    job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty, is_plain: bool = False
) -> Ranges:
    """The narrowest distribution whose 90% band has the target coverage, on all channels together and on each joint.

    It is found on the first kind of log, and then widened as far as any other kind needs.
    """
    options = job.settings.ranges
    experiment = fitted_experiment(job, aligned, estimate.structure)
    law = Law(experiment.space, experiment.aligned, estimate, uncertainty, options.floor, experiment.source)
    kinds = estimate.kinds(experiment)
    noise = sensor_noises(aligned, kinds)

    bands, *others = (
        CrossValidatedBands(
            kind, own, of_kind, law, _sizes(noise, kind.aligned), options.samples, job.settings.verdict.horizon
        )
        for (kind, own), of_kind in zip(kinds, uncertainty.kinds, strict=False)
    )
    if not estimate.converged or not bands.is_usable:
        return Ranges.of(law, 0.0, np.zeros(len(experiment.space)), None, noise)
    for_others = max(
        (widening.alike(other, options.coverage).usual for other in others if other.is_usable), default=0.0
    )

    def ranges_of(mix: Mix) -> Ranges:
        widenings = np.maximum(mix.widening, for_others)
        found = Ranges.of(law, max(mix.usual, for_others), widenings, mix.band.coverage, noise)
        if experiment.aligned.is_balance or for_others:
            return found
        return replace(found, distribution=without_ruled_out(found.distribution, law.reach, bands.forecast, mix.band))

    if estimate.structure.filter:
        pushed = forces.calibrated(
            bands, estimate.structure.filter, bands.to_hold(options.coverage), with_forces=not is_plain
        )
        own = ranges_of(pushed)
        return replace(own, plain=replace(own, coverage=None), torques=pushed.torques) if pushed.torques else own

    if not uncertainty.unexplained.any():  # so a band falls short only by chance
        return ranges_of(widening.alike(bands, options.coverage))
    target = bands.to_hold(options.coverage)
    alone = widening.by_joint(bands, target)
    torques = Torques(bands)
    if is_plain or not torques or not alone.widening.any():
        return ranges_of(alone)

    best = torques.best(alone, target)
    if not best.torques:
        return replace(ranges_of(alone), crps_without_torques=1.0)
    ratio = float(np.exp(alone.band.log_crps - best.band.log_crps))
    return replace(ranges_of(best), plain=ranges_of(alone), torques=best.torques, crps_without_torques=ratio)


def _sizes(noise: dict[str, SensorNoise], aligned: Aligned) -> Array:
    return np.array([noise[name].size for name in aligned.channels])
