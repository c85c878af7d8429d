"""Logs and results on their way from and to DVC's cache and remote."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo

from simtrue.stages.table import STAGES
from simtrue_flows import workspace
from simtrue_flows.outages import Unreachable, brief, fault_of


def fetch_logs(root: Path, logs: str) -> None:
    """Bring in the logs that a pointer names, and bring up to date whatever makes or tracks them.

    Logs that were added or changed here are kept.
    """
    workspace.track(root, logs)
    seen = workspace.noted_pointers(root)
    with workspace.opened(root) as repo:
        for stage in workspace.makers(repo, (root / logs).resolve()):
            if stage.is_data_source:
                _follow(repo, stage, seen.get(stage.addressing))
            if any(out.exists for out in stage.outs) or not stage.is_data_source:
                with workspace.journaled(root, Path(stage.path) if stage.is_data_source else root / "dvc.lock"):
                    repo.reproduce([stage.addressing])
    workspace.note_pointers(root, logs)


def _follow(repo: Repo, stage: Any, seen: str | None) -> None:
    out = stage.outs[0]
    if lacking := bool(out.changed_cache()):
        if not _remote(repo):
            return
        with _online(repo):
            repo.fetch([stage.addressing])
    if out.exists and not lacking and seen in (None, out.hash_info.value):
        return
    if not out.exists or out.get_hash().value == seen:
        repo.checkout([stage.addressing], force=True)
    elif out.isdir():  # both sides changed: add what is new there, and overwrite nothing
        for parts, _, entry in out.get_obj():
            if not (file := Path(out.fs_path, *parts)).exists():
                _copy(Path(repo.cache.local.oid_to_path(entry.value)), file)
    else:
        repo.checkout([stage.addressing])  # refuses to overwrite what is not in the cache


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, draft := target.with_name(f".{target.name}.tmp"))
    draft.replace(target)


def push(root: Path, logs: str, robot: str) -> None:
    """Without a default remote, there is nothing to do."""
    with workspace.opened(root) as repo:
        if _remote(repo):
            sources = [stage.addressing for stage in workspace.makers(repo, (root / logs).resolve())]
            with _online(repo):
                repo.push([*sources, *(f"{name}@{robot}" for name in ("inputs", *STAGES))])


def cached(root: Path, md5s: list[str]) -> set[str]:
    with workspace.opened(root) as repo:
        return {md5 for md5 in md5s if repo.cache.local.exists(md5)}


def copy_out(root: Path, wanted: Mapping[Path, str]) -> None:
    """Write each file from its hash, as far as the cache or the default remote has it."""
    with workspace.opened(root) as repo:
        absent = {path: md5 for path, md5 in wanted.items() if not repo.cache.local.exists(md5)}
        for path in wanted.keys() - absent.keys():
            _copy(Path(repo.cache.local.oid_to_path(wanted[path])), path)
        if absent and _remote(repo):
            with _online(repo):
                store = repo.cloud.get_remote_odb()
                for path, md5 in absent.items():
                    if store.exists(md5):
                        path.parent.mkdir(parents=True, exist_ok=True)
                        store.fs.get_file(store.oid_to_path(md5), str(path))


def check_reachable(root: Path) -> None:
    with workspace.opened(root) as repo:
        if _remote(repo):
            with _online(repo):
                pass


def _remote(repo: Repo) -> str | None:
    return repo.config["core"].get("remote")


@contextmanager
def _online(repo: Repo) -> Iterator[None]:
    def down(cause: object) -> Unreachable:
        return Unreachable(
            f"The DVC remote '{_remote(repo)}' cannot be used: {brief(cause)}. Check it with `dvc status --cloud`. "
            "Results are kept, and the next run tries again."
        )

    store = repo.cloud.get_remote_odb()
    store.fs.fs  # noqa: B018  # imports the remote's library, which is no part of its answering time

    def probe() -> None:
        with suppress(FileNotFoundError):  # `exists` would take any fault for a no
            store.fs.info(store.oid_to_path("0" * 32))

    if fault := fault_of(probe):
        raise down(fault)
    try:
        yield
    except DvcException as error:
        raise down(error) from None
