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

_IN_USE = threading.RLock()
"""DVC's own locks keep only other processes out."""
_READ_BY_DVC = (dvcfile.FILE, dvcfile.LOCK_FILE, "params.yaml", ".dvc/config", ".dvc/config.local", ".dvcignore")
_MAX_ERROR_LENGTH = 600
"""Characters that are quoted of DVC's error and of its cause, so that the message stays one paragraph."""


@contextmanager
def opened(root: Path) -> Iterator[Repo]:
    """DVC's repository, for one thread at a time, with its errors turned into simtrue's."""
    _log_errors_only()
    try:
        with _IN_USE, _kept[root].used() if root in _kept else _repo(root) as repo:
            _note_remotes(repo)
            yield repo
    except NotDvcRepoError:
        raise InputError(f"{root} is not set up for DVC. Run `simtrue init`; it keeps your params.yaml.") from None
    except DvcException as error:
        causes = one_line(addresses.redacted(f"{error} {error.__cause__ or ''}"))
        raise SimtrueError(f"DVC stopped: {causes[:_MAX_ERROR_LENGTH]}") from None


@contextmanager
def kept_open(root: Path) -> Iterator[None]:
    """Within the block, `opened` reads the project's stages again only if someone else has changed their files."""
    if root in _kept:
        yield
        return
    _kept[root] = _Kept(root)
    try:
        yield
    finally:
        _kept.pop(root).close()


def read_afresh(root: Path) -> None:
    """After anything that may have added a pointer."""
    with _IN_USE:
        if root in _kept:
            _kept[root].close()


class _Kept:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._repo: Repo | None = None
        self._stamps: dict[Path, tuple[int, int] | None] = {}

    @contextmanager
    def used(self) -> Iterator[Repo]:
        if any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
            self.close()
        repo = self._repo = self._repo or _repo(self._root)
        self._stamps = {}  # a nested use must not close it
        try:
            yield repo
        except BaseException:  # its stages may be half changed
            self.close()
            raise
        files = [self._root / name for name in _READ_BY_DVC]
        if index := vars(repo).get("index"):  # DVC drops it after each of its own commands
            files += [Path(stage.path) for stage in index.stages if stage.is_data_source]
        self._stamps = {file: _stamp(file) for file in files}

    def knows(self, file: Path) -> bool:
        return file in self._stamps

    def close(self) -> None:
        if self._repo:
            self._repo.close()
        self._repo = None
        self._stamps = {}


_kept: dict[Path, _Kept] = {}


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else None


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


def track(root: Path, *log_paths: str) -> list[str]:
    """Put logs under DVC, unless they are, or a stage makes them. Return those that are. The rest stay dependencies."""
    paths = {logs: (root / logs).resolve() for logs in log_paths}
    pointer_files = (Path(f"{path}.dvc") for path in paths.values())
    if root in _kept and any(file.exists() and not _kept[root].knows(file) for file in pointer_files):
        read_afresh(root)
    with opened(root) as repo:
        tracked = []
        new: list[Path] = []
        for logs, path in sorted(paths.items(), key=lambda item: item[1]):  # a folder comes before what it holds
            if not producers(repo, path) and not any(map(path.is_relative_to, new)):
                if not path.exists() or root not in path.parents or repo.scm.is_tracked(str(path)):
                    continue
                if Path(f"{path}.dvc").exists():
                    raise InputError(
                        f"{logs}.dvc points to something other than {logs}. Rename it, so that it is kept."
                    )
                new.append(path)
            tracked.append(logs)
        if new:  # in one call, since DVC reads every stage anew for each
            repo.add(list(map(str, new)), relink=False)  # relinking would replace each linked log by a copy
    return tracked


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
