"""`simtrue import`: convert recordings to Parquet logs, and print the settings that would read them."""

from __future__ import annotations

import contextlib
from functools import partial
from pathlib import Path

import pyarrow as pa

from simtrue.errors import InputError, listed
from simtrue.logs.importing import Imported, Options, import_logs
from simtrue.logs.importing.recordings import unread_files
from simtrue.logs.read import LogFile, numbers_in
from simtrue.model.source import Source
from simtrue.settings import load_project
from simtrue_flows import terminal
from simtrue_flows.commands.guess import unitree
from simtrue_flows.commands.guess.columns import without_unfilled
from simtrue_flows.commands.guess.recordings import LOGS_READ
from simtrue_flows.commands.guess.settings import load_source
from simtrue_flows.commands.guess.signals import signals_section, signals_section_without_model
from simtrue_flows.commands.guess.text import quoted

_SHOWN_LOGS = 10
"""A data set may have hundreds of episodes, which would push its notes off the screen."""
_SHOWN_COLUMNS = 40
"""Enough to recognise how the columns are named."""


def import_(sources: list[Path], folder: Path, options: Options) -> None:
    with terminal.showing_progress("import"):
        logs = import_logs(sources, folder, options)
    _show_logs(logs, folder)
    _show_notes(logs)
    read = {source.path for log in logs for source in log.sources}
    if unread := listed(map(str, unread_files(sources, read, folder))):
        terminal.out.print(f"Not read, being links, without timed samples, or of an unknown kind: {unread}.")
    _show_settings(logs, folder)


def _show_logs(logs: list[Imported], folder: Path) -> None:
    for log in logs[:_SHOWN_LOGS]:
        terminal.out.print(f"{folder / log.name}.parquet: {log.rows:,} rows, {len(log.schema)} columns")
    if len(logs) > _SHOWN_LOGS:
        terminal.out.print(f"and {len(logs) - _SHOWN_LOGS} more logs")


def _show_notes(logs: list[Imported]) -> None:
    """Each once, though one source may have given many logs."""
    sources = [source for log in logs for source in log.sources]
    notes = [f"{source.path}: {note}" for source in sources for note in source.notes]
    for note in dict.fromkeys(notes):
        terminal.out.print(note)


def _show_settings(logs: list[Imported], folder: Path) -> None:
    say = terminal.out.print
    columns = list(dict.fromkeys(name for log in logs for name in log.schema.names))
    say(f"Columns: {listed(columns, _SHOWN_COLUMNS)}")
    say("For params.yaml:")
    say(f"    logs: {quoted(folder.as_posix())}")
    if any(pa.types.is_integer(log.schema.field("time").type) for log in logs):
        say("    time: {unit: ms}  # the times are integers: confirm the unit. `simtrue init` tells it from velocities")
    if unitree.is_among(columns):
        say("    # These are Unitree's messages. `simtrue init` maps their motors to your model's.")
        return
    if any(each.path.suffix.lower() == ".ulg" for log in logs for each in log.sources):
        say("    # These are PX4's topics, whose z axes point down. `simtrue init` maps them to a multirotor's model.")
        return
    source = _only_model()
    files = [LogFile(folder / f"{log.name}.parquet", log.name) for log in logs[:LOGS_READ]]
    columns = without_unfilled(columns, partial(numbers_in, files))
    signals = signals_section(source, columns).lines if source else signals_section_without_model(columns)
    say("\n".join(signals) or "    # no signals are needed")


def _only_model() -> Source | None:
    """In a project with one robot, the lines can name its real channels."""
    with contextlib.suppress(InputError):
        project = load_project(Path.cwd())
        if len(project.names) == 1:
            return load_source(project.root, project.robot(project.names[0]).model)
    return None
