"""`simtrue excite`: write commands to play on the robot, and say what was checked."""

from __future__ import annotations

from pathlib import Path

from simtrue.errors import InputError, listed
from simtrue.excite import table
from simtrue.excite.design import Design, Request, design
from simtrue.excite.plot import page
from simtrue.files import write_file
from simtrue.job import load_job
from simtrue.settings import Project, load_project
from simtrue_flows import terminal


def excite(robot: str, request: Request, to: Path | None) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(project.select([robot]), lambda robot: _excite_robot(project, robot, request, to))


def _excite_robot(project: Project, robot: str, request: Request, to: Path | None) -> int:
    file = to or Path("excite", f"{robot}_{_kind(request)}.parquet")
    table.check_suffix(file)
    if request.playback and file.resolve() == request.playback.resolve():
        raise InputError(f"--to would overwrite {request.playback}. Choose another file.")
    excitation = design(load_job(project, robot, with_logs=False), request)

    plot = file.with_suffix(".html")
    _write_commands(file, excitation)
    write_file(plot, page(excitation).encode())
    duration = excitation.rehearsal.time[-1]
    terminal.out.print(f"{robot}: wrote {file}, {duration:g} s at {request.rate:g} Hz, and the plot {plot}.")
    _show_safety(excitation)
    if excitation.expected:
        _show_expected_intervals(excitation)
    return terminal.DONE


def _kind(request: Request) -> str:
    if request.playback:
        return "playback"
    return "optimized" if request.optimize else request.signal


def _write_commands(file: Path, excitation: Design) -> None:
    columns = {"time": excitation.rehearsal.time}
    for channel, commands in zip(excitation.rehearsal.commands, excitation.commands.T, strict=True):
        columns[channel.name] = commands
    table.write(file, columns)


def _show_safety(excitation: Design) -> None:
    say = terminal.out.print
    rehearsal = excitation.rehearsal
    model = "identified" if rehearsal.manifest else "nominal"
    peaks = [f"{limit} {share.max():.0%}" for limit, share in excitation.motion.use.items() if share.any()]
    say(f"  The {model} model comes this near to the limits: {', '.join(peaks)}.")
    if unlimited := rehearsal.without_force_limit():
        say(f"  Not checked: the force of {listed(unlimited)}. Give a limit under excite.max_force.")
    if rehearsal.experiment.plant.contact_pairs:
        say("  It collides with nothing.")
    else:
        say("  Not checked: collisions, since the model has no geoms that can touch.")
    say(
        "  Bring the robot to the first row's commands before you play it. "
        "The real robot may go further than the model."
    )


def _show_expected_intervals(excitation: Design) -> None:
    with_prior = ", together with what the manifest knows" if excitation.rehearsal.manifest else ""
    terminal.out.print(
        f"  The 95% intervals to expect from white sensor noise alone, if all of it is fitted{with_prior}:"
    )
    rows = []
    for name, (value, half_width, relative) in excitation.expected.items():
        rows.append([f"  {name}", f"{value:.4g}", f"± {half_width:.2g}", f"{relative:.2%}"])
    terminal.table(["  parameter", "value", "interval", "relative"], rows)
