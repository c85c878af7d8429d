"""The report of one fit."""

from __future__ import annotations

from simtrue.identify.estimate import Estimate
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Document
from simtrue.model.catalogue.signal import MEASURED
from simtrue.report import plots
from simtrue.report.template import fill
from simtrue.report.video import Video
from simtrue.verdict.evidence import HeldOut

LOG_FINDINGS = ("repaired", "dropped_channel")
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


def render(document: Document, estimate: Estimate, uncertainty: Uncertainty, held: HeldOut | None, video: Video) -> str:
    entries = {name: document.parameters[name] for name in uncertainty.names}
    quality: dict[str, list[float]] = {}
    for name, entry in document.parameters.items():
        if name.startswith("signal.") and name.rpartition(".")[2] in MEASURED:
            quality.setdefault(name.removeprefix("signal.").rpartition(".")[0], [0.0] * len(MEASURED))[
                MEASURED.index(name.rpartition(".")[2])
            ] = entry.value
    codes = dict.fromkeys(finding.code for finding in document.findings if finding.code not in LOG_FINDINGS)
    return fill(
        "report",
        doc=document,
        video=video,
        entries=entries,
        quality=quality,
        findings={
            TITLES.get(code, code.replace("_", " ").capitalize()): [f for f in document.findings if f.code == code]
            for code in codes
        },
        repairs=[finding for finding in document.findings if finding.code in LOG_FINDINGS],
        data=plots.data(document, estimate, uncertainty, held),
    )
