"""`simtrue run`: the flow, once, unless there is nothing to do."""

from __future__ import annotations

from pathlib import Path

from simtrue.settings import load_project
from simtrue_flows import environment, terminal
from simtrue_flows.versioning import params


def run(robots: list[str], sync: bool, commit: bool, dask: str | None, details: bool) -> int:
    project = load_project(Path.cwd())
    names = project.select(robots)  # refuses an unknown name before the slow imports
    params.make_readable_for_dvc(project.root)
    with environment.importing():
        from simtrue_flows.orchestration import idle
        from simtrue_flows.versioning import workspace

    with workspace.kept_open(project.root):
        if not (sync or commit) and (outcomes := idle.outcomes(project, names)):
            return terminal.worst([outcome.show(details) for outcome in outcomes])

        environment.for_prefect(project.root)
        with environment.importing():
            from simtrue_flows.orchestration.flow import run_flow
            from simtrue_flows.orchestration.work import Options

        return run_flow(project.root, robots, Options(sync=sync or commit, commit=commit, dask=dask, details=details))
