"""`simtrue run`: the flow, once."""

from __future__ import annotations

from pathlib import Path

from simtrue.settings import load_project
from simtrue_flows import environment


def run(robots: list[str], sync: bool, commit: bool, dask: str | None) -> int:
    project = load_project(Path.cwd())
    project.select(robots)  # refuses an unknown name before the slow imports
    environment.for_prefect(project.root)
    with environment.importing():
        from simtrue_flows.orchestration.flow import run_flow
        from simtrue_flows.orchestration.work import Options

    return run_flow(project.root, robots, Options(sync=sync or commit, commit=commit, dask=dask))
