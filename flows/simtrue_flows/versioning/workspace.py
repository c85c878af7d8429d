"""The project as DVC sees it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.exceptions import DvcException, NotDvcRepoError
from dvc.repo import Repo
from dvc.scm import SCMError
from dvc.stage import Stage

from simtrue.errors import InputError, SimtrueError
from simtrue_flows import addresses
from simtrue_flows.outages import one_line
from simtrue_flows.versioning import dvcfile, pointers
from simtrue_flows.versioning.journal import journaled

_IN_USE = threading.RLock()
"""DVC's own locks keep only other processes out."""
_MAX_ERROR_LENGTH = 600
"""Characters that are quoted of DVC's error and of its cause, so that the message stays one paragraph."""


@contextmanager
def opened(root: Path) -> Iterator[Repo]:
    """DVC's repository, for one thread at a time, with its errors turned into simtrue's."""
    _log_errors_only()
    try:
        with _IN_USE, _repo(root) as repo:
            _note_remotes(repo)
            yield repo
    except NotDvcRepoError:
        raise InputError(f"{root} is not set up for DVC. Run `simtrue init`; it keeps your params.yaml.") from None
    except DvcException as error:
        causes = one_line(addresses.redacted(f"{error} {error.__cause__ or ''}"))
        raise SimtrueError(f"DVC stopped: {causes[:_MAX_ERROR_LENGTH]}") from None


def _note_remotes(repo: Repo) -> None:
    for remote in repo.config["remote"].values():
        addresses.note_in_use(*(value for value in remote.values() if isinstance(value, str) and "://" in value))


def _log_errors_only() -> None:
    logging.getLogger("dvc").setLevel(logging.ERROR)


def _repo(root: Path) -> Repo:
    """`_wait_for_lock` is what `dvc --wait-for-lock` sets. Python has no public name for it."""
    try:
        return Repo(str(root), _wait_for_lock=True)
    except SCMError:  # a copy of a project, without its .git
        return Repo(str(root), config={"core": {"no_scm": True}}, _wait_for_lock=True)


def set_up(root: Path) -> None:
    """Start a DVC project here, with or without git, and switch its telemetry off."""
    _log_errors_only()
    if not (root / ".dvc").is_dir():
        in_git = any((folder / ".git").exists() for folder in (root, *root.parents))
        below_gits_root = in_git and not (root / ".git").exists()
        Repo.init(str(root), no_scm=not in_git, subdir=below_gits_root).close()
    with opened(root) as repo, repo.config.edit() as config:
        config["core"].setdefault("analytics", False)
        config["core"].setdefault("check_update", False)
    dvcfile.write(root)


def track(root: Path, logs: str) -> bool:
    """Put the logs under DVC, unless they are, or a stage makes them. False if DVC cannot: they stay a dependency."""
    path = (root / logs).resolve()
    with opened(root) as repo:
        if producers(repo, path):
            return True
        if not path.exists() or root not in path.parents or repo.scm.is_tracked(str(path)):
            return False
        if Path(f"{path}.dvc").exists():
            raise InputError(f"{logs}.dvc points to something other than {logs}. Rename it, so that it is kept.")
        repo.add(str(path), relink=False)  # relinking would replace each linked log by a copy
    return True


def is_stale(root: Path, target: str) -> bool:
    with opened(root) as repo:
        return bool(repo.status([target]))


def any_stale(root: Path, targets: list[str]) -> bool:
    """Of these stages and of all that they depend on. `inputs` is stale only if its files have changed."""
    with opened(root) as repo:
        return any(changes != ["always changed"] for changes in repo.status(targets, with_deps=True).values())


def record(root: Path, target: str) -> None:
    """Enter a stage that has just run in `dvc.lock`, and its outputs in the cache."""
    with opened(root) as repo, repo.scm_context(quiet=True), journaled(root, root / dvcfile.LOCK_FILE):
        repo.commit(target, force=True, relink=False)


def producers(repo: Repo, path: Path) -> list[Stage]:
    """The stages and `.dvc` files whose outputs hold the path, or lie inside it."""
    outputs = (out for out in repo.index.outs if path.is_relative_to(out.fs_path) or path in Path(out.fs_path).parents)
    return list(dict.fromkeys(output.stage for output in outputs))


def note_new_pointers(root: Path) -> None:
    """Give a base to each pointer that has none, if the cache has its data."""
    with opened(root) as repo:
        every_pointer = [stage for stage in repo.index.stages if stage.is_data_source]
        cached = [pointer for pointer in every_pointer if not pointer.outs[0].changed_cache()]
        pointers.note_bases(root, pointers.hashes(root, cached) | pointers.bases(root))
