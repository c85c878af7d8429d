"""The one Prefect flow, started by hand or by a schedule."""

from __future__ import annotations

import contextlib
import contextvars
import json
import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from uuid import UUID

import httpx
from filelock import FileLock, Timeout
from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import State

from simtrue.errors import InputError
from simtrue_flows import addresses, terminal
from simtrue_flows.environment import run_lock
from simtrue_flows.orchestration import servers, steps
from simtrue_flows.orchestration.work import Options, Work
from simtrue_flows.outages import Unreachable
from simtrue_flows.tracking import store
from simtrue_flows.versioning import dvcfile, git, storage

_SERVED = "SIMTRUE_SERVED"
"""How `simtrue serve` tells its runs the project and the options. As parameters, anyone could edit them in the UI."""
_DRAIN_POLLS = 50
"""The wait for the task records is bounded, since they are only for show."""
_DRAIN_PERIOD = 0.2
"""Seconds between polls: short, since every run waits for the last one."""
_TASK_PAGE_SIZE = 200
"""The most task records that Prefect's server returns at once."""

_manual_work: contextvars.ContextVar[Work] = contextvars.ContextVar("work")
"""Only a plain function may refer to it, since Prefect copies the flow's own code to every worker."""


@flow(name="simtrue", persist_result=False)
def pipeline(robots: list[str] | None = None) -> State[None]:
    """Refit the robots whose logs, model or settings have changed, and publish them. By default all robots."""
    return _carry_out(robots or [])


def _carry_out(robots: list[str]) -> State[None]:
    work = _manual_work.get(None)
    if work is not None:
        return work.carry_out(robots)
    addresses.redact_logs()  # a scheduled run is a process of its own
    served = json.loads(os.environ[_SERVED])
    work = Work(Path(served["root"]), Options(**served["options"]))
    with _alone_in(work.root):
        return work.carry_out(robots)


def pass_to_scheduled_runs(root: Path, options: Options) -> None:
    """Each is a child process, which inherits the environment."""
    os.environ[_SERVED] = json.dumps({"root": str(root), "options": asdict(options)})


def check_project(root: Path, options: Options) -> None:
    if not (root / dvcfile.FILE).exists():
        raise InputError(f"There is no {dvcfile.FILE} here. Run `simtrue init`; it keeps your params.yaml.")
    if options.commit:
        git.check_repository(root)


def run_flow(root: Path, robots: list[str], options: Options) -> int:
    """Run the flow once, in this process. Return the exit status."""
    check_project(root, options)
    _warn_of_outages(root, options)
    terminal.err.print("Starting the Prefect flow.")
    work = Work(root, options)
    run_name = root.name.replace("{", "(").replace("}", ")")  # Prefect takes the name for a template
    with _alone_in(root), servers.prefect_api(root, meanwhile=steps.load_mlflow):
        _manual_work.set(work)
        try:
            state = pipeline.with_options(flow_run_name=run_name)(robots, return_state=True)
            _drain(state.state_details.flow_run_id, work.tasks.count)
        except (RuntimeError, httpx.TransportError) as error:
            raise servers.unusable(error) from None
        except SystemExit:  # as when the output's pipe is closed; Prefect would go on calling a server that is gone
            _drain(None, 0)
            raise
    if any(outcome.manifest for outcome in work.outcomes):
        terminal.out.print(
            f"The reports are in {root / 'results'}/<robot>/report.html. `simtrue ui` compares the runs."
        )
    return work.exit_status


@contextlib.contextmanager
def _alone_in(root: Path) -> Iterator[None]:
    """Work in the project's folder, once no other run does."""
    lock = FileLock(run_lock(root))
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


def _warn_of_outages(root: Path, options: Options) -> None:
    """Now, and not after an hour of fitting. The run goes on, since its results are kept."""
    checks = [store.check_reachable]
    if options.sync:
        checks.append(storage.check_reachable)
    for check in checks:
        try:
            check(root)
        except Unreachable as error:
            terminal.err.print(f"Warning: {error}", style="yellow")


def _drain(flow_run_id: UUID | None, task_count: int) -> None:
    """Wait for the task records to reach the server. A temporary one stops with this process, and would lose them."""
    APILogWorker.drain_all()
    EventsWorker.drain_all()
    this_run = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run_id] if flow_run_id else []))
    expected = min(task_count, _TASK_PAGE_SIZE)
    with get_client(sync_client=True) as client:
        for _ in range(_DRAIN_POLLS):
            records = client.read_task_runs(flow_run_filter=this_run)
            final = [record for record in records if record.state and record.state.is_final()]
            if len(final) >= expected:
                return
            time.sleep(_DRAIN_PERIOD)
