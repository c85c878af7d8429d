"""How runs look in MLflow's UI: a view of the experiment, and each run's description and colour."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from simtrue.manifest import Manifest
from simtrue.report import summary
from simtrue_flows.outages import one_line

VIEW = "simtrue"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"
"""On the experiment. The UI's own "Share" writes such a tag, and a link names it."""
DESCRIPTION_TAG = "mlflow.note.content"
COLOUR_TAG = "mlflow.runColor"

COLOURS = {"good": "#1a7f45", "caution": "#e0a100", "rejected": "#c22b2b", "neutral": "#8a94a2"}
"""A run without one gets a colour by chance, which may be green."""
_TAGS = ("robot", "grade", "verdict", "left_trained_range")
_METRICS = (
    *("holdout_nrmse", "holdout_nrmse_nominal", "holdout_nrmse_short", "range_coverage"),
    *("torque_nrmse", "filter_nrmse"),
)
_MAX_DESCRIPTION_LENGTH = 4900
"""Below the limit of older servers for a tag's value."""
_WARNINGS_SHOWN = 3
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>&|~#!])")


def view() -> str:
    """The columns, and a filter that leaves only the charts of those metrics."""
    columns = [*(f"tags.`{tag}`" for tag in _TAGS), *(f"metrics.`{metric}`" for metric in _METRICS)]
    return json.dumps(
        {"selectedColumns": columns, "columnOrder": columns, "chartsSearchFilter": f"^({'|'.join(_METRICS)})$"}
    )


def tags(result: Manifest, notes: Sequence[str] = ()) -> dict[str, str]:
    """`notes` are the registry's."""
    facts = [
        *summary.failures(result),
        *summary.errors(result),
        summary.error_in_words(result),
        summary.coverage(result),
    ]
    warnings = [f"Warning: {finding['message']}" for finding in result.warnings[:_WARNINGS_SHOWN]]
    grade = result.verdict["grade"]
    headline = f"**{grade.upper()}.** {summary.answer(result)}"
    return {DESCRIPTION_TAG: description(headline, [*notes, *facts, *warnings]), COLOUR_TAG: COLOURS[grade]}


def description(headline: str, lines: Sequence[str]) -> str:
    """The headline is Markdown, and the lines are text."""
    bullets = "\n".join(f"- {escaped(line)}" for line in lines if line)
    return f"{headline}\n\n{bullets}"[:_MAX_DESCRIPTION_LENGTH]


def escaped(text: object) -> str:
    """As text in Markdown."""
    return _MARKDOWN_SYNTAX.sub(r"\\\1", one_line(text))
