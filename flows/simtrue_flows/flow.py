"""`simtrue run`: one Prefect flow, with a task per stage and robot. DVC decides what is stale."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from uuid import UUID

from filelock import FileLock
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Completed, Failed, State

from simtrue import manifest, progress
from simtrue.errors import InputError, SimtrueError
from simtrue.settings import Project
from simtrue_flows import dvcfile, steps, terminal, workspace
from simtrue_flows.environment import state_folder


class Work:
    """One run's robots, and how it is going. A plain object, so that Prefect passes it on and does not copy it."""

    def __init__(self, project: Project, robots: list[str]) -> None:
        self.project, self.robots = project, robots
        self.status, self.tasks = terminal.FAILED, 0
        self.ran: list[str] = []

    def robot(self, name: str) -> int:
        logs, self.ran = self.project.robot(name).logs, []
        self.tasks += 1
        pull.with_options(name="pull")(self.project.root, logs, name)
        for step in dvcfile.NAMES:
            self.tasks += 1
            stage.with_options(name=step)(self, step, name)
        status = terminal.summarize(manifest.load(self.project.root / "results" / name))
        terminal.out.print(f"  Ran: {', '.join(self.ran) or 'nothing, as all was up to date'}. The run is in MLflow.")
        return status


@task(task_run_name="pull-{robot}", cache_policy=NO_CACHE)
def pull(root: Path, logs: str, robot: str) -> None:
    workspace.fetch_logs(root, logs)


@task(task_run_name="{name}-{robot}", cache_policy=NO_CACHE)
def stage(work: Work, name: str, robot: str) -> State[None]:
    """`publish` always runs: it adds nothing if the store has the run, and the store may have lost it."""
    root, target = work.project.root, f"{name}@{robot}"
    if name not in ("inputs", "publish") and not workspace.is_stale(root, target):
        return Completed(name="Cached", message="Nothing that it reads has changed.")
    progress.say(name)
    steps.run_step(work.project, name, robot)
    workspace.record(root, target)
    if name not in ("inputs", "publish"):
        work.ran.append(name)
    return Completed()


def run_flow(project: Project, robots: list[str]) -> int:
    if not (project.root / dvcfile.FILE).exists():
        raise InputError(f"There is no {dvcfile.FILE} here. Run `simtrue init`; it keeps your params.yaml.")
    work = Work(project, robots)

    @flow(name="simtrue", flow_run_name=project.root.name)
    def pipeline(robots: list[str]) -> State[None]:
        work.status = terminal.each(robots, work.robot)
        sound = work.status in (terminal.DONE, terminal.REJECTED)
        return Completed() if sound else Failed(message=f"simtrue ended with status {work.status}.")

    terminal.err.print("Starting the Prefect flow.")
    with FileLock(state_folder(project.root) / "run.lock"), contextlib.chdir(project.root):
        try:
            state = pipeline(robots, return_state=True)
        except RuntimeError as error:
            raise SimtrueError(f"Prefect did not start: {error} Check PREFECT_API_URL, or unset it.") from None
        _drain(state.state_details.flow_run_id, work.tasks)
    terminal.out.print(
        f"The reports are in {project.root / 'results'}/<robot>/report.html. `simtrue ui` compares the runs."
    )
    return work.status


def _drain(flow_run: UUID | None, tasks: int) -> None:
    """Wait for the task records to reach the server. A temporary one stops with this process, and would lose them."""
    APILogWorker.drain_all()
    EventsWorker.drain_all()
    own = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run] if flow_run else []))
    with get_client(sync_client=True) as client:
        for _ in range(50):
            runs = client.read_task_runs(flow_run_filter=own)
            if sum(bool(run.state and run.state.is_final()) for run in runs) >= min(tasks, 200):
                return
            time.sleep(0.2)
