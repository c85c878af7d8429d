"""Where MLflow keeps the runs: the user's server, or SQLite inside the project."""

from __future__ import annotations

import os
import socket
import sys
from pathlib import Path
from typing import NoReturn

from simtrue.errors import InputError
from simtrue_flows.environment import state_folder


def destination() -> tuple[str | None, str]:
    """The user's tracking URI, if any, and the experiment that all robots share."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None, os.environ.get("MLFLOW_EXPERIMENT_NAME") or "simtrue"


def uri(root: Path) -> str:
    return destination()[0] or f"sqlite:///{(state_folder(root) / 'mlflow.db').as_posix()}"


def is_server(root: Path) -> bool:
    return uri(root).startswith(("http:", "https:", "databricks"))


def artifacts(root: Path) -> str | None:
    """A server chooses the place for files itself."""
    return None if is_server(root) else (state_folder(root) / "artifacts").as_uri()


def serve_ui(root: Path, port: int) -> NoReturn:
    if is_server(root):
        print("MLFLOW_TRACKING_URI names a server, which has its own UI. Open that address in a browser.")
        sys.exit(0)
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise InputError(f"Port {port} is in use. Choose another with --port.")
    print(f"Starting the MLflow UI at http://127.0.0.1:{port} (Ctrl-C stops it).", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    store = ["--backend-store-uri", uri(root), "--default-artifact-root", str(artifacts(root)), "--no-serve-artifacts"]
    address = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *store, *address])
