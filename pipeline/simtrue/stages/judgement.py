"""The verdict on one fit, and the manifest that holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import mujoco

from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.fleet import summary
from simtrue.identify.estimate import Estimate
from simtrue.identify.setup import Setup
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import seconds
from simtrue.logs.mistakes import mistakes
from simtrue.manifest import schema
from simtrue.model.bundle import Bundle
from simtrue.model.parameters import CUSTOM
from simtrue.ranges.calibrate import Ranges
from simtrue.stages import provenance
from simtrue.verdict import checks, delay, entries, evidence, missing


@dataclass(frozen=True)
class Judgement:
    document: schema.Document
    model: Bundle
    held: evidence.HeldOut | None


def judge(
    setup: Setup,
    estimate: Estimate,
    uncertainty: Uncertainty,
    ranges: Ranges,
    members: Mapping[str, summary.Member] | None = None,
) -> Judgement:
    """With `members`, the fit is a fleet's typical unit."""
    job, aligned = setup.job, setup.aligned
    reloaded = Setup(job, aligned, exported=setup.space.at(estimate.point))
    exported = reloaded.exports[job.settings.model]
    held = evidence.held_out(setup, reloaded, estimate, ranges)
    suspects = [] if members else missing.suspects(setup, estimate)
    verdict = checks.verdict(job.settings.verdict, aligned, estimate, uncertainty, held, suspects)
    if members:
        verdict = summary.verdict(members, verdict, diverges=bool(held and held.identified.diverged))
    own = [
        *([] if verdict.accepted or members else mistakes(setup.source, aligned)),
        *missing.findings(setup, suspects),
        *uncertainty.findings,
        *_narrow_ranges(held),
    ]
    general = [*_not_exported(exported.left_out | _in_plugins(setup)), *aligned.findings]
    findings = [schema.Finding(**asdict(finding)) for finding in (*own, *general)]
    findings[len(own) : len(own)] = summary.findings(members or {})
    document = schema.Document(
        robot=job.name,
        verdict=verdict,
        findings=findings,
        parameters=entries.entries(setup, uncertainty, ranges, verdict.accepted),
        distribution=schema.Law(**ranges.distribution.to_json()) if verdict.accepted else schema.Law(),
        evidence=_evidence(setup, estimate, uncertainty, ranges, held, suspects),
        fleet=summary.entries(members or {}),
        provenance=_provenance(setup),
        metadata=job.settings.metadata,
    )
    return Judgement(document, exported.bundle, held)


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
