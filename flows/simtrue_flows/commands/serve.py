"""`simtrue serve`: the flow, on a schedule."""

from __future__ import annotations

from pathlib import Path

from simtrue.settings import load_project
from simtrue_flows import environment


def serve(
    robots: list[str], cron: str, timezone: str | None, port: int, commit: bool, dask: str | None, retries: int
) -> None:
    project = load_project(Path.cwd())
    project.select(robots)  # refuses an unknown name before the slow imports
    environment.for_prefect(project.root)
    with environment.importing():
        from simtrue_flows.orchestration.schedule import serve_flow
        from simtrue_flows.orchestration.work import Options

    options = Options(sync=True, commit=commit, dask=dask, retries=retries)
    serve_flow(project.root, robots, cron, timezone, port, options)
