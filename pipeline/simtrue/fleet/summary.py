"""What a fleet's manifest says about its units. Each is judged on its own model and its own held-out data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from simtrue.errors import listed
from simtrue.files import file_name
from simtrue.manifest import schema
from simtrue.manifest.schema import Check, Document
from simtrue.verdict.checks import NOT_TESTED


@dataclass(frozen=True)
class Member:
    """One unit's own manifest and model."""

    document: Document
    xml: str


def model_file(unit: str) -> str:
    """Beside `model.xml`, so that they share its assets."""
    return f"unit_{file_name(unit)}.xml"


def verdict(members: Mapping[str, Member], typical: schema.Verdict, diverges: bool) -> schema.Verdict:
    """A check passes if every unit passes it. The typical unit is none of them, so it need not predict any closely.

    `typical` is the typical unit's own verdict, and `diverges` says whether its model does so on the held-out data.
    """
    by_name = _checks_by_name(members)
    by_name.pop("draws_stable", None)  # the ranges that ship are the typical unit's
    checks = [_for_all_units(name, by_unit) for name, by_unit in by_name.items()]
    if "predicts_holdout" not in by_name:  # only whole units were held out, or nothing was
        checks += [check for check in typical.checks if check.name not in by_name]
    else:
        checks += [check for check in typical.checks if check.name == "draws_stable"]
    behaviour = "diverges" if diverges else "stays stable"
    detail = f"model.xml {behaviour} on the held-out data of all units."
    checks.append(Check(name="typical_unit", passed=not diverges, detail=detail))
    return schema.Verdict(accepted=all(check.passed for check in checks), checks=checks)


def _checks_by_name(members: Mapping[str, Member]) -> dict[str, dict[str, Check]]:
    """By check and unit. A unit of which nothing was held out is not failed for that."""
    by_name: dict[str, dict[str, Check]] = {}
    for unit, member in members.items():
        for check in member.document.verdict.checks:
            if check.name != "enough_holdout" or member.document.evidence.holdout_logs:
                by_name.setdefault(check.name, {})[unit] = check
    return by_name


def _for_all_units(name: str, by_unit: dict[str, Check]) -> Check:
    """One check for the fleet, which quotes one unit's detail: of one that failed, or else was not tested, if any."""
    failed = [unit for unit, check in by_unit.items() if not check.passed]
    untested = [unit for unit, check in by_unit.items() if check.detail.startswith(NOT_TESTED)]
    if failed:
        outcome = f"Failed by {listed(failed)}"
        quoted = failed[0]
    else:
        outcome = f"Passed by all {len(by_unit)} units that it applies to"
        quoted = untested[0] if untested else next(iter(by_unit))
    return Check(name=name, passed=not failed, detail=f"{outcome}. For {quoted}: {by_unit[quoted].detail}")


def findings(members: Mapping[str, Member]) -> list[schema.Finding]:
    """What several units have in common is said once. An unexplained error is one cause, on whichever channels."""
    alike: dict[tuple[str, ...], dict[str, schema.Finding]] = {}
    for unit, member in members.items():
        for finding in member.document.findings:
            if finding.code not in ("not_exported", "random_torque"):  # the typical unit reports those itself
                subjects = () if finding.code in ("unexplained_error", "effective_values") else finding.subjects
                alike.setdefault((finding.code, *subjects), {})[unit] = finding
    merged = []
    for by_unit in alike.values():
        first, *others = by_unit
        message = f"For {first}: {by_unit[first].message}"
        if others:
            message += f" Likewise for {listed(others)}."
        all_subjects = list(dict.fromkeys(name for finding in by_unit.values() for name in finding.subjects))
        merged.append(by_unit[first].model_copy(update={"message": message, "subjects": all_subjects}))
    return merged


def entries(members: Mapping[str, Member], accepted: bool) -> dict[str, schema.Unit]:
    """The manifest's `fleet`. A fleet that is rejected gives no intervals."""
    return {unit: _entry(unit, member.document, accepted) for unit, member in members.items()}


def _entry(unit: str, document: Document, accepted: bool) -> schema.Unit:
    fitted = {
        name: schema.UnitValue(value=entry.value, interval=entry.interval if accepted else None)
        for name, entry in document.parameters.items()
        if entry.source == "estimated"
    }
    return schema.Unit(
        accepted=document.verdict.accepted,
        grade=document.verdict.grade,
        model=f"model/{model_file(unit)}",
        nrmse=document.evidence.nrmse,
        horizon=document.evidence.horizon,
        nrmse_short=document.evidence.nrmse_short,
        parameters=fitted,
    )
