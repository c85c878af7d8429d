"""The report of one fit."""

from __future__ import annotations

from simtrue.identify.estimate import Estimate
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Document, Finding
from simtrue.model.catalogue.signal import MEASURED
from simtrue.names import ParameterName
from simtrue.report import plots
from simtrue.report.template import fill
from simtrue.report.video import Video
from simtrue.verdict.evidence import HeldOut

LOG_FINDINGS = ("repaired", "dropped_channel")
"""The codes that are shown with the logs, apart from the findings about the fit."""
TITLES = {
    "missing_parameter": "Missing parameters",
    "odd_unit": "Units that differ",
    "undetermined": "What the data cannot tell",
    "at_bound": "At a bound",
    "logs_disagree": "The logs disagree",
    "drift": "Drift",
    "low_coverage": "The ranges miss the robot",
    "clock_offset": "Two clocks",
    "not_exported": "Not in model.xml",
}
"""The heading of each code's findings. Any other code is its own heading."""


def render(
    document: Document, estimate: Estimate, uncertainty: Uncertainty, held_out: HeldOut | None, video: Video
) -> str:
    """The report's HTML."""
    return fill(
        "report",
        doc=document,
        video=video,
        entries={name: document.parameters[name] for name in uncertainty.names},
        quality=_signal_quality(document),
        findings=_findings_by_title(document),
        repairs=[finding for finding in document.findings if finding.code in LOG_FINDINGS],
        data=plots.data(document, estimate, uncertainty, held_out),
    )


def _signal_quality(document: Document) -> dict[str, list[float]]:
    """By channel, the size of each property in `MEASURED`; 0 for one that the manifest lacks."""
    quality: dict[str, list[float]] = {}
    for name in map(ParameterName, document.parameters):
        if name.is_a("signal", *MEASURED):
            sizes = quality.setdefault(name.element, [0.0] * len(MEASURED))
            sizes[MEASURED.index(name.prop)] = document.parameters[name].value
    return quality


def _findings_by_title(document: Document) -> dict[str, list[Finding]]:
    by_title: dict[str, list[Finding]] = {}
    for finding in document.findings:
        if finding.code not in LOG_FINDINGS:
            title = TITLES.get(finding.code, finding.code.replace("_", " ").capitalize())
            by_title.setdefault(title, []).append(finding)
    return by_title
