"""Writing files so that a reader sees the old content or the new, never a part."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_DRAFT_SUFFIX = ".simtrue.tmp"
"""No other program's temporary files end like this, so `sweep` takes none of theirs."""
_MAX_NAME_LENGTH = 60
"""Well inside every file system's limit, with room for a digest and a suffix."""
_DIGEST_LENGTH = 8
"""Hexadecimal digits: enough to tell apart the few texts that give one plain name."""


def _draft_beside(path: Path) -> Path:
    """A hidden path of this process's own. It is in the same folder, so that renaming it to `path` is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{os.getpid()}{_DRAFT_SUFFIX}")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` unless the block raises."""
    draft = _draft_beside(path)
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


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_of(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def write_together(folder: Path, contents: Mapping[str, bytes], seal: str, obsolete: Iterable[str] = ()) -> None:
    """Write `contents`, remove `obsolete`, and touch no other file. Nothing old goes until all that is new is on disk.

    The file `seal` goes first and comes back last, so that one which exists matches the files beside it.
    """
    draft = _draft_beside(folder / "new")
    try:
        for name, content in contents.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        (folder / seal).unlink(missing_ok=True)
        for name in obsolete:
            (folder / name).unlink()
        for name in sorted(contents, key=lambda name: name == seal):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Remove the drafts that a killed writer left. Call it only while nobody else writes there."""
    for draft in list(folder.rglob(f".*{_DRAFT_SUFFIX}")):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def file_name(text: str) -> str:
    """Any text as a name that every file system takes. Different texts get names that differ in more than case."""
    plain = re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:_MAX_NAME_LENGTH]
    if plain == text:
        return plain
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{plain}-{digest[:_DIGEST_LENGTH]}"


def json_bytes(value: Any) -> bytes:
    """Strict JSON: NaN and Infinity raise."""
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()
