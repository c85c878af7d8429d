"""The `ranges` stage: spread the simulations until they enclose the fit data. Held-out data is not read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.manifest.distribution import Distribution
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.problem.tracks import noise_of, tracks_of
from simtrue.ranges import widening
from simtrue.ranges.folds import CrossValidatedBands
from simtrue.ranges.law import Law
from simtrue.ranges.torques import Torques
from simtrue.settings import schema
from simtrue.solve.estimate import Estimate
from simtrue.solve.sample import sample_of_fit

_NOISE_SECONDS = 30.0
"""Of the fit data that is simulated again to measure the sensors' noise. It bounds the run time on long logs."""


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
    noise: Array
    """(channel,): the standard deviation of the sensor's noise."""
    noise_time: Array
    """(channel,): its correlation time, s."""
    plain: Ranges | None = None
    """Those for a trainer that runs no effect and no random torque, if they are others."""
    widenings: Array | None = None
    """(coordinate,)"""
    torques: dict[str, float] = field(default_factory=dict)
    """The size and the time constant of each joint's random torque."""
    crps_without_torques: float | None = None
    """If they were tried: the CRPS with wider parameters in their place, over that of these ranges."""

    @classmethod
    def of(
        cls, law: Law, usual: float, widenings: Array, coverage: float | None, noise: Array, noise_time: Array
    ) -> Ranges:
        variances = np.array([np.sum(factors**2, axis=1) for factors in law.sources(widenings)])
        distribution = law.distribution(widenings)
        return cls(distribution, variances, law.floored(widenings), usual, coverage, noise, noise_time, None, widenings)

    def sample(self, count: int, random: np.random.Generator) -> dict[str, Array]:
        return self.distribution.sample(count, random) | {name: np.full(count, x) for name, x in self.torques.items()}


def ranges(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty) -> Ranges:
    """Those of the fit, and of the plain fit if that is another. They are calibrated over the verdict's horizon."""
    options = job.settings.ranges, job.settings.verdict.horizon
    own = _calibrated(experiment_of(job, aligned, structure=estimate.structure), estimate, uncertainty, *options)
    if not estimate.plain or not uncertainty.plain:
        return own
    plain = experiment_of(job, aligned, structure=estimate.plain.structure)
    return replace(own, plain=_calibrated(plain, estimate.plain, uncertainty.plain, *options, is_plain=True))


def _calibrated(
    experiment: Experiment,
    estimate: Estimate,
    uncertainty: Uncertainty,
    options: schema.Ranges,
    horizon: float | None,
    is_plain: bool = False,
) -> Ranges:
    """The narrowest distribution whose 90% band has the target coverage, on all channels together and on each joint."""
    target = options.coverage
    law = Law(experiment.space, experiment.aligned, estimate, uncertainty, options.floor)
    noise = _sensor_noise(experiment, estimate.by_shooting())
    bands = CrossValidatedBands(experiment, estimate, uncertainty, law, noise[0], options.samples, horizon)
    if not estimate.converged or not bands.is_usable:
        return Ranges.of(law, 0.0, np.zeros(len(experiment.space)), None, *noise)

    is_off = bool(uncertainty.unexplained.any())  # or else a band falls short only by chance
    target = bands.to_hold(target) if is_off else target
    alone = widening.alike(bands, target)
    alone = widening.by_joint(bands, alone, target) if is_off else alone
    widened = Ranges.of(law, alone.usual, alone.widening, alone.band.coverage, *noise)
    torques = Torques(bands)
    if is_plain or not is_off or not torques or not alone.widening.any():
        return widened
    best = torques.best(alone, target)
    if not best.torques:
        return replace(widened, crps_without_torques=1.0)
    shaken = Ranges.of(law, best.usual, best.widening, best.band.coverage, *noise)
    ratio = float(np.exp(alone.band.log_crps - best.band.log_crps))
    return replace(shaken, plain=widened, torques=best.torques, crps_without_torques=ratio)


def _sensor_noise(experiment: Experiment, estimate: Estimate) -> tuple[Array, Array]:
    """Per channel, the standard deviation and the correlation time of the sensor's noise."""
    aligned = experiment.aligned
    setup = sample_of_fit(experiment, estimate, seconds=_NOISE_SECONDS)
    fit_residuals = setup.trial(estimate.point).residuals
    noise = np.zeros(len(aligned.channels))
    noise_time = np.zeros(len(aligned.channels))
    for column, channel in enumerate(aligned.channels):
        tracks = tracks_of(setup, fit_residuals, setup.scored, column)
        if not tracks:
            continue
        found = noise_of(tracks, aligned.sampling[channel])
        noise[column] = found.size
        noise_time[column] = found.time
    return noise, noise_time
