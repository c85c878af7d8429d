"""`simtrue ui`: this process becomes MLflow's server, on the project's store."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from simtrue.settings import load_project
from simtrue_flows.ports import check_port_is_free
from simtrue_flows.tracking import store


def ui(port: int) -> None:
    root = load_project(Path.cwd()).root
    if store.is_server(root):
        print("MLFLOW_TRACKING_URI names a server, which has its own UI. Open that address in a browser.")
        return
    check_port_is_free(port)
    print(f"Starting the MLflow UI at http://127.0.0.1:{port}{_page_of_runs(root)} (Ctrl-C stops it).", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    database = ["--backend-store-uri", store.uri(root)]
    artifacts = ["--default-artifact-root", str(store.artifact_root(root)), "--no-serve-artifacts"]
    address = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *database, *artifacts, *address])


def _page_of_runs(root: Path) -> str:
    """Empty, for the front page, until something has been published."""
    with store.connected(root) as client:
        experiment = client.get_experiment_by_name(store.experiment_name())
    if experiment is None:
        return ""
    return f"/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
