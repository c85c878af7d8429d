"""The verdict on one fit, and the manifest that holds it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace

from simtrue.arrays import Array
from simtrue.errors import listed
from simtrue.findings import Finding
from simtrue.fleet import summary
from simtrue.identify import rivals
from simtrue.identify.estimate import Estimate
from simtrue.intervals.alarms import WIDEN
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned, seconds
from simtrue.logs.mistakes import mistakes
from simtrue.manifest import schema
from simtrue.model.bundle import Bundle
from simtrue.names import ParameterName
from simtrue.ranges.calibrate import Ranges
from simtrue.settings.schema import Plugins
from simtrue.shooting.experiment import Experiment, experiment_of
from simtrue.shooting.space import Space
from simtrue.stages import provenance
from simtrue.verdict import checks, delay, entries, evidence, missing, missing_advice, plausibility, prediction
from simtrue.verdict.causes import Causes, in_order

_SINGULAR = 1e-7
"""The eigenvalues of JᵀJ are rounding errors below the square of this ratio, so no condition number is given."""


@dataclass(frozen=True)
class Judgement:
    document: schema.Document
    model: Bundle
    """The exported one, on which the verdict was reached."""
    held_out: evidence.HeldOut | None


def judge(
    experiment: Experiment,
    estimate: Estimate,
    uncertainty: Uncertainty,
    ranges: Ranges,
    members: Mapping[str, summary.Member] | None = None,
) -> Judgement:
    """With `members`, the fit is a fleet's typical unit. They were diagnosed each on its own, so it is not."""
    job = experiment.job
    aligned = experiment.aligned
    members = members or {}
    values = experiment.space.at(estimate.point)
    reloaded = experiment_of(job, aligned, exported=values)
    exported = reloaded.plants.exports[job.settings.model]

    held_out = evidence.held_out(experiment, reloaded, estimate, ranges)
    implausible = plausibility.implausible_values(experiment.space, uncertainty)
    if members:
        diagnosis = missing.Diagnosis([], why_untested="the typical unit has no data of its own")
        unexplained = []
    else:
        better_fit = uncertainty.refinement.better_fit(experiment, estimate)
        diagnosis = missing.diagnose(*better_fit, is_unexplained=bool(uncertainty.unexplained.any()))
        unexplained = prediction.unexplained_error(experiment, uncertainty, held_out)

    def verdict_with(causes: Causes) -> schema.Verdict:
        limits = job.settings.verdict
        return checks.verdict(limits, aligned, estimate, uncertainty, held_out, diagnosis, causes, implausible)

    causes = Causes(aligned.findings, [finding for finding in uncertainty.findings if WIDEN in finding.message])
    verdict = verdict_with(causes)
    if members:
        verdict = summary.verdict(members, verdict, diverges=bool(held_out and held_out.identified.diverged))
    elif unexplained or not verdict.accepted:  # a fit that predicts the logs down to their noise refutes any mistake
        likely_mistakes = mistakes(experiment.source, aligned, experiment.space.parameters)
        causes = replace(causes, of_logs=[*likely_mistakes, *aligned.findings])
        verdict = verdict_with(causes)

    advice = missing_advice.findings(experiment, diagnosis.suspects, causes.first)
    is_the_cause = bool(diagnosis.suspects) and diagnosis.suspects[0].share >= missing.EXPLAINS
    is_explained = not uncertainty.unexplained.any()
    ordered = in_order(
        [
            *causes.first,
            *([*advice, *unexplained] if is_the_cause else [*unexplained, *advice]),
            *rivals.findings(experiment.space, estimate.by_shooting()),
            *plausibility.findings(implausible),
            *uncertainty.findings,
            *prediction.low_coverage(held_out, is_explained),
            *_not_exported(exported.left_out | _in_plugins(job.settings.plugins, experiment.space)),
            *causes.of_logs,
        ]
    )
    findings = [*summary.findings(members), *_for_manifest(ordered)]
    findings.sort(key=lambda finding: finding.severity != "warning")
    delay_budget = delay.budget(aligned, experiment.catalogue, experiment.plant.actuators, values)
    document = schema.Document(
        robot=job.name,
        verdict=checks.graded(verdict, findings),
        findings=findings,
        parameters=entries.entries(
            experiment.space, aligned, experiment.catalogue, uncertainty, ranges, verdict.accepted
        ),
        distribution=schema.Law(**ranges.distribution.to_json()) if verdict.accepted else schema.Law(),
        evidence=_evidence(aligned, estimate, uncertainty, ranges, held_out, diagnosis.suspects, delay_budget),
        fleet=summary.entries(members),
        provenance=provenance.for_manifest(job, experiment.source.model),
        metadata=job.settings.metadata,
    )
    return Judgement(document, exported.bundle, held_out)


def _for_manifest(findings: Iterable[Finding]) -> list[schema.Finding]:
    return [schema.Finding(**asdict(finding), severity=finding.severity) for finding in findings]


def _in_plugins(plugins: Plugins, space: Space) -> dict[str, str]:
    """What a controller or a transform keeps out of the XML, with the reason: its parameters, or else itself."""
    references = [reference for reference in (plugins.controller, plugins.transform) if reference]
    if not references:
        return {}
    custom = [name for name in space.parameters if ParameterName(name).is_custom and name not in plugins.parameters]
    return dict.fromkeys(custom or references, f"that is the work of the plug-in {listed(references)}")


def _not_exported(left_out: dict[str, str]) -> list[Finding]:
    """One finding for each reason."""
    findings = []
    for reason in dict.fromkeys(left_out.values()):
        names = tuple(name for name in left_out if left_out[name] == reason)
        message = (
            f"model.xml does not hold {listed(names)} as fitted: {reason}. Apply the manifest's value in your trainer."
        )
        findings.append(Finding("not_exported", names, message))
    return findings


def _evidence(
    aligned: Aligned,
    estimate: Estimate,
    uncertainty: Uncertainty,
    ranges: Ranges,
    held_out: evidence.HeldOut | None,
    suspects: list[schema.Suspect],
    delay_budget: schema.DelayBudget | None,
) -> schema.Evidence:
    return schema.Evidence(
        holdout_logs=list(dict.fromkeys(segment.log for segment in aligned.holdout)),
        holdout_seconds=seconds(aligned.holdout),
        horizon=held_out.horizon if held_out else None,
        nrmse=held_out.nrmse if held_out else None,
        nrmse_nominal=held_out.nrmse_nominal if held_out else None,
        channels=held_out.channels if held_out else {},
        bands=held_out.bands if held_out else {},
        identifiability=schema.Identifiability(
            singular_values=uncertainty.singular_values.tolist(),
            condition_number=_condition_number(uncertainty.singular_values),
            combinations=[schema.Combination(**asdict(base)) for base in uncertainty.base_parameters],
            blocks=uncertainty.group_count,
        ),
        missing=suspects,
        delay_budget=delay_budget,
        fit={
            "solver": estimate.solver,
            "seconds_of_data": seconds(aligned.fit),
            "window": estimate.window,
            "iterations": len(estimate.history),
            "widening": ranges.widening,
            "cross_validated_coverage": ranges.coverage,
            "cross_validated_nrmse": dict(estimate.cross_validation),
        },
    )


def _condition_number(singular_values: Array) -> float | None:
    """From the singular values, the largest first. None if nothing was fitted, or some direction has no effect."""
    if len(singular_values) and singular_values[-1] > _SINGULAR * singular_values[0]:
        return float(singular_values[0] / singular_values[-1])
    return None
