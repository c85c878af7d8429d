"""Where MLflow keeps the runs: the user's server, or SQLite inside the project.

MLflow takes seconds to import, so this module does that only when it connects.
"""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock

from simtrue.errors import SimtrueError
from simtrue_flows.addresses import public
from simtrue_flows.environment import UI_PORT, state_folder
from simtrue_flows.outages import Unreachable, brief, fault_of, http_status, is_database_error, is_storage_error
from simtrue_flows.tracking import local_store

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_EXPERIMENT = "simtrue"
_SQLITE = "sqlite:///"
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}
_ANY_USER = 0o666
"""The mode of the lock's empty file. Taking the lock needs the right to write it."""
_SOCKET_TIMEOUT = 30
"""Seconds. A probe is given up sooner; this only ends the thread that it leaves behind."""


def configured_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def experiment_name() -> str:
    """All robots share one experiment, so that their runs compare."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT


def uri(root: Path) -> str:
    return configured_uri() or _SQLITE + local_database(root).as_posix()


def is_server(root: Path) -> bool:
    return uri(root).startswith(("http:", "https:", "databricks"))


def artifact_root(root: Path) -> str | None:
    """Where runs keep their files. None for a server, which chooses that itself."""
    if is_server(root):
        return None
    return (_folder(root) / "artifacts").as_uri()


def link(root: Path, experiment_id: str, run_id: str) -> str:
    """A run's page. For a store without a server, this works while `simtrue ui` runs."""
    return f"{site(root)}/#/experiments/{experiment_id}/runs/{run_id}"


def site(root: Path, port: int = UI_PORT) -> str:
    return public(uri(root)).rstrip("/") if uri(root).startswith("http") else f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def connected(root: Path) -> Iterator[MlflowClient]:
    """One at a time in a project or an SQLite store, since MLflow's first use of a store is not safe twice at once."""
    check_reachable(root)
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        with _file_lock(root):
            if not configured_uri():
                local_store.prepare(local_database(root), str(artifact_root(root)))
            yield MlflowClient(uri(root))
    except MlflowException as error:
        raise _unreachable(root, error) from None
    except ModuleNotFoundError as error:
        extra = "simtrue with its 's3' extra" if error.name == "boto3" else error.name
        raise SimtrueError(f"MLflow's store needs {error.name}. Install {extra}; the results are kept.") from None
    except Exception as error:
        if is_database_error(error) and configured_uri():  # in the project's own store, it is the disk
            raise _unreachable(root, error) from None
        if not is_storage_error(error):  # MLflow passes those on as they are
            raise
        hint = ""
        if http_status(error) == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            hint = " A proxy in front of it may limit the size of a request; a report has 7 MB."
        raise Unreachable(
            f"MLflow's artifact store cannot be used: {brief(error)}.{hint} "
            "Results are kept, and the next run publishes them."
        ) from None


def check_reachable(root: Path) -> None:
    address = uri(root)
    fault = fault_of(lambda: _probe(address))
    if fault:
        raise _unreachable(root, fault)


def _probe(address: str) -> None:
    parts = urlsplit(address)
    dialect = parts.scheme.partition("+")[0]
    if parts.scheme in ("http", "https"):
        _probe_server(address)
    elif parts.hostname and dialect in _DATABASE_PORTS:
        port = parts.port or _DATABASE_PORTS[dialect]
        socket.create_connection((parts.hostname, port), _SOCKET_TIMEOUT).close()


def _probe_server(address: str) -> None:
    import requests

    query = f"{address.rstrip('/')}/api/2.0/mlflow/experiments/get?experiment_id=0"
    with contextlib.suppress(requests.exceptions.SSLError):  # MLflow has its own settings for certificates
        status = requests.get(query, timeout=_SOCKET_TIMEOUT).status_code
        if status >= 500:
            raise OSError(f"it answers with status {status}")


def _folder(root: Path) -> Path:
    """That of an SQLite store, which several projects may share; otherwise the project's private one."""
    if uri(root).startswith(_SQLITE):
        return Path(uri(root).removeprefix(_SQLITE)).resolve().parent
    return state_folder(root)


def _file_lock(root: Path) -> FileLock:
    """A user who may not write beside a shared store can still read it."""
    folder = _folder(root)
    if folder.exists() and not os.access(folder, os.W_OK):
        folder = state_folder(root)
    return FileLock(folder / "mlflow.lock", mode=_ANY_USER)


def local_database(root: Path) -> Path:
    return state_folder(root) / "mlflow.db"


def _unreachable(root: Path, cause: object) -> Unreachable:
    return Unreachable(
        f"MLflow at {public(uri(root))} cannot be used: {brief(cause)}. Check MLFLOW_TRACKING_URI and "
        "the server. Results are kept, and the next run publishes them."
    )
