"""A robot's log files as tables of the model's channels, in SI: one table per file, or per episode."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, reduce
from pathlib import Path

import numpy as np

from simtrue import progress
from simtrue.arrays import Array
from simtrue.errors import InputError, listed, suggest
from simtrue.findings import Finding
from simtrue.job import Job
from simtrue.logs import signals
from simtrue.logs.copies import Rounding, decimal_step
from simtrue.logs.data import MIN_SAMPLES
from simtrue.logs.no_target import without_stop_values
from simtrue.logs.read import LogFile, find_logs
from simtrue.logs.rigs import logs_by_rig
from simtrue.logs.signals import Feed
from simtrue.model.source import Source


@dataclass(frozen=True)
class Table:
    """One log's rows as they were recorded, before any repair."""

    file: LogFile
    time: Array
    """Seconds since the file's earliest stamp."""
    values: dict[str, Array]
    """A column per channel, with NaN where it was not sampled."""
    rows: Array | None = None
    """Those of the file, if this is an episode."""

    def episode(self, rows: Array) -> Table:
        values = {channel: column[rows] for channel, column in self.values.items()}
        return Table(self.file, self.time[rows], values, rows)

    def without_empty_channels(self) -> Table:
        is_stamped = np.isfinite(self.time)
        values = {name: column for name, column in self.values.items() if (np.isfinite(column) & is_stamped).any()}
        return replace(self, values=values)


def values_in(tables: Mapping[str, Table], channel: str) -> Array:
    """Of all the logs that have the channel, end to end."""
    return np.concatenate([[], *(table.values[channel] for table in tables.values() if channel in table.values)])


def roundings(source: Source, tables: Mapping[str, Table], feeds: Mapping[str, Feed], channels: list[str]) -> Rounding:
    """A file is read again for this, which few logs need."""

    @cache
    def step(file: LogFile, channel: str) -> float:
        feed = feeds[channel]
        raw = decimal_step(file.numbers(*feed.key)) if feed.column in file.columns else 0.0
        return raw * feed.count(source, channel)

    return lambda log, column: step(tables[log].file, channels[column])


def read_tables(
    job: Job, source: Source, paths: Mapping[str, Path] | None = None
) -> tuple[dict[str, Table], dict[str, Feed], list[Finding]]:
    """Each log's table, each channel's feed, and findings on what was left out."""
    settings = job.settings
    paths = paths or find_logs(job.root, settings.logs)
    files = {name: LogFile(path, os.path.relpath(path, job.root)) for name, path in paths.items()}
    columns = list(dict.fromkeys(column for file in files.values() for column in file.columns))
    signals.check_mapping(settings.signals, source.channels, columns, settings.logs)

    feeds_by_file = {
        name: signals.feeds(settings.signals, source.channels, file.columns) for name, file in files.items()
    }
    feeds: dict[str, Feed] = {}
    for file_feeds in feeds_by_file.values():
        feeds |= file_feeds
    findings = signals.stray_columns(
        source.channels, columns, used={term.column for feed in feeds.values() for term in feed.terms}
    )

    tables: dict[str, Table] = {}
    aborted: list[str] = []
    for name, file in files.items():
        progress.say(f"align: reading {name}")
        file_tables = {name: _read_table(job, source, file, feeds_by_file[name])}
        if settings.time.split_by:
            file_tables, too_short = _episodes(name, file_tables[name], settings.time.split_by)
            aborted += too_short
        for log, table in file_tables.items():
            if log in tables:
                raise InputError(
                    f"{tables[log].file.label} and {file.label} both have an episode that would be the log '{log}'. "
                    "Rename one of the files."
                )
            tables[log] = table.without_empty_channels()
            _require_commands(job, source, tables[log])
    if aborted:
        findings.append(Finding("repaired", tuple(aborted), f"Dropped {listed(aborted)}: too few rows to use."))
    findings += _missing_channels(tables, feeds, logs_by_rig(job, tables).values())
    return tables, feeds, findings


def _read_table(job: Job, source: Source, file: LogFile, feeds: dict[str, Feed]) -> Table:
    time, raw = file.read(job.settings.time, [term.key for feed in feeds.values() for term in feed.terms])
    values = {
        channel: reduce(np.add, (term.to_si(raw[term.key], source, channel) for term in feed.terms))
        for channel, feed in feeds.items()
    }
    return Table(file, time, without_stop_values(source, file.label, values))


def _episodes(name: str, table: Table, column: str) -> tuple[dict[str, Table], list[str]]:
    """A table per episode. Those that were aborted after a few rows are dropped and named, unless all were."""
    episodes = {f"{name}/{label}": table.episode(rows) for label, rows in table.file.episodes(column).items()}
    aborted = [log for log, episode in episodes.items() if len(episode.time) < MIN_SAMPLES]
    if not aborted or len(aborted) == len(episodes):
        return episodes, []
    for log in aborted:
        del episodes[log]
    return episodes, aborted


def _require_commands(job: Job, source: Source, table: Table) -> None:
    """A controller plug-in may compute the commands itself; otherwise each must be logged."""
    file = table.file
    for name, channel in source.channels.items():
        if name in table.values or not channel.is_command:
            continue
        if channel.field == "pd" and name.endswith(".kp"):
            kp_of_rig, _ = source.pd[channel.owner]
            if np.isnan(kp_of_rig):
                raise InputError(
                    f"{file.label} has no {name}, and rig.pd in params.yaml gives no kp. Give one of them."
                )
        if not channel.optional and not job.settings.plugins.controller:
            raise InputError(
                f"{file.label} has no values for the command {name}. Map its column under signals in params.yaml, "
                f"as {name}: COLUMN. {suggest(name, set(file.columns) - {name})}"
            )


def _missing_channels(tables: dict[str, Table], feeds: dict[str, Feed], rigs: Iterable[list[str]]) -> list[Finding]:
    """Channels that have a column, but no values in any log, or in some of those on one rig."""
    lacking: dict[str, list[str]] = {channel: [] for channel in feeds}
    for logs in rigs:
        for channel, without in lacking.items():
            if any(channel in tables[log].values for log in logs):
                without += [log for log in logs if channel not in tables[log].values]
    nowhere = [channel for channel in feeds if not any(channel in table.values for table in tables.values())]
    in_some = [channel for channel, logs in lacking.items() if logs]
    some_logs = dict.fromkeys(log for channel in in_some for log in lacking[channel])
    findings = []
    for channels, where in ((nowhere, "any log"), (in_some, f"some logs ({listed(some_logs)})")):
        if channels:
            has, is_ = ("has", "is") if len(channels) == 1 else ("have", "are")
            message = f"{listed(channels)} {has} no values in {where}, and {is_} left out."
            findings.append(Finding("dropped_channel", tuple(channels), message))
    return findings
