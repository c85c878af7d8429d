"""The `manifest` stage: every file that the user reads."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtrue import progress
from simtrue.files import json_bytes, write_together
from simtrue.fleet import summary
from simtrue.fleet.pool import pool
from simtrue.identify.estimate import Estimate
from simtrue.identify.setup import Setup
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.manifest import schema
from simtrue.model.bundle import SOURCE_FILE
from simtrue.ranges.calibrate import Ranges
from simtrue.report.page import render
from simtrue.report.video import Video, film
from simtrue.stages.judgement import Judgement, judge


@dataclass(frozen=True)
class Results:
    files: dict[str, bytes]

    def write(self, folder: Path) -> None:
        write_together(folder, self.files, seal="manifest.json")


def results(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty, ranges: Ranges) -> Results:
    return Results(_files(judge(Setup(job, aligned), estimate, uncertainty, ranges), job, estimate, uncertainty))


def member(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty, ranges: Ranges) -> summary.Member:
    judged = judge(Setup(job, aligned), estimate, uncertainty, ranges)
    return summary.Member(judged.document, judged.model.xml)


def fleet_results(
    job: Job,
    aligned: Aligned,
    estimates: Mapping[str, Estimate],
    uncertainties: Mapping[str, Uncertainty],
    ranges: Mapping[str, Ranges],
    members: Mapping[str, summary.Member],
) -> Results:
    setup = Setup(job, aligned)
    estimate, uncertainty, pooled = pool(setup, estimates, uncertainties, ranges)
    files = _files(judge(setup, estimate, uncertainty, pooled, members), job, estimate, uncertainty)
    return Results(files | {f"model/{summary.model_file(unit)}": own.xml.encode() for unit, own in members.items()})


def _files(judged: Judgement, job: Job, estimate: Estimate, uncertainty: Uncertainty) -> dict[str, bytes]:
    document = judged.document
    video = film(job, judged.held) if job.settings.report.video else Video()
    progress.say("writing the report")
    horizons = [(n, t, e) for n, channel in document.evidence.channels.items() for t, e in channel.error_by_horizon]
    return {
        "manifest.json": json_bytes(document.model_dump(mode="json")),
        "metrics.json": json_bytes(_metrics(document, estimate, uncertainty)),
        "report.html": render(document, estimate, uncertainty, judged.held, video).encode(),
        f"model/{SOURCE_FILE}": job.bundle.xml.encode(),  # values refer to it, so samples are applied through it
        "plots/cost.csv": _csv(
            ("iteration", "nrmse", "phase"), ((k, i.nrmse, i.phase) for k, i in enumerate(estimate.history))
        ),
        "plots/horizon.csv": _csv(("channel", "seconds", "rms"), horizons),
    } | {f"model/{name}": content for name, content in judged.model.files().items()}


def _metrics(document: schema.Document, estimate: Estimate, uncertainty: Uncertainty) -> dict[str, float | None]:
    """The same keys for every robot; null where nothing could be measured."""
    found = document.evidence
    ours, broad = found.bands.get("ranges"), found.bands.get("broad")
    fitted = [entry for entry in document.parameters.values() if entry.source == "estimated"]
    return {
        "accepted": int(document.verdict.accepted),
        "holdout_nrmse": found.nrmse,
        "holdout_nrmse_nominal": found.nrmse_nominal,
        "holdout_seconds": found.holdout_seconds,
        "range_coverage": ours.coverage if ours else None,
        "range_width": ours.width if ours else None,
        "range_crps": ours.crps if ours else None,
        "range_coverage_broad": broad.coverage if broad else None,
        "range_width_broad": broad.width if broad else None,
        "range_crps_broad": broad.crps if broad else None,
        "parameters_fitted": len(fitted),
        "parameters_undetermined": sum(not entry.determined for entry in fitted),
        "findings": len(document.findings),
        "fit_seconds": round(estimate.seconds + uncertainty.seconds, 3),
        "fit_steps": estimate.steps + uncertainty.steps,
    }


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()
