"""`simtrue run`: the one Prefect flow, started by hand or by a schedule."""

from __future__ import annotations

import contextlib
import contextvars
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from uuid import UUID

import httpx
from filelock import FileLock, Timeout
from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Completed, Failed, State

from simtrue.errors import InputError
from simtrue.settings import Project
from simtrue_flows import terminal
from simtrue_flows.environment import state_folder
from simtrue_flows.orchestration import servers
from simtrue_flows.orchestration.work import Options, Work
from simtrue_flows.outages import Unreachable, brief
from simtrue_flows.tracking import store as tracking
from simtrue_flows.versioning import dvcfile, gitsync, storage

SERVED = "SIMTRUE_SERVED"
"""How `simtrue serve` tells its runs the project and the options. As parameters, anyone could edit them in the UI."""
_work: contextvars.ContextVar[Work] = contextvars.ContextVar("work")
"""Only a plain function may refer to it, since Prefect copies the flow's own code to every worker."""


@flow(name="simtrue", persist_result=False)
def pipeline(robots: list[str] | None = None) -> State[None]:
    """Refit the robots whose logs, model or settings have changed, and publish them. By default all robots."""
    return _conduct(robots or [])


def _conduct(robots: list[str]) -> State[None]:
    with contextlib.ExitStack() as stack:
        if (work := _work.get(None)) is None:
            served = json.loads(os.environ[SERVED])
            work = Work(Path(served["root"]), Options(**served["options"]))
            stack.enter_context(_alone_in(work.root))
        try:
            work.carry_out(robots)
        except Exception as error:
            work.status = terminal.report_failure(error)
            return Failed(message=brief(error))
    summary = "; ".join(f"{outcome.robot}: {outcome.verdict}" for outcome in work.outcomes)
    return (Completed if work.status in (terminal.DONE, terminal.REJECTED) else Failed)(message=summary)


@contextlib.contextmanager
def _alone_in(root: Path) -> Iterator[None]:
    lock = FileLock(state_folder(root) / "run.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        terminal.err.print("Waiting for another run in this project to end.")
        lock.acquire()
    try:
        with contextlib.chdir(root):
            yield
    finally:
        lock.release()


def check_project(root: Path, options: Options) -> None:
    if not (root / dvcfile.FILE).exists():
        raise InputError(f"There is no {dvcfile.FILE} here. Run `simtrue init`; it keeps your params.yaml.")
    if options.commit:
        gitsync.check_repository(root)


def run_flow(project: Project, robots: list[str], options: Options | None = None) -> int:
    work = Work(project.root, options or Options())
    check_project(project.root, work.options)
    _warn_of_outages(project.root, work.options)
    terminal.err.print("Starting the Prefect flow.")
    with _alone_in(project.root), servers.prefect_api(project.root):
        _work.set(work)
        try:
            state = pipeline.with_options(flow_run_name=project.root.name.replace("{", "(").replace("}", ")"))(
                robots, return_state=True
            )
            _drain(state.state_details.flow_run_id, work.tasks)
        except (RuntimeError, httpx.TransportError) as error:
            raise servers.unusable(error) from None
    if any(outcome.manifest for outcome in work.outcomes):
        terminal.out.print(
            f"The reports are in {project.root / 'results'}/<robot>/report.html. `simtrue ui` compares the runs."
        )
    return work.status


def _warn_of_outages(root: Path, options: Options) -> None:
    """Now, and not after an hour of fitting. The run goes on, since its results are kept."""
    for check in (tracking.check_reachable, *[storage.check_reachable] * options.sync):
        try:
            check(root)
        except Unreachable as error:
            terminal.err.print(f"Warning: {error}", style="yellow")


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
