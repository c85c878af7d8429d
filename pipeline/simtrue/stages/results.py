"""The `manifest` stage: the verdict, and every file that the user reads."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import mujoco

from simtrue import progress
from simtrue.errors import listed
from simtrue.files import json_bytes, write_file, write_folder
from simtrue.findings import Finding
from simtrue.identify.estimate import Estimate
from simtrue.identify.setup import Setup
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned, seconds
from simtrue.logs.mistakes import mistakes
from simtrue.manifest import schema
from simtrue.model.parameters import CUSTOM
from simtrue.ranges.calibrate import Ranges
from simtrue.report.page import render
from simtrue.stages import provenance
from simtrue.verdict import checks, delay, entries, evidence, missing


@dataclass(frozen=True)
class Results:
    files: dict[str, bytes]
    model: dict[str, bytes]

    def write(self, folder: Path) -> None:
        """The manifest goes first and comes back last, so that one which exists matches the files beside it."""
        (folder / "manifest.json").unlink(missing_ok=True)
        write_folder(folder / "model", self.model)
        for name in sorted(self.files, key=lambda name: name == "manifest.json"):
            write_file(folder / name, self.files[name])


def results(job: Job, aligned: Aligned, estimate: Estimate, uncertainty: Uncertainty, ranges: Ranges) -> Results:
    setup = Setup(job, aligned)
    values = setup.space.at(estimate.point)
    reloaded = Setup(job, aligned, exported=values)
    exported = reloaded.exports[job.settings.model]
    held = evidence.held_out(setup, reloaded, estimate, ranges)
    suspects = missing.suspects(setup, estimate)
    verdict = checks.verdict(job.settings.verdict, aligned, estimate, uncertainty, held, suspects)
    findings = [
        *([] if verdict.accepted else mistakes(setup.source, aligned)),
        *missing.findings(setup, suspects),
        *uncertainty.findings,
        *_narrow_ranges(held),
        *_not_exported(exported.left_out | _in_plugins(setup)),
        *aligned.findings,
    ]
    document = schema.Document(
        robot=job.name,
        verdict=verdict,
        findings=[schema.Finding(**asdict(finding)) for finding in findings],
        parameters=entries.entries(setup, uncertainty, ranges, verdict.accepted),
        distribution=schema.Law(**ranges.distribution.to_json()) if verdict.accepted else schema.Law(),
        evidence=_evidence(setup, estimate, uncertainty, ranges, held, suspects),
        provenance=_provenance(setup),
        metadata=job.settings.metadata,
    )
    progress.say("writing the report")
    horizons = [(n, t, e) for n, channel in document.evidence.channels.items() for t, e in channel.error_by_horizon]
    files = {
        "manifest.json": json_bytes(document.model_dump(mode="json")),
        "metrics.json": json_bytes(_metrics(document, estimate, uncertainty)),
        "report.html": render(document, estimate, uncertainty, held).encode(),
        "plots/cost.csv": _csv(
            ("iteration", "nrmse", "phase"), ((k, i.nrmse, i.phase) for k, i in enumerate(estimate.history))
        ),
        "plots/horizon.csv": _csv(("channel", "seconds", "rms"), horizons),
    }
    return Results(files, exported.bundle.files())


def _in_plugins(setup: Setup) -> dict[str, str]:
    """Whatever a controller or a transform does stays outside the XML."""
    plugins = setup.job.settings.plugins
    used = [reference for reference in (plugins.controller, plugins.transform) if reference]
    custom = [name for name in setup.space.parameters if name.startswith(CUSTOM) and name not in plugins.parameters]
    return dict.fromkeys(custom or used, f"that is the work of the plug-in {listed(used)}") if used else {}


def _not_exported(left_out: dict[str, str]) -> list[Finding]:
    found = []
    for reason in dict.fromkeys(left_out.values()):
        names = tuple(name for name in left_out if left_out[name] == reason)
        message = (
            f"model.xml does not hold {listed(names)} as fitted: {reason}. Apply the manifest's value in your trainer."
        )
        found.append(Finding("not_exported", names, message))
    return found


def _narrow_ranges(held: evidence.HeldOut | None) -> list[Finding]:
    if held is None or not held.moves or (score := held.bands["ranges"]).coverage >= 0.7:
        return []
    worst = sorted(score.channels, key=lambda name: score.channels[name]["coverage"])[:3]
    message = (
        f"Only {score.coverage:.0%} of the held-out samples lie inside the 90% band of the ranges, fewest for "
        f"{listed(worst)}. The robot does things that these parameters cannot express; fit or randomize more of them."
    )
    return [Finding("low_coverage", tuple(worst), message)]


def _evidence(
    setup: Setup,
    estimate: Estimate,
    uncertainty: Uncertainty,
    ranges: Ranges,
    held: evidence.HeldOut | None,
    suspects: list[schema.Suspect],
) -> schema.Evidence:
    aligned, singular = setup.aligned, uncertainty.singular_values
    invertible = len(singular) and singular[-1] > 1e-7 * singular[0]
    return schema.Evidence(
        holdout_logs=list(dict.fromkeys(segment.log for segment in aligned.holdout)),
        holdout_seconds=seconds(aligned.holdout),
        horizon=held.horizon if held else None,
        nrmse=held.nrmse if held else None,
        nrmse_nominal=held.nrmse_nominal if held else None,
        channels=held.channels if held else {},
        bands=held.bands if held else {},
        identifiability=schema.Identifiability(
            singular_values=singular.tolist(),
            condition_number=singular[0] / singular[-1] if invertible else None,
            combinations=[schema.Combination(**asdict(combination)) for combination in uncertainty.combinations],
            blocks=uncertainty.blocks,
        ),
        missing=suspects,
        delay_budget=delay.budget(setup, setup.space.at(estimate.point)),
        fit={
            "solver": estimate.solver,
            "seconds_of_data": seconds(aligned.fit),
            "window": estimate.window,
            "iterations": len(estimate.history),
            "widening": ranges.widening,
            "cross_validated_coverage": ranges.coverage,
        },
    )


def _provenance(setup: Setup) -> dict[str, Any]:
    job, option = setup.job, setup.source.model.opt
    settings = provenance.settings_of(job)
    return {
        "fingerprint": provenance.fingerprint(job),
        **provenance.sources(job),
        "settings_hash": provenance.digest(settings),
        "settings": settings,
        "timestep": option.timestep,
        "integrator": mujoco.mjtIntegrator(option.integrator).name.removeprefix("mjINT_").lower(),
    }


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
