"""`simtrue import` and `simtrue excite`: what they write, and what they tell the user."""

from __future__ import annotations

import contextlib
from pathlib import Path

import pyarrow as pa

from simtrue.errors import InputError, listed
from simtrue.excite import design, table
from simtrue.files import write_file
from simtrue.job import load_job
from simtrue.logs.importing import Imported, Options, import_logs
from simtrue.model.bundle import load_bundle
from simtrue.model.source import Source
from simtrue.settings import Project, load_project
from simtrue_flows import terminal
from simtrue_flows.commands import guess

_SHOWN_LOGS = 10


def import_sources(sources: list[Path], folder: Path, options: Options) -> None:
    say = terminal.out.print
    with terminal.showing_progress("import"):
        logs = import_logs(sources, folder, options)
    for log in logs[:_SHOWN_LOGS]:
        say(f"{folder / log.name}.parquet: {log.rows:,} rows, {len(log.schema)} columns")
    if len(logs) > _SHOWN_LOGS:
        say(f"and {len(logs) - _SHOWN_LOGS} more logs")
    for path, note in dict.fromkeys((s.path, note) for log in logs for s in log.sources for note in s.notes):
        say(f"{path}: {note}")
    columns = list(dict.fromkeys(name for log in logs for name in log.schema.names))
    say(f"Columns: {listed(columns, 40)}\nFor params.yaml:\n    logs: {guess.quoted(folder.as_posix())}")
    if _has_bare_integers(logs):
        say("    time: {unit: ms}  # the times are integers: confirm the unit, unless they count from 1970")
    source = _only_model()
    say(
        "\n".join(
            (guess.signals(source, columns) if source else guess.signals_without_model(columns))
            or ["    # no signals are needed"]
        )
    )


def _has_bare_integers(logs: list[Imported]) -> bool:
    return any(pa.types.is_integer(log.schema.field("time").type) for log in logs)


def _only_model() -> Source | None:
    """In a project with one robot, the lines can name its real channels."""
    with contextlib.suppress(InputError):
        project = load_project(Path.cwd())
        if len(project.names) == 1:
            return Source(load_bundle(project.root, project.robot(project.names[0]).model).spec().compile())
    return None


def excite(project: Project, robot: str, request: design.Request, to: Path | None) -> int:
    from simtrue.excite.plot import page

    kind = "playback" if request.playback else "optimized" if request.optimize else request.signal
    to, say = to or Path("excite", f"{robot}_{kind}.parquet"), terminal.out.print
    table.check_suffix(to)
    if request.playback and to.resolve() == request.playback.resolve():
        raise InputError(f"--to would overwrite {request.playback}. Choose another file.")
    made = design.design(load_job(project, robot, with_logs=False), request)
    rehearsal = made.rehearsal
    commands = {channel.name: column for channel, column in zip(rehearsal.commands, made.commands.T, strict=True)}
    table.write(to, {"time": rehearsal.time} | commands)
    write_file(to.with_suffix(".html"), page(made).encode())
    reached = ", ".join(f"{kind} {use.max():.0%}" for kind, use in made.motion.use.items() if use.any())
    say(
        f"{robot}: wrote {to}, {rehearsal.time[-1]:g} s at {request.rate:g} Hz, and the plot {to.with_suffix('.html')}."
    )
    say(f"  The {'identified' if rehearsal.manifest else 'nominal'} model comes this near to the limits: {reached}.")
    if unlimited := rehearsal.without_force_limit():
        say(f"  Not checked: the force of {listed(unlimited)}. Give a limit under excite.max_force.")
    if rehearsal.setup.plant.touching():
        say("  It collides with nothing.")
    else:
        say("  Not checked: collisions, since the model has no geoms that can touch.")
    say(
        "  Bring the robot to the first row's commands before you play it. "
        "The real robot may go further than the model."
    )
    if made.expected:
        also = ", together with what the manifest knows" * bool(rehearsal.manifest)
        say(f"  The 95% intervals to expect from white sensor noise alone, if all of it is fitted{also}:")
        rows = [
            [f"  {name}", f"{x:.4g}", f"± {width:.2g}", f"{share:.2%}"]
            for name, (x, width, share) in made.expected.items()
        ]
        terminal.table(["  parameter", "value", "interval", "relative"], rows)
    return terminal.DONE
