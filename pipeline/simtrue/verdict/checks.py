"""The checks behind a verdict. It is always computed from them, and never set."""

from __future__ import annotations

from collections.abc import Iterable

from simtrue import patterns
from simtrue.errors import InputError, listed, suggest
from simtrue.intervals.missing import Diagnosis
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned, seconds
from simtrue.manifest import schema
from simtrue.manifest.schema import Check
from simtrue.settings.schema import Verdict
from simtrue.solve.estimate import Estimate
from simtrue.verdict import plausibility, prediction, stability
from simtrue.verdict.causes import Causes
from simtrue.verdict.evidence import HeldOut
from simtrue.verdict.plausibility import Implausible
from simtrue.wording import number, percent

NOT_TESTED = "Not tested"
"""Opens the detail of a check that could not be made. Such a check rejects nothing."""
_LIMITS = {
    "max_bias": "bias",
    "max_noise": "white_noise",
    "max_correlated": "correlated",
    "max_correlation_time": "correlation_time",
    "max_autocorrelation": "autocorrelation",
    "max_error": "rms",
}
"""Each of the user's limits under `verdict`, with the field of `ChannelEvidence` that it bounds."""


def check_limits(settings: Verdict, aligned: Aligned) -> None:
    """Refuse a limit that applies to no channel."""
    for key in _LIMITS:
        for pattern in getattr(settings, key):
            if not any(patterns.matches(pattern, name) for name in aligned.channels):
                raise InputError(
                    f"params.yaml, verdict.{key}: no logged channel is '{pattern}'. "
                    f"{suggest(pattern, aligned.channels)}"
                )


def verdict(
    settings: Verdict,
    aligned: Aligned,
    estimate: Estimate,
    uncertainty: Uncertainty,
    held_out: HeldOut | None,
    causes: Causes,
    implausible: list[Implausible],
) -> schema.Verdict:
    check_limits(settings, aligned)
    checks = [
        _converged(estimate),
        _enough_fit_data(aligned, uncertainty),
        _enough_holdout(settings, aligned, held_out),
    ]
    if held_out:
        checks += prediction.checks(settings, held_out)
        checks += [_within_limit(settings, key, held_out) for key in _LIMITS if getattr(settings, key)]
    checks.append(causes.check())
    checks.append(plausibility.check(implausible))
    checks.append(_nothing_missing(settings, uncertainty.diagnosis))
    if held_out and not held_out.identified.diverged:
        checks.append(stability.check(held_out.diverging))
    return schema.Verdict(accepted=all(check.passed for check in checks), checks=checks)


def graded(verdict: schema.Verdict, findings: Iterable[schema.Finding]) -> schema.Verdict:
    grade = "caution" if any(finding.severity == "warning" for finding in findings) else "good"
    return verdict.model_copy(update={"grade": grade if verdict.accepted else "rejected"})


def _converged(estimate: Estimate) -> Check:
    outcome = "converged" if estimate.converged else "did not converge"
    return Check(name="converged", passed=estimate.converged, detail=f"The fit {outcome}: {estimate.stop}.")


def _enough_fit_data(aligned: Aligned, uncertainty: Uncertainty) -> Check:
    detail = f"{seconds(aligned.fit):.3g} s were fitted, in {uncertainty.group_count} independent stretches."
    if not uncertainty.enough_data:
        detail += " That is too few to say how sure the fit is; record for longer."
    return Check(name="enough_fit_data", passed=uncertainty.enough_data, detail=detail)


def _enough_holdout(settings: Verdict, aligned: Aligned, held_out: HeldOut | None) -> Check:
    duration = seconds(aligned.holdout)
    fault = ""
    if held_out is None or duration < settings.min_holdout_seconds:
        fault = f" At least {settings.min_holdout_seconds:g} s are needed; record for longer, or raise 'holdout'."
    elif not held_out.moves:
        fault = " Nothing moves in them, so they prove nothing; record the robot in motion, to the end of the log."
    return Check(name="enough_holdout", passed=not fault, detail=f"{duration:.3g} s were held out.{fault}")


def _within_limit(settings: Verdict, key: str, held_out: HeldOut) -> Check:
    limit_by_pattern = getattr(settings, key)
    excesses = []
    for name, channel in held_out.channels.items():
        pattern = patterns.winner(limit_by_pattern, name, f"params.yaml, verdict.{key}")
        size = abs(getattr(channel, _LIMITS[key]))
        if pattern and size > limit_by_pattern[pattern]:
            excesses.append(f"{name} has {number(size, 3)} against {number(limit_by_pattern[pattern])}")
    if excesses:
        return Check(name=key, passed=False, detail=f"Over verdict.{key}: {listed(excesses)}.")
    return Check(name=key, passed=True, detail=f"Every channel is within verdict.{key}.")


def _nothing_missing(settings: Verdict, diagnosis: Diagnosis) -> Check:
    if diagnosis.why_untested:
        return Check(name="nothing_missing", passed=True, detail=f"{NOT_TESTED}: {diagnosis.why_untested}.")
    suspects = diagnosis.suspects
    if any(suspect.proven_share > settings.max_missing_share for suspect in suspects):
        detail = (
            f"Fitting {suspects[0].parameter} would remove about {suspects[0].share:.0%} of the squared error, "
            "so the other values are making up for something. The findings say what to do."
        )
        return Check(name="nothing_missing", passed=False, detail=detail)
    limit = percent(settings.max_missing_share)
    detail = f"No parameter that was left out is proven to remove more than {limit} of the squared error."
    return Check(name="nothing_missing", passed=True, detail=detail)
