"""The checks behind a verdict. It is always computed from them, and never set."""

from __future__ import annotations

from simtrue import patterns
from simtrue.errors import InputError, listed, suggest
from simtrue.identify.estimate import Estimate
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.logs.data import Aligned, seconds
from simtrue.manifest import schema
from simtrue.manifest.schema import Check, Suspect
from simtrue.settings.schema import Verdict
from simtrue.verdict.evidence import HeldOut

_LIMITS = {
    "max_bias": "bias",
    "max_noise": "white_noise",
    "max_correlated": "correlated",
    "max_correlation_time": "correlation_time",
    "max_autocorrelation": "autocorrelation",
    "max_error": "rms",
}


def check_limits(settings: Verdict, aligned: Aligned) -> None:
    """Refuse a limit that no channel would be held to."""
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
    held: HeldOut | None,
    missing: list[Suspect],
) -> schema.Verdict:
    check_limits(settings, aligned)
    word = "converged" if estimate.converged else "did not converge"
    checks = [
        Check(name="converged", passed=estimate.converged, detail=f"The fit {word}: {estimate.stop}."),
        Check(
            name="enough_fit_data",
            passed=uncertainty.enough,
            detail=f"{seconds(aligned.fit):.3g} s were fitted, in {uncertainty.blocks} independent stretches."
            + ("" if uncertainty.enough else " That is too few to say how sure the fit is; record for longer."),
        ),
        _enough_held_out(settings, aligned, held),
    ]
    if held:
        checks += [_predicts(settings, held), _beats_nominal(held), *_within_limits(settings, held)]
    checks.append(_nothing_missing(settings, estimate, missing))
    return schema.Verdict(accepted=all(check.passed for check in checks), checks=checks)


def _enough_held_out(settings: Verdict, aligned: Aligned, held: HeldOut | None) -> Check:
    length, detail = seconds(aligned.holdout), ""
    if held is None or length < settings.min_holdout_seconds:
        detail = f" At least {settings.min_holdout_seconds:g} s are needed; record for longer, or raise 'holdout'."
    elif not held.moves:
        detail = " Nothing moves in them, so they prove nothing; record the robot in motion, to the end of the log."
    return Check(name="enough_holdout", passed=not detail, detail=f"{length:.3g} s were held out.{detail}")


def _predicts(settings: Verdict, held: HeldOut) -> Check:
    if held.identified.diverged:
        detail = "The identified model diverges on the held-out data. Try a shorter timestep or an implicit integrator."
        return Check(name="predicts_holdout", passed=False, detail=detail)
    detail = (
        f"Over forecasts of {held.horizon:.2g} s, the held-out error is {held.nrmse:.1%} of the signals' spread, "
        f"and {held.beyond_noise:.1%} without the sensors' noise. The limit is {settings.max_nrmse:.0%}."
    )
    return Check(name="predicts_holdout", passed=held.beyond_noise <= settings.max_nrmse, detail=detail)


def _beats_nominal(held: HeldOut) -> Check:
    """A nominal model that was right already ties with the fit, give or take chance."""
    if held.nrmse_nominal is None:
        return Check(name="beats_nominal", passed=True, detail="The nominal model diverges on the held-out data.")
    passed = held.nrmse <= 1.05 * held.nrmse_nominal + 0.002
    detail = f"The held-out error is {held.nrmse:.1%}, against {held.nrmse_nominal:.1%} for the nominal model."
    return Check(name="beats_nominal", passed=passed, detail=detail)


def _within_limits(settings: Verdict, held: HeldOut) -> list[Check]:
    checks = []
    for key, field in _LIMITS.items():
        if limits := getattr(settings, key):
            over = [
                f"{name} has {size:.3g} against {limits[pattern]:g}"
                for name, channel in held.channels.items()
                if (pattern := patterns.winner(limits, name, f"params.yaml, verdict.{key}"))
                and (size := abs(getattr(channel, field))) > limits[pattern]
            ]
            detail = f"Over verdict.{key}: {listed(over)}." if over else f"Every channel is within verdict.{key}."
            checks.append(Check(name=key, passed=not over, detail=detail))
    return checks


def _nothing_missing(settings: Verdict, estimate: Estimate, missing: list[Suspect]) -> Check:
    if estimate.rough or not estimate.converged:
        return Check(name="nothing_missing", passed=True, detail="Not tested: that needs a smooth cost at its minimum.")
    if missing and missing[0].share > settings.max_missing_share:
        detail = (
            f"Fitting {missing[0].parameter} would remove about {missing[0].share:.0%} of the squared error, "
            "so the other values are making up for it. Fit it too."
        )
        return Check(name="nothing_missing", passed=False, detail=detail)
    detail = (
        f"No parameter that was left out would remove more than {settings.max_missing_share:.0%} of the squared error."
    )
    return Check(name="nothing_missing", passed=True, detail=detail)
