"""What the user sees while robots are worked on, and the exit status that sums them up."""

from __future__ import annotations

import sqlite3
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from simtrue import progress
from simtrue.errors import InputError, SimtrueError
from simtrue.manifest import Manifest
from simtrue_flows.environment import STATE

DONE, FAILED, BAD_INPUT, REJECTED, INTERRUPTED = 0, 1, 2, 3, 130
_SHOWN_FINDINGS = 8

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def each(robots: Iterable[str], work: Callable[[str], int]) -> int:
    """One robot's failure never stops another."""
    statuses = []
    for robot in robots:
        try:
            with showing_progress(robot):
                statuses.append(work(robot))
        except KeyboardInterrupt:
            return report_interrupt(robot)
        except Exception as error:
            statuses.append(report_failure(error, robot))
    return worst(statuses)


def worst(statuses: Iterable[int]) -> int:
    return min(statuses, key=[INTERRUPTED, FAILED, BAD_INPUT, REJECTED, DONE].index, default=DONE)


def report_interrupt(robot: str) -> int:
    sys.unraisablehook = lambda _: None  # libraries' objects that were caught half-built complain as they are freed
    best = Path(STATE, "checkpoints", robot, "best.json")
    kept = f" The best values so far are in {best}, and the next run resumes." if best.exists() else ""
    err.print(f"{robot}: interrupted.{kept}")
    return INTERRUPTED


def report_failure(error: BaseException, robot: str = "error") -> int:
    if isinstance(error, SimtrueError):
        err.print(f"{robot}: {error}", style="red")
    elif isinstance(
        cause := getattr(error, "orig", error), OSError | sqlite3.OperationalError
    ):  # DVC and MLflow use it
        err.print(f"{robot}: {cause}. Check the disk's free space and the folder's permissions.", style="red")
    else:
        err.print(f"{robot}: this is a fault in simtrue.\n" + "".join(traceback.format_exception(error)))
    return BAD_INPUT if isinstance(error, InputError) else FAILED


@contextmanager
def showing_progress(robot: str) -> Iterator[None]:
    """A status line on a terminal; elsewhere a line every few seconds."""
    if err.is_terminal:
        with (
            err.status(Text(robot)) as status,
            progress.listen(lambda message: status.update(Text(f"{robot}: {message}"))),
        ):
            yield
        return
    last = time.monotonic()

    def line(message: str) -> None:
        nonlocal last
        if time.monotonic() - last > 2:
            last = time.monotonic()
            err.print(f"{robot}: {message}")

    with progress.listen(line):
        yield


def table(header: list[str], rows: Iterable[list[str]]) -> None:
    grid = Table(*header, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*map(Text, row))
    Console(width=max(out.width, 160) if not out.is_terminal else None).print(grid)


def summarize(manifest: Manifest) -> int:
    def span(edges: list[float] | None, otherwise: str = "-") -> str:
        return f"{edges[0]:.4g} to {edges[1]:.4g}" if edges else otherwise

    out.print(
        f"{manifest.robot}: {'accepted' if manifest.accepted else 'REJECTED'}",
        style="bold green" if manifest.accepted else "bold red",
    )
    for check in manifest.verdict["checks"]:
        if not check["passed"] or check["name"] == "beats_nominal":
            out.print(f"  {'' if check['passed'] else 'Failed: '}{check['detail']}")
    fitted = {name: entry for name, entry in manifest.parameters.items() if entry["source"] == "estimated"}
    rows = [
        [f"  {name}", f"{e['nominal']:.4g}", f"{e['value']:.4g}", span(e["interval"], "undetermined"), span(e["range"])]
        for name, e in fitted.items()
    ]
    table(["  parameter", "nominal", "value", "95% interval", "range"], rows)
    for finding in manifest.findings[:_SHOWN_FINDINGS]:
        out.print(f"  {finding['code']}: {finding['message']}")
    if (more := len(manifest.findings) - _SHOWN_FINDINGS) > 0:
        out.print(f"  The report has {more} more.")
    out.print(f"  Report: results/{manifest.robot}/report.html")
    return DONE if manifest.accepted else REJECTED
