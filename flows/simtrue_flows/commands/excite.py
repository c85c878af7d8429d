"""`simtrue excite`: write commands to play on the robot, and say what was checked."""

from __future__ import annotations

from pathlib import Path

from simtrue import manifest
from simtrue.errors import InputError, listed
from simtrue.excite import output, robots
from simtrue.excite.design import Design, Request, described_contacts, design
from simtrue.job import Job, load_job
from simtrue.settings import Project, load_project
from simtrue_flows import terminal
from simtrue_flows.versioning import freshness


def excite(robot: str, request: Request, to: Path | None) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(project.select([robot]), lambda robot: _excite_robot(project, robot, request, to))


def _excite_robot(project: Project, robot: str, request: Request, to: Path | None) -> int:
    file = to or Path("excite", f"{robot}_{_kind(request)}.parquet")
    if request.playback and file.resolve() == request.playback.resolve():
        raise InputError(f"--to would overwrite {request.playback}. Choose another file.")
    output.check_replaceable(file)
    job = load_job(project, robot, with_logs=False)
    excitation = design(job, request, _current_fit(project, job))

    plot = output.write(file, excitation)
    duration = excitation.rehearsal.time[-1]
    terminal.out.print(f"{robot}: wrote {file}, {duration:g} s at {request.rate:g} Hz, and the plot {plot}.")
    _show_safety(excitation)
    if excitation.expected:
        _show_expected_intervals(excitation)
    return terminal.DONE


def _current_fit(project: Project, job: Job) -> manifest.Manifest | None:
    """None unless a fit was accepted. A stale one is not just passed over: it may show how wrong a guess would be."""
    if not (job.results / "manifest.json").exists():
        return None
    fit = manifest.load(job.results)
    if not fit.accepted:
        return None
    found = freshness.review(project, job.name)
    if found.changes:
        raise InputError(
            f"{found.message} No signal is sized by them until then. "
            f"If the logs are not of this robot, move results/{job.name} away to design from the model alone."
        )
    found.show()
    return fit


def _kind(request: Request) -> str:
    if request.playback:
        return "playback"
    return "optimized" if request.optimize else request.signal


def _show_safety(excitation: Design) -> None:
    say = terminal.out.print
    rehearsal = excitation.rehearsal
    motion = excitation.motion
    spread = "the fit's ranges" if rehearsal.manifest else "a broad guess around the model"
    peaks = [f"{limit} {share.max():.0%}" for limit, share in motion.use.items() if share.any()]
    say(f"  Of {1 + robots.VARIANTS} robots over {spread}, the nearest to each limit reaches: {', '.join(peaks)}.")
    if unlimited := rehearsal.without_force_limit():
        say(f"  Not checked: the force of {listed(unlimited)}. Give a limit under excite.max_force.")
    if len(rehearsal.resting_pairs):
        say(f"  It presses {described_contacts(rehearsal, motion, rehearsal.resting_pairs)}, and touches nothing else.")
    elif rehearsal.contacts.names:
        say("  It collides with nothing.")
    else:
        say("  Not checked: collisions, since the model has no geoms that can touch.")
    if not rehearsal.manifest and (still := excitation.hardly_moved()):
        say(
            f"  On the model itself, {listed(still)} would hardly move. For a larger signal, narrow the guess under "
            "'parameters', such as with a lower bound on frictionloss, or allow more under 'excite'."
        )
    say("  Bring the robot to the centre pose before you play it.")


def _show_expected_intervals(excitation: Design) -> None:
    with_prior = ", together with what the manifest knows" if excitation.rehearsal.manifest else ""
    terminal.out.print(
        f"  The 95% intervals to expect from white sensor noise alone, if all of it is fitted{with_prior}:"
    )
    rows = []
    for name, (value, half_width, relative) in excitation.expected.items():
        rows.append([f"  {name}", f"{value:.4g}", f"± {half_width:.2g}", f"{relative:.2%}"])
    terminal.table(["  parameter", "value", "interval", "relative"], rows)
