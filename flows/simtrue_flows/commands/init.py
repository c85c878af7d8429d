"""`simtrue init`: make a folder a project."""

from __future__ import annotations

import os
from pathlib import Path

from simtrue.errors import InputError, listed
from simtrue.files import write_file
from simtrue.settings import FILE, load_project
from simtrue_flows import terminal
from simtrue_flows.commands.guess import guess_settings
from simtrue_flows.versioning import workspace

_IGNORED = ("/results/*/work/", "/.simtrue/")


def initialize(root: Path, model: Path | None, logs: Path | None) -> None:
    root, say = root.resolve(), terminal.out.print
    if (root / FILE).exists():
        say(f"Kept {FILE}." + " It names the model and the logs, so the options were not used." * bool(model or logs))
    else:
        places = [Path(os.path.relpath(path, root)).as_posix() for path in (model or _model(root), logs or _logs(root))]
        write_file(root / FILE, guess_settings(root, *places).encode())
        say(
            f"Wrote {FILE}, guessed from {places[0]} and the columns of {places[1]}. Read it: "
            "its comments say what to confirm."
        )
    project = load_project(root)
    every = sorted({project.robot(name).logs for name in project.names})
    workspace.set_up(root)
    _ignore_private_files(root)
    for path in every:
        if workspace.track(root, path):
            say(f"DVC tracks {path}.")
        else:
            say(
                f"DVC does not store {path}, which is missing, outside the project, or in git. "
                "Changes to it still cause a refit."
            )
    workspace.note_new_pointers(root)
    say("Next: `simtrue check`, then `simtrue fit` to iterate, or `simtrue run` to record and publish.")


def _visible(root: Path, *patterns: str) -> list[Path]:
    found = (path for pattern in patterns for depth in ("", "*/", "*/*/") for path in root.glob(depth + pattern))
    return sorted(
        p for p in found if not any(part.startswith(".") or part == "results" for part in p.relative_to(root).parts)
    )


def _model(root: Path) -> Path:
    found = [
        p for p in _visible(root, "*.xml", "*.urdf") if b"<mujoco" in (text := p.read_bytes()) or b"<robot" in text
    ]
    top = [path for path in found if len(path.parts) == min(len(other.parts) for other in found)]
    if len(top) != 1:
        seen = listed(str(path.relative_to(root)) for path in top) or "none"
        raise InputError(f"Say which file is the model, with --model FILE. Found here: {seen}.")
    return top[0]


def _logs(root: Path) -> Path:
    files = _visible(root, "*.parquet")
    folder = Path(os.path.commonpath([file.parent for file in files])) if files else root
    if folder == root and len(files) != 1:
        raise InputError("Say where the Parquet logs are, with --logs PATH: one file, or a folder of their own.")
    return files[0] if folder == root else folder


def _ignore_private_files(root: Path) -> None:
    path = root / ".gitignore"
    old = path.read_bytes() if path.exists() else b""
    if new := [line.encode() + b"\n" for line in _IGNORED if line.encode() not in old.splitlines()]:
        write_file(path, old + b"\n" * (not old.endswith(b"\n") and bool(old)) + b"".join(new))
