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

_SHOWN_FINDINGS = 8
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


def summarize(manifest: Manifest) -> int:
    """Print what a fit comes to, and then its findings and estimates. Return its exit status."""
    _show_summary(manifest)
    out.print()
    _show_findings(_warnings_first(manifest))
    _show_estimates(manifest)
    _show_selection(manifest["evidence"]["selection"])
    return DONE if manifest.accepted else REJECTED


def show_caution(manifest: Manifest) -> None:
    """For a command that uses a fit: its warnings, if it was graded `caution`."""
    if manifest.grade == "caution":
        out.print(f"{manifest.robot}: the fit is graded CAUTION.", style="bold yellow")
        _show_findings(manifest.warnings)


def _show_summary(manifest: Manifest) -> None:
    headline, style = _HEADLINES[manifest.verdict["grade"]]
    out.print(f"{manifest.robot}: {headline}", style=style)
    for detail in summary.failures(manifest):
        out.print(_pastable(f"  Failed: {detail}"))
    for line in filter(None, [*summary.errors(manifest), summary.error_in_words(manifest), summary.coverage(manifest)]):
        out.print(f"  {line}")
    for step in summary.next_steps(manifest):
        out.print(f"  {step.why}:")
        out.print(textwrap.indent(step.paste, "    "), style=_TO_PASTE)
    out.print(f"  Report: results/{manifest.robot}/report.html")


def _show_estimates(manifest: Manifest) -> None:
    fitted = [name for name, entry in manifest.parameters.items() if entry["source"] == "estimated"]
    rows = []
    for row in summary.rows(manifest, fitted):
        nominal = wording.number(row.entry["nominal"])
        rows.append([f"  {row.label}", row.entry["unit"], nominal, row.value, row.interval, row.range])
    table(["  parameter", "unit", "nominal", "value", "95% interval", "range"], rows)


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
    for finding in findings[:_SHOWN_FINDINGS]:
        severity = finding["severity"]
        style = "yellow" if severity == "warning" else None
        out.print(_pastable(f"  [{severity}] {finding['code']}: {finding['message']}"), style=style)
    not_shown = len(findings) - _SHOWN_FINDINGS
    if not_shown > 0:
        out.print(f"  The report has {not_shown} more.")
