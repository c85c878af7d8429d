"""The verdict on one fit, and the manifest that holds it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from simtrue.arrays import Array
from simtrue.findings import Finding
from simtrue.fleet import summary
from simtrue.intervals import scale
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.job import Job
from simtrue.logs.data import Aligned, seconds
from simtrue.logs.mistakes import absorbed, misread_sensors, mistakes
from simtrue.manifest import FORMAT, schema
from simtrue.manifest.gait import GaitEvidence
from simtrue.model.bundle import Bundle
from simtrue.model.structure import loose_settings
from simtrue.problem.experiment import Experiment, experiment_of
from simtrue.ranges.stage import Ranges
from simtrue.solve.estimate import Estimate
from simtrue.stages import gait_verdict, provenance
from simtrue.stages.gait import DRAWS, gait_evidence
from simtrue.trainers.twin import twin_source
from simtrue.verdict import (
    checks,
    closeness,
    delay,
    entries,
    evidence,
    exported,
    feedback,
    missing_advice,
    plausibility,
    selection,
    slow_motion,
    solver_settings,
    walks,
)
from simtrue.verdict.causes import Causes, in_order
from simtrue.verdict.plain import plain_fit
from simtrue.verdict.tests import HeldOutTest, tests_of

_MOST = 0.5
"""A suspect that removes this share of the error is a likelier cause than a drift, or than logs that disagree."""
_SINGULAR = 1e-7
"""The eigenvalues of JᵀJ are rounding errors below the square of this ratio, so no condition number is given."""


@dataclass(frozen=True)
class Judgement:
    document: schema.Document
    model: Bundle
    """The exported one. Unless the fit has effects that it cannot hold, the verdict was reached on it."""
    twin: str
    tests: list[HeldOutTest]


def judge(
    job: Job,
    aligned: Aligned,
    estimate: Estimate,
    uncertainty: Uncertainty,
    ranges: Ranges,
    members: Mapping[str, summary.Member] | None = None,
) -> Judgement:
    """With `members`, the fit is a fleet's typical unit. They were diagnosed each on its own, so it is not."""
    experiment = experiment_of(job, aligned, structure=estimate.structure)
    members = members or {}
    values = experiment.space.at(estimate.point)
    twin = twin_source(  # first, since it holds every mesh and the forecasts take memory too
        job, values | ranges.torques, estimate.structure, experiment.conditions.varying, aligned.contacts_off
    )
    reloaded = experiment_of(job, aligned, exported=values, structure=estimate.structure)
    suspects = uncertainty.diagnosis.suspects
    plain = plain_fit(experiment, estimate, ranges)
    saved = (plain.reloaded if plain else reloaded).plants.exports[job.settings.model]

    tests = tests_of(experiment, reloaded, estimate, uncertainty, ranges, plain)
    held_out = tests[0].held_out
    fitted = [(test, test.uncertainty) for test in tests if test.uncertainty]
    implausible = plausibility.implausible_values(experiment.space, uncertainty)
    unexplained = (
        []
        if members
        else [
            finding
            for test, own in fitted
            for finding in closeness.unexplained_error(test.experiment, own, test.held_out)
        ]
    )
    of_feedback = [each for test in tests for each in feedback.findings(test.experiment, test.estimate, test.feedback)]
    gait = _gait(tests[-1].experiment, aligned.kinds[-1], estimate, ranges)

    def verdict_with(causes: Causes) -> schema.Verdict:
        limits = job.settings.verdict
        usual = checks.verdict(limits, aligned, estimate, uncertainty, tests, causes, implausible)
        every = [*usual.checks, *gait_verdict.checks(job, gait)]
        every += feedback.replay_checks(tests[0].experiment, tests[0].feedback, bool(unexplained))
        return schema.Verdict(accepted=all(check.passed for check in every), checks=every)

    causes = Causes(aligned.findings, uncertainty.held_back)
    verdict = verdict_with(causes)
    if members:
        verdict = summary.verdict(members, verdict, diverges=bool(held_out and held_out.identified.diverged))
    elif likely_mistakes := _likely_mistakes(tests, is_off=bool(unexplained) or not verdict.accepted):
        causes = replace(causes, of_logs=[*likely_mistakes, *aligned.findings])
        verdict = verdict_with(causes)

    advice = missing_advice.findings(experiment, suspects, causes.first)
    is_likely = bool(suspects) and suspects[0].share >= _MOST
    first_fitted = fitted[0][0] if fitted else tests[0]
    disturbed = None
    if estimate.selection and held_out and not tests[0].feedback:
        disturbed = selection.disturbed(first_fitted.experiment if aligned.walk else reloaded, estimate)
    ordered = in_order(
        [
            *causes.first,
            *([] if members else selection.findings(estimate.selection, disturbed, first_fitted.held_out)),
            *(advice if is_likely else []),
            *([] if members else of_feedback),
            *plausibility.findings(implausible),
            *uncertainty.findings,
            *advice,
            *unexplained,
            *(each for test in tests for each in _low_coverage(test)),
            *([] if members else walks.findings(tests, uncertainty)),
            *exported.findings(experiment, estimate, saved, held_out),
            *exported.random_torque(ranges, bool(tests[0].feedback)),
            *solver_settings.findings(experiment, estimate, held_out),
            *slow_motion.findings(experiment, uncertainty),
            *gait_verdict.findings(job, gait),
            *causes.of_logs,
        ]
    )
    findings = [*summary.findings(members), *_for_manifest(ordered)]
    findings.sort(key=lambda finding: finding.severity != "warning")
    delay_budget = delay.budget(aligned, experiment.catalogue, experiment.plant.actuators, values)
    parameters = entries.entries(experiment.space, aligned, experiment.catalogue, uncertainty, ranges, verdict.accepted)
    shown = _evidence(aligned, estimate, uncertainty, ranges, held_out, delay_budget)
    document = schema.Document(
        format=FORMAT,
        robot=job.name,
        verdict=checks.graded(verdict, findings),
        findings=findings,
        parameters=plain.added_to(parameters) if plain else parameters,
        distribution=_law(ranges, verdict.accepted),
        plain_distribution=_law(plain.ranges, verdict.accepted) if plain else None,
        structure=_structure(experiment, estimate),
        evidence=shown.model_copy(
            update={
                "selection": selection.evidence(job, estimate, ranges),
                "disturbed": disturbed,
                "gait": gait,
                "feedback": next((test.feedback.evidence for test in tests if test.feedback), None),
                "other_tests": [test.evidence() for test in tests[1:]],
                "fit": shown.fit | {"scale": "measured" if scale.is_measured(experiment) else "convention"},
            }
        ),
        fleet=summary.entries(members, verdict.accepted),
        provenance=provenance.for_manifest(job, experiment.source.model),
        metadata=job.settings.metadata,
    )
    return Judgement(document, saved.bundle, twin, tests)


def _low_coverage(test: HeldOutTest) -> list[Finding]:
    is_explained = not test.uncertainty or not test.uncertainty.unexplained.any()
    return closeness.low_coverage(test.held_out, is_explained)


def _gait(experiment: Experiment, logs: Aligned, estimate: Estimate, ranges: Ranges) -> GaitEvidence | None:
    """Of the last kind of log, which is the walks if there are any."""
    if not experiment.job.settings.policy:
        return None
    return gait_evidence(
        experiment.job,
        logs.holdout,
        logs.channels,
        nominal={name: parameter.about.nominal for name, parameter in experiment.space.parameters.items()},
        values=experiment.space.at(estimate.point),
        draws=ranges.sample(DRAWS, np.random.default_rng(0)),
        structure=estimate.structure,
        conditions=experiment.conditions,
    )


def _for_manifest(findings: Iterable[Finding]) -> list[schema.Finding]:
    return [schema.Finding(**asdict(finding), severity=finding.severity) for finding in findings]


def _law(ranges: Ranges, accepted: bool) -> schema.Law:
    return schema.Law(**ranges.distribution.to_json()) if accepted else schema.Law()


def _structure(experiment: Experiment, estimate: Estimate) -> schema.Structure:
    structure = estimate.structure
    encoder = estimate.selection.encoder if estimate.selection else {}
    residuals = {joint: schema.Residual(**asdict(residual)) for joint, residual in structure.residuals.items()}
    return schema.Structure(
        friction="sticks" if structure.sticks else "creeps",
        residuals=residuals,
        encoder=encoder,
        contacts_off=list(experiment.aligned.contacts_off),
        solver="sound" if loose_settings(experiment.source.model.opt) else "own",
    )


def _residual_evidence(estimate: Estimate, held_out: evidence.HeldOut | None) -> schema.ResidualEvidence | None:
    if estimate.residual is None:
        return None
    return schema.ResidualEvidence(
        kept=bool(estimate.structure.residuals),
        cross_validated_nrmse=estimate.residual.with_residual,
        cross_validated_nrmse_without=estimate.residual.without,
        nrmse_without=held_out.nrmse_without_residual if held_out else None,
        shares=estimate.residual.shares,
    )


def _evidence(
    aligned: Aligned,
    estimate: Estimate,
    uncertainty: Uncertainty,
    ranges: Ranges,
    held_out: evidence.HeldOut | None,
    delay_budget: schema.DelayBudget | None,
) -> schema.Evidence:
    return schema.Evidence(
        holdout_logs=list(dict.fromkeys(segment.log for segment in aligned.holdout)),
        holdout_seconds=seconds(aligned.holdout),
        horizon=held_out.horizon if held_out else None,
        nrmse=held_out.nrmse if held_out else None,
        nrmse_nominal=held_out.nrmse_nominal if held_out else None,
        nrmse_short=held_out.nrmse_short if held_out else None,
        nrmse_nominal_short=held_out.nrmse_nominal_short if held_out else None,
        nrmse_plain=held_out.nrmse_plain if held_out else None,
        residual=_residual_evidence(estimate, held_out),
        channels=held_out.channels if held_out else {},
        bands=held_out.bands if held_out else {},
        identifiability=schema.Identifiability(
            singular_values=uncertainty.singular_values.tolist(),
            condition_number=_condition_number(uncertainty.singular_values),
            combinations=[schema.Combination(**asdict(base)) for base in uncertainty.base_parameters],
            blocks=uncertainty.group_count,
        ),
        missing=[schema.Suspect(**asdict(suspect)) for suspect in uncertainty.diagnosis.suspects],
        delay_budget=delay_budget,
        fit={
            "solver": estimate.solver,
            "backend": estimate.backend.name,
            "why_not_compiled": estimate.backend.why_not_compiled,
            "seconds_of_data": sum(seconds(kind.fit) for kind in aligned.kinds),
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


def _likely_mistakes(tests: list[HeldOutTest], is_off: bool) -> list[Finding]:
    """A fit that predicts the logs down to their noise refutes all but those that its values can absorb.

    But it takes a walk's sensors on trust, and a fit under feedback would take a mistake for a force.
    """
    found = []
    for test in (test for test in tests if not test.experiment.aligned.is_balance):
        kind = test.experiment
        if is_off or test.feedback:
            found += mistakes(kind.source, kind.aligned, kind.space.parameters)
        elif kind.aligned.walk:
            found += misread_sensors(kind.source, kind.aligned)
        else:
            found += absorbed(kind.source, kind.aligned)
    return found
