"""The stages in `dvc.lock`: which are stale, and entering those that have run.

DVC reads and writes the whole of that file for each stage, which among 50 robots takes three seconds. So the stages are
taken from the open repository, and entered several at a time.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import networkx
from dvc.repo import Repo
from dvc.stage import Stage
from dvc.stage.serialize import to_lockfile

from simtrue_flows.versioning import dvcfile, workspace
from simtrue_flows.versioning.journal import journaled

_BYTES_PER_SECOND = 10_000
"""Of `dvc.lock`: at this pace, writing it takes a tenth of the time. A killed run repeats what is not in it."""


class Records:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._unwritten: dict[str, Stage] = {}
        self._written_at = time.monotonic()

    def is_stale(self, target: str) -> bool:
        with self._locked() as repo:
            return bool(self._stage(repo, target).status())

    def any_stale(self, targets: list[str]) -> bool:
        """Of these stages and of all that they depend on. `inputs` is stale only if its files have changed."""
        with self._locked() as repo:
            graph = repo.index.graph
            upstream = (networkx.dfs_postorder_nodes(graph, self._stage(repo, target)) for target in targets)
            statuses = (changes for stages in upstream for stage in stages for changes in stage.status().values())
            return any(changes != ["always changed"] for changes in statuses)

    def record(self, target: str) -> None:
        """Note a stage that has just run, and put its outputs in the cache."""
        with self._locked() as repo, repo.scm_context(quiet=True):
            stage = self._stage(repo, target)
            before = to_lockfile(stage)
            stage.save()
            stage.commit(relink=False)
            if to_lockfile(stage) != before:
                self._unwritten[target] = stage
        lock_file = self._root / dvcfile.LOCK_FILE
        if not lock_file.exists() or time.monotonic() - self._written_at > lock_file.stat().st_size / _BYTES_PER_SECOND:
            self.write()

    def logs_digest(self, robot: str) -> str | None:
        """DVC's hash of the robot's logs, as they were last recorded."""
        with self._locked() as repo:
            return self._stage(repo, dvcfile.target("inputs", robot)).deps[0].hash_info.value

    def write(self) -> None:
        """Bring `dvc.lock` up to date."""
        if not self._unwritten:
            return
        with (
            self._locked() as repo,
            repo.scm_context(quiet=True),
            journaled(self._root, self._root / dvcfile.LOCK_FILE),
        ):
            if stages := list(self._unwritten.values()):  # another robot's thread may have written them meanwhile
                stages[0].dvcfile.dump_stages(stages, update_pipeline=False)
            self._unwritten.clear()
        self._written_at = time.monotonic()

    def _stage(self, repo: Repo, target: str) -> Stage:
        own = self._unwritten.get(target) or next(
            (each for each in repo.index.stages if each.addressing == target), None
        )
        return own or repo.stage.get_target(target)  # which says why there is none

    @contextmanager
    def _locked(self) -> Iterator[Repo]:
        with workspace.opened(self._root) as repo, repo.lock:
            yield repo


@contextmanager
def recording(root: Path) -> Iterator[Records]:
    """All that was recorded is in `dvc.lock` afterwards."""
    with workspace.kept_open(root):
        records = Records(root)
        try:
            yield records
        finally:
            records.write()
