"""Trying guessed settings on the logs."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from simtrue import patterns
from simtrue.errors import Contradicted, InDegrees
from simtrue.findings import CONTRADICTIONS
from simtrue.job import Job, load_job
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.logs.mistakes.mapping import is_of_angles_in_degrees
from simtrue.logs.read import LogFile, find_logs
from simtrue.logs.stops import refuse_past_stops
from simtrue.model.parameters import condition_key
from simtrue.model.rig import rigged
from simtrue.settings import Project
from simtrue_flows.commands.guess.recordings import LOGS_READ


def try_signals(project: Project) -> None:
    """Raises `Contradicted` if the logs rule out an entry of `signals`, and another `InputError` if one is lacking."""
    [name] = project.names
    job = load_job(project, name, with_logs=False)
    job, paths = on_own_rig(job)
    aligned = align(job, paths)
    if not job.settings.signals:
        return
    _, source = rigged(job.bundle.lean, job.settings.rig, aligned.contacts_off)
    guessed = {name for pattern in job.settings.signals for name in patterns.select(pattern, source.channels)}
    for finding in mistakes(source, aligned):
        if finding.code in CONTRADICTIONS and not guessed.isdisjoint(finding.subjects):
            raise (InDegrees if is_of_angles_in_degrees(finding) else Contradicted)(finding.message)
    readings = dict(zip(aligned.channels, np.vstack([segment.measured for segment in aligned.fit]).T, strict=True))
    refuse_past_stops(source, {channel: values for channel, values in readings.items() if channel in guessed})


def on_own_rig(job: Job) -> tuple[Job, dict[str, Path]]:
    """A few logs, if possible with no condition, and the job without the signals that only other logs have."""
    settings = job.settings
    logs = find_logs(job.root, settings.logs)
    plain = [name for name in logs if condition_key(settings, name, logs) is None] or list(logs)
    paths = {name: logs[name] for name in islice(plain, LOGS_READ)}
    columns = {column for path in paths.values() for column in LogFile(path, path.name).columns}
    signals = {}
    for name, signal in settings.signals.items():
        if patterns.select(signal.column or name, columns):
            signals[name] = signal
    return replace(job, settings=settings.model_copy(update={"signals": signals, "conditions": {}})), paths
