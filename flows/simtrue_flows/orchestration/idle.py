"""A run with nothing to do. DVC can tell that, so Prefect is not started and MLflow is seldom imported."""

from __future__ import annotations

import json
from pathlib import Path

from filelock import FileLock, Timeout

from simtrue import manifest
from simtrue.errors import SimtrueError
from simtrue.files import digest_of, json_bytes, write_file
from simtrue.job import load_job
from simtrue.settings import Project
from simtrue.stages.run import exclusive
from simtrue_flows.environment import run_lock, state_folder
from simtrue_flows.orchestration import steps
from simtrue_flows.orchestration.outcome import Outcome
from simtrue_flows.tracking import store
from simtrue_flows.versioning import dvcfile, freshness
from simtrue_flows.versioning.records import Records


def outcomes(project: Project, robots: list[str]) -> list[Outcome] | None:
    """None if there may be something to do. The flow then meets any error again, and reports it."""
    root = project.root
    try:
        with FileLock(run_lock(root), timeout=0):
            noted = json.loads(_note(root).read_bytes())
            if not set(robots) <= set(noted["robots"]):
                return None
            for robot in robots:
                job = load_job(project, robot)
                with exclusive(job):
                    steps.run_step(project, job, "inputs")
            if Records(root).any_stale([dvcfile.target("publish", robot) for robot in robots]):
                return None
            found = [_outcome(project, robot) for robot in robots]
            is_untouched = noted["store"] and noted["store"] == _state_of_own_store(root)
            return found if is_untouched or _are_published(root, found) else None
    except (Timeout, OSError, ValueError, SimtrueError):
        return None


def forget(root: Path) -> None:
    """Before a flow, which may be cut short."""
    _note(root).unlink(missing_ok=True)


def note(root: Path, robots: list[str]) -> None:
    """After a flow in which all went well for these robots."""
    write_file(_note(root), json_bytes({"robots": robots, "store": _state_of_own_store(root)}))


def _note(root: Path) -> Path:
    return state_folder(root) / "finished.json"


def _outcome(project: Project, robot: str) -> Outcome:
    freshness.review(project, robot)
    results = project.root / "results" / robot
    return Outcome(robot, (), manifest.load(results), False, json.loads((results / dvcfile.RECEIPT).read_bytes()), ())


def _state_of_own_store(root: Path) -> str:
    """Empty for a store that others write to."""
    database = store.local_database(root)
    return digest_of(database, "md5") if database.exists() and not store.configured_uri() else ""


def _are_published(root: Path, found: list[Outcome]) -> bool:
    """Somebody may have deleted a run."""
    with store.connected(root) as client:
        runs = [client.get_run(outcome.receipt["run_id"]).info for outcome in found]
    return all(run.lifecycle_stage == "active" for run in runs)
