"""Trying guessed settings on the logs."""

from __future__ import annotations

from itertools import islice

import numpy as np

from simtrue.errors import Contradicted
from simtrue.findings import CONTRADICTIONS
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.logs.mistakes import mistakes
from simtrue.logs.read import find_logs
from simtrue.logs.stops import refuse_past_stops
from simtrue.model.rig import rigged
from simtrue.settings import Project
from simtrue_flows.commands.guess.settings import LOGS_READ


def try_signals(project: Project) -> None:
    """Raises `Contradicted` if the logs rule out an entry of `signals`, and another `InputError` if one is lacking."""
    [name] = project.names
    job = load_job(project, name, with_logs=False)
    guessed = job.settings.signals.keys()
    if not guessed:
        return
    aligned = align(job, dict(islice(find_logs(job.root, job.settings.logs).items(), LOGS_READ)))
    _, source = rigged(job.bundle.lean, job.settings.rig, aligned.contacts_off)
    for finding in mistakes(source, aligned):
        if finding.code in CONTRADICTIONS and not guessed.isdisjoint(finding.subjects):
            raise Contradicted(finding.message)
    readings = dict(zip(aligned.channels, np.vstack([segment.measured for segment in aligned.fit]).T, strict=True))
    refuse_past_stops(source, {channel: values for channel, values in readings.items() if channel in guessed})
