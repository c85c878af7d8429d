"""The `align` stage: logs to repaired segments, split into those to fit and those held out."""

from __future__ import annotations

import os

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.findings import Finding
from simtrue.job import Job
from simtrue.logs import holdout, signals
from simtrue.logs.data import Aligned, Segment
from simtrue.logs.read import LogFile, find_logs
from simtrue.logs.sampling import sampling_of
from simtrue.logs.segments import MIN_SAMPLES, Log
from simtrue.model.rig import rigged
from simtrue.model.source import Source


def align(job: Job) -> Aligned:
    settings = job.settings
    _, source = rigged(job.bundle.lean, settings.rig)
    channels = source.channels
    paths = find_logs(job.root, settings.logs)
    files = {name: LogFile(path, os.path.relpath(path, job.root)) for name, path in paths.items()}
    columns = list(dict.fromkeys(column for file in files.values() for column in file.columns))
    signals.check_mapping(settings.signals, channels, columns, settings.logs)
    feeds = {name: signals.feeds(settings.signals, channels, file.columns) for name, file in files.items()}
    every = {channel: feed for found in feeds.values() for channel, feed in found.items()}
    findings = signals.unused(channels, columns, {feed.column for feed in every.values()})

    tables: dict[str, tuple[Array, dict[str, Array]]] = {}
    origin: dict[str, LogFile] = {}
    for name, file in files.items():
        progress.say(f"align: reading {name}")
        for log_name, table in _tables(job, source, name, file, feeds[name], findings).items():
            tables[log_name], origin[log_name] = table, file
    sampled = {channel for _, values in tables.values() for channel in values}
    measured = [name for name, channel in channels.items() if name in sampled and not channel.is_command]
    for channel in every:
        if lacking := [name for name, (_, values) in tables.items() if channel not in values]:
            where = f"in {listed(lacking)}" if channel in sampled else "in any log"
            findings.append(
                Finding("dropped_channel", (channel,), f"{channel} has no values {where}, and is left out.")
            )

    logs: dict[str, list[Segment]] = {}
    shifts = {channel: feed.signal.time_offset for channel, feed in every.items()}
    for name, file in origin.items():
        time, values = tables.pop(name)
        if not any(every[channel].signal.weight > 0 for channel in measured if channel in values):
            raise InputError(
                f"{file.label} has no measured channel to fit. Name a column as one, such as "
                f"{next((n for n, c in channels.items() if not c.is_command), 'qpos.<joint>')}, "
                f"or map it under signals in params.yaml. Its columns are: {listed(file.columns, 12)}."
            )
        log = Log(name, file.label, source, settings.align, shifts)
        logs[name] = log.segments(time, values, measured)
        if not logs[name]:
            raise InputError(
                f"{file.label} has no stretch of {MIN_SAMPLES} samples and two physics steps without a gap. "
                "Check time.unit and align.gap in params.yaml, or remove the log."
                + "".join(f" {f.message}" for f in log.warnings)
            )
        findings += log.warnings
        findings += [Finding("repaired", (name, *touched), f"In {name}, {text}.") for text, touched in log.notes]
    fit, held = holdout.split(logs, settings.holdout, job.logs)
    return Aligned(
        logs=tuple(logs),
        channels=tuple(measured),
        weights=np.array([every[name].signal.weight for name in measured]),
        columns={channel: feed.column for channel, feed in every.items() if channel in sampled},
        fit=fit,
        holdout=held,
        sampling={name: sampling_of(fit, column) for column, name in enumerate(measured)},
        findings=tuple(findings),
    )


def _tables(
    job: Job, source: Source, name: str, file: LogFile, feeds: dict[str, signals.Feed], findings: list[Finding]
) -> dict[str, tuple[Array, dict[str, Array]]]:
    """The stamps and the channels that have values, of the file or of each of its episodes."""
    time, raw = file.read(job.settings.time, [feed.key for feed in feeds.values()])
    values = {channel: feed.to_si(raw[feed.key], source, channel) for channel, feed in feeds.items()}
    tables = {name: (time, values)}
    if column := job.settings.time.split_by:
        episodes = file.episodes(column).items()
        tables = {f"{name}/{label}": (time[rows], {c: v[rows] for c, v in values.items()}) for label, rows in episodes}
        aborted = [log for log, (stamps, _) in tables.items() if len(stamps) < MIN_SAMPLES]
        if 0 < len(aborted) < len(tables):
            tables = {log: table for log, table in tables.items() if log not in aborted}
            findings.append(Finding("repaired", tuple(aborted), f"Dropped {listed(aborted)}: too few rows to use."))
    for log, (stamps, own) in tables.items():
        tables[log] = stamps, {c: v for c, v in own.items() if (np.isfinite(v) & np.isfinite(stamps)).any()}
        _require_commands(job, source, file, tables[log][1])
    return tables


def _require_commands(job: Job, source: Source, file: LogFile, values: dict[str, Array]) -> None:
    """A controller plug-in may compute the commands itself; otherwise each must be logged."""
    for name, channel in source.channels.items():
        if name in values or not channel.is_command:
            continue
        if channel.field == "pd" and name.endswith(".kp") and np.isnan(source.pd[channel.owner][0]):
            raise InputError(f"{file.label} has no {name}, and rig.pd in params.yaml gives no kp. Give one of them.")
        if not channel.optional and not job.settings.plugins.controller:
            raise InputError(
                f"{file.label} has no values for the command {name}. Map its column under signals in params.yaml, "
                f"as {name}: COLUMN. {suggest(name, set(file.columns) - {name})}"
            )
