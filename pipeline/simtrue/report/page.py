"""Filling in the report's template."""

from __future__ import annotations

import importlib.util
from importlib import resources
from pathlib import Path

import jinja2

from simtrue.identify.estimate import Estimate
from simtrue.intervals.uncertainty import Uncertainty
from simtrue.manifest.schema import Document
from simtrue.model.catalogue.signal import MEASURED
from simtrue.report import plots
from simtrue.verdict.evidence import HeldOut

LOG_FINDINGS = ("repaired", "dropped_channel")
TITLES = {
    "missing_parameter": "Missing parameters",
    "undetermined": "What the data cannot tell",
    "at_bound": "At a bound",
    "logs_disagree": "The logs disagree",
    "drift": "Drift",
    "low_coverage": "The ranges miss the robot",
    "clock_offset": "Two clocks",
    "not_exported": "Not in model.xml",
}


def render(document: Document, estimate: Estimate, uncertainty: Uncertainty, held: HeldOut | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"number": _number, "span": _span, "percent": _percent}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    entries = {name: document.parameters[name] for name in uncertainty.names}
    quality: dict[str, list[float]] = {}
    for name, entry in document.parameters.items():
        if name.startswith("signal.") and name.rpartition(".")[2] in MEASURED:
            quality.setdefault(name.removeprefix("signal.").rpartition(".")[0], [0.0] * len(MEASURED))[
                MEASURED.index(name.rpartition(".")[2])
            ] = entry.value
    codes = dict.fromkeys(finding.code for finding in document.findings if finding.code not in LOG_FINDINGS)
    return environment.get_template("report.html").render(
        doc=document,
        entries=entries,
        quality=quality,
        findings={
            TITLES.get(code, code.replace("_", " ").capitalize()): [f for f in document.findings if f.code == code]
            for code in codes
        },
        repairs=[finding for finding in document.findings if finding.code in LOG_FINDINGS],
        data=plots.data(document, estimate, uncertainty, held),
        style=_own("report.css"),
        script=_own("report.js"),
        plotly=_plotly(),
    )


def _own(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _plotly() -> str:
    """The library's script, found without importing it, which is slow."""
    found = importlib.util.find_spec("plotly")
    assert found and found.origin
    return (Path(found.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _number(value: float | None, digits: int = 4) -> str:
    return "–" if value is None else f"{value:.{digits}g}"


def _span(edges: tuple[float, float] | None) -> str:
    return "–" if edges is None else f"{edges[0]:.4g} to {edges[1]:.4g}"


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
