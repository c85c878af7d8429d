"""`simtrue compare`: which fits are meant, and their table in the terminal."""

from __future__ import annotations

import datetime
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from simtrue import manifest
from simtrue.errors import InputError
from simtrue.files import write_file
from simtrue.history import comparison
from simtrue.history.columns import Fit, by_design, columns, latest
from simtrue.history.table import Row, Table, table_of
from simtrue.job import load_job
from simtrue.settings import Project, load_project
from simtrue.stages import provenance
from simtrue_flows import terminal
from simtrue_flows.tracking import runs, store

_COLUMNS_PER_TABLE = 4
"""Each cell holds a value and its interval, so more would not fit across a terminal."""
_MARK = "* "


def compare(names: list[str], last: int, pattern: str, to: Path) -> None:
    """One robot shows its runs, and several their current fits. A result that was never published counts too."""
    project = load_project(Path.cwd())
    if to.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--to {to} must end in .html.")
    if to.exists() and not comparison.is_page(to):
        raise InputError(f"{to} exists, and is no comparison that simtrue wrote. Move it, or give another --to.")
    skipped: list[str] = []
    histories = _histories(project, names, last, skipped)
    shown = columns(histories[0] if len(histories) == 1 else [latest(history) for history in histories if history])
    table = table_of(shown, comparison.names(shown, pattern))
    _show(table)
    every_fit = [fit for history in histories for fit in history]
    write_file(to, comparison.page(table, every_fit, skipped).encode())
    for warning in skipped:
        terminal.out.print(warning, style="yellow")
    terminal.out.print(f"The plots are in {to}.")


def _histories(project: Project, names: list[str], last: int, skipped: list[str]) -> list[list[Fit]]:
    """One for each name, or else for each robot. A robot that was not asked for by name may have no fit."""
    wanted = list(dict.fromkeys(names)) or project.names
    with store.connected(project.root) as client:
        histories = {name: _history(client, project, name, last, skipped) for name in wanted}
    without_fit = [name for name, history in histories.items() if not history]
    if skipped and without_fit == wanted:
        raise InputError(" ".join([*skipped, "No other fit is left to show."]))
    if without_fit and not skipped and (names or without_fit == wanted):
        raise InputError(f"There is no fit of {without_fit[0]} yet. Run `simtrue run {without_fit[0]}`.")
    return list(histories.values())


def _history(client: MlflowClient, project: Project, name: str, last: int, skipped: list[str]) -> list[Fit]:
    """A robot's fits, the oldest first; or the one run of that name."""
    published = runs.fits_of_robot(client, name, last)
    if not published and name not in project.names:
        published = [runs.fit_named(client, name)]
    fits = [fit for run in reversed(published) if (fit := _published_fit(client, run, skipped))]
    if name not in project.names:
        return fits

    local = _local_fit(project, name)
    if local and _fingerprint(local) not in map(_fingerprint, fits):
        fits.append(local)
    candidates = [_fingerprint_of_inputs(project, name), _fingerprint(local) if local else None]
    known = set(map(_fingerprint, fits))
    current = next((each for each in candidates if each in known), None)
    return sorted((replace(fit, is_current=_fingerprint(fit) == current) for fit in fits), key=lambda fit: fit.time)


def _published_fit(client: MlflowClient, run: Run, skipped: list[str]) -> Fit | None:
    name = run.info.run_name
    if runs.has_artifact(client, run.info.run_id, "manifest.json"):
        with suppress(InputError):
            return Fit(name, _iso_time(run.info.start_time / 1000), runs.manifest_of(client, run.info.run_id))
    skipped.append(f"The run {name} is skipped: its manifest.json is missing from MLflow's artifacts, or unreadable.")
    return None


def _local_fit(project: Project, name: str) -> Fit | None:
    file = project.root / "results" / name / "manifest.json"
    return Fit(f"{name} (local)", _iso_time(file.stat().st_mtime), manifest.load(file)) if file.exists() else None


def _fingerprint(fit: Fit) -> str:
    return str(fit.manifest["provenance"]["fingerprint"])


def _fingerprint_of_inputs(project: Project, name: str) -> str | None:
    """None if they are not all here, as in a fresh clone."""
    try:
        return provenance.fingerprint(load_job(project, name))
    except InputError:
        return None


def _iso_time(epoch_seconds: float) -> str:
    utc = datetime.datetime.fromtimestamp(epoch_seconds, datetime.UTC)
    return utc.replace(tzinfo=None).isoformat(timespec="milliseconds")


def _show(table: Table) -> None:
    _show_rows(table, table.heading)
    if len(by_design(table.columns)) < max(len(table.columns), 2):
        _show_rows(table, table.rows)
    terminal.out.print(table.headline, style="bold")
    for name, change in table.changes.items():
        terminal.out.print(f"{_MARK}{name} {change}")
    for caveat in table.caveats:
        terminal.out.print(caveat, style="yellow")


def _show_rows(table: Table, shown: list[Row]) -> None:
    for start in range(0, len(table.columns), _COLUMNS_PER_TABLE):
        own = range(start, min(start + _COLUMNS_PER_TABLE, len(table.columns)))
        rows = [[row.label, row.unit, *(_MARK * (k in row.marked) + row.cells[k] for k in own)] for row in shown]
        terminal.table(["", "", *(table.columns[k].title for k in own)], [row for row in rows if any(row[2:])])
        terminal.out.print()
