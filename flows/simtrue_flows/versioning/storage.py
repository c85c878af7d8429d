"""Logs and results on their way from and to DVC's cache and remote."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import networkx
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage import Stage

from simtrue.files import copy_file
from simtrue_flows.outages import Unreachable, brief, fault_of
from simtrue_flows.versioning import dvcfile, pointers, workspace
from simtrue_flows.versioning.journal import journaled

_ABSENT_FILE = "0" * 32


def fetch_logs(root: Path, logs: str) -> None:
    """Bring in the logs that a pointer names, and bring up to date whatever makes or tracks them.

    Logs that were added or changed here are kept.
    """
    workspace.track(root, logs)
    with workspace.opened(root) as repo:
        producers = _producers(repo, root, logs)
        sources = _source_pointers(repo, root, logs)
        for pointer in sources:
            base_hash = pointers.bases(root).get(pointers.name_of(root, pointer))
            _follow(repo, root, pointer, base_hash)
        for pointer in sources:
            if any(output.exists for output in pointer.outs):
                _follow_the_files(repo, root, pointer)
        for stage in producers:
            if not stage.is_data_source:
                pointers.check_holds_only_its_outputs(stage)
                with journaled(root, root / dvcfile.LOCK_FILE):
                    repo.reproduce([stage.addressing])
    with workspace.opened(root) as repo:  # afresh, since the pointers may have been rewritten
        pointers.note_bases(root, pointers.hashes(root, _source_pointers(repo, root, logs)))


def push(root: Path, logs: str, robot: str) -> None:
    """Send a robot's logs and results to the default remote, if there is one."""
    with workspace.opened(root) as repo:
        if not _default_remote(repo):
            return
        log_stages = {*_producers(repo, root, logs), *_source_pointers(repo, root, logs)}
        log_targets = sorted(stage.addressing for stage in log_stages)
        result_targets = [dvcfile.target(name, robot) for name in dvcfile.BEFORE_PUBLISH]
        with _online(repo):
            repo.push([*log_targets, *result_targets])


def pointer_files(root: Path, log_paths: list[str]) -> list[str]:
    """The `.dvc` files that these logs come from."""
    with workspace.opened(root) as repo:
        sources = [pointer for logs in log_paths for pointer in _source_pointers(repo, root, logs)]
        return sorted({pointers.name_of(root, pointer) for pointer in sources})


def cached(root: Path, md5s: list[str]) -> set[str]:
    with workspace.opened(root) as repo:
        return {md5 for md5 in md5s if repo.cache.local.exists(md5)}


def copy_out(root: Path, wanted: Mapping[Path, str]) -> None:
    """Write each file from its MD5, as far as the cache or the default remote has it."""
    with workspace.opened(root) as repo:
        cache = repo.cache.local
        not_cached = {}
        for path, md5 in wanted.items():
            if cache.exists(md5):
                copy_file(Path(cache.oid_to_path(md5)), path)
            else:
                not_cached[path] = md5
        if not_cached and _default_remote(repo):
            _download(repo, not_cached)


def check_reachable(root: Path) -> None:
    with workspace.opened(root) as repo:
        if _default_remote(repo):
            _probe_remote(repo)


def _producers(repo: Repo, root: Path, logs: str) -> list[Stage]:
    return workspace.producers(repo, (root / logs).resolve())


def _source_pointers(repo: Repo, root: Path, logs: str) -> list[Stage]:
    """The pointers of the logs, and of whatever a stage makes them from."""
    upstream = (networkx.dfs_postorder_nodes(repo.index.graph, stage) for stage in _producers(repo, root, logs))
    return [stage for stage in dict.fromkeys(itertools.chain(*upstream)) if stage.is_data_source]


def _follow(repo: Repo, root: Path, pointer: Stage, base_hash: str | None) -> None:
    """If the pointer has moved or its data is missing here, fetch that data and merge it in."""
    output = pointer.outs[0]
    has_moved = not _is_cached(pointer) if base_hash is None else base_hash != output.hash_info.value
    if output.exists and not has_moved:
        return
    if not _is_cached(pointer):
        if not _default_remote(repo):
            return
        with _online(repo):
            repo.fetch([pointer.addressing])
        if not _is_cached(pointer):
            raise Unreachable(
                f"The DVC remote lacks some of {output.def_path}, so nothing here was changed. "
                "Run `dvc push` on the machine that added it."
            )
    pointers.merge(root, pointer, base_hash)


def _is_cached(pointer: Stage) -> bool:
    return not pointer.outs[0].changed_cache()


def _follow_the_files(repo: Repo, root: Path, pointer: Stage) -> None:
    """As `dvc repro` of the pointer, which would read every stage of the project again."""
    with repo.lock, repo.scm_context(quiet=True), journaled(root, Path(pointer.path)):
        if pointer.reproduce():
            pointer.dump()


def _download(repo: Repo, wanted: Mapping[Path, str]) -> None:
    if repo.cloud.get_remote().fs.version_aware:  # it keeps files by their paths, so none is found by its hash
        return
    with _online(repo):
        remote = repo.cloud.get_remote_odb()
        for path, md5 in wanted.items():
            if remote.exists(md5):
                path.parent.mkdir(parents=True, exist_ok=True)
                remote.fs.get_file(remote.oid_to_path(md5), str(path))


def _default_remote(repo: Repo) -> str | None:
    return repo.config["core"].get("remote")


@contextmanager
def _online(repo: Repo) -> Iterator[None]:
    """Around a use of the remote, so that a failure is quick, and is named as an outage."""
    _probe_remote(repo)
    try:
        yield
    except (DvcException, FileNotFoundError) as error:  # the second is how some remotes answer for a missing bucket
        raise _unreachable(repo, error) from None


def _probe_remote(repo: Repo) -> None:
    remote = repo.cloud.get_remote()
    remote.fs.fs  # noqa: B018  # imports the remote's library, which is no part of its answering time

    def probe() -> None:
        with suppress(FileNotFoundError):  # `exists` would take any fault for a no
            remote.fs.info(remote.fs.join(remote.path, _ABSENT_FILE))

    if fault := fault_of(probe):
        raise _unreachable(repo, fault)


def _unreachable(repo: Repo, cause: object) -> Unreachable:
    return Unreachable(
        f"The DVC remote '{_default_remote(repo)}' cannot be used: {brief(cause)}. "
        "Check it with `dvc status --cloud`. Results are kept, and the next run tries again."
    )
