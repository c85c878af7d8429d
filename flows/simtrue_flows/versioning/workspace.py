"""The project as DVC sees it."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException, NotDvcRepoError, OutputNotFoundError
from dvc.repo import Repo, lock_repo
from dvc.scm import SCMError

from simtrue.errors import InputError, SimtrueError
from simtrue.files import json_bytes, write_file
from simtrue_flows.environment import state_folder
from simtrue_flows.versioning import dvcfile, gitsync, pointers

_IN_USE = threading.RLock()
"""DVC's own locks keep only other processes out."""


@contextmanager
def opened(root: Path) -> Iterator[Repo]:
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with _IN_USE, _repo(root) as repo:
            yield repo
    except NotDvcRepoError:
        raise InputError(f"{root} is not set up for DVC. Run `simtrue init`; it keeps your params.yaml.") from None
    except DvcException as error:
        causes = " ".join(f"{error} {error.__cause__ or ''}".split())
        raise SimtrueError(f"DVC stopped: {causes[:600]}") from None


def _repo(root: Path) -> Repo:
    try:
        return Repo(str(root), _wait_for_lock=True)
    except SCMError:  # a copy of a project, without its .git
        return Repo(str(root), config={"core": {"no_scm": True}}, _wait_for_lock=True)


def set_up(root: Path) -> None:
    """Start a DVC project here, with or without git, and switch its telemetry off."""
    logging.getLogger("dvc").setLevel(logging.ERROR)
    if not (root / ".dvc").is_dir():
        in_git = any((folder / ".git").exists() for folder in (root, *root.parents))
        Repo.init(str(root), no_scm=not in_git, subdir=in_git and not (root / ".git").exists()).close()
    with opened(root) as repo, repo.config.edit() as config:
        config["core"].setdefault("analytics", False)
        config["core"].setdefault("check_update", False)
    dvcfile.write(root)


def track(root: Path, logs: str) -> bool:
    """Put the logs under DVC, unless they are, or a stage makes them. False if DVC cannot: they stay a dependency."""
    path = (root / logs).resolve()
    with opened(root) as repo:
        if makers(repo, path):
            return True
        if not path.exists() or root not in path.parents or repo.scm.is_tracked(str(path)):
            return False
        repo.add(str(path))
    return True


def is_stale(root: Path, target: str) -> bool:
    with opened(root) as repo, lock_repo(repo):
        return bool(repo.stage.get_target(target).changed())


def record(root: Path, target: str) -> None:
    """Enter a stage that has just run in `dvc.lock`, and its outputs in the cache."""
    with opened(root) as repo, repo.scm_context(quiet=True), journaled(root, root / "dvc.lock"):
        repo.commit(target, force=True, relink=False)


def makers(repo: Repo, path: Path) -> list[Any]:
    """The stages and `.dvc` files whose outputs hold the path, or lie inside it."""
    try:
        outs = repo.find_outs_by_path(str(path), recursive=True, strict=False)
    except OutputNotFoundError:
        outs = []
    outs += [out for out in repo.index.outs if Path(out.fs_path) in path.parents]
    return list(dict.fromkeys(out.stage for out in outs))


def note_new_pointers(root: Path) -> None:
    """Those that were never noted, if their data is here."""
    with opened(root) as repo:
        here = [stage for stage in repo.index.stages if stage.is_data_source and not stage.outs[0].changed_cache()]
        pointers.note(root, pointers.current(root, here) | pointers.noted(root))


@contextmanager
def journaled(root: Path, file: Path) -> Iterator[None]:
    """DVC rewrites its files in place. If a kill or a full disk cuts that short, `recover` puts the old one back."""
    journal = state_folder(root) / "journal.json"
    old = file.read_text(encoding="utf-8") if file.exists() else None
    write_file(journal, json_bytes([os.path.relpath(file, root), old, gitsync.head(root)]))
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):  # then the next run does it
            recover(root)
        raise
    journal.unlink()


def recover(root: Path) -> None:
    if (journal := state_folder(root) / "journal.json").exists():
        name, old, head = json.loads(journal.read_bytes())
        if head == gitsync.head(root) or gitsync.is_modified(root, name):  # otherwise a commit has replaced it since
            (root / name).unlink(missing_ok=True) if old is None else write_file(root / name, old.encode())
        journal.unlink()
    with contextlib.suppress(FileNotFoundError), (root / ".dvc/tmp/rwlock").open() as file:
        try:
            json.load(file)
        except ValueError:
            Path(file.name).unlink()
