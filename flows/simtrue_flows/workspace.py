"""The project as DVC sees it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException, NotDvcRepoError, OutputNotFoundError
from dvc.repo import Repo, lock_repo
from dvc.scm import SCMError

from simtrue.errors import InputError, SimtrueError
from simtrue_flows import dvcfile


@contextmanager
def opened(root: Path) -> Iterator[Repo]:
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        try:
            repo = Repo(str(root), _wait_for_lock=True)
        except SCMError:  # a copy of a project, without its .git
            repo = Repo(str(root), config={"core": {"no_scm": True}}, _wait_for_lock=True)
        with repo:
            yield repo
    except NotDvcRepoError:
        raise InputError(f"{root} is not set up for DVC. Run `simtrue init`; it keeps your params.yaml.") from None
    except DvcException as error:
        causes = " ".join(f"{error} {error.__cause__ or ''}".split())
        raise SimtrueError(f"DVC stopped: {causes[:600]}") from None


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
        if _makers(repo, path):
            return True
        if not path.exists() or root not in path.parents or repo.scm.is_tracked(str(path)):
            return False
        repo.add(str(path))
    return True


def fetch_logs(root: Path, logs: str) -> None:
    """Pull logs that are missing, and bring up to date whatever makes or tracks them. Local changes are kept."""
    track(root, logs)
    with opened(root) as repo:
        for stage in _makers(repo, (root / logs).resolve()):
            if (
                stage.is_data_source
                and repo.config["core"].get("remote")
                and any(_is_behind(out) for out in stage.outs)
            ):
                repo.pull([stage.addressing])
            if any(out.exists for out in stage.outs) or not stage.is_data_source:
                repo.reproduce([stage.addressing])


def is_stale(root: Path, target: str) -> bool:
    with opened(root) as repo, lock_repo(repo):
        return bool(repo.stage.get_target(target).changed())


def record(root: Path, target: str) -> None:
    """Enter a stage that has just run in `dvc.lock`, and its outputs in the cache."""
    with opened(root) as repo, repo.scm_context(quiet=True):
        repo.commit(target, force=True)


def _makers(repo: Repo, path: Path) -> list[Any]:
    """The stages and `.dvc` files whose outputs hold the path, or lie inside it."""
    try:
        outs = repo.find_outs_by_path(str(path), recursive=True, strict=False)
    except OutputNotFoundError:
        outs = []
    outs += [out for out in repo.index.outs if Path(out.fs_path) in path.parents]
    return list(dict.fromkeys(out.stage for out in outs))


def _is_behind(out: Any) -> bool:
    return not out.exists or bool(out.changed_cache())
