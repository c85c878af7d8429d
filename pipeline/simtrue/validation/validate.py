"""All the tests of new logs, and their answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from simtrue import progress
from simtrue.errors import InputError
from simtrue.history.replay import forecast_of, is_rough
from simtrue.logs.data import Segment, seconds
from simtrue.logs.walks.balance import balance_of, rows_in
from simtrue.manifest import Manifest
from simtrue.predict.forecast import Forecast
from simtrue.problem import moments
from simtrue.problem.experiment import Experiment
from simtrue.problem.predictors import inverse_dynamics
from simtrue.problem.predictors.base import LONGEST_HORIZON
from simtrue.problem.windows import Window, cut, spanning, whole
from simtrue.settings import Project
from simtrue.solve import by_filter, contacts, filter_noise
from simtrue.validation.blind_spots import resting_joints, untested_parts
from simtrue.validation.changes import ChangeTest
from simtrue.validation.data import Data, NewLog, gather
from simtrue.validation.envelope import Envelope
from simtrue.validation.errors import channel_errors
from simtrue.validation.judgement import Judgement, Validation
from simtrue.validation.steps import PARTS

FALSE_ALARMS = 0.02
"""The chance of naming a changed parameter in an unchanged robot, for all the logs of one call together."""
_WINDOW = 1.0
"""Seconds: short enough to place a change, and long enough for friction and inertia to show."""
_UPDATES = 40
"""Of a filter, in a window at least."""
_SECONDS_TESTED = 30.0
"""Of each log, spread evenly, for the parameters. Their Jacobian is what takes time."""
_SECONDS_REPLAYED = 600.0
"""Likewise, for the errors and the envelope."""


def validate(
    project: Project, robot: str, fit: Manifest, paths: Mapping[str, Path], unit: str | None = None
) -> Validation:
    """`paths` are the new logs, by name."""
    if not fit.accepted:
        raise InputError(f"The fit of {robot} was rejected, so no log can be held against it. See its report.")
    return judge(gather(project, robot, fit, paths, unit), fit)


def judge(data: Data, fit: Manifest) -> Validation:
    judgements = []
    known = []
    for log in data.logs:
        if reason := log.unknown_conditions:
            judgements.append(
                Judgement(log.name, log.digest, log.unit, seconds(log.segments), unknown_conditions=reason)
            )
        else:
            known.append(log)

    forecasts = {}
    untested = []
    for rig_changes, unit in dict.fromkeys((log.rig_changes, log.unit) for log in known):
        logs = [log for log in known if (log.rig_changes, log.unit) == (rig_changes, unit)]
        progress.say("validate: replaying the data that was fitted")
        tests = _Tests(
            _of_unit(data.experiments[rig_changes], fit, unit), data.references[rig_changes, unit], fit, unit, logs
        )
        shown_by_any: set[str] = set()
        for log in logs:
            progress.say(f"validate: {log.name}")
            judgement, forecasts[log.name], shown = tests.run(log, FALSE_ALARMS / len(known))
            judgements.append(judgement)
            shown_by_any |= shown
        untested += tests.untested(logs, shown_by_any)
    return Validation(judgements, list(dict.fromkeys(untested)), data.notes, forecasts)


class _Tests:
    """With their baselines, from one unit's data on one rig. A walk is tested by its balance."""

    def __init__(
        self, logged: Experiment, reference: tuple[Segment, ...], fit: Manifest, unit: str, logs: Sequence[NewLog]
    ) -> None:
        self._fit = fit
        experiment = logged.of(balance_of(logged.aligned)) if logged.aligned.walk else logged
        self._balance_channels = experiment.aligned.channels if logged.aligned.walk else None
        horizon = _WINDOW if logged.aligned.walk else fit["evidence"]["horizon"] or LONGEST_HORIZON
        feedback = fit["evidence"]["feedback"]
        longest = max(_WINDOW, _UPDATES * feedback["interval"]) if feedback else min(horizon, _WINDOW)
        self._length = min(longest, seconds(reference) / PARTS)

        windows = self._windows(reference, _SECONDS_REPLAYED)
        every = [*windows, *(window for log in logs for window in self._windows(log.segments, _SECONDS_REPLAYED))]
        self._experiment = contacts.as_needed(experiment, False, every)
        self._forecast = forecast_of(self._experiment, fit, windows)
        self._envelope = Envelope(logged, cut(whole(reference), self._length))
        tested = self._windows(reference, 2 * _SECONDS_TESTED)
        predicted = _under_feedback(self._experiment, tested) if feedback else self._experiment
        self._changes = ChangeTest(predicted, fit, tested, bool(unit), is_rough(fit))
        self._shortest = min(window.duration for window in tested)
        self._rested = resting_joints(self._changes.tried, self._changes.shown_in_fit)
        self._estimated = {name for name in self._changes.tried if _is_estimated(fit, name)}

    def run(self, log: NewLog, chance: float) -> tuple[Judgement, Forecast, set[str]]:
        """Also the parameters that the log shows. Less than one window shows none: the limits are for whole ones."""
        windows = self._windows(log.segments, _SECONDS_REPLAYED)
        forecast = forecast_of(self._experiment, self._fit, windows)
        as_logged = cut(whole(log.segments), self._length)
        faster = self._envelope.speed_factors(spanning(as_logged, _SECONDS_REPLAYED, least=1), self._rested)
        change, shown = self._changes.run(self._windows(log.segments, _SECONDS_TESTED), chance)
        if seconds(log.segments) < self._shortest:
            shown = set()
        judgement = Judgement(
            log=log.name,
            sha256=log.digest,
            unit=log.unit,
            seconds=seconds(log.segments),
            change=change,
            errors=channel_errors(forecast, self._forecast, faster, self._rested),
            excesses=self._envelope.exceeded_by(as_logged),
            diverged=forecast.diverged and not self._forecast.diverged,
            untested=self.untested([log], shown),
            not_shown=sorted((self._expected([log]) & self._estimated) - shown),
            first_shown=sorted(shown - self._changes.shown_in_fit),
        )
        return judgement, forecast, shown

    def untested(self, logs: Sequence[NewLog], shown: Set[str]) -> list[str]:
        return untested_parts(self._expected(logs), shown, self._estimated)

    def _expected(self, logs: Sequence[NewLog]) -> set[str]:
        """What the fit's data showed, less what `conditions` state throughout these logs."""
        stated = self._experiment.conditions.stated
        always = set.intersection(*(set(stated[segment.log]) for log in logs for segment in log.segments))
        return self._changes.shown_in_fit - always

    def _windows(self, segments: Sequence[Segment], most_seconds: float) -> list[Window]:
        if self._balance_channels:
            segments = [rows_in(segment, self._balance_channels) for segment in segments]
        windows = cut(whole(segments), self._length)
        if not windows:
            raise InputError(f"The log {segments[0].log} has too few samples in {self._length:.2g} s. Log faster.")
        return spanning(windows, most_seconds, least=1)


def _under_feedback(experiment: Experiment, reference: list[Window]) -> Experiment:
    """With a predictor that a controller does not bias. A replay would take a windier day for more inertia."""
    bare = experiment.without_contacts()
    if inverse_dynamics.is_arm(bare):
        return bare.predicted_by(span=moments.quiet_span(bare))
    values = bare.space.known
    noise = by_filter.likeliest(bare, reference, filter_noise.first_guess(bare, values), values)
    return bare.predicted_by(replace(by_filter.with_drifts(bare, reference, noise, values), may_be_coloured=False))


def _is_estimated(fit: Manifest, name: str) -> bool:
    return name in fit.parameters and fit.parameters[name]["source"] == "estimated"


def _of_unit(experiment: Experiment, fit: Manifest, unit: str) -> Experiment:
    own = fit["fleet"][unit]["parameters"] if unit else {}
    known = experiment.space.known
    return experiment.fixed_at(known | {name: entry["value"] for name, entry in own.items() if name in known})
