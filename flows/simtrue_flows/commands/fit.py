"""`simtrue fit`: the inner loop, without Prefect, MLflow or DVC."""

from __future__ import annotations

from pathlib import Path

from simtrue.settings import load_project
from simtrue.stages import fit_robot
from simtrue_flows import terminal


def fit(robots: list[str]) -> int:
    project = load_project(Path.cwd())
    return terminal.for_each_robot(project.select(robots), lambda robot: terminal.summarize(fit_robot(project, robot)))
