"""How a run went for one robot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from simtrue.manifest import Manifest
from simtrue_flows import terminal


@dataclass(frozen=True)
class Outcome:
    robot: str
    stages_run: tuple[str, ...]
    manifest: Manifest | None
    pushed: bool
    receipt: dict[str, Any]
    """From `publish`; empty if that did not happen."""
    errors: tuple[Exception, ...]
    validation: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        if self.manifest is None:
            return "failed"
        return "accepted" if self.manifest.accepted else "rejected"

    @property
    def notes(self) -> list[str]:
        """What the validation of new logs and the model registry had to say."""
        return [*self.validation, *self.receipt.get("notes", ())]

    def show(self, details: bool) -> int:
        """Print it, and return its exit status."""
        statuses = []
        if self.manifest:
            statuses.append(terminal.summarize(self.manifest, details))
            stages = ", ".join(self.stages_run) or "nothing, as all was up to date"
            published = f" The run is in MLflow, as {self.receipt['name']}." if self.receipt else ""
            terminal.out.print(f"  Ran: {stages}.{published}")
            for note in self.notes:
                terminal.out.print(f"  {note}")
        for error in self.errors:
            statuses.append(terminal.report_failure(error, self.robot))
        return terminal.worst(statuses)
