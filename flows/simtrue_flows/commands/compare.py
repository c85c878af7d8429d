"""`simtrue compare`: which fits are meant, and their table in the terminal."""

from __future__ import annotations

import datetime
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from simtrue import manifest
from simtrue.errors import InputError
from simtrue.files import write_file
from simtrue.history import comparison
from simtrue.history.comparison import Fit
from simtrue.settings import Project
from simtrue_flows import terminal
from simtrue_flows.tracking import runs
from simtrue_flows.tracking import store as tracking

_COLUMNS_AT_ONCE = 5


def compare(project: Project, names: list[str], last: int, pattern: str, to: Path) -> None:
    """One robot shows its runs, and several their latest. A result that was never published counts too."""
    if to.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--to {to} must end in .html.")
    wanted = list(dict.fromkeys(names)) or project.names
    with tracking.connected(project.root) as client:
        history = [_fits(client, project, name, last) for name in wanted]
    if absent := [name for name, own in zip(wanted, history, strict=True) if not own and (names or not any(history))]:
        raise InputError(f"There is no fit of {absent[0]} yet. Run `simtrue run {absent[0]}`.")
    shown = comparison.columns(history[0] if len(history) == 1 else [own[-1] for own in history if own])
    parameters = comparison.names(shown, pattern)
    for first in range(0, len(shown), _COLUMNS_AT_ONCE):
        part = shown[first : first + _COLUMNS_AT_ONCE]
        rows = [
            ["verdict", *(column.verdict for column in part)],
            ["held-out error", *("-" if column.nrmse is None else f"{column.nrmse:.2%}" for column in part)],
            *([name, *(comparison.cell(column.entries.get(name)) for column in part)] for name in parameters),
        ]
        terminal.table(["", *(column.label for column in part)], [row for row in rows if any(row[1:])])
        terminal.out.print()
    write_file(to, comparison.page(shown, [fit for own in history for fit in own], parameters).encode())
    terminal.out.print(f"The plots are in {to}.")


def _fits(client: MlflowClient, project: Project, name: str, last: int) -> list[Fit]:
    """The oldest first."""
    found = runs.of_robot(client, name, last)
    if not found and name not in project.names:
        found = [runs.named(client, name)]
    fits = [_published(client, run) for run in reversed(found)]
    if name in project.names and (file := project.root / "results" / name / "manifest.json").exists():
        local = manifest.load(file)
        if all(fit.manifest["provenance"]["fingerprint"] != local["provenance"]["fingerprint"] for fit in fits):
            fits.append(Fit(f"{name} (local)", _iso(file.stat().st_mtime), local))
    return sorted(fits, key=lambda fit: fit.time)


def _published(client: MlflowClient, run: Run) -> Fit:
    return Fit(run.info.run_name, _iso(run.info.start_time / 1000), runs.manifest_of(client, run.info.run_id))


def _iso(seconds: float) -> str:
    return (
        datetime.datetime.fromtimestamp(seconds, datetime.UTC).replace(tzinfo=None).isoformat(timespec="milliseconds")
    )
