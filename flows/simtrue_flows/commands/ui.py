"""`simtrue ui`: this process becomes MLflow's server, on the project's store."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from simtrue.settings import load_project
from simtrue_flows.ports import check_port_is_free
from simtrue_flows.tracking import appearance, runs, store


def ui(port: int) -> None:
    root = load_project(Path.cwd()).root
    if store.is_server(root):
        is_website = store.uri(root).startswith("http")
        address = f"{store.site(root)}{_view(root)}" if is_website else "that address in a browser."
        print(f"MLFLOW_TRACKING_URI names a server, which has its own UI. Open {address}")
        return
    check_port_is_free(port)
    print(f"Starting the MLflow UI at {store.site(root, port)}{_view(root)} (Ctrl-C stops it).", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    os.environ["MLFLOW_BACKEND_STORE_URI"] = store.uri(root)  # as an argument, any user could read its password
    artifacts = ["--default-artifact-root", str(store.artifact_root(root)), "--no-serve-artifacts"]
    loopback = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *artifacts, *loopback])


def _view(root: Path) -> str:
    """Empty, for the front page, until something has been published."""
    with store.connected(root) as client:
        experiment = client.get_experiment_by_name(store.experiment_name())
        if experiment is None:
            return ""
        runs.ensure_view(client, experiment)
    query = f"workflowType=machine_learning&viewStateShareKey={appearance.VIEW}"
    return f"/#/experiments/{experiment.experiment_id}/runs?{query}"
