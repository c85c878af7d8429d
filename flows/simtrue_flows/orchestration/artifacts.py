"""How a run went, as the Prefect UI shows it."""

from __future__ import annotations

from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from simtrue.files import file_name
from simtrue_flows.orchestration.outcome import Outcome
from simtrue_flows.outages import one_line
from simtrue_flows.tracking.appearance import escaped


def announce(root: Path, outcomes: list[Outcome]) -> None:
    """A Prefect artifact per robot. Under one key, Prefect keeps them as its history."""
    for outcome in outcomes:
        key = file_name(f"{root.name}-{outcome.robot}").replace("_", "-")
        title = f"{escaped(outcome.robot)}: {outcome.verdict}"
        create_markdown_artifact(_markdown(title, outcome), key, title)


def _markdown(title: str, outcome: Outcome) -> str:
    link = f"[Its run in MLflow](<{outcome.receipt['url']}>)" if outcome.receipt else "It was not published."
    checks = outcome.manifest.verdict["checks"] if outcome.manifest else []
    failed_checks = [check["detail"] for check in checks if not check["passed"]]
    warnings = [f"Warning: {finding['message']}" for finding in outcome.manifest.warnings] if outcome.manifest else []
    errors = [one_line(error) for error in outcome.errors]
    bullets = [f"- {escaped(item)}" for item in (*failed_checks, *warnings, *outcome.notes, *errors)]
    return "\n\n".join([f"## {title}", link, *bullets])
