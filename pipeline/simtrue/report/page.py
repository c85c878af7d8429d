"""The report of one fit."""

from __future__ import annotations

from collections.abc import Sequence

from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest import Manifest
from simtrue.manifest.schema import Check, Document, Finding
from simtrue.model.catalogue.signal import MEASURED
from simtrue.names import ParameterName
from simtrue.report import notice, plots, summary
from simtrue.report.template import fill
from simtrue.report.video import Video
from simtrue.solve.estimate import Estimate
from simtrue.verdict.checks import NOT_TESTED
from simtrue.verdict.tests import HeldOutTest

LOG_FINDINGS = ("repaired", "dropped_channel")
"""The codes whose notes are shown with the logs, apart from the findings about the fit."""
TITLES = {
    "missing_parameter": "Missing parameters",
    "unexplained_error": "What the model cannot do",
    "effective_values": "Values that may make up for something",
    "not_excited": "Joints that do not move",
    "implausible_value": "Far from the model",
    "rival_fit": "Another fit is as good",
    "far_from_prior": "Far from your prior",
    "odd_unit": "Units that differ",
    "undetermined": "What the data cannot tell",
    "at_bound": "At a bound",
    "logs_disagree": "The logs disagree",
    "drift": "Drift",
    "low_coverage": "The ranges miss the robot",
    "clock_offset": "Two clocks",
    "not_exported": "Not in model.xml",
    "poor_plain_fit": "model.xml is poor on its own",
    "residual_torque": "Learned torque",
    "random_torque": "Random torque",
    "odd_joint": "Joints that differ",
    "feedback": "Under feedback",
    "replayed_feedback": "A controller's commands were replayed",
    "feet": "The feet",
    "off_its_feet": "Off its feet",
    "on_the_ground": "On the ground",
    "position_targets": "Torques or position targets",
    "scale_by_convention": "The scale",
    "no_accelerometer": "No accelerometer",
    "gait_differs": "The twin walks differently",
    "gait_not_compared": "The policy was not run",
    "disturbed": "Something pushed on the robot",
}
"""The heading of each code's findings. Any other code is its own heading."""


def render(
    document: Document, estimate: Estimate, uncertainty: Uncertainty, tests: Sequence[HeldOutTest], video: Video
) -> str:
    """The report's HTML."""
    warnings = [finding for finding in document.findings if finding.severity == "warning"]
    notes = [finding for finding in document.findings if finding.severity != "warning"]
    manifest = Manifest(document.model_dump(mode="json"))
    rows = summary.rows(manifest, [*uncertainty.names, *_random_torques(document)])
    channels = plots.channel_rows(tests)
    return fill(
        "report",
        doc=document,
        video=video,
        manifest=manifest,
        summary=summary,
        notices=notice.urls(document.robot),
        rows=rows,
        per_unit=uncertainty.per_unit,
        channels=channels,
        tests=tests,
        quality=_signal_quality(document),
        checks=_checks_by_outcome(document),
        warnings=warnings,
        findings={
            "warning": _by_title(warnings),
            "note": _by_title([note for note in notes if note.code not in LOG_FINDINGS]),
        },
        repairs=[note for note in notes if note.code in LOG_FINDINGS],
        data=plots.data(document, estimate, uncertainty, tests, channels, rows),
    )


def _random_torques(document: Document) -> list[str]:
    names = (name for name in map(ParameterName, document.parameters) if name.prop.startswith("disturbance"))
    return [
        name for name in names if name.prop != "disturbance_time" and document.parameters[name].source == "measured"
    ]


def _signal_quality(document: Document) -> dict[str, list[float]]:
    """By channel, the size of each property in `MEASURED`; 0 for one that the manifest lacks."""
    quality: dict[str, list[float]] = {}
    for name in map(ParameterName, document.parameters):
        if name.is_a("signal", *MEASURED):
            sizes = quality.setdefault(name.element, [0.0] * len(MEASURED))
            sizes[MEASURED.index(name.prop)] = document.parameters[name].value
    return quality


def _checks_by_outcome(document: Document) -> dict[str, list[Check]]:
    """The worst outcome first. Each is a class of the style sheet."""
    by_outcome: dict[str, list[Check]] = {"fail": [], "untested": [], "pass": []}
    for check in document.verdict.checks:
        by_outcome[_outcome(check)].append(check)
    return by_outcome


def _outcome(check: Check) -> str:
    if not check.passed:
        return "fail"
    quotes_untested_unit = f": {NOT_TESTED}" in check.detail
    return "untested" if check.detail.startswith(NOT_TESTED) or quotes_untested_unit else "pass"


def _by_title(findings: list[Finding]) -> dict[str, list[Finding]]:
    by_title: dict[str, list[Finding]] = {}
    for finding in findings:
        title = TITLES.get(finding.code, finding.code.replace("_", " ").capitalize())
        by_title.setdefault(title, []).append(finding)
    return by_title
