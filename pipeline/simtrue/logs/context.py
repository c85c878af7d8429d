"""The log that is being aligned, and the record of what was done to it."""

from __future__ import annotations

from dataclasses import dataclass, field

from simtrue.findings import Finding
from simtrue.model.source import Source
from simtrue.settings.schema import Align


@dataclass(frozen=True)
class LogContext:
    name: str
    label: str
    """The log's file, as an error names it."""
    source: Source
    settings: Align
    warnings: list[Finding] = field(default_factory=list)
    """What looks wrong, and was left as it is."""
    repairs: list[Finding] = field(default_factory=list)

    def report_repair(self, what_was_done: str, *channels: str) -> None:
        self.repairs.append(Finding("repaired", (self.name, *channels), f"In {self.name}, {what_was_done}."))

    def warn(self, code: str, message: str, *channels: str) -> None:
        self.warnings.append(Finding(code, (self.name, *channels), f"In {self.name}, {message}"))


def counted(number: int, noun: str) -> str:
    """'1 row', or '2 rows'."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
