"""Checkpoints. A fit is deterministic, so replaying its costly results resumes it exactly, for any solver."""

from __future__ import annotations

import hashlib
import shutil
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from simtrue import store
from simtrue.arrays import Array
from simtrue.files import json_bytes, write_file
from simtrue.problem.plants import Meter

BEST = "best.json"
_WORTH_KEEPING = 20_000
"""Physics steps. Anything cheaper is simply done again."""


@dataclass(frozen=True)
class _Entry:
    arrays: tuple[Array, ...]
    steps: int


class Checkpoints:
    """Keeps results in `folder/key`. With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None = None, key: str = "") -> None:
        self._folder = folder
        self._run = key
        self.replayed = 0
        """How many results came from an earlier run."""
        self._own: set[Path] = set()
        for stale in folder.glob("*") if folder else ():
            if stale.is_dir() and stale.name != key:
                shutil.rmtree(stale, ignore_errors=True)

    def recall(self, key: list[Array], meter: Meter, compute: Callable[[], tuple[Array, ...]]) -> tuple[Array, ...]:
        if self._folder is None:
            return compute()
        name = hashlib.sha256(b"".join(array.tobytes() for array in key)).hexdigest()[:32]
        path = self._folder / self._run / f"{name}.npz"
        try:
            entry = store.load(path, _Entry)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            before = meter.steps
            entry = _Entry(compute(), meter.steps - before)
            if entry.steps >= _WORTH_KEEPING:
                store.save(path, entry)
                self._own.add(path)
        else:
            meter.add(entry.steps)
            self.replayed += path not in self._own
        return entry.arrays

    def keep_best(self, values: Mapping[str, float]) -> None:
        if self._folder:
            write_file(self._folder / BEST, json_bytes(dict(values)))

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
