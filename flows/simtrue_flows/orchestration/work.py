"""What one run does: update from git, refit each robot, commit, and report."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from prefect.states import Completed, Failed, State

from simtrue.errors import SimtrueError
from simtrue.settings import Project, load_project
from simtrue.stages.pieces import Spread, here
from simtrue_flows import terminal
from simtrue_flows.orchestration import idle
from simtrue_flows.orchestration.artifacts import announce
from simtrue_flows.orchestration.outcome import Outcome
from simtrue_flows.orchestration.refit import Refit
from simtrue_flows.orchestration.tasks import Tasks
from simtrue_flows.outages import brief
from simtrue_flows.versioning import gitsync, journal, params, storage, workspace
from simtrue_flows.versioning.records import Records, recording

_ROBOTS_AT_ONCE = 16
"""With Dask. Each mostly waits for the workers, but holds its logs in this machine's memory."""


@dataclass(frozen=True)
class Options:
    sync: bool = False
    """Pull from git first, and push the results to DVC."""
    commit: bool = False
    dask: str | None = None
    """The scheduler's address."""
    retries: int = 0
    """Of a task whose service is down."""
    details: bool = False
    """Print every finding and value."""


class Work:
    """One run, and how it is going."""

    def __init__(self, root: Path, options: Options) -> None:
        self.root = root
        self.options = options
        self.tasks = Tasks(options.retries)
        self.exit_status = terminal.FAILED
        self._refits: list[Refit] = []

    @property
    def outcomes(self) -> list[Outcome]:
        """Of the robots that were started."""
        return [refit.outcome for refit in self._refits]

    def carry_out(self, robots: list[str]) -> State[None]:
        """Return the flow run's final state. A rejected verdict is a result, so it is no failure."""
        try:
            self.exit_status = self._run_tasks(robots)
        except Exception as error:
            self.exit_status = terminal.report_failure(error)
            return Failed(message=brief(error))
        summary = "; ".join(f"{outcome.robot}: {outcome.verdict}" for outcome in self.outcomes)
        if self.exit_status in (terminal.DONE, terminal.REJECTED):
            return Completed(message=summary)
        return Failed(message=summary)

    def _run_tasks(self, robots: list[str]) -> int:
        statuses = []
        idle.forget(self.root)
        journal.recover(self.root)
        if self.options.sync:
            statuses.append(self._git_task("update", self._update))
        project = load_project(self.root)  # only now, since the update may have changed it
        params.make_readable_for_dvc(self.root)
        names = project.select(robots)
        with recording(self.root) as records, self._refitting(project, names, records) as outcome_of:
            statuses.append(terminal.for_each_robot(names, lambda name: outcome_of(name).show(self.options.details)))
        if self.options.commit and self._all_results_pushed() and terminal.INTERRUPTED not in statuses:
            statuses.append(self._commit(project))
        announce(self.root, self.outcomes)
        if finished := [outcome.robot for outcome in self.outcomes if outcome.receipt and not outcome.errors]:
            idle.note(self.root, finished)
        return terminal.worst(statuses)

    def _update(self) -> None:
        workspace.note_new_pointers(self.root)
        gitsync.update(self.root, may_commit=self.options.commit)
        workspace.read_afresh(self.root)

    def _all_results_pushed(self) -> bool:
        """A commit must not name results that others cannot pull."""
        any_pushed = any(outcome.pushed for outcome in self.outcomes)
        return any_pushed and all(outcome.pushed for outcome in self.outcomes if outcome.manifest)

    def _commit(self, project: Project) -> int:
        robots = [outcome.robot for outcome in self.outcomes if outcome.pushed]
        pointer_files = storage.pointer_files(self.root, [project.robot(name).logs for name in robots])
        return self._git_task("commit", lambda: gitsync.commit(self.root, robots, pointer_files))

    def _git_task(self, name: str, action: Callable[[], None]) -> int:
        """The robots are worth fitting even if git fails."""
        try:
            self.tasks.run(name, self.root.name, action)
        except SimtrueError as error:
            return terminal.report_failure(error, name)
        return terminal.DONE

    @contextlib.contextmanager
    def _refitting(self, project: Project, names: list[str], records: Records) -> Iterator[Callable[[str], Outcome]]:
        """Yield a function that returns when a robot is done. With Dask, all are under way at once."""
        if not self.options.dask:
            yield lambda name: self._refit(project, name, records, here)
            return
        from simtrue_flows.orchestration import cluster

        pool = ThreadPoolExecutor(_ROBOTS_AT_ONCE)
        try:
            with cluster.workers(self.options.dask) as spread:
                futures = {}
                for name in names:
                    context = contextvars.copy_context()  # it tells Prefect which flow run a thread's tasks belong to
                    futures[name] = pool.submit(context.run, self._refit, project, name, records, spread)
                yield lambda name: futures[name].result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _refit(self, project: Project, robot: str, records: Records, spread: Spread) -> Outcome:
        refit = Refit(project, robot, self.tasks, records, spread, push=self.options.sync)
        self._refits.append(refit)
        return refit.run()
