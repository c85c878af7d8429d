"""Short forecasts from a filter's state, for a robot that would fall or drift off without its controller.

The filter follows each window's lead, and then sees only the commands. It carries on the forces that it has found.
Even so, the commands hold the controller's answer to forces that are yet to come. So only a short forecast is fair.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.logs.data import Segment, Series
from simtrue.problem.baselines import of_holding
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors.base import SHORTEST_HORIZON
from simtrue.problem.predictors.filter import Filter
from simtrue.problem.predictors.filter.grid import GridPack
from simtrue.problem.windows import Window, evenly_spaced, whole
from simtrue.solve import by_filter, filter_noise
from simtrue.solve.window_lengths import fit_windows

_LEAD_UPDATES = 30
_LEAD_SAMPLES = 6
"""The lead has so many updates, and so many samples of the slowest channel."""
_FORECASTS = 120
_SHORTEST_UPDATES = 3
_UNLIKE = 0.5
"""The fall in a channel's autocorrelation after which its motion is another."""


def horizon_of(experiment: Experiment) -> float:
    """Seconds in which the fastest motion of the fit data has become another, or an unstable one has grown by e.

    What a channel loses of its autocorrelation in one step is its noise, and does not count.
    """
    predictor = Filter(experiment)
    interval = predictor.noise.interval
    windows = fit_windows(experiment, by_filter.window_length(experiment, predictor.noise))
    pack = predictor.packed(by_filter.sample_of(windows, predictor.noise))[0]
    assert isinstance(pack, GridPack)
    transitions = predictor.gains(pack).linearization.transitions
    growth = np.median(np.log(np.abs(np.linalg.eigvals(transitions[:, 0, :, : transitions.shape[2]])).max(axis=1)))
    longest = min(SHORTEST_HORIZON / interval, 1 / max(growth, 1e-9), pack.rows - 1)

    is_motion = np.array([channel.unit != "m/s^2" for channel in experiment.outputs.channels])
    readings = np.ma.masked_where(predictor.counts(pack) * is_motion == 0, pack.measured)
    lags = np.arange(1, max(int(longest), _SHORTEST_UPDATES) + 1)
    halves = np.ma.stack([np.ma.mean((readings[:, k:] - readings[:, :-k]) ** 2, axis=(0, 1)) / 2 for k in lags])
    noise = halves.min(axis=0)
    variance = readings.var(axis=(0, 1))
    is_unlike = ((halves - noise > _UNLIKE * (variance - noise)) & (noise < _UNLIKE * variance)).filled(False)
    return interval * max(int(min(lags[is_unlike.any(axis=1)], default=lags[-1])), _SHORTEST_UPDATES)


def blind(experiment: Experiment, values: Mapping[str, float]) -> Experiment:
    """With every command at its mean in the fit data, and with the filter that is likeliest then."""
    aligned = experiment.aligned
    names = {name for segment in aligned.fit for name in segment.commands}
    means = {
        name: np.mean([each.commands[name].values.mean() for each in aligned.fit if name in each.commands])
        for name in names
    }

    def held(segments: Sequence[Segment]) -> tuple[Segment, ...]:
        constant = {name: Series(np.zeros(1), np.array([mean])) for name, mean in means.items()}
        return tuple(replace(segment, commands=constant) for segment in segments)

    unseeing = replace(experiment, aligned=replace(aligned, fit=held(aligned.fit), holdout=held(aligned.holdout)))
    noise = filter_noise.first_guess(unseeing, values)
    windows = fit_windows(unseeing, by_filter.window_length(unseeing, noise))
    return unseeing.predicted_by(by_filter.likeliest(unseeing, windows, noise, values))


class FilteredForecasts:
    def __init__(self, experiment: Experiment, segments: Sequence[Segment], horizon: float) -> None:
        self._experiment = experiment
        self._predictor = predictor = Filter(experiment)
        interval = predictor.noise.interval
        slowest = predictor.channels.periods[experiment.aligned.weights > 0].max()
        self._lead = max(_LEAD_UPDATES, round(_LEAD_SAMPLES * slowest / interval))
        self._end = self._lead + max(round(horizon / interval), 1)
        windows = [each for span in whole(segments) for each in _windows(span, self._end * interval, horizon)]
        self.packs = predictor.packed(evenly_spaced(windows, _FORECASTS))

    def mean_squares(self, values: Mapping[str, float]) -> Array | None:
        """(channel,), NaN for one that is not scored. None if the filter diverges."""
        errors = []
        for pack in self.packs:
            assert isinstance(pack, GridPack)
            run = self._predictor.run(pack, {name: np.array([x]) for name, x in values.items()}, 1, updates=self._lead)
            if run.failed.any():
                return None
            errors.append(run.innovations[0])
        return self._mean_squares(errors)

    def of_holding(self) -> Array:
        last_seen = (self._lead - 0.5) * self._predictor.noise.interval
        leads = (np.full(len(pack.windows), last_seen) for pack in self.packs)
        return self._mean_squares([of_holding(self._experiment, *pair) for pair in zip(self.packs, leads, strict=True)])

    def _mean_squares(self, errors: list[Array]) -> Array:
        sums = np.zeros((2, len(self._experiment.aligned.channels)))
        for pack, error in zip(self.packs, errors, strict=True):
            scored = self._predictor.scored(pack)[:, self._lead : self._end]
            sums += [
                np.sum(each, axis=(0, 1), where=scored) for each in (error[:, self._lead : self._end] ** 2, scored)
            ]
        return np.asarray(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))


def _windows(span: Window, length: float, every: float) -> list[Window]:
    """They overlap, but what they forecast does not."""
    firsts = np.searchsorted(span.time, span.start + np.arange(0, span.duration - length, every))
    ends = np.searchsorted(span.time, span.time[firsts] + length)
    return [Window(span.segment, int(first), int(end)) for first, end in zip(firsts, ends, strict=True)]
