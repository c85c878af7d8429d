"""What one run does, as Prefect tasks: one per stage and robot. DVC decides what is stale."""

from __future__ import annotations

import contextlib
import contextvars
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from simtrue import manifest, progress
from simtrue.errors import InputsChanged, SimtrueError
from simtrue.job import Job, load_job
from simtrue.settings import Project, load_project
from simtrue.stages.pieces import Spread, here
from simtrue.stages.run import exclusive
from simtrue.stages.table import STAGES
from simtrue_flows import terminal
from simtrue_flows.orchestration import steps
from simtrue_flows.orchestration.outcome import Outcome, announce
from simtrue_flows.outages import Unreachable
from simtrue_flows.versioning import dvcfile, gitsync, storage, workspace

_ROBOTS_AT_ONCE, _STARTS = 16, 3


@dataclass(frozen=True)
class Options:
    sync: bool = False
    commit: bool = False
    dask: str | None = None
    retries: int = 0
    """Of a task whose service is down, after 5 s, 25 s, 125 s, and then every 10 minutes."""


class Work:
    """One run, and how it is going."""

    def __init__(self, root: Path, options: Options) -> None:
        self.root, self.options = root, options
        self.status, self.tasks = terminal.FAILED, 0
        self.spread: Spread = here
        self.outcomes: list[Outcome] = []

    def carry_out(self, robots: list[str]) -> None:
        statuses, root, options = [], self.root, self.options
        workspace.recover(root)
        if options.sync:
            statuses.append(self._guarded("update", self._update))
        project = load_project(root)
        names = project.select(robots)
        with self._started(project, names) as finished:
            statuses.append(terminal.each(names, lambda name: finished(name).show()))
        pushed = [outcome.robot for outcome in self.outcomes if outcome.pushed]
        all_pushed = all(outcome.pushed for outcome in self.outcomes if outcome.manifest)
        if options.commit and pushed and all_pushed and terminal.INTERRUPTED not in statuses:
            logs = storage.pointers_of(root, [project.robot(name).logs for name in pushed])
            statuses.append(self._guarded("commit", lambda: gitsync.commit(root, pushed, logs)))
        announce(root, self.outcomes)
        self.status = terminal.worst(statuses)

    def _update(self) -> None:
        workspace.note_new_pointers(self.root)
        gitsync.update(self.root, self.options.commit)

    def _guarded(self, name: str, action: Callable[[], None]) -> int:
        """The robots are worth fitting even if git fails."""
        try:
            self._task(name, self.root.name, action)
        except SimtrueError as error:
            return terminal.report_failure(error, name)
        return terminal.DONE

    @contextlib.contextmanager
    def _started(self, project: Project, names: list[str]) -> Iterator[Callable[[str], Outcome]]:
        """Yield a function that finishes a robot. With Dask, all are under way at once."""
        if not self.options.dask:
            yield lambda name: self._robot(project, name)
            return
        from simtrue_flows.orchestration import cluster

        pool = ThreadPoolExecutor(_ROBOTS_AT_ONCE)
        try:
            with cluster.workers(self.options.dask) as self.spread:
                running = {n: pool.submit(contextvars.copy_context().run, self._robot, project, n) for n in names}
                yield lambda name: running[name].result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _robot(self, project: Project, name: str) -> Outcome:
        self.outcomes.append(outcome := Outcome(name))
        for starts in range(1, _STARTS + 1):
            try:
                self._through_stages(project, outcome)
            except Exception as error:
                if isinstance(error, InputsChanged) and starts < _STARTS:
                    outcome.manifest = None
                    continue
                outcome.errors.append(error)
            break
        return outcome

    def _through_stages(self, project: Project, outcome: Outcome) -> None:
        """One job serves every stage, so files that are edited meanwhile cannot mix into the result."""
        root, name = self.root, outcome.robot
        logs = project.robot(name).logs
        self._task("pull", name, lambda: storage.fetch_logs(root, logs))
        job = load_job(project, name)

        def stage(step: str) -> Any:
            return self._task(step, name, lambda: self._stage(project, job, step, outcome))

        with exclusive(job):
            for step in dvcfile.NAMES[:-1]:
                stage(step)
            outcome.manifest = manifest.load(job.results)
            try:
                if self.options.sync:
                    self._task("push", name, lambda: storage.push(root, logs, name))
                    outcome.pushed = True
            except SimtrueError as error:
                outcome.errors.append(error)
            stage("publish")
            outcome.receipt = json.loads((job.results / dvcfile.RECEIPT).read_bytes())

    def _stage(self, project: Project, job: Job, step: str, outcome: Outcome) -> State[None] | None:
        """`publish` always runs: it adds nothing if the store has the run, and the store may have lost it."""
        target = f"{step}@{job.name}"
        if step in STAGES and not workspace.is_stale(self.root, target):
            return Completed(name="Cached", message="Nothing that it reads has changed.")
        progress.say(step)
        steps.run_loaded(project, job, step, self.spread)
        workspace.record(self.root, target)
        outcome.ran += [step] * (step in STAGES and step not in outcome.ran)
        return None

    def _task(self, name: str, subject: str, action: Callable[[], Any]) -> None:
        self.tasks += 1
        delays = [min(5.0 ** (k + 1), 600) for k in range(self.options.retries)]
        token = _action.set(action)
        try:
            _step.with_options(name=name, retries=len(delays), retry_delay_seconds=delays or 0)(f"{name}-{subject}")
        finally:
            _action.reset(token)


# Prefect copies a task's parameters and code to every worker. So the action travels beside the parameters, and only a
# plain function, which is copied by name, refers to it.
_action: contextvars.ContextVar[Callable[[], Any]] = contextvars.ContextVar("action")


def _may_pass(_task: Any, _run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, Unreachable)


@task(task_run_name="{label}", cache_policy=NO_CACHE, retry_condition_fn=_may_pass, persist_result=False)
def _step(label: str) -> Any:
    return _act()


def _act() -> Any:
    return _action.get()()
