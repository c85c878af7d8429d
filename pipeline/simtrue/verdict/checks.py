"""The checks behind a verdict. It is always computed from them, and never set."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from simtrue import patterns
from simtrue.errors import InputError, listed, suggest
from simtrue.intervals.missing import EXPLAINS, Diagnosis
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned, seconds
from simtrue.logs.walks.balance import balance_of
from simtrue.manifest import schema
from simtrue.manifest.schema import Check
from simtrue.settings.schema import Verdict
from simtrue.solve.estimate import Estimate
from simtrue.verdict import closeness, feedback, plausibility, prediction, stability
from simtrue.verdict.causes import Causes
from simtrue.verdict.evidence import HeldOut
from simtrue.verdict.plausibility import Implausible
from simtrue.verdict.tests import HeldOutTest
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
    names = [name for kind in aligned.kinds for each in (kind, balance_of(kind)) for name in each.channels]
    for key in _LIMITS:
        for pattern in getattr(settings, key):
            if not any(patterns.matches(pattern, name) for name in names):
                raise InputError(
                    f"params.yaml, verdict.{key}: no logged channel is '{pattern}'. {suggest(pattern, names)}"
                )


def verdict(
    settings: Verdict,
    aligned: Aligned,
    estimate: Estimate,
    uncertainty: Uncertainty,
    tests: Sequence[HeldOutTest],
    causes: Causes,
    implausible: list[Implausible],
) -> schema.Verdict:
    check_limits(settings, aligned)
    checks = [_converged(estimate), _enough_fit_data(aligned, uncertainty)]
    checks += _of_all({test.label: _of_prediction(settings, test) for test in tests})
    checks += [causes.check(), plausibility.check(implausible)]
    predicts = all(closeness.has_no_large_error(test.experiment, test.held_out) for test in tests)
    checks.append(_nothing_missing(settings, uncertainty.diagnosis, predicts))

    simulated = [test.held_out for test in tests if test.held_out and not test.experiment.aligned.is_balance]
    if simulated and not any(held_out.identified.diverged for held_out in simulated):
        checks.append(stability.check(next((each.diverging for each in simulated if each.diverging), None)))
    return schema.Verdict(accepted=all(check.passed for check in checks), checks=checks)


def _of_prediction(settings: Verdict, test: HeldOutTest) -> list[Check]:
    aligned = test.experiment.aligned
    checks = [] if aligned.is_balance else [_enough_holdout(settings, aligned, test.held_out)]
    if held_out := test.held_out:
        if test.feedback:
            checks += feedback.checks(settings, test.feedback.evidence.test)
        else:
            checks += prediction.checks(settings, held_out)
        checks += [_within_limit(settings, key, held_out) for key in _LIMITS if getattr(settings, key)]
    return checks


def _of_all(by_test: dict[str, list[Check]]) -> list[Check]:
    """One of each name. Where several tests make it, it tells of those that failed, or else of all."""
    by_name: dict[str, dict[str, Check]] = {}
    for label, own in by_test.items():
        for check in own:
            by_name.setdefault(check.name, {})[label] = check
    checks = []
    for name, made in by_name.items():
        passed = all(check.passed for check in made.values())
        details = [
            f"{label}: " * (len(made) > 1) + check.detail for label, check in made.items() if check.passed == passed
        ]
        checks.append(Check(name=name, passed=passed, detail=" ".join(details)))
    return checks


def graded(verdict: schema.Verdict, findings: Iterable[schema.Finding]) -> schema.Verdict:
    grade = "caution" if any(finding.severity == "warning" for finding in findings) else "good"
    return verdict.model_copy(update={"grade": grade if verdict.accepted else "rejected"})


def _converged(estimate: Estimate) -> Check:
    outcome = "converged" if estimate.converged else "did not converge"
    return Check(name="converged", passed=estimate.converged, detail=f"The fit {outcome}: {estimate.stop}.")


def _enough_fit_data(aligned: Aligned, uncertainty: Uncertainty) -> Check:
    fitted = sum(seconds(kind.fit) for kind in aligned.kinds)
    detail = f"{fitted:.3g} s were fitted, in {uncertainty.group_count} independent stretches."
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


def _nothing_missing(settings: Verdict, diagnosis: Diagnosis, predicts: bool) -> Check:
    """Some parameter imitates most of any real robot's error. If the fit `predicts` all the same, that is a warning."""
    if diagnosis.why_untested:
        return Check(name="nothing_missing", passed=True, detail=f"{NOT_TESTED}: {diagnosis.why_untested}.")
    suspects = diagnosis.suspects
    over = [suspect for suspect in suspects if suspect.proven_share > settings.max_missing_share]
    is_strict = not predicts or "max_missing_share" in settings.model_fields_set
    if over and not is_strict and all(suspect.share < EXPLAINS for suspect in over):
        detail = "No parameter that was left out explains the error, and no channel's held-out error is large."
        return Check(name="nothing_missing", passed=True, detail=detail)
    if over:
        detail = (
            f"Fitting {suspects[0].parameter} would remove about {suspects[0].share:.0%} of the squared error, "
            "so the other values are making up for something. The findings say what to do."
        )
        return Check(name="nothing_missing", passed=False, detail=detail)
    limit = percent(settings.max_missing_share)
    detail = f"No parameter that was left out is proven to remove more than {limit} of the squared error."
    return Check(name="nothing_missing", passed=True, detail=detail)
