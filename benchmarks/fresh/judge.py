"""What is wrong with a result, from its manifest and the case's answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from fresh.case import Case
from simtrue.manifest import Manifest

FAULTS = {
    "crash": "The fit raised an exception, or refused the project.",
    "rejected": "The settings allow a right model, and the fit was rejected.",
    "range": "The fit was accepted, and a range misses the truth.",
    "interval": "The grade is good, and the truth is over 3 half-widths and 10% from an estimate.",
    "worse": "The settings allow a right model, and its held-out error is above the nominal model's.",
    "added": "`auto` added a term to a right model.",
    "unnamed": "`auto` did not name an effect that shows in the log, or the finding that the case calls for is absent.",
    "blamed": "The first `missing_parameter` finding gives a wrong cause as the explanation.",
}
EXPLAINS = 0.9
"""Below this share of the error, a finding itself says that its parameter may only imitate the cause."""


def faults(case: Case, manifest: Manifest) -> dict[str, str]:
    """The details of each kind of fault that the result has. The keys are among `FAULTS`."""
    found = {
        "rejected": _rejected(case, manifest),
        "range": _missed_ranges(case, manifest),
        "interval": _far_intervals(case, manifest),
        "worse": _worse_than_nominal(case, manifest),
        "added": _added_terms(case, manifest),
        "unnamed": _unnamed_cause(case, manifest),
        "blamed": _wrong_advice(case, manifest),
    }
    details = {fault: "; ".join(lines) for fault, lines in found.items()}
    return {fault: text for fault, text in details.items() if text}


def _rejected(case: Case, manifest: Manifest) -> Iterable[str]:
    return _failed_checks(manifest) if case.is_expressible else []


def _missed_ranges(case: Case, manifest: Manifest) -> Iterator[str]:
    if not manifest.accepted:
        return
    for name, entry, values in _judged(case, manifest):
        low, high = entry["range"]
        if name in case.equivalent and low <= case.equivalent[name] <= high:
            continue
        missed = [true for true in values if not low <= true <= high]
        if missed:
            yield f"{name} [{low:.4g}, {high:.4g}] misses {missed[0]:.4g}"


def _far_intervals(case: Case, manifest: Manifest) -> Iterator[str]:
    if manifest.verdict["grade"] != "good":
        return
    for name, entry, values in _judged(case, manifest):
        if not entry["interval"]:
            continue
        if name in case.equivalent and not _is_far(entry, case.equivalent[name]):
            continue
        true = sum(values) / len(values)
        if _is_far(entry, true):
            low, high = entry["interval"]
            yield f"{name} [{low:.4g}, {high:.4g}] is far from {true:.4g}"


def _is_far(entry: dict, true: float) -> bool:
    """The half-width is that on the truth's side, since an interval may be lopsided."""
    error = abs(true - entry["value"])
    edge = entry["interval"][int(true > entry["value"])]
    return error > 3 * abs(edge - entry["value"]) and error > 0.1 * abs(true)


def _worse_than_nominal(case: Case, manifest: Manifest) -> Iterator[str]:
    fitted = manifest["evidence"]["nrmse"]
    nominal = manifest["evidence"]["nrmse_nominal"]
    if case.is_expressible and fitted is not None and nominal is not None and fitted > nominal:
        yield f"{fitted:.3g} against {nominal:.3g}"


def _added_terms(case: Case, manifest: Manifest) -> Iterator[str]:
    """Delays of the commands are basic terms, which `auto` always fits."""
    if case.cause:
        return
    if "auto" in case.settings:
        for name in _estimated(manifest):
            if name not in case.truth and not fnmatchcase(name, "actuator.*.delay"):
                yield name


def _unnamed_cause(case: Case, manifest: Manifest) -> Iterator[str]:
    """A cause that is given as an equal of the chosen terms counts as named."""
    if case.warning and not _findings(manifest, case.warning):
        yield f"no {case.warning}"
    if case.must_name_cause:
        named = _estimated(manifest)
        for finding in _findings(manifest, "rival_fit"):
            named += finding["subjects"]
        if not _matches(named, case.cause):
            yield "none of " + ", ".join(sorted(case.cause))


def _wrong_advice(case: Case, manifest: Manifest) -> Iterator[str]:
    """Advice is an explanation if it claims nearly all of the error, or is the reason for a rejection."""
    advice = _findings(manifest, "missing_parameter")
    if not advice or _matches(advice[0]["subjects"], case.cause):
        return
    share = max((entry["share"] for entry in manifest["evidence"]["missing"]), default=0.0)
    if share >= EXPLAINS or "nothing_missing" in _failed_checks(manifest):
        yield f"{', '.join(advice[0]['subjects'])} ({share:.0%})"


def _judged(case: Case, manifest: Manifest) -> Iterator[tuple[str, dict, list[float]]]:
    """Each estimate that has a truth. Where an exact equal of the cause was fitted, only delays keep their meaning."""
    estimated = _estimated(manifest)
    is_rescaled = _matches(estimated, case.rescaling)
    for name, values in case.truth.items():
        if name in estimated and (name.endswith(".delay") or not is_rescaled):
            yield name, manifest.parameters[name], values


def _estimated(manifest: Manifest) -> list[str]:
    return [name for name, entry in manifest.parameters.items() if entry["source"] == "estimated"]


def _failed_checks(manifest: Manifest) -> list[str]:
    return [check["name"] for check in manifest.verdict["checks"] if not check["passed"]]


def _findings(manifest: Manifest, code: str) -> list[dict]:
    return [finding for finding in manifest.findings if finding["code"] == code]


def _matches(names: list[str], patterns: set[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
