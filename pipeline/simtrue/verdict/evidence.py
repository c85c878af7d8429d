"""What the exported model, reloaded, makes of the held-out data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simtrue import progress, residuals
from simtrue.arrays import Array
from simtrue.identify.estimate import Estimate
from simtrue.identify.forecast import LONGEST, SHORTEST, Forecast, windows_for
from simtrue.identify.setup import Setup
from simtrue.identify.windows import about, cut, whole
from simtrue.manifest.schema import BandScore, ChannelEvidence
from simtrue.ranges.bands import Band, band
from simtrue.ranges.calibrate import Ranges, for_bands


@dataclass(frozen=True)
class HeldOut:
    identified: Forecast
    nominal: Forecast
    shown: Forecast
    """The windows that the bands were drawn on."""
    band: Band
    spread: Array
    nrmse: float
    nrmse_nominal: float | None
    """None if the nominal model diverged."""
    beyond_noise: float
    """`nrmse` without the white-noise floor, which no model can predict."""
    moves: bool
    channels: dict[str, ChannelEvidence]
    bands: dict[str, BandScore]

    @property
    def horizon(self) -> float:
        return float(np.median([window.duration for window in self.identified.windows]))


def held_out(setup: Setup, reloaded: Setup, estimate: Estimate, ranges: Ranges) -> HeldOut | None:
    """None when nothing usable was held out."""
    segments, space = tuple(s for s in setup.aligned.holdout if setup.weight_of(s.log) > 0), setup.space
    if not (windows := windows_for(setup, estimate, segments)):
        return None
    progress.say("verdict: predicting the held-out data")
    values, first_guess = space.at(estimate.point), {name: p.about.nominal for name, p in space.parameters.items()}
    identified, nominal = Forecast(reloaded, estimate, windows, values), Forecast(setup, estimate, windows, first_guess)
    squares, squares_nominal = identified.mean_squares(), nominal.mean_squares()
    if not (scored := np.isfinite(squares)).any():
        return None
    spread = setup.spread_of(segments)
    reach = [Forecast(reloaded, estimate, about(cut(windows, SHORTEST), 0.0, 32), values, lead_in=False), identified]
    if max(segment.duration for segment in segments) > 1.5 * max(window.duration for window in windows):
        reach.append(Forecast(reloaded, estimate, about(cut(whole(segments), 12 * LONGEST), 60.0, 1), values))
    channels = {
        setup.aligned.channels[c]: _channel(
            identified, reach, c, None if nominal.diverged else squares_nominal[c] ** 0.5
        )
        for c in np.flatnonzero(scored).tolist()
    }
    white = np.zeros(len(scored))
    white[scored] = [channel.white_noise for channel in channels.values()]

    progress.say("verdict: testing the ranges")
    shown = Forecast(setup, estimate, for_bands(setup, windows), values)
    count, random = setup.job.settings.ranges.samples, np.random.default_rng(1)
    ours = band(shown, ranges.distribution.sample(count, random), ranges.noise)
    broad = band(shown, _broad(setup, count, random), ranges.noise)
    return HeldOut(
        identified=identified,
        nominal=nominal,
        shown=shown,
        band=ours,
        spread=spread,
        nrmse=setup.nrmse(squares, scored, spread),
        nrmse_nominal=None if nominal.diverged else setup.nrmse(squares_nominal, scored, spread),
        beyond_noise=setup.nrmse(np.maximum(squares - white**2, 0), scored, spread),
        moves=bool(np.any(scored & (spread > 3 * np.maximum(white, ranges.noise)) & (spread > 1e-9))),
        channels=channels,
        bands={"ranges": _score(setup, ours, spread), "broad": _score(setup, broad, spread)},
    )


def _channel(forecast: Forecast, reach: list[Forecast], column: int, rms_nominal: float | None) -> ChannelEvidence:
    channel = forecast.setup.channels[column]
    period = forecast.setup.aligned.sampling[channel.name].period
    anatomy = residuals.dissect([track.error for track in forecast.tracks(column)], period)
    return ChannelEvidence(
        unit=channel.unit,
        rms=anatomy.rms,
        rms_nominal=rms_nominal,
        bias=anatomy.bias,
        bias_error=anatomy.bias_error,
        white_noise=anatomy.white,
        correlated=anatomy.correlated,
        correlation_time=anatomy.correlation_time,
        autocorrelation=anatomy.autocorrelation,
        error_by_horizon=_by_horizon(reach, column, period),
    )


def _by_horizon(reach: list[Forecast], column: int, period: float) -> list[tuple[float, float]]:
    """The RMS error of forecasts that are 1, 2, 4, … samples old, from ever longer rollouts."""
    curve: list[tuple[float, float]] = []
    for forecast in reach:
        if forecast.diverged or not (tracks := forecast.tracks(column)):
            continue
        age = np.concatenate([track.elapsed for track in tracks])
        error = np.concatenate([track.error for track in tracks])
        octave = np.ceil(np.log2(np.maximum(age / max(period, 1e-9), 1)) - 0.1)
        for own in (octave == k for k in np.unique(octave)):
            if not curve or age[own].max() > 1.2 * curve[-1][0]:
                curve.append((float(age[own].max()), float(np.sqrt(np.mean(error[own] ** 2)))))
    return curve


def _broad(setup: Setup, count: int, random: np.random.Generator) -> dict[str, Array]:
    """What people train on without identifying: each value evenly within 50% of the model's."""
    parameters, drawn = setup.space.parameters, dict[str, Array]()
    for name, p in parameters.items():
        factor = random.uniform(0.5, 1.5, count) if p.entry.fixed is None else np.ones(count)
        if p.is_moment:  # a body keeps its shape
            mass = name.removesuffix(p.prop) + "mass"
            factor = drawn[mass] / parameters[mass].about.nominal
        drawn[name] = p.about.nominal * factor
    return drawn


def _score(setup: Setup, found: Band, spread: Array) -> BandScore:
    scored = np.isfinite(found.inside)
    groups = [own for own in setup.by_unit(scored) if spread[own].any()]

    def relative(sizes: Array) -> float:
        return (
            float(np.mean([sizes[own].mean() / np.sqrt(np.mean(spread[own] ** 2)) for own in groups]))
            if groups
            else 0.0
        )

    channels = {
        setup.aligned.channels[c]: {"coverage": found.inside[c], "width": found.width[c], "crps": found.crps[c]}
        for c in np.flatnonzero(scored)
    }
    return BandScore(coverage=found.coverage, width=relative(found.width), crps=relative(found.crps), channels=channels)
