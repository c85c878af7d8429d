"""Writing files so that a reader sees the old content or the new, never a part."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def _beside(path: Path, suffix: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{os.getpid()}.{suffix}")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    draft = _beside(path, "tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with _replacing(path) as draft:
        draft.write_bytes(content)


def copy_file(source: Path, target: Path) -> None:
    with _replacing(target) as draft:
        shutil.copyfile(source, draft)


def digest_of(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def write_together(folder: Path, contents: Mapping[str, bytes], seal: str) -> None:
    """Replace the files and subfolders that `contents` names. Nothing old goes until all that is new is on the disk.

    The file `seal` goes first and comes back last, so that one which exists matches the files beside it.
    """
    draft = _beside(folder / "new", "tmp")
    try:
        for name, content in contents.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        (folder / seal).unlink(missing_ok=True)
        for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == seal):
            if entry.is_dir():
                shutil.rmtree(folder / entry.name, ignore_errors=True)
            entry.replace(folder / entry.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Remove the drafts that a killed writer left. Call it only while nobody else writes there."""
    for draft in list(folder.rglob(".*.[0-9]*.tmp")):
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def file_name(text: str) -> str:
    """Any text as a name that every file system takes. Different texts get names that differ in more than case."""
    plain = re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:60]
    return plain if plain == text else f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def json_bytes(value: Any) -> bytes:
    """Strict JSON: NaN and Infinity raise."""
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()
