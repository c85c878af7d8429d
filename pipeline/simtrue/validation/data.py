"""The new logs, aligned beside the data that the fit was made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from simtrue import patterns
from simtrue.errors import InputError, listed, suggest
from simtrue.files import digest_of
from simtrue.fleet.units import split
from simtrue.history.replay import experiment_for
from simtrue.job import Job, load_model
from simtrue.logs.align import align
from simtrue.logs.data import Aligned, Segment
from simtrue.logs.read import find_logs
from simtrue.logs.rigs import logs_by_rig, rig_of
from simtrue.logs.touches import free_stretches
from simtrue.manifest import Manifest
from simtrue.model.rig import rigged
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.settings import Project
from simtrue.trainers.staleness import job_as_fitted
from simtrue.validation.conditions import unknown_conditions

_SAME_RATE = 0.75


@dataclass(frozen=True)
class NewLog:
    name: str
    digest: str
    segments: tuple[Segment, ...]
    unit: str
    """The fleet's unit that it is held against; empty for the typical unit, or for a robot that is no fleet."""
    rig_changes: str
    """As in `Aligned`."""
    unknown_conditions: str
    """Why the fit does not know what it was recorded under; empty if it does."""


@dataclass(frozen=True)
class Data:
    experiments: dict[str, Experiment]
    """By `rig_changes`, at the fit's values. Their `fit` segments are the fit's own."""
    logs: list[NewLog]
    references: dict[tuple[str, str], tuple[Segment, ...]]
    """What was fitted, by `rig_changes` and unit."""
    notes: list[str]


def named_logs(project: Project, robot: str, places: Sequence[Path]) -> dict[str, Path]:
    """Files or folders. A log in the robot's own folder has its usual name, so that `conditions` apply to it."""
    home = (project.root / project.robot(robot).logs).resolve()
    named: dict[str, Path] = {}
    for place in places:
        if not place.exists():
            raise InputError(f"{place} does not exist. Give a Parquet log, or a folder of them.")
        for name, path in find_logs(Path(), str(place)).items():
            path = path.resolve()
            if home in path.parents:
                name = path.relative_to(home).with_suffix("").as_posix()
            if named.setdefault(name, path) != path:
                raise InputError(f"{named[name]} and {path} would both be the log '{name}'. Validate them one by one.")
    return named


def gather(project: Project, robot: str, fit: Manifest, paths: Mapping[str, Path], unit: str | None) -> Data:
    """All is read with the settings of the fit, whatever `params.yaml` says by now."""
    if unit is not None and unit not in fit["fleet"]:
        raise InputError(f"--unit: the fit of {robot} has no unit '{unit}'. {suggest(unit, fit['fleet'])}")
    job, fitted_paths = _job_with_logs(project, robot, fit)
    fitted = align(job, fitted_paths)

    digests = {name: digest_of(path) for name, path in paths.items()}
    rig = job.settings.rig.model_copy(update={"contacts": "all"})  # which of them count was settled by the fit
    new = align(
        replace(job, logs=digests, settings=job.settings.model_copy(update={"holdout": 0.0, "rig": rig})),
        paths,
        keep_all=True,
    )
    files = job.logs | digests
    job = replace(job, logs=files)
    rigs = {log: changes for changes, own in logs_by_rig(job, new.logs).items() for log in own}
    kinds = {kind.rig_changes: kind for kind in fitted.kinds}
    segments = [_like(segment, kind, kinds.get(rigs[segment.log], kind)) for kind in new.kinds for segment in kind.fit]
    for changes, kind in kinds.items():
        if kind.is_free:
            segments = _as_free_as_the_fit(job, kind, segments, [log for log in rigs if rigs[log] == changes])

    logs = []
    for name, digest in digests.items():
        own = tuple(segment for segment in segments if name in patterns.log_names(segment.log, digests))
        episodes = [log for log in new.logs if name in patterns.log_names(log, digests)]
        reasons = [unknown_conditions(log, files, fitted.logs, job.settings, project.robot(robot)) for log in episodes]
        reasons += [
            f"No log on the rig of {log} was fitted. Fit again with it." for log in episodes if rigs[log] not in kinds
        ]
        reasons += [_other_rate(segment, kinds.get(rigs[segment.log])) for segment in own]
        if len({rigs[log] for log in episodes}) > 1:
            raise InputError(
                f"The episodes of {name} are from several rigs. Validate those of each rig as a file of its own."
            )
        logs.append(
            NewLog(
                name, digest, own, unit or _unit_of(name, job, fit), rigs[episodes[0]], next(filter(None, reasons), "")
            )
        )

    experiments = {}
    references: dict[tuple[str, str], tuple[Segment, ...]] = {}
    for changes in {log.rig_changes for log in logs if not log.unknown_conditions}:
        kind = kinds[changes]
        own = tuple(segment for segment in segments if rigs[segment.log] == changes)
        both = replace(kind, logs=tuple(dict.fromkeys(fitted.logs + new.logs)), holdout=own)
        experiments[changes] = experiment_for(experiment_of(job, both), job.bundle, fit)
        references |= {(changes, name): part.fit for name, part in ({"": kind} | split(job, kind)).items()}
    notes = [note for kind in new.kinds for note in _notes(fitted, kinds.get(rigs[kind.fit[0].log], kind), kind)]
    return Data(experiments, logs, references, list(dict.fromkeys(notes)))


def _job_with_logs(project: Project, robot: str, fit: Manifest) -> tuple[Job, dict[str, Path]]:
    """Of the fitted logs, those that are still as they were."""
    job = job_as_fitted(project.root, robot, fit)
    recorded = fit["provenance"]["logs"]
    place = project.robot(robot).logs
    present = find_logs(project.root, place)
    intact = {name: path for name, path in present.items() if name in recorded and digest_of(path) == recorded[name]}
    if not intact:
        raise InputError(
            f"New logs are held against those that {robot} was fitted on, and {place} has none of them unchanged. "
            "Fetch them with `dvc pull`, or fit again."
        )
    files = {condition.model for condition in job.settings.conditions.values() if condition.model}
    models = {file: load_model(project.root, job.settings, file) for file in files} | job.models
    return replace(job, models=models, logs={name: recorded[name] for name in intact}), intact


def _like(segment: Segment, new: Aligned, fitted: Aligned) -> Segment:
    """With the channels that were fitted."""
    own, wanted = new.channels, fitted.channels
    if fitted.walk and not segment.walk:
        raise InputError(
            f"The log {segment.log} is too short to be a walk, or lacks the IMU or a joint. "
            "Log what was fitted, for longer."
        )
    shared = [name for name in wanted if name in own]
    if not shared:
        raise InputError(
            f"The log {segment.log} has none of the channels that were fitted: {listed(wanted)}. Log them."
        )
    measured = np.full((len(segment.time), len(wanted)), np.nan)
    measured[:, [wanted.index(name) for name in shared]] = segment.measured[:, [own.index(name) for name in shared]]
    return replace(segment, measured=measured)


def _as_free_as_the_fit(job: Job, fitted: Aligned, segments: list[Segment], logs: list[str]) -> list[Segment]:
    """Without the stretches in which these logs touch something. One that does so throughout stays whole."""
    _, source = rigged(job.bundle.lean, rig_of(job.settings, fitted), fitted.contacts_off)
    free = free_stretches(source, fitted.channels, [segment for segment in segments if segment.log in logs])
    cut = {segment.log for segment in free}
    return [*(segment for segment in segments if segment.log not in cut), *free]


def _other_rate(segment: Segment, fitted: Aligned | None) -> str:
    """A walk's balance has an error of its own, which grows as samples get fewer."""
    if not fitted or not fitted.walk:
        return ""
    rate = len(segment.time) / segment.duration
    least = min(len(each.time) / each.duration for each in fitted.fit)
    if rate > _SAME_RATE * least:
        return ""
    return f"{segment.log} has {rate:.0f} rows a second, and the fitted walks {least:.0f}. Log as fast, or fit it too."


def _unit_of(log: str, job: Job, fit: Manifest) -> str:
    owners = {pattern: unit for unit, own in job.settings.fleet.items() for pattern in own}
    winner = patterns.winner(owners, log, "params.yaml, fleet")
    return owners[winner] if winner and owners[winner] in fit["fleet"] else ""


def _notes(every: Aligned, fitted: Aligned, new: Aligned) -> list[str]:
    known = {finding.message for finding in every.findings}
    notes = [finding.message for finding in new.findings if finding.message not in known]
    if lacking := [name for name in fitted.channels if name not in new.channels]:
        notes.append(f"The new logs lack {listed(lacking)}, so less is tested.")
    return notes
