"""Logs and results on their way from and to DVC's cache and remote."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo

from simtrue.files import copy_file
from simtrue.stages.table import STAGES
from simtrue_flows.outages import Unreachable, brief, fault_of
from simtrue_flows.versioning import pointers, workspace


def fetch_logs(root: Path, logs: str) -> None:
    """Bring in the logs that a pointer names, and bring up to date whatever makes or tracks them.

    Logs that were added or changed here are kept.
    """
    workspace.track(root, logs)
    with workspace.opened(root) as repo:
        own, sources = workspace.makers(repo, (root / logs).resolve()), _sources(repo, root, logs)
        for stage in sources:
            _follow(repo, stage, pointers.noted(root).get(pointers.name_of(root, stage)))
        for stage in (*sources, *(stage for stage in own if not stage.is_data_source)):
            if any(out.exists for out in stage.outs) or not stage.is_data_source:
                with workspace.journaled(root, Path(stage.path) if stage.is_data_source else root / "dvc.lock"):
                    repo.reproduce([stage.addressing])
    with workspace.opened(root) as repo:
        pointers.note(root, pointers.current(root, _sources(repo, root, logs)))


def _sources(repo: Repo, root: Path, logs: str) -> list[Any]:
    """The pointers of the logs, and of whatever a stage makes them from."""
    found = workspace.makers(repo, (root / logs).resolve())
    for stage in found:
        found += [earlier for earlier in repo.index.graph.successors(stage) if earlier not in found]
    return [stage for stage in found if stage.is_data_source]


def _follow(repo: Repo, stage: Any, base: str | None) -> None:
    out = stage.outs[0]
    is_new = bool(out.changed_cache()) if base is None else base != out.hash_info.value
    if out.exists and not is_new:
        return
    if out.changed_cache():
        if not _remote(repo):
            return
        with _online(repo):
            repo.fetch([stage.addressing])
        if out.changed_cache():
            raise Unreachable(
                f"The DVC remote lacks some of {out.def_path}, so nothing here was changed. "
                "Run `dvc push` on the machine that added it."
            )
    pointers.merge(out, base)


def push(root: Path, logs: str, robot: str) -> None:
    """Without a default remote, there is nothing to do."""
    with workspace.opened(root) as repo:
        if _remote(repo):
            stages = {*workspace.makers(repo, (root / logs).resolve()), *_sources(repo, root, logs)}
            sources = sorted(stage.addressing for stage in stages)
            with _online(repo):
                repo.push([*sources, *(f"{name}@{robot}" for name in ("inputs", *STAGES))])


def pointers_of(root: Path, logs: list[str]) -> list[str]:
    with workspace.opened(root) as repo:
        return sorted({pointers.name_of(root, stage) for own in logs for stage in _sources(repo, root, own)})


def cached(root: Path, md5s: list[str]) -> set[str]:
    with workspace.opened(root) as repo:
        return {md5 for md5 in md5s if repo.cache.local.exists(md5)}


def copy_out(root: Path, wanted: Mapping[Path, str]) -> None:
    """Write each file from its hash, as far as the cache or the default remote has it."""
    with workspace.opened(root) as repo:
        absent = {path: md5 for path, md5 in wanted.items() if not repo.cache.local.exists(md5)}
        for path in wanted.keys() - absent.keys():
            copy_file(Path(repo.cache.local.oid_to_path(wanted[path])), path)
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
