"""`simtrue stage`: what each stage of `dvc.yaml` calls."""

from __future__ import annotations

from pathlib import Path

from simtrue.errors import InputError, listed, suggest
from simtrue.job import load_job
from simtrue.settings import Project, load_project
from simtrue.stages import results_folder
from simtrue.stages.run import exclusive
from simtrue_flows import terminal
from simtrue_flows.orchestration.steps import run_step
from simtrue_flows.versioning import dvcfile, freshness


def stage(name: str, robot: str) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(project.select([robot]), lambda robot: _run(project, name, robot))


def _run(project: Project, name: str, robot: str) -> int:
    """A rejected verdict counts as done, so that DVC goes on to publish its report."""
    if name not in dvcfile.NAMES:
        raise InputError(f"There is no stage '{name}'. {suggest(name, dvcfile.NAMES)}")
    if name == "inputs":  # the one stage that always runs
        freshness.review(project, robot)
        _stop_dvc_from_deleting_users_files(project.root, robot)
    job = load_job(project, robot)
    with exclusive(job):
        run_step(project, job, name)
    return terminal.DONE


def _stop_dvc_from_deleting_users_files(root: Path, robot: str) -> None:
    """DVC has read `dvc.yaml` by now, so mending that here would come too late."""
    if dvcfile.deletes_model_folder(root) and (own := results_folder.users_files(root / "results" / robot)):
        raise InputError(
            f"With this {dvcfile.FILE}, DVC would delete your {listed(own)} in results/{robot}. "
            f"Run `simtrue init`, which brings {dvcfile.FILE} up to date and keeps your params.yaml."
        )
