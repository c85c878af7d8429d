"""`simtrue export`: the model and a module for one trainer, neither of which needs simtrue.

To add a trainer, write a function that returns a `Module`, and list it in `TARGETS`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from simtrue.errors import InputError, listed, suggest
from simtrue.files import write_file
from simtrue.ledger import Ledger, with_ledger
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
_LEDGER = "model/.export.json"


def export(dynamics: Dynamics, target: str, folder: Path) -> list[str]:
    """Return what the target cannot express. Only unedited files of an earlier export are ever replaced."""
    if target not in TARGETS:
        raise InputError(f"--for: there is no target '{target}'. {suggest(target, TARGETS)}")
    is_in_use = (folder / MODULE).exists() or (folder / "model").exists()
    if folder.is_file() or (is_in_use and not _holds_an_export(folder)):
        raise InputError(f"{folder} has a model or a {MODULE} that is no export. Give --to another folder.")

    made = TARGETS[target](dynamics.plain_because(dynamics.obstacle) if dynamics.obstacle else dynamics)
    assets = load_bundle(dynamics.folder / "model", MODEL_FILE).assets
    files = {f"model/{name}": content for name, content in (assets | {MODEL_FILE: made.xml.encode()}).items()}
    files[MODULE] = made.code.encode()
    earlier = Ledger.read(folder, _LEDGER) or Ledger.claiming(folder, _files_that_an_export_names(folder))
    if in_the_way := earlier.in_the_way(files):
        raise InputError(
            f"In {folder}, {listed(in_the_way)} is your own or was edited, and the export would replace it. "
            "Rename or remove it, or give --to another folder."
        )
    for name, content in with_ledger(files, _LEDGER).items():
        write_file(folder / name, content)
    return made.limits


def _files_that_an_export_names(folder: Path) -> list[str]:
    """Without a ledger, the model tells its assets."""
    names = [MODULE, f"model/{MODEL_FILE}"]
    with suppress(InputError):
        names += [f"model/{name}" for name in load_bundle(folder / "model", MODEL_FILE).assets]
    return names


def _holds_an_export(folder: Path) -> bool:
    has_our_module = (folder / MODULE).is_file() and (folder / MODULE).read_bytes().startswith(HEADER.encode())
    return has_our_module or (folder / _LEDGER).is_file()
