"""`simtrue export`: the model and a module for one trainer, neither of which needs simtrue.

To add a trainer, write a function that returns a `Module`, and list it in `TARGETS`.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from simtrue.errors import InputError, suggest
from simtrue.files import write_file
from simtrue.model.bundle import MODEL_FILE, load_bundle
from simtrue.trainers import Dynamics
from simtrue.trainers.export import isaaclab, mjlab, playground, standalone
from simtrue.trainers.export.module import HEADER, Module

MODULE = "randomization.py"
TARGETS: dict[str, Callable[[Dynamics], Module]] = {
    "standalone": standalone.module,
    "playground": playground.module,
    "mjlab": mjlab.module,
    "isaaclab": isaaclab.module,
}


def export(dynamics: Dynamics, target: str, folder: Path) -> list[str]:
    """Return what the target cannot express. Only an earlier export is ever replaced."""
    if target not in TARGETS:
        raise InputError(f"--for: there is no target '{target}'. {suggest(target, TARGETS)}")
    is_in_use = (folder / MODULE).exists() or (folder / "model").exists()
    if folder.is_file() or (is_in_use and not _is_ours(folder)):
        raise InputError(f"{folder} has a model or a {MODULE} that is no export. Give --to another folder.")

    made = TARGETS[target](dynamics.plain_because(dynamics.obstacle) if dynamics.obstacle else dynamics)
    assets = load_bundle(dynamics.folder / "model", MODEL_FILE).assets
    files = assets | {MODEL_FILE: made.xml.encode()}
    for name, content in files.items():  # one by one: the user's scene may be there
        write_file(folder / "model" / name, content)
    write_file(folder / MODULE, made.code.encode())
    return made.limits


def _is_ours(folder: Path) -> bool:
    return (folder / MODULE).is_file() and (folder / MODULE).read_bytes().startswith(HEADER.encode())
