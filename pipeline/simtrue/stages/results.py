"""The `manifest` stage: every file that the user reads."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simtrue import progress
from simtrue.files import json_bytes
from simtrue.fleet import summary
from simtrue.fleet.pool import merged_estimate, typical_unit
from simtrue.fleet.units import TYPICAL
from simtrue.identify.auto.entries import applied
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned
from simtrue.manifest import schema
from simtrue.model.bundle import SOURCE_FILE
from simtrue.ranges.stage import Ranges
from simtrue.report.page import render
from simtrue.report.video import Video, film
from simtrue.solve.estimate import Estimate
from simtrue.stages import results_folder
from simtrue.stages.judgement import Judgement, judge
from simtrue.trainers.twin import TWIN_FILE


@dataclass(frozen=True)
class Results:
    files: dict[str, bytes]
    """By their paths under `results/<robot>/`."""

    def write(self, folder: Path) -> None:
        results_folder.write(folder, self.files)


def results(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty, ranges: Ranges) -> Results:
    """Those of a robot that is no fleet."""
    judged = judge(job, aligned, estimate, uncertainty, ranges)
    return Results(_files(judged, job, estimate, uncertainty))


def member(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty, ranges: Ranges) -> summary.Member:
    """The judgement on one unit of a fleet."""
    judged = judge(job, aligned, estimate, uncertainty, ranges)
    return summary.Member(judged.document, judged.model.xml)


def fleet_results(
    job: Job,
    aligned: Aligned,
    estimates: Mapping[str, Estimate],
    uncertainties: Mapping[str, Uncertainty],
    ranges: Mapping[str, Ranges],
    members: Mapping[str, summary.Member],
) -> Results:
    """Those of the typical unit, with each unit's own model beside them."""
    job, aligned = applied(merged_estimate(estimates).selection, job, aligned)
    estimate, uncertainty = typical_unit(job, aligned, estimates, uncertainties)
    judged = judge(job, aligned, estimate, uncertainty, ranges[TYPICAL], members)
    unit_models = {f"model/{summary.model_file(name)}": unit.xml.encode() for name, unit in members.items()}
    return Results(_files(judged, job, estimate, uncertainty) | unit_models)


def _files(judged: Judgement, job: Job, estimate: Estimate, uncertainty: Uncertainty) -> dict[str, bytes]:
    document = judged.document
    video = film(job, judged.tests[0].held_out) if job.settings.report.video else Video()
    progress.say("writing the report")
    model_files = {f"model/{name}": content for name, content in judged.model.files().items()}
    return {
        "manifest.json": json_bytes(document.model_dump(mode="json")),
        "metrics.json": json_bytes(_metrics(document, estimate, uncertainty)),
        "report.html": render(document, estimate, uncertainty, judged.tests, video).encode(),
        f"model/{SOURCE_FILE}": job.bundle.xml.encode(),  # values refer to it, so samples are applied through it
        f"model/{TWIN_FILE}": judged.twin.encode(),
        "plots/cost.csv": _cost_table(estimate),
        "plots/horizon.csv": _horizon_table(document.evidence),
        **model_files,
    }


def _metrics(document: schema.Document, estimate: Estimate, uncertainty: Uncertainty) -> dict[str, float | None]:
    """The same keys for every robot; null where nothing could be measured."""
    evidence = document.evidence
    ranges = evidence.bands.get("ranges")
    broad = evidence.bands.get("broad")
    balance = next((test for test in evidence.other_tests if test.method == "balance"), None)
    of_balance = balance.bands.get("ranges") if balance else None
    test = evidence.feedback.test if evidence.feedback else None
    torques, filtered = (test if test and test.method == method else None for method in ("torque", "filter"))
    fitted = [entry for entry in document.parameters.values() if entry.source == "estimated"]
    return {
        "accepted": int(document.verdict.accepted),
        "holdout_nrmse": evidence.nrmse,
        "holdout_nrmse_nominal": evidence.nrmse_nominal,
        "holdout_nrmse_plain": evidence.nrmse_plain if document.plain_distribution else evidence.nrmse,
        "holdout_horizon": evidence.horizon,
        "holdout_nrmse_short": evidence.nrmse_short,
        "holdout_nrmse_nominal_short": evidence.nrmse_nominal_short,
        "holdout_seconds": evidence.holdout_seconds,
        "range_coverage": ranges.coverage if ranges else None,
        "range_width": ranges.width if ranges else None,
        "range_crps": ranges.crps if ranges else None,
        "range_coverage_broad": broad.coverage if broad else None,
        "range_width_broad": broad.width if broad else None,
        "range_crps_broad": broad.crps if broad else None,
        "balance_nrmse": balance.nrmse if balance else None,
        "balance_nrmse_nominal": balance.nrmse_nominal if balance else None,
        "balance_coverage": of_balance.coverage if of_balance else None,
        "torque_nrmse": torques.nrmse if torques else None,
        "torque_nrmse_nominal": torques.nrmse_nominal if torques else None,
        "filter_nrmse": filtered.nrmse if filtered else None,
        "filter_nrmse_nominal": filtered.nrmse_nominal if filtered else None,
        "filter_nrmse_holding": filtered.nrmse_holding if filtered else None,
        "filter_nrmse_blind": filtered.nrmse_blind if filtered else None,
        "filter_horizon": filtered.horizon if filtered else None,
        "parameters_fitted": len(fitted),
        "parameters_undetermined": sum(not entry.determined for entry in fitted),
        "findings": len(document.findings),
        "warnings": sum(finding.severity == "warning" for finding in document.findings),
        "fit_seconds": round(estimate.seconds + uncertainty.seconds, 3),
        "fit_steps": estimate.steps + uncertainty.steps,
    }


def _cost_table(estimate: Estimate) -> bytes:
    rows = [(number, iteration.nrmse, iteration.phase) for number, iteration in enumerate(estimate.history)]
    return _csv(("iteration", "nrmse", "phase"), rows)


def _horizon_table(evidence: schema.Evidence) -> bytes:
    rows = []
    for name, channel in evidence.channels.items():
        rows += [(name, horizon, rms) for horizon, rms in channel.error_by_horizon]
    return _csv(("channel", "seconds", "rms"), rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()
