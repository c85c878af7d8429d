"""Where MLflow keeps the runs: the user's server, or SQLite inside the project."""

from __future__ import annotations

import contextlib
import os
import socket
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import urlsplit

from filelock import FileLock

from simtrue_flows import outages
from simtrue_flows.environment import UI_PORT, state_folder
from simtrue_flows.orchestration import servers

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "simtrue"
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}
_PLACES = (("experiments", "artifact_location"), ("runs", "artifact_uri"), ("model_versions", "storage_location"))


def destination() -> tuple[str | None, str]:
    """The user's tracking URI, if any, and the experiment that all robots share."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None, os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT


def _own_store(root: Path) -> Path:
    return state_folder(root) / "mlflow.db"


def uri(root: Path) -> str:
    return destination()[0] or f"sqlite:///{_own_store(root).as_posix()}"


def is_server(root: Path) -> bool:
    return uri(root).startswith(("http:", "https:", "databricks"))


def artifacts(root: Path) -> str | None:
    """A server chooses the place for files itself. An SQLite store has them beside it."""
    if is_server(root):
        return None
    file = uri(root).removeprefix("sqlite:///")
    return ((state_folder(root) if file == uri(root) else Path(file).resolve().parent) / "artifacts").as_uri()


def link(root: Path, experiment: str, run: str) -> str:
    """For a store without a server, this works while `simtrue ui` runs."""
    site = outages.brief(uri(root)).rstrip("/") if uri(root).startswith("http") else f"http://127.0.0.1:{UI_PORT}"
    return f"{site}/#/experiments/{experiment}/runs/{run}"


def check_reachable(root: Path) -> None:
    address = urlsplit(uri(root))

    def probe() -> None:
        if address.scheme in ("http", "https"):
            import requests

            with contextlib.suppress(requests.exceptions.SSLError):  # MLflow has its own settings for certificates
                answer = requests.get(
                    f"{uri(root).rstrip('/')}/api/2.0/mlflow/experiments/get?experiment_id=0", timeout=30
                )
                if answer.status_code >= 500:
                    raise OSError(f"it answers with status {answer.status_code}")
        elif address.hostname and (usual := _DATABASE_PORTS.get(address.scheme.partition("+")[0])):
            socket.create_connection((address.hostname, address.port or usual), 30).close()

    if fault := outages.fault_of(probe):
        raise _down(root, "the connection was refused" if "refused" in fault.lower() else fault)


def _down(root: Path, cause: object) -> outages.Unreachable:
    return outages.Unreachable(
        f"MLflow at {outages.brief(uri(root))} cannot be used: {outages.brief(cause)}. Check MLFLOW_TRACKING_URI and "
        "the server. Results are kept, and the next run publishes them."
    )


@contextlib.contextmanager
def connected(root: Path) -> Iterator[MlflowClient]:
    """One at a time in a project, since MLflow's first use of a store is not safe twice at once."""
    check_reachable(root)
    from mlflow import MlflowClient  # this takes seconds
    from mlflow.exceptions import MlflowException

    try:
        with FileLock(state_folder(root) / "mlflow.lock"):
            if not destination()[0]:
                _prepare(root)
            yield MlflowClient(uri(root))
    except MlflowException as error:
        raise _down(root, error) from None


def _prepare(root: Path) -> None:
    """Create the project's store whole or not at all, and follow the folder if it has moved."""
    store = _own_store(root)
    if not store.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        draft = store.with_name(f"mlflow.{os.getpid()}.draft")
        for stale in store.parent.glob("mlflow.*.draft*"):
            stale.unlink()
        SqlAlchemyStore(f"sqlite:///{draft.as_posix()}", str(artifacts(root))).engine.dispose()
        draft.replace(store)
    tail, here = "/.simtrue/artifacts", artifacts(root)
    with contextlib.closing(sqlite3.connect(store, timeout=60)) as database, database:
        for table, column in _PLACES:  # MLflow stores absolute paths, and has no call that changes them
            places = database.execute(
                f"select distinct {column} from {table} where {column} like ?", [f"file:%{tail}%"]
            )
            for (old,) in places.fetchall():
                if (new := f"{here}{old.rpartition(tail)[2]}") != old:
                    database.execute(f"update {table} set {column} = ? where {column} = ?", [new, old])


def serve_ui(root: Path, port: int) -> NoReturn:
    if is_server(root):
        print("MLFLOW_TRACKING_URI names a server, which has its own UI. Open that address in a browser.")
        sys.exit(0)
    servers.check_port(port)
    with connected(root) as client:
        found = client.get_experiment_by_name(destination()[1])
    view = f"/#/experiments/{found.experiment_id}/runs?workflowType=machine_learning" if found else ""
    print(f"Starting the MLflow UI at http://127.0.0.1:{port}{view} (Ctrl-C stops it).", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    store = ["--backend-store-uri", uri(root), "--default-artifact-root", str(artifacts(root)), "--no-serve-artifacts"]
    address = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *store, *address])
