"""How a run went for one robot, as the terminal and the Prefect UI show it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect.artifacts import create_markdown_artifact

from simtrue.files import file_name
from simtrue.manifest import Manifest
from simtrue_flows import terminal
from simtrue_flows.outages import one_line

_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>&|~#!])")


@dataclass(frozen=True)
class Outcome:
    robot: str
    stages_run: tuple[str, ...]
    manifest: Manifest | None
    pushed: bool
    receipt: dict[str, Any]
    """From `publish`; empty if that did not happen."""
    errors: tuple[Exception, ...]

    @property
    def verdict(self) -> str:
        if self.manifest is None:
            return "failed"
        return "accepted" if self.manifest.accepted else "rejected"

    @property
    def notes(self) -> list[str]:
        """What the model registry had to say."""
        return list(self.receipt.get("notes", ()))

    def show(self) -> int:
        """Print it, and return its exit status."""
        statuses = []
        if self.manifest:
            statuses.append(terminal.summarize(self.manifest))
            stages = ", ".join(self.stages_run) or "nothing, as all was up to date"
            published = f" The run is in MLflow, as {self.receipt['name']}." if self.receipt else ""
            terminal.out.print(f"  Ran: {stages}.{published}")
            for note in self.notes:
                terminal.out.print(f"  {note}")
        for error in self.errors:
            statuses.append(terminal.report_failure(error, self.robot))
        return terminal.worst(statuses)


def announce(root: Path, outcomes: list[Outcome]) -> None:
    """A Prefect artifact per robot. Under one key, Prefect keeps them as its history."""
    for outcome in outcomes:
        key = file_name(f"{root.name}-{outcome.robot}").replace("_", "-")
        title = f"{_escaped(outcome.robot)}: {outcome.verdict}"
        create_markdown_artifact(_markdown(title, outcome), key, title)


def _markdown(title: str, outcome: Outcome) -> str:
    link = f"[Its run in MLflow](<{outcome.receipt['url']}>)" if outcome.receipt else "It was not published."
    checks = outcome.manifest.verdict["checks"] if outcome.manifest else []
    failed_checks = [check["detail"] for check in checks if not check["passed"]]
    warnings = [f"Warning: {finding['message']}" for finding in outcome.manifest.warnings] if outcome.manifest else []
    bullets = [f"- {_escaped(item)}" for item in (*failed_checks, *warnings, *outcome.notes, *outcome.errors)]
    return "\n\n".join([f"## {title}", link, *bullets])


def _escaped(text: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", one_line(text))
