"""`simtrue compare`: which fits are meant, and their table in the terminal."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from simtrue import manifest
from simtrue.errors import InputError
from simtrue.files import write_file
from simtrue.history import comparison
from simtrue.history.comparison import Column, Fit
from simtrue.settings import Project, load_project
from simtrue_flows import terminal
from simtrue_flows.tracking import runs, store

_COLUMNS_PER_TABLE = 5
"""Each cell holds a value and its interval, so more would not fit across a terminal."""


def compare(names: list[str], last: int, pattern: str, to: Path) -> None:
    """One robot shows its runs, and several their latest. A result that was never published counts too."""
    project = load_project(Path.cwd())
    if to.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--to {to} must end in .html.")
    histories = _histories(project, names, last)
    latest_fits = [history[-1] for history in histories if history]
    columns = comparison.columns(histories[0] if len(histories) == 1 else latest_fits)
    parameters = comparison.names(columns, pattern)
    for start in range(0, len(columns), _COLUMNS_PER_TABLE):
        _show_table(columns[start : start + _COLUMNS_PER_TABLE], parameters)
    every_fit = [fit for history in histories for fit in history]
    write_file(to, comparison.page(columns, every_fit, parameters).encode())
    terminal.out.print(f"The plots are in {to}.")


def _histories(project: Project, names: list[str], last: int) -> list[list[Fit]]:
    """One for each name, or else for each robot. A robot that was not asked for by name may have no fit."""
    wanted = list(dict.fromkeys(names)) or project.names
    with store.connected(project.root) as client:
        histories = {name: _history(client, project, name, last) for name in wanted}
    without_fit = [name for name, history in histories.items() if not history]
    if without_fit and (names or without_fit == wanted):
        raise InputError(f"There is no fit of {without_fit[0]} yet. Run `simtrue run {without_fit[0]}`.")
    return list(histories.values())


def _history(client: MlflowClient, project: Project, name: str, last: int) -> list[Fit]:
    """A robot's fits, the oldest first; or the one run of that name."""
    published = runs.fits_of_robot(client, name, last)
    if not published and name not in project.names:
        published = [runs.fit_named(client, name)]
    fits = [_published_fit(client, run) for run in reversed(published)]
    local = _local_fit(project, name)
    if local and _fingerprint(local) not in [_fingerprint(fit) for fit in fits]:
        fits.append(local)
    return sorted(fits, key=lambda fit: fit.time)


def _published_fit(client: MlflowClient, run: Run) -> Fit:
    started = _iso_time(run.info.start_time / 1000)
    return Fit(run.info.run_name, started, runs.manifest_of(client, run.info.run_id))


def _local_fit(project: Project, name: str) -> Fit | None:
    file = project.root / "results" / name / "manifest.json"
    if name not in project.names or not file.exists():
        return None
    return Fit(f"{name} (local)", _iso_time(file.stat().st_mtime), manifest.load(file))


def _fingerprint(fit: Fit) -> str:
    return str(fit.manifest["provenance"]["fingerprint"])


def _iso_time(epoch_seconds: float) -> str:
    utc = datetime.datetime.fromtimestamp(epoch_seconds, datetime.UTC)
    return utc.replace(tzinfo=None).isoformat(timespec="milliseconds")


def _show_table(columns: Sequence[Column], parameters: list[str]) -> None:
    labels = [column.label for column in columns]
    verdicts = [column.verdict for column in columns]
    grades = [column.grade or "-" for column in columns]
    errors = ["-" if column.nrmse is None else f"{column.nrmse:.2%}" for column in columns]
    rows = [["verdict", *verdicts], ["grade", *grades], ["held-out error", *errors]]
    for name in parameters:
        cells = [comparison.cell(column.entries.get(name)) for column in columns]
        if any(cells):
            rows.append([name, *cells])
    terminal.table(["", *labels], rows)
    terminal.out.print()
