"""All the tests of new logs, and their answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from simtrue import progress
from simtrue.errors import InputError
from simtrue.history.replay import forecast_of, is_rough
from simtrue.identify import contacts
from simtrue.logs.data import Segment, seconds
from simtrue.manifest import Manifest
from simtrue.predict.forecast import LONGEST, Forecast
from simtrue.settings import Project
from simtrue.shooting.experiment import Experiment
from simtrue.shooting.windows import Window, cut, spanning, whole
from simtrue.validation.changes import Change, ChangeTest
from simtrue.validation.data import Data, NewLog, gather
from simtrue.validation.envelope import Envelope, Excess
from simtrue.validation.errors import ChannelError, channel_errors
from simtrue.validation.steps import PARTS

FALSE_ALARMS = 0.02
"""The chance of naming a changed parameter in an unchanged robot, for all the logs of one call together."""
_WINDOW = 1.0
"""Seconds: short enough to place a change, and long enough for friction and inertia to show."""
_SECONDS_TESTED = 30.0
"""Of each log, spread evenly, for the parameters. Their Jacobian is what takes time."""
_SECONDS_REPLAYED = 600.0
"""Likewise, for the errors and the envelope."""


@dataclass(frozen=True)
class Judgement:
    """Of one log."""

    log: str
    sha256: str
    unit: str
    seconds: float
    change: Change | None
    errors: list[ChannelError]
    excesses: list[Excess]
    diverged: bool

    @property
    def has_left_ranges(self) -> bool:
        return self.change is not None and self.change.beyond_ranges

    @property
    def matches(self) -> bool:
        return not (self.has_left_ranges or self.diverged or any(error.is_far_worse for error in self.errors))


@dataclass(frozen=True)
class Validation:
    judgements: list[Judgement]
    notes: list[str]
    forecasts: dict[str, Forecast]
    """By log."""

    @property
    def matches(self) -> bool:
        return all(judgement.matches for judgement in self.judgements)


def validate(
    project: Project, robot: str, fit: Manifest, paths: Mapping[str, Path], unit: str | None = None
) -> Validation:
    """`paths` are the new logs, by name."""
    if not fit.accepted:
        raise InputError(f"The fit of {robot} was rejected, so no log can be held against it. See its report.")
    return judge(gather(project, robot, fit, paths, unit), fit)


def judge(data: Data, fit: Manifest) -> Validation:
    judgements = []
    forecasts = {}
    for unit in dict.fromkeys(log.unit for log in data.logs):
        logs = [log for log in data.logs if log.unit == unit]
        progress.say("validate: replaying the data that was fitted")
        tests = _Tests(data, fit, unit, logs)
        for log in logs:
            progress.say(f"validate: {log.name}")
            judgement, forecasts[log.name] = tests.run(log, FALSE_ALARMS / len(data.logs))
            judgements.append(judgement)
    return Validation(judgements, data.notes, forecasts)


class _Tests:
    """With their baselines, from one unit's data."""

    def __init__(self, data: Data, fit: Manifest, unit: str, logs: Sequence[NewLog]) -> None:
        self._fit = fit
        reference = data.references[unit]
        self._length = min(fit["evidence"].get("horizon") or LONGEST, _WINDOW, seconds(reference) / PARTS)
        windows = self._windows(reference, _SECONDS_REPLAYED)
        every = [*windows, *(window for log in logs for window in self._windows(log.segments, _SECONDS_REPLAYED))]
        self._experiment = contacts.as_needed(_of_unit(data.experiment, fit, unit), False, every)
        self._forecast = forecast_of(self._experiment, fit, windows)
        self._envelope = Envelope(self._experiment, cut(whole(reference), self._length))
        tested = self._windows(reference, 2 * _SECONDS_TESTED)
        self._changes = ChangeTest(self._experiment, fit, tested, bool(unit), is_rough(fit))

    def run(self, log: NewLog, chance: float) -> tuple[Judgement, Forecast]:
        windows = self._windows(log.segments, _SECONDS_REPLAYED)
        forecast = forecast_of(self._experiment, self._fit, windows)
        excesses = self._envelope.exceeded_by(cut(whole(log.segments), self._length))
        judgement = Judgement(
            log=log.name,
            sha256=log.digest,
            unit=log.unit,
            seconds=seconds(log.segments),
            change=self._changes.find(self._windows(log.segments, _SECONDS_TESTED), chance),
            errors=channel_errors(forecast, self._forecast, self._envelope.speed_factors(excesses)),
            excesses=excesses,
            diverged=forecast.diverged and not self._forecast.diverged,
        )
        return judgement, forecast

    def _windows(self, segments: Sequence[Segment], most_seconds: float) -> list[Window]:
        windows = cut(whole(segments), self._length)
        if not windows:
            raise InputError(f"The log {segments[0].log} has too few samples in {self._length:.2g} s. Log faster.")
        return spanning(windows, most_seconds, least=1)


def _of_unit(experiment: Experiment, fit: Manifest, unit: str) -> Experiment:
    own = fit["fleet"][unit]["parameters"] if unit else {}
    known = experiment.space.known
    return experiment.fixed_at(known | {name: entry["value"] for name, entry in own.items() if name in known})
