"""What the user sees while robots are worked on, and the exit status that sums them up."""

from __future__ import annotations

import sqlite3
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from simtrue import wording
from simtrue.errors import InputError, SimtrueError, listed
from simtrue.manifest import Manifest
from simtrue.report import summary
from simtrue_flows import progress_bar
from simtrue_flows.addresses import redacted
from simtrue_flows.environment import STATE

DONE = 0
FAILED = 1
BAD_INPUT = 2
REJECTED = 3
INTERRUPTED = 130
_WORST_FIRST = (INTERRUPTED, FAILED, BAD_INPUT, REJECTED, DONE)

_SHOWN_FAILURES = 2
_SHOWN_WARNINGS = 8
_SHOWN_MEMBERS = 12
"""More would push the verdict off the screen. The report has them all."""
_HEADLINES = {
    "good": ("accepted, graded good", "bold green"),
    "caution": ("accepted, graded CAUTION: read the warnings before you train on it", "bold yellow"),
    "rejected": ("REJECTED", "bold red"),
}
"""By grade, the words and their style."""
_TO_PASTE = "cyan"
_PIPED_WIDTH = 160
"""Columns for a table in a file or a pipe. Rich would assume 80, and cut long names."""

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def for_each_robot(robots: Iterable[str], work: Callable[[str], int]) -> int:
    """Return the worst exit status. One robot's failure never stops another."""
    statuses = []
    for robot in robots:
        try:
            with showing_progress(robot):
                statuses.append(work(robot))
        except KeyboardInterrupt:
            return _report_interrupt(robot)
        except Exception as error:
            statuses.append(report_failure(error, robot))
    return worst(statuses)


def worst(statuses: Iterable[int]) -> int:
    return min(statuses, key=_WORST_FIRST.index, default=DONE)


def _report_interrupt(robot: str) -> int:
    sys.unraisablehook = lambda _: None  # libraries' objects that were caught half-built complain as they are freed
    checkpoint = Path(STATE, "checkpoints", robot, "best.json")
    message = f"{robot}: interrupted."
    if checkpoint.exists():
        message += f" The best values so far are in {checkpoint}, and the next run resumes."
    err.print(message)
    return INTERRUPTED


def report_failure(error: BaseException, subject: str = "error") -> int:
    """Print the error, with a traceback only if it is a fault in simtrue. Return its exit status."""
    cause = getattr(error, "orig", error)  # DVC and MLflow use SQLite, and SQLAlchemy wraps its errors
    mujoco_lacks_memory = "could not allocate memory" in str(cause).lower()  # it has no type of error for that
    if isinstance(error, SimtrueError):
        err.print(f"{subject}: {error}", style="red")
    elif isinstance(cause, MemoryError) or mujoco_lacks_memory:
        cure = "Close other programs, or use fewer logs, signals or --threads."
        err.print(f"{subject}: this machine ran out of memory. {cure} Earlier results are kept.", style="red")
    elif isinstance(cause, OSError | sqlite3.OperationalError):
        cure = "Check the disk's free space and the folder's permissions."
        err.print(f"{subject}: {redacted(str(cause))}. {cure}", style="red")
    else:
        err.print(f"{subject}: this is a fault in simtrue.\n" + redacted("".join(traceback.format_exception(error))))
    return BAD_INPUT if isinstance(error, InputError) else FAILED


def showing_progress(subject: str) -> AbstractContextManager[None]:
    return progress_bar.showing(err, subject)


def table(header: list[str], rows: Iterable[list[str]]) -> None:
    grid = Table(*header, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*map(Text, row))
    width = None if out.is_terminal else max(out.width, _PIPED_WIDTH)
    Console(width=width).print(grid)


def summarize(manifest: Manifest, details: bool) -> int:
    """Print what a fit comes to, on one screen. Return its exit status."""
    headline, style = _HEADLINES[manifest.verdict["grade"]]
    out.print(f"{manifest.robot}: {headline}", style=style)
    failures = summary.failures(manifest)
    for detail in failures if details else failures[:_SHOWN_FAILURES]:
        out.print(_pastable(f"  Failed: {detail}"))
    for line in summary.figures(manifest):
        out.print(f"  {line}")
    findings = _warnings_first(manifest) if details else manifest.warnings[:1]
    _show_findings(findings)
    steps = summary.next_steps(manifest)
    for step in steps if details else steps[:1]:
        out.print(f"  {step.why}:")
        out.print(f"    {step.paste}", style=_TO_PASTE)
    if details:
        _show_estimates(manifest)
        _show_selection(manifest["evidence"]["selection"])
    out.print(f"  Report: results/{manifest.robot}/report.html" + ("" if details else _what_else(manifest)))
    return DONE if manifest.accepted else REJECTED


def _what_else(manifest: Manifest) -> str:
    failures, warnings = len(summary.failures(manifest)) - _SHOWN_FAILURES, len(manifest.warnings) - 1
    notes = len(manifest.findings) - len(manifest.warnings)
    counts = {"more failed check": failures, "more warning": warnings, "note": notes}
    others = ", ".join(wording.counted(count, noun) for noun, count in counts.items() if count > 0)
    return f"\n  It also has {others}{' and ' * bool(others)}the values. To print those here, add --details."


def show_caution(manifest: Manifest) -> None:
    """For a command that uses a fit: its warnings, if it was graded `caution`."""
    if manifest.grade == "caution":
        out.print(f"{manifest.robot}: the fit is graded CAUTION.", style="bold yellow")
        _show_findings(manifest.warnings[:_SHOWN_WARNINGS])
        if (not_shown := len(manifest.warnings) - _SHOWN_WARNINGS) > 0:
            out.print(f"  The report has {not_shown} more.")


def _show_estimates(manifest: Manifest) -> None:
    fitted = [name for name, entry in manifest.parameters.items() if entry["source"] == "estimated"]
    rows = summary.rows(manifest, fitted)
    cells = [
        [f"  {row.label}", row.entry["unit"], wording.number(row.entry["nominal"]), row.value, row.interval, row.range]
        for row in rows
    ]
    table(["  parameter", "unit", "nominal", "value", "95% interval", "range"], cells)
    for row in (row for row in rows if len(row.names) > 1):
        out.print(f"  {row.label} is that of {listed(row.elements, _SHOWN_MEMBERS)}.")


def _pastable(message: str) -> Text:
    """What stands in backticks gets a colour in their place."""
    text = Text()
    for index, part in enumerate(message.split("`")):
        is_in_backticks = index % 2 == 1
        text.append(part, _TO_PASTE if is_in_backticks else None)
    return text


def _show_selection(selection: dict[str, Any] | None) -> None:
    if selection is None:
        return
    chosen = [term for term in selection["terms"] if term["kept"] and term["share"] is not None]
    out.print("  Beside the basic terms, auto chose" + (":" if chosen else " nothing."))
    if chosen:
        rows = [[f"  {term['family']}", listed(term["elements"], 3), f"{term['share']:.0%}"] for term in chosen]
        table(["  term", "on", "of the squared error without it, it removes"], rows)
    out.print("  To repeat this choice, write in place of auto and parameters:")
    out.print(textwrap.indent(selection["settings"], "    "), end="")


def _warnings_first(manifest: Manifest) -> list[dict[str, Any]]:
    """Otherwise in the manifest's order, which has the likeliest cause first."""
    return sorted(manifest.findings, key=lambda finding: finding["severity"] != "warning")


def _show_findings(findings: list[dict[str, Any]]) -> None:
    for finding in findings:
        severity = finding["severity"]
        style = "yellow" if severity == "warning" else None
        out.print(_pastable(f"  [{severity}] {finding['code']}: {finding['message']}"), style=style)
