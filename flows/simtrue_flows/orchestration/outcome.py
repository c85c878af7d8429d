"""How a run went for one robot, as the terminal and the Prefect UI show it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect.artifacts import create_markdown_artifact

from simtrue.files import file_name
from simtrue.manifest import Manifest
from simtrue_flows import terminal


@dataclass
class Outcome:
    robot: str
    ran: list[str] = field(default_factory=list)
    manifest: Manifest | None = None
    pushed: bool = False
    receipt: dict[str, Any] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return "failed" if self.manifest is None else "accepted" if self.manifest.accepted else "rejected"

    def show(self) -> int:
        statuses = []
        if self.manifest:
            statuses.append(terminal.summarize(self.manifest))
            where = f" The run is in MLflow, as {self.receipt['name']}." if self.receipt else ""
            terminal.out.print(f"  Ran: {', '.join(self.ran) or 'nothing, as all was up to date'}.{where}")
            for note in self.receipt.get("notes", ()):
                terminal.out.print(f"  {note}")
        return terminal.worst([*statuses, *(terminal.report_failure(error, self.robot) for error in self.errors)])


def announce(root: Path, outcomes: list[Outcome]) -> None:
    """An artifact per robot. Under one key, Prefect keeps them as its history."""
    for outcome in outcomes:
        checks = outcome.manifest.verdict["checks"] if outcome.manifest else []
        lines = [*(c["detail"] for c in checks if not c["passed"]), *outcome.receipt.get("notes", ()), *outcome.errors]
        link = f"[Its run in MLflow](<{outcome.receipt['url']}>)" if outcome.receipt else "It was not published."
        body = [f"## {_plain(outcome.robot)}: {outcome.verdict}", link, *(f"- {_plain(line)}" for line in lines)]
        key = file_name(f"{root.name}-{outcome.robot}").replace("_", "-")
        create_markdown_artifact("\n\n".join(body), key, f"{_plain(outcome.robot)}: {outcome.verdict}")


def _plain(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>&|~#!])", r"\\\1", " ".join(str(text).split()))
