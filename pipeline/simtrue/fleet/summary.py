"""What a fleet's manifest says about its units. Each is judged on its own model and its own held-out data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from simtrue.errors import listed
from simtrue.files import file_name
from simtrue.manifest import schema
from simtrue.manifest.schema import Check, Document


@dataclass(frozen=True)
class Member:
    document: Document
    xml: str


def model_file(unit: str) -> str:
    """Beside `model.xml`, so that they share its assets."""
    return f"unit_{file_name(unit)}.xml"


def verdict(members: Mapping[str, Member], typical: schema.Verdict, diverges: bool) -> schema.Verdict:
    """A check passes if every unit passes it. The typical unit is none of them, so it need not predict any closely."""
    by_name: dict[str, dict[str, Check]] = {}
    for unit, member in members.items():
        for check in member.document.verdict.checks:
            if check.name != "enough_holdout" or member.document.evidence.holdout_logs:
                by_name.setdefault(check.name, {})[unit] = check
    checks = []
    for name, own in by_name.items():
        failed = [unit for unit, check in own.items() if not check.passed]
        shown = (failed or list(own))[0]
        who = f"Failed by {listed(failed)}" if failed else f"Passed by all {len(own)} units that it applies to"
        checks.append(Check(name=name, passed=not failed, detail=f"{who}. For {shown}: {own[shown].detail}"))
    if "predicts_holdout" not in by_name:  # only whole units were held out, or nothing was
        checks += [check for check in typical.checks if check.name not in by_name]
    detail = f"model.xml {'diverges' if diverges else 'stays stable'} on the held-out data of all units."
    checks.append(Check(name="typical_unit", passed=not diverges, detail=detail))
    return schema.Verdict(accepted=all(check.passed for check in checks), checks=checks)


def findings(members: Mapping[str, Member]) -> list[schema.Finding]:
    """What several units have in common is said once."""
    alike: dict[tuple[str, ...], dict[str, schema.Finding]] = {}
    for unit, member in members.items():
        for finding in member.document.findings:
            if finding.code != "not_exported":
                alike.setdefault((finding.code, *finding.subjects), {})[unit] = finding
    found = []
    for own in alike.values():
        (unit, first), *others = own.items()
        also = f" Likewise for {listed(name for name, _ in others)}." if others else ""
        found.append(first.model_copy(update={"message": f"For {unit}: {first.message}{also}"}))
    return found


def entries(members: Mapping[str, Member]) -> dict[str, schema.Unit]:
    return {
        unit: schema.Unit(
            accepted=member.document.verdict.accepted,
            model=f"model/{model_file(unit)}",
            nrmse=member.document.evidence.nrmse,
            parameters={
                name: schema.UnitValue(value=entry.value, interval=entry.interval)
                for name, entry in member.document.parameters.items()
                if entry.source == "estimated"
            },
        )
        for unit, member in members.items()
    }
