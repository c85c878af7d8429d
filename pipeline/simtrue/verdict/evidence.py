"""What the exported model, reloaded, makes of the held-out data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simtrue import progress, residuals
from simtrue.arrays import Array
from simtrue.logs.data import Aligned, Segment
from simtrue.manifest.schema import BandScore, ChannelEvidence
from simtrue.names import ParameterName
from simtrue.predict.bands import Band, band, for_each_window
from simtrue.predict.forecast import Forecast, windows_for
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.base import LONGEST_HORIZON, SHORTEST_HORIZON
from simtrue.problem.space import Space
from simtrue.problem.tracks import noise_of
from simtrue.problem.windows import cut, evenly_spaced, spanning, whole
from simtrue.ranges.folds import tested_windows
from simtrue.ranges.stage import Ranges
from simtrue.solve import contacts
from simtrue.solve.estimate import Estimate
from simtrue.solve.sample import FEWEST_WINDOWS
from simtrue.verdict.plain import PlainFit
from simtrue.verdict.stability import Divergence, divergence

_MOTION_OVER_NOISE = 3
"""A channel moves if its spread is more than this many times its noise."""
_LIVELY = 0.25
"""A channel is judged alone if its spread is this share of its unit's. Holding predicts one that rests perfectly."""
_ROUNDING = 1e-9
"""A smaller spread is a constant signal's rounding error."""
_BROAD = 0.5
"""What people train on without identifying: each value evenly within 50% of the model's."""

_SHORT_FORECASTS = 32
"""Each gives the curve of error against horizon one sample at its first step, so that needs many."""
_COMPARED_FORECASTS = 48
"""At most, for the error that compares between fits."""
_LONG_HORIZON = 12 * LONGEST_HORIZON
_LONG_SECONDS = 60.0
"""The curve's end comes from forecasts of at most `_LONG_HORIZON` s, about this long together. Both bound the time."""
_WORTH_A_LONG_FORECAST = 1.5
"""They are made only if some segment is this many times as long as the verdict's own forecasts."""
_OCTAVE_SLACK = 0.1
"""In octaves. It keeps a sample that is 2ᵏ periods old in octave k, though its stamp is a little late."""
_LEAST_HORIZON_RATIO = 1.2
"""Between neighbouring points of the curve, so that a longer forecast adds only what the shorter did not reach."""
_LEAST_PERIOD = 1e-9
"""Stands in for the period of a channel that has none, so that it can be divided by."""


@dataclass(frozen=True)
class HeldOut:
    identified: Forecast
    nominal: Forecast
    shown: Forecast
    """The windows that the bands were drawn on."""
    band: Band | None
    """That of the ranges. A walk's forecasts have none: they err by their start and their contacts, not by a value."""
    diverging: Divergence | None
    """If some draws from the ranges, or from the plain fit's, cannot be simulated."""
    spread: Array
    """(channel,): the standard deviation of the held-out signal."""
    noise: Array
    """(channel,): its white-noise floor."""
    nrmse: float
    nrmse_nominal: float | None
    """None if the nominal model diverged."""
    nrmse_short: float | None
    nrmse_nominal_short: float | None
    """These two are over `SHORTEST_HORIZON`, in windows that depend on the logs alone."""
    plain: Forecast | None
    nrmse_plain: float | None
    """These two are of `model.xml`, where the fit has effects that it cannot hold."""
    nrmse_without_residual: float | None
    beyond_noise: float
    """`nrmse` without the white-noise floor, which no model can predict."""
    moves: bool
    """Whether any held-out signal is more than noise."""
    channels: dict[str, ChannelEvidence]
    bands: dict[str, BandScore]

    @property
    def horizon(self) -> float:
        return float(np.median([window.duration for window in self.identified.windows]))

    @property
    def lively(self) -> Array:
        """(channel,): whether it moves enough to be judged alone."""
        return self.spread > _LIVELY * self.identified.experiment.outputs.usual_spread(self.spread)


def held_out(
    experiment: Experiment,
    reloaded: Experiment,
    estimate: Estimate,
    ranges: Ranges,
    plain: PlainFit | None,
    is_off: bool = False,
) -> HeldOut | None:
    """None when nothing usable was held out. `reloaded` runs the exported XML, and any effects beside it.

    `is_off` says that the fit data has an error that the model cannot explain.
    """
    segments = holdout_segments(experiment)
    windows = windows_for(experiment, estimate, segments, experiment.job.settings.verdict.horizon)
    if not windows:
        return None
    if estimate.structure.filter:  # these replays only test the ranges
        windows = evenly_spaced(windows, _COMPARED_FORECASTS)

    progress.say("verdict: predicting the held-out data")
    is_balance = experiment.aligned.is_balance
    has_bands = is_balance or not experiment.aligned.walk
    values = experiment.space.at(estimate.point)
    nominal_values = {name: parameter.about.nominal for name, parameter in experiment.space.parameters.items()}
    identified = Forecast(reloaded, estimate, windows, values)
    as_shipped = _as_shipped(experiment)
    nominal = Forecast(as_shipped, estimate, windows, nominal_values)
    alone = Forecast(plain.reloaded, estimate, windows, plain.values) if plain else None
    mean_squares = identified.mean_squares()
    nominal_mean_squares = nominal.mean_squares()
    scored = np.isfinite(mean_squares)
    if not scored.any():
        return None

    by_horizon = [] if is_balance else _forecasts_by_horizon(experiment, estimate, segments, values, identified)
    channels = {}
    white_noise = np.zeros(len(scored))
    for column in np.flatnonzero(scored).tolist():
        rms_nominal = None if nominal.diverged else nominal_mean_squares[column] ** 0.5
        channel = _channel_evidence(identified, by_horizon, column, rms_nominal)
        if alone and not alone.diverged:
            channel.rms_plain = float(alone.mean_squares()[column] ** 0.5)
        channels[experiment.aligned.channels[column]] = channel
        white_noise[column] = channel.white_noise
    spread = experiment.outputs.spread_in(segments)
    noise = ranges.noise_of(experiment.aligned)
    moving = (spread > _MOTION_OVER_NOISE * np.maximum(white_noise, noise)) & (spread > _ROUNDING)

    progress.say("verdict: testing the ranges")
    shown = Forecast(experiment, estimate, tested_windows(experiment, windows, is_off, estimate.stable), values)
    count = experiment.job.settings.ranges.samples
    if is_off:  # each channel is judged, so a few windows get the draws of many
        count *= max(FEWEST_WINDOWS // len(shown.windows), 1)
    random = np.random.default_rng(1)  # other draws than those that the ranges were calibrated with
    bands: dict[str, Band] = {}

    def divergence_of(key: str, forecast: Forecast, own: Ranges) -> Divergence | None:
        samples = for_each_window(own.sample(count * len(forecast.windows), random), forecast)
        if has_bands:
            bands[key] = band(forecast, samples, noise)
        return None if is_balance else divergence(forecast, own.distribution, samples, bands.get(key))

    diverging = divergence_of("ranges", shown, ranges)
    if has_bands:
        unchanged = shown if as_shipped is experiment else Forecast(as_shipped, estimate, shown.windows, values)
        broad = _broad_samples(as_shipped.space, count * len(shown.windows), random)
        bands["broad"] = band(unchanged, for_each_window(broad, shown), noise)
    if plain and alone and not alone.diverged:
        without_effects = Forecast(plain.experiment, estimate, shown.windows, plain.values)
        diverging = divergence_of("plain", without_effects, plain.ranges) or diverging

    without_residual = None
    if estimate.structure.residuals:
        without_residual = Forecast(experiment.rebuilt(structure=estimate.physics), estimate, windows, values)

    short_windows = evenly_spaced(cut(whole(segments), SHORTEST_HORIZON), _COMPARED_FORECASTS)
    short, nominal_short = identified, nominal
    if not is_balance and [window.rows for window in short_windows] != [window.rows for window in windows]:
        pairs = (experiment, values), (as_shipped, nominal_values)
        short, nominal_short = (
            Forecast(contacts.as_needed(each, estimate.contacts, short_windows), estimate, short_windows, at)
            for each, at in pairs
        )

    def nrmse(forecast: Forecast | None) -> float | None:
        if forecast is None or forecast.diverged:
            return None
        return forecast.nrmse(spread) if np.isfinite(forecast.mean_squares()).any() else None

    def score(scored_band: Band) -> BandScore:
        return _band_score(
            scored_band, experiment.aligned, experiment.outputs.by_unit(np.isfinite(scored_band.inside)), spread
        )

    return HeldOut(
        identified=identified,
        nominal=nominal,
        shown=shown,
        band=bands.get("ranges"),
        diverging=diverging,
        spread=spread,
        noise=white_noise,
        nrmse=experiment.outputs.nrmse(mean_squares, scored, spread),
        nrmse_nominal=nrmse(nominal),
        nrmse_short=nrmse(short),
        nrmse_nominal_short=nrmse(nominal_short),
        plain=alone,
        nrmse_plain=nrmse(alone),
        nrmse_without_residual=nrmse(without_residual),
        beyond_noise=experiment.outputs.nrmse(np.maximum(mean_squares - white_noise**2, 0), scored, spread),
        moves=bool(np.any(scored & moving)),
        channels=channels,
        bands={name: score(each) for name, each in bands.items()},
    )


def _as_shipped(experiment: Experiment) -> Experiment:
    """With no effects, and friction as the user's model has it."""
    if not experiment.structure.sticks and not experiment.plant.has_effects:
        return experiment
    return experiment.plainly()


def holdout_segments(experiment: Experiment) -> tuple[Segment, ...]:
    """Without those of logs that have no weight."""
    return tuple(segment for segment in experiment.aligned.holdout if experiment.conditions.weights[segment.log] > 0)


def _forecasts_by_horizon(
    experiment: Experiment,
    estimate: Estimate,
    segments: tuple[Segment, ...],
    values: Mapping[str, float],
    usual: Forecast,
) -> list[Forecast]:
    """Short forecasts straight from the logged state, the verdict's usual ones, and long ones if the logs allow."""
    if experiment.aligned.walk or estimate.structure.filter:
        return [usual]
    short_windows = spanning(cut(usual.windows, SHORTEST_HORIZON), seconds=0.0, least=_SHORT_FORECASTS)
    experiment = contacts.as_needed(experiment, estimate.contacts, usual.windows)
    forecasts = [Forecast(experiment, estimate, short_windows, values, lead_in=False), usual]
    longest_segment = max(segment.duration for segment in segments)
    longest_window = max(window.duration for window in usual.windows)
    if longest_segment > _WORTH_A_LONG_FORECAST * longest_window:
        long_windows = spanning(cut(whole(segments), _LONG_HORIZON), seconds=_LONG_SECONDS, least=1)
        forecasts.append(Forecast(experiment, estimate, long_windows, values))
    return forecasts


def _channel_evidence(
    forecast: Forecast, by_horizon: list[Forecast], column: int, rms_nominal: float | None
) -> ChannelEvidence:
    channel = forecast.experiment.outputs.channels[column]
    period = forecast.experiment.aligned.sampling[channel.name].period
    tracks = forecast.tracks(column)
    anatomy = residuals.dissect([track.residual for track in tracks], period)
    noise = noise_of(tracks, forecast.experiment.aligned.sampling[channel.name])
    return ChannelEvidence(
        unit=channel.unit,
        rms=anatomy.rms,
        rms_nominal=rms_nominal,
        bias=anatomy.bias,
        bias_error=anatomy.bias_error,
        white_noise=anatomy.white if noise.time else min(noise.size, anatomy.rms),
        correlated=anatomy.correlated,
        correlation_time=anatomy.correlation_time,
        autocorrelation=anatomy.autocorrelation,
        error_by_horizon=_error_by_horizon(by_horizon, column, period),
    )


def _error_by_horizon(forecasts: list[Forecast], column: int, period: float) -> list[tuple[float, float]]:
    """Pairs of seconds and RMS error, for predictions that are up to 1, 2, 4, … samples old."""
    curve: list[tuple[float, float]] = []
    for forecast in forecasts:
        tracks = [] if forecast.diverged else forecast.tracks(column)
        if not tracks:
            continue
        age = np.concatenate([track.elapsed for track in tracks])
        error = np.concatenate([track.residual for track in tracks])
        age_in_samples = np.maximum(age / max(period, _LEAST_PERIOD), 1)
        octaves = np.ceil(np.log2(age_in_samples) - _OCTAVE_SLACK)
        for octave in np.unique(octaves):
            in_octave = octaves == octave
            horizon = float(age[in_octave].max())
            if not curve or horizon > _LEAST_HORIZON_RATIO * curve[-1][0]:
                curve.append((horizon, float(np.sqrt(np.mean(error[in_octave] ** 2)))))
    return curve


def _broad_samples(space: Space, count: int, random: np.random.Generator) -> dict[str, Array]:
    """The baseline that the ranges are compared with. A body keeps its shape, so its moments follow its mass.

    A share of 0 is nothing. So where the model has 0, the draws spread as far as a typical size would make them.
    """
    samples: dict[str, Array] = {}
    for name, parameter in space.parameters.items():
        about = parameter.about
        if parameter.is_moment:
            mass = ParameterName(name).sibling("mass")
            samples[name] = about.nominal * samples[mass] / space.parameters[mass].about.nominal
        elif parameter.entry.fixed is not None:
            samples[name] = np.full(count, about.nominal)
        else:
            reach = _BROAD * (abs(about.nominal) or about.typical)
            low = max(about.nominal - reach, about.limits[0])
            samples[name] = random.uniform(low, low + 2 * reach, count)
    return samples


def _band_score(scored_band: Band, aligned: Aligned, unit_masks: list[Array], spread: Array) -> BandScore:
    """`unit_masks` has a mask of the scored channels for each physical unit."""
    channels = {}
    for column in np.flatnonzero(np.isfinite(scored_band.inside)):
        channels[aligned.channels[column]] = {
            "coverage": scored_band.inside[column],
            "width": scored_band.width[column],
            "crps": scored_band.crps[column],
        }
    return BandScore(
        coverage=scored_band.coverage,
        width=_relative_to_spread(scored_band.width, unit_masks, spread),
        crps=_relative_to_spread(scored_band.crps, unit_masks, spread),
        channels=channels,
    )


def _relative_to_spread(sizes: Array, unit_masks: list[Array], spread: Array) -> float:
    """The mean size over the RMS spread among channels of one unit, then averaged over the units, as NRMSE is."""
    ratios = [sizes[mask].mean() / np.sqrt(np.mean(spread[mask] ** 2)) for mask in unit_masks if spread[mask].any()]
    return float(np.mean(ratios)) if ratios else 0.0
