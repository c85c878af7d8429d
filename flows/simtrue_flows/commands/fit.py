"""`simtrue fit`: the inner loop, without Prefect, MLflow or DVC."""

from __future__ import annotations

from pathlib import Path

from simtrue.settings import Project, load_project
from simtrue.stages import fit_robot
from simtrue_flows import terminal
from simtrue_flows.versioning import freshness


def fit(robots: list[str], details: bool) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(project.select(robots), lambda robot: _fit(project, robot, details))


def _fit(project: Project, robot: str, details: bool) -> int:
    freshness.review(project, robot)  # marks the old report, which stays if the fit fails or is interrupted
    return terminal.summarize(fit_robot(project, robot), details)
