"""A fit's files in `results/<robot>/`, where the user may keep files too."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from simtrue import manifest
from simtrue.errors import InputError
from simtrue.files import write_together
from simtrue.ledger import Ledger, with_ledger
from simtrue.model.bundle import MODEL_FILE, SOURCE_FILE, load_bundle
from simtrue.trainers.twin import TWIN_FILE

_LEDGER = "model/.fit.json"
"""Only the files of `model/` differ in name from fit to fit. It lies among them, so DVC moves it with them."""


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the earlier fit. A file of the user's stays, under a new name if the fit needs the one it has."""
    model_files = with_ledger({name: files[name] for name in files if name.startswith("model/")}, _LEDGER)
    earlier = _ledger(folder)
    for name in earlier.in_the_way(model_files):
        _set_aside(folder / name)
    obsolete = [name for name in earlier.files_in("model") if name not in model_files and _is_derived(earlier, name)]
    write_together(folder, {**files, **model_files}, seal="manifest.json", obsolete=obsolete)


def users_files(folder: Path) -> list[str]:
    """Those in `model/` that no fit wrote, or that were edited since."""
    ledger = _ledger(folder)
    return [name for name in ledger.files_in("model") if not _is_derived(ledger, name)]


def _is_derived(ledger: Ledger, name: str) -> bool:
    """Written by a fit, or by Python as it imported the twin."""
    return ledger.is_ours(name) or Path(name).match("model/__pycache__/twin.*.pyc")


def _ledger(folder: Path) -> Ledger:
    return Ledger.read(folder, _LEDGER) or Ledger.claiming(folder, _files_that_results_name(folder))


def _files_that_results_name(folder: Path) -> list[str]:
    """Without a ledger, the source model tells its assets, and the manifest the models of a fleet's units."""
    names: list[str] = []
    with suppress(InputError):
        assets = load_bundle(folder / "model", SOURCE_FILE).assets
        names += [f"model/{name}" for name in (SOURCE_FILE, MODEL_FILE, TWIN_FILE, *assets)]
        names += [unit["model"] for unit in manifest.load(folder)["fleet"].values()]
    return names


def _set_aside(path: Path) -> None:
    """`model.xml` becomes `model.kept-1.xml`. It stays in its folder, so the paths inside it still hold."""
    candidates = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    path.rename(next(candidate for candidate in candidates if not candidate.exists()))
