"""`simtrue init`: make a folder a project."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from simtrue.errors import Contradicted, InDegrees, InputError, listed
from simtrue.files import write_file
from simtrue.settings import FILE, load_project
from simtrue_flows import terminal
from simtrue_flows.commands.guess import lerobot
from simtrue_flows.commands.guess.section import Undecided
from simtrue_flows.commands.guess.settings import guess_settings
from simtrue_flows.commands.guess.speed_loops import speed_loops_section
from simtrue_flows.commands.guess.trial import try_signals
from simtrue_flows.versioning import params, workspace

_IGNORED = (b"/results/*/work/", b"/results/*/evaluation.html", b"/results/*/validation.html", b"/.simtrue/")
_SEARCHED_FOLDERS = ("", "*/", "*/*/")
"""The project's folder and two levels below it, so that a large tree is not walked whole."""


def init(model: Path | None, logs: Path | None, calibration: Path | None = None) -> None:
    root = Path.cwd().resolve()
    objection = None
    if not os.path.lexists(root / FILE):
        objection = _write_settings(root, model or _find_model(root), logs or _find_logs(root), calibration)
    else:
        unused = (
            " It names the model and the logs, so the options were not used." if model or logs or calibration else ""
        )
        terminal.out.print(f"Kept {FILE}.{unused}")
    project = load_project(root)
    log_paths = sorted({project.robot(name).logs for name in project.names})
    params.make_readable_for_dvc(root)
    workspace.set_up(root)
    _ignore_private_files(root)
    _show_tracked(log_paths, workspace.track(root, *log_paths))
    workspace.note_new_pointers(root)
    if isinstance(objection, Contradicted):
        raise InputError(f"The logs contradict what was guessed. {objection} Then run `simtrue check`.")
    if objection:
        terminal.out.print(f"The guess could not be tried on the logs yet. {objection}")
    terminal.out.print("Next: `simtrue check`, then `simtrue fit` to iterate, or `simtrue run` to record and publish.")


def _write_settings(root: Path, model: Path, logs: Path, calibration: Path | None) -> InputError | None:
    """Return what the logs have against the guess."""
    model_path = Path(os.path.relpath(model, root)).as_posix()
    logs_path = Path(os.path.relpath(logs, root)).as_posix()
    calibration = calibration or _find_calibration(root)
    ticks = lerobot.read_calibration(calibration) if calibration else None
    guess = partial(guess_settings, root, model_path, logs_path, ticks)
    try:
        objection = _write_and_try(root, in_radians := guess())
        if isinstance(objection, InDegrees) and _write_and_try(root, guess(in_degrees=True)) is None:
            objection = None
            terminal.out.print(
                "The angles are too large for radians, so they are read as degrees. "
                f"If they are ticks or percentages, correct their unit in {FILE} before you fit."
            )
        elif isinstance(objection, InDegrees):
            write_file(root / FILE, in_radians.encode())
    except Undecided as undecided:
        write_file(root / FILE, undecided.draft.encode())
        raise InputError(f"{FILE} is written, but not complete. {undecided} Then run `simtrue init` again.") from None
    terminal.out.print(
        f"Wrote {FILE}, guessed from {model_path} and the columns of {logs_path}. Read it: "
        "its comments say what to confirm."
    )
    return objection


def _write_and_try(root: Path, text: str) -> InputError | None:
    write_file(root / FILE, text.encode())
    with suppress(InputError):  # the trial will say what is wrong
        if lines := speed_loops_section(load_project(root)):
            write_file(root / FILE, (text + "\n".join(lines) + "\n").encode())
    try:
        try_signals(load_project(root))
    except InputError as objection:
        return objection
    return None


def _show_tracked(log_paths: list[str], tracked: list[str]) -> None:
    if tracked:
        terminal.out.print(f"DVC tracks {listed(tracked)}.")
    for logs in (logs for logs in log_paths if logs not in tracked):
        terminal.out.print(
            f"DVC does not store {logs}, which is missing, outside the project, or in git. "
            "Changes to it still cause a refit."
        )


def _find_model(root: Path) -> Path:
    """The one nearest the top. Those further down are taken for its parts."""
    models = [path for path in _users_files(root, "*.xml", "*.urdf") if _is_model(path)]
    least_depth = min((len(path.parts) for path in models), default=0)
    topmost = [path for path in models if len(path.parts) == least_depth]
    if len(topmost) != 1:
        seen = listed(str(path.relative_to(root)) for path in topmost) or "none"
        raise InputError(f"Say which file is the model, with --model FILE. Found here: {seen}.")
    return topmost[0]


def _find_calibration(root: Path) -> Path | None:
    """A LeRobot arm's, if there is just one. A leader's and a follower's look alike."""
    found = [path for path in _users_files(root, "*.json") if lerobot.is_calibration(path)]
    return found[0] if len(found) == 1 else None


def _is_model(path: Path) -> bool:
    content = path.read_bytes()
    return b"<mujoco" in content or b"<robot" in content


def _find_logs(root: Path) -> Path:
    """The folder that holds all Parquet files, or the only such file."""
    files = _users_files(root, "*.parquet")
    folder = Path(os.path.commonpath([file.parent for file in files])) if files else root
    if folder != root:
        return folder
    if len(files) != 1:
        raise InputError("Say where the Parquet logs are, with --logs PATH: one file, or a folder of their own.")
    return files[0]


def _users_files(root: Path, *patterns: str) -> list[Path]:
    """Those that are neither hidden nor results."""
    files = []
    for pattern in patterns:
        for folder in _SEARCHED_FOLDERS:
            files += [path for path in root.glob(folder + pattern) if not _is_private(path.relative_to(root))]
    return sorted(files)


def _is_private(path: Path) -> bool:
    return any(part.startswith(".") or part == "results" for part in path.parts)


def _ignore_private_files(root: Path) -> None:
    path = root / ".gitignore"
    content = path.read_bytes() if path.exists() else b""
    missing = [line for line in _IGNORED if line not in content.splitlines()]
    if not missing:
        return
    with path.open("ab") as file:  # so that a link stays one, and the file keeps its mode
        if content and not content.endswith(b"\n"):
            file.write(b"\n")
        file.write(b"\n".join(missing) + b"\n")
