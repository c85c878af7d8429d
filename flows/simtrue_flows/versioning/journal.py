"""DVC rewrites its files in place. If a kill or a full disk cuts that short, the journal puts the old one back."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from simtrue.files import json_bytes, write_file
from simtrue_flows.environment import state_folder
from simtrue_flows.versioning import git


@contextlib.contextmanager
def journaled(root: Path, file: Path) -> Iterator[None]:
    """Keep the file's content for as long as DVC may be rewriting it."""
    journal = _journal_file(root)
    old_text = file.read_text(encoding="utf-8") if file.exists() else None
    write_file(journal, json_bytes([os.path.relpath(file, root), old_text, git.head(root)]))
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):  # then the next run does it
            recover(root)
        raise
    journal.unlink()


def recover(root: Path) -> None:
    """Undo what an interrupted run left half-written."""
    _roll_back(root)
    _remove_torn_lock(root / ".dvc/tmp/rwlock")


def _journal_file(root: Path) -> Path:
    return state_folder(root) / "journal.json"


def _roll_back(root: Path) -> None:
    journal = _journal_file(root)
    if not journal.exists():
        return
    name, old_text, old_head = json.loads(journal.read_bytes())
    replaced_by_a_commit = old_head != git.head(root) and not git.is_modified(root, name)
    if not replaced_by_a_commit:
        if old_text is None:
            (root / name).unlink(missing_ok=True)
        else:
            write_file(root / name, old_text.encode())
    journal.unlink()


def _remove_torn_lock(lock: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        try:
            json.loads(lock.read_text())
        except ValueError:
            lock.unlink()
