"""The `align` stage: logs to repaired segments, split into those to fit and those held out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from simtrue.errors import InputError, listed
from simtrue.findings import Finding
from simtrue.job import Job
from simtrue.logs import copies, holdout, overflow, rests, summary
from simtrue.logs.context import LogContext
from simtrue.logs.contradicted_contacts import falling_roots, without_contradicted_contacts
from simtrue.logs.data import MIN_SAMPLES, Aligned, Logs, Segment
from simtrue.logs.feedback import answering_commands
from simtrue.logs.flights.airborne import airborne
from simtrue.logs.forces import implied_forces
from simtrue.logs.frozen import without_frozen_velocities
from simtrue.logs.mistakes.penetration import body_pairs
from simtrue.logs.motions import motions_of
from simtrue.logs.rigs import logs_by_rig, rig_of, widest_rig
from simtrue.logs.sampling import sampling_of
from simtrue.logs.segments import segments_of
from simtrue.logs.signals import Feed
from simtrue.logs.supply import mean_voltage
from simtrue.logs.tables import Table, read_tables, roundings
from simtrue.logs.targets.advice import position_targets
from simtrue.logs.targets.columns import Columns
from simtrue.logs.touches import without_touches
from simtrue.logs.turns import refuse_turns_off
from simtrue.logs.vendors import refuse_contradicted
from simtrue.logs.walks.detection import with_walks
from simtrue.logs.walks.sensors import is_fixed_imu
from simtrue.model.channels import Channel
from simtrue.model.parameters import log_weight
from simtrue.model.rig import rigged
from simtrue.model.source import Source
from simtrue.model.speed_loops import guessed_gains
from simtrue.settings import Rig

_SHOWN_COLUMNS = 12
"""Columns that a message lists."""


def align(job: Job, paths: Mapping[str, Path] | None = None, keep_all: bool = False) -> Aligned:
    """`paths` are logs, by name, to take in place of the robot's own. With `keep_all`, copies and long rests stay."""
    _, source = rigged(job.bundle.lean, widest_rig(job.settings))
    tables, feeds, findings = read_tables(job, source, paths)
    findings += [Finding("repaired", (job.bundle.origin,), repair) for repair in job.bundle.repairs]
    findings += guessed_gains(job.settings.speed_loops)
    refuse_contradicted(source, tables, feeds)
    tables, frozen = without_frozen_velocities(source, tables)
    sampled = {channel for table in tables.values() for channel in table.values}
    measured = [name for name, channel in source.channels.items() if name in sampled and not channel.is_command]

    origins = {name: replace(table, values={}) for name, table in tables.items()}
    logs: Logs = {}
    contexts = []
    counts = {name: feeds[name].count(source, name) for name in measured}
    for name in list(tables):
        table = tables.pop(name)  # so that the raw columns are freed log by log
        fitted_share = holdout.fitted_share(name, job.settings.holdout, job.logs)
        log = LogContext(name, table.file.label, source, job.settings.align, fitted_share, counts)
        logs[name] = _align_log(log, table, feeds, measured)
        contexts.append(log)
    refuse_turns_off(contexts, feeds)
    logs, on_the_ground = airborne(job, logs, contexts, measured)

    channels = [source.channels[name] for name in measured]
    if not keep_all:
        logs, copied = _counted_once(job, logs, channels, roundings(source, origins, feeds, measured))
        logs, at_rest = rests.without_long_rests(logs, channels)
        findings += copied + at_rest

    used = {log.name: log.clock_spans for log in contexts}
    fit, held_out = holdout.split(logs, job.settings.holdout, job.logs, used, channels)
    findings += on_the_ground + position_targets(Columns(source, feeds, origins, measured, job.settings.time), fit)
    aligned = Aligned(
        logs=tuple(logs),
        channels=tuple(measured),
        weights=np.array([feeds[name].signal.weight for name in measured]),
        columns={channel: feed.column for channel, feed in feeds.items() if channel in sampled},
        fit=fit,
        holdout=held_out,
        sampling={},
        findings=(*findings, *frozen, *overflow.findings_of(contexts), *summary.findings_of(contexts)),
        voltage=mean_voltage(fit),
        entries={
            name: feed.signal.model_dump_json(by_alias=True, exclude_defaults=True) for name, feed in feeds.items()
        },
    )
    by_rig = logs_by_rig(job, logs)
    kinds = [_of_kind(job, replace(aligned, rig_changes=changes), own) for changes, own in by_rig.items()]
    first, *others = sorted(kinds, key=lambda kind: bool(kind.walk))
    all_findings = tuple(dict.fromkeys(finding for kind in kinds for finding in kind.findings))
    return replace(first, others=tuple(others), findings=all_findings)


def _counted_once(
    job: Job, logs: Logs, channels: list[Channel], rounding: copies.Rounding
) -> tuple[Logs, list[Finding]]:
    """Orientations are compared only for want of other channels, since they were normalized after any rounding."""
    used = (log for log in logs if log_weight(job.settings, log, job.logs))
    held_out = {log: not holdout.fitted_share(log, job.settings.holdout, job.logs) for log in used}
    columns = [column for column, channel in enumerate(channels) if not channel.quaternion]
    return copies.counted_once(logs, held_out, columns or range(len(channels)), rounding)


def _of_kind(job: Job, every: Aligned, logs: list[str]) -> Aligned:
    """These logs alone, which share a rig."""
    rig = rig_of(job.settings, every)
    _, source = rigged(job.bundle.lean, rig)
    aligned = _only(every, logs, source)
    if not aligned.fit:
        raise InputError(
            f"params.yaml, holdout: of the logs on one rig, {listed(logs)}, nothing is left to fit. Hold out less."
        )
    aligned = replace(
        aligned,
        sampling={name: sampling_of(aligned.fit, column) for column, name in enumerate(aligned.channels)},
        forces=implied_forces(source, aligned.channels, aligned.fit),
        motions=motions_of(source, aligned.channels, aligned.fit),
    )
    if rig.contacts == "auto":
        aligned = _with_the_contacts_it_had(job, rig, source, aligned)
    is_replayed = job.plugins or job.settings.identify.solver != "auto"
    aligned = aligned if is_replayed else with_walks(source, aligned)
    if aligned.walk:
        return aligned
    weighted = {each.log for each in aligned.fit if log_weight(job.settings, each.log, job.logs)}
    return replace(aligned, feedback=answering_commands(source, aligned, weighted))


def _with_the_contacts_it_had(job: Job, rig: Rig, source: Source, aligned: Aligned) -> Aligned:
    """A robot that can fall needs its contacts. So does a fit of their properties, or of what a plug-in edits."""
    aligned = without_contradicted_contacts(source, aligned)
    has_other_shapes = len(job.models) > 1 or job.editors
    if not body_pairs(source) or falling_roots(source) or job.settings.of_contacts or has_other_shapes:
        return aligned
    if aligned.contacts_off:
        _, source = rigged(job.bundle.lean, rig, aligned.contacts_off)
    return without_touches(source, aligned, job.logs)


def _only(every: Aligned, logs: list[str], source: Source) -> Aligned:
    """With the channels that they have, and that say something on their rig. An IMU on a stand says nothing."""
    if len(logs) == len(every.logs) and set(every.channels) <= source.channels.keys():
        return every
    segments = [segment for segment in (*every.fit, *every.holdout) if segment.log in logs]
    is_sampled = np.any([np.isfinite(segment.measured).any(axis=0) for segment in segments], axis=0)
    kept = is_sampled & [name in source.channels and not is_fixed_imu(source, name) for name in every.channels]

    def own(segments: tuple[Segment, ...]) -> tuple[Segment, ...]:
        return tuple(replace(each, measured=each.measured[:, kept]) for each in segments if each.log in logs)

    channels = tuple(compress(every.channels, kept))
    return replace(
        every, channels=channels, weights=every.weights[kept], fit=own(every.fit), holdout=own(every.holdout)
    )


def _align_log(log: LogContext, table: Table, feeds: dict[str, Feed], measured: list[str]) -> list[Segment]:
    weights = [feeds[channel].signal.weight for channel in measured if channel in table.values]
    if not any(weight > 0 for weight in weights):
        raise _nothing_measured(log.source, table)

    time_offsets = {channel: feed.signal.time_offset for channel, feed in feeds.items()}
    segments = segments_of(log, table.time, table.values, measured, time_offsets)
    if not segments:
        raise _no_segment(log)
    return segments


def _nothing_measured(source: Source, table: Table) -> InputError:
    measurable = (name for name, channel in source.channels.items() if not channel.is_command)
    example = next(measurable, "qpos.<joint>")
    return InputError(
        f"{table.file.label} has no measured channel to fit. Name a column as one, such as {example}, "
        f"or map it under signals in params.yaml. Its columns are: {listed(table.file.columns, _SHOWN_COLUMNS)}."
    )


def _no_segment(log: LogContext) -> InputError:
    """A clock's offset may be the cause, so the message repeats it."""
    message = (
        f"{log.label} has no stretch of {MIN_SAMPLES} samples and two physics steps without a gap. "
        "Check time.unit and align.gap in params.yaml, or remove the log."
    )
    return InputError(" ".join([message, *(summary.clock_offset([offset]).message for offset in log.clock_offsets)]))
